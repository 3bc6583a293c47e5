#include "cli.h"

#include "base/error.h"
#include "base/output.h"
#include "base/output_name.h"
#include "base/shortage.h"
#include "run/command.h"
#include "run/program.h"

#include <string.h>
#include <tallyho.h>

static void complain_of_unknown(const char *subcommand, const char *word,
                                const struct option *options) {
    if (strncmp(word, "--", 2) != 0) {
        th_complain("%s has no option -%c; see `tallyho %s --help`", subcommand, optopt,
                    subcommand);
        return;
    }
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 2, "="), word + 2);
    struct th_nearest nearest = {.typed = name};
    for (; options->name; options++)
        th_nearest_offer(&nearest, options->name);
    th_complain("%s has no option %s; the nearest is --%s", subcommand, word, nearest.best);
}

int next_option(int argc, char **argv, const char *letters, const struct option *options) {
    int before = optind; /* it stays put in the middle of a word such as -xa */
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == ':')
        th_complain("the option %s needs a value; see `tallyho %s --help`", argv[optind - 1],
                    argv[0]);
    else if (option == '?')
        complain_of_unknown(argv[0], optind > before ? argv[optind - 1] : "", options);
    return option == ':' ? '?' : option;
}

int take_options(const struct syntax *syntax, int argc, char **argv, void *context) {
    for (int option; (option = next_option(argc, argv, syntax->letters, syntax->options)) != -1;) {
        if (option == 'h')
            return finish_output(fputs(syntax->help, stdout) < 0);
        if (option == '?')
            return STATUS_OWN_FAILURE;
        if (syntax->take(context, option) < 0)
            return complain(STATUS_OWN_FAILURE);
    }
    return CARRY_ON;
}

int take_output(const char *pattern, const char **path) {
    static char chosen[PATH_MAX];
    *path = chosen;
    return th_output_name(pattern, "", chosen) ?: th_output_check(chosen);
}

int complain(int status) {
    th_complain("%s", tallyho_error());
    return status;
}

int complain_of_exec(const char *program, int error) {
    error = th_program_is_missing(program) ? ENOENT : error;
    th_complain("cannot run \"%s\": %s", program, th_error_words(error));
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}

int finish_output(int status) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return th_shortage_check() < 0 ? complain(STATUS_ERROR) : status;
    th_fail_errno("cannot write the output");
    return complain(STATUS_ERROR);
}
