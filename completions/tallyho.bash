# shellcheck shell=bash
# Completion for tallyho, on top of bash-completion. The tool says what fits; see tool/cli/complete.c.

# Completes the command line that starts at words[$1]. Bash itself splits words at = and : too.
_tallyho_command() {
    local before i
    printf -v before %s "${words[@]:1:$1-1}"
    for ((i = 1; ${#before} > 0 && i < COMP_CWORD; i++)); do
        before=${before#"${COMP_WORDS[i]}"}
    done
    _command_offset "$i"
}

_tallyho() {
    # shellcheck disable=SC2034
    local cur prev words cword
    _init_completion -n =:@ || return

    local answer word=${cur//[\'\"]/}
    mapfile -t answer < <(command "${1/#\~\//$HOME/}" --complete "${words[@]:1:cword-1}" \
        "$word" 2>/dev/null)
    ((${#answer[@]})) || return
    local kind=${answer[0]%% *} lead=${answer[0]#* }

    case $kind in
    command)
        _tallyho_command "$lead"
        return
        ;;
    files)
        [[ -z $lead ]] || cur=${word#"$lead"}
        _filedir
        ;;
    programs)
        compopt -o filenames
        mapfile -t COMPREPLY < <(compgen -c -- "${word#"$lead"}")
        ;;
    *)
        [[ $kind != list ]] || compopt -o nospace
        COMPREPLY=("${answer[@]:1}")
        COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
        ;;
    esac

    # Readline replaces $2, which is the word from its last break character on.
    local i replaced=${2//[\'\"]/}
    local kept=$((${#word} - ${#replaced}))
    for i in "${!COMPREPLY[@]}"; do
        COMPREPLY[i]=$lead${COMPREPLY[i]}
        COMPREPLY[i]=${COMPREPLY[i]:kept}
    done
}

complete -F _tallyho tallyho tallyho-valgrind
