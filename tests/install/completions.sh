# shellcheck shell=bash disable=SC2154
# The completions: against the tool's help and its parser, and in each real shell.

offers() {
    tallyho --complete "$@" | sed '1d; s/\t.*//'
}

completion_has_the_real_options() {
    local subcommand name said
    tallyho --help | sed -En 's/^  ([a-z]+)  .*/\1/p' >subcommands
    grep -x stat subcommands
    offers help '' | diff subcommands -
    while read -r subcommand; do
        tallyho "$subcommand" --help >usage
        echo "The options in the help of $subcommand (<), and those offered (>):"
        sed -En 's/^  (-., |    )(--[A-Za-z0-9-]+).*/\2/p' usage | diff - <(offers "$subcommand" --)
        sed -En 's/^  (-.), --.*/\1/p' usage | while read -r name; do
            [[ $(offers "$subcommand" "$name") == "$name" ]]
        done
        # An option follows another just if the parser wants no value there.
        for name in $(offers "$subcommand" --); do
            said=$(tallyho "$subcommand" "$name" 2>&1 </dev/null || true)
            if [[ $said == *"$name needs a value"* ]]; then
                [[ $(offers "$subcommand" "$name" --hel) != --help ]]
            else
                [[ $(offers "$subcommand" "$name" --hel) == --help ]]
            fi
        done
    done <subcommands
}

# expect_offers 'WORD...' LINE...: all of these are offered, among others.
expect_offers() {
    offers "${@:2}" >offered
    tr ' ' '\n' <<<"$1" | { grep -vxFf offered || true; } | expect_none "Not offered for '${*:2}'"
}

completion_has_the_values() {
    expect_offers 'table json csv markdown folded pprof callgrind' report --format ''
    [[ $(offers diff -f '' | sort | xargs) == 'html json markdown table' ]]
    expect_offers 'auto always never' stat --translate ''
    expect_offers 'auto always never' bench --tran ''
    expect_offers 'auto always never' blas --translate=
    expect_offers 'auto always never' profile --translate ''
    expect_offers 'function line address data stack caller thread' profile -g --by ''
    expect_offers 'inclusive called instructions l1d-miss-rate' report --sort ''
    expect_offers 'zen3 golden-cove generic' why --core ''
    expect_offers 'best plain both' profile --attribution ''
    expect_offers 'auto always never' java --translate ''
    expect_offers '--cache-model --translate' java --
    expect_offers 'on off' java --aslr ''
    expect_offers 'instructions flops @ipc @dcache' java -e ''
    expect_offers 'instructions l1d-misses' profile -ge ''
    expect_offers PAPI_TOT_INS stat -e papi_tot
    expect_offers task-clock stat -e task
    expect_offers $$ stat -p ''
    [[ $(offers report --top '') == all ]]
    {
        offers stat -e cycles,flops,cycle
        offers stat --interval ''
        offers bench --runs ''
        offers nonsense ''
        offers $'\xff' --=
    } | expect_none "Offered"
    [[ -z $(find . -type f ! -name offered) ]]
}

# What is typed up to the tab, and the arguments once an X has been typed after it.
shell_cases='sta|stat X
help doc|help doctor X
stat --cache-m|stat --cache-model X
report --format mark|report --format markdown X
report --format=mark|report --format=markdown X
report -fmark|report -fmarkdown X
stat -e instr|stat -e instructionsX
stat -e @dca|stat -e @dcacheX
stat -e cycles,@ipc,@dca|stat -e cycles,@ipc,@dcacheX
stat --events=@ipc,max-r|stat --events=@ipc,max-rssX
diff --fail-over max-rss=1%,instr|diff --fail-over max-rss=1%,instructions=X
report old.json unu|report old.json unusual name.json X
stat -o unu|stat -o unusual name.json X
stat --output=unu|stat --output=unusual name.json X
report fol|report folder/X
stat -- tallyho-gue|stat -- tallyho-guest X
stat -e @ipc --output=a:b tallyho-gue|stat -e @ipc --output=a:b tallyho-guest X
stat -- ./sol|stat -- ./solver X
papi -- ./solver unu|papi -- ./solver unusual name.json X
stat --events=@ipc -- tallyho report --format call|stat --events=@ipc -- tallyho report --format callgrind X
bench --cold tallyho-gue|bench --cold tallyho-guest X
bench ./sol|bench ./solver X
bench true --real|bench true --realtime X
bench "./sol|bench ./solver X
stat -e MAX_R|stat -e max-rssX
stat --output=fol|stat --output=folder/X
java -- -jar unu|java -- -jar unusual name.json X'

# These need a terminal to show their effect.
typed_cases=$shell_cases'
report unusual\ n|report unusual name.json X
report ~/unu|report HOME/unusual name.json X
stat 2>log -e @ipc -- tallyho-gue|stat -e @ipc -- tallyho-guest X'

prepare_shell() {
    need "$@"
    mkdir -p bin folder
    touch 'unusual name.json'
    install /dev/null solver
    install /dev/null bin/tallyho-guest
    export PATH=$prefix/bin:$PWD/bin:$PATH XDG_DATA_DIRS=$prefix/share HOME=$PWD TERM=dumb
}

# type_into SHELL SETUP: types each case on a terminal. A function in the tool's place notes what
# it was given. The keys wait in the terminal until the shell reads them, so nothing is timed.
type_into() {
    {
        echo "$2"
        echo 'tallyho() { echo "$*" >>typed; }'
        sed 's/^/tallyho /; s/|.*/\tX/' <<<"$typed_cases"
        echo exit
    } >keys
    SHELL=/bin/sh limited script --quiet --command "$1" /dev/null <keys >screen
    cut -d '|' -f 2 <<<"${typed_cases//HOME/$HOME}" | diff - typed
}

completion_in_bash() {
    local framework=/usr/share/bash-completion/bash_completion
    [[ -f $framework ]] || skip "there is no bash-completion"
    prepare_shell script
    INPUTRC=/dev/null type_into 'bash --norc -i' "source $framework"
}

completion_in_zsh() {
    prepare_shell script zsh
    TERM=vt100 type_into 'zsh -f -i' \
        "fpath+=('$prefix/share/zsh/site-functions'); autoload compinit; compinit -u -D"
}

# Fish gives the whole words that fit, without a terminal.
completion_in_fish() {
    prepare_shell fish
    # shellcheck disable=SC2016
    cut -d '|' -f 1 <<<"$shell_cases" | limited fish --no-config --command '
        set fish_complete_path $XDG_DATA_DIRS/fish/vendor_completions.d
        while read line
            set offers (complete --do-complete "tallyho $line" | string replace --regex "\t.*" "")
            echo (string replace --regex "\S*\$" "" -- $line)"$offers[1]"
        end' >typed
    cut -d '|' -f 2 <<<"$shell_cases" | sed -E 's/ ?X$//' | diff - typed
}
