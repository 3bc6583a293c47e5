# Completion for tallyho. The tool says what fits; see tool/cli/complete.c.

function __tallyho_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l token (commandline --current-token --cut-at-cursor)
    set -l word (string unescape -- "$token")
    set -l program (string replace --regex -- '^~/' ~/ $words[1])
    command --query $program; or return
    set -l answer (command $program --complete $words[2..] "$word" 2>/dev/null)
    set -l header (string split --max 1 ' ' -- "$answer[1]")
    set -l lead "$header[2]"
    set -l rest (string sub --start (math (string length -- "$lead") + 1) -- "$word")

    set -l offers
    switch "$header[1]"
        case command
            set -l before (string escape -- $words[(math $lead + 1)..])
            complete --do-complete (string join ' ' -- $before "$token")
            return
        case files
            # Fish offers files to a command that it does not know.
            test -n "$lead"; and set token (string escape --no-quoted -- "$rest")
            set offers (complete --do-complete "__tallyho_files $token")
        case programs
            set offers (complete --do-complete "$rest")
        case words list
            set offers $answer[2..]
    end
    string join \n -- "$lead"$offers
end

complete --command tallyho --command tallyho-valgrind --no-files --keep-order --arguments '(__tallyho_complete)'
