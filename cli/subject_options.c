#include "subject_options.h"

#include "base/error.h"
#include "cli.h"
#include "sources/meter.h"

#include <limits.h>

static int parse_pid(char *text, pid_t *pid) {
    uint64_t number;
    if (*pid)
        return FAIL(EINVAL, "-p may be given only once");
    if (!th_parse_number(th_trim(text), &number) || number == 0 || number > INT_MAX)
        return FAIL(EINVAL, "-p needs one process id, not \"%s\"", text);
    *pid = (pid_t)number;
    return 0;
}

int subject_parse_aslr(const char *word, enum aslr *aslr) {
    int choice = th_choose("--aslr", word, (const char *const[]){"on", "off", NULL});
    *aslr = choice == 0 ? ASLR_ON : ASLR_OFF;
    return MIN(choice, 0);
}

int subject_option_take(struct subject_options *options, int option, char *value) {
    switch (option) {
    case 'p':
        return parse_pid(value, &options->process);
    case 'o':
        return take_output(value, &options->output);
    case 'C':
        return th_cache_model_option(value, &options->cache_model);
    case 'A':
        return subject_parse_aslr(value, &options->aslr);
    default:
        return th_translate_parse("--translate", value, &options->translate);
    }
}
