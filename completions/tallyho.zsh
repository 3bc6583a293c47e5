#compdef tallyho tallyho-valgrind
# The tool says what fits; see tool/cli/complete.c.

local program=${${(Q)words[1]}/#\~\//$HOME/} line
local -a answer offers options
answer=("${(@f)$(command $program --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
local kind=${answer[1]%% *} lead=${answer[1]#* }

if [[ $kind == command ]]; then
    shift $lead words
    (( CURRENT -= lead ))
    _normal
    return
fi

compset -P "${(b)lead}"
case $kind in
files) _files ;;
programs)
    if [[ $PREFIX == */* ]]; then
        _files -g '*(-*)'
    else
        _command_names -e
    fi
    ;;
words | list)
    for line in "${(@)answer[2,-1]}"; do
        offers+=("${${${line%%$'\t'*}//:/\\:}}${${line#*$'\t'}:+:${line#*$'\t'}}")
    done
    [[ $kind == list ]] && options=(-S '')
    _describe -t values value offers "${options[@]}" -M 'm:{a-zA-Z_-}={A-Za-z-_}'
    ;;
*) return 1 ;;
esac
