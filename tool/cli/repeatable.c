#include "repeatable.h"

#include "base/error.h"
#include "base/text.h"
#include "setup/setup.h"

#include <string.h>
#include <time.h>

enum { LOWEST_LEVEL = 2 };
const char *const repeatable_levels[] = {"v2", "v3", "v4", NULL};

static unsigned level;  /* or 0 */
static uint64_t date_s; /* or 0 */

static int take_level(const struct cli_option *option, char *word) {
    static const char family[] = "x86-64-";
    const char *name = word ? th_trim(word) : USUAL_LEVEL;
    int choice = option_choose(option, name + (th_starts_with(name, family) ? strlen(family) : 0));
    level = (unsigned)(LOWEST_LEVEL + choice);
    return MIN(choice, 0);
}

static int check_subject(const struct subject_options *subject) {
    if (subject->process)
        return FAIL(EINVAL, "--repeatable cannot change the machine under a running process; leave "
                            "out -p");
    if (subject->translate == TALLYHO_TRANSLATE_NEVER)
        return FAIL(EINVAL, "--repeatable works by translation; leave out --translate never");
    if (subject->aslr == ASLR_ON)
        return FAIL(EINVAL, "--repeatable fixes addresses; leave out --aslr on");
    return 0;
}

static int settle(const struct cli_option *option) {
    struct subject_options *subject = option->to;
    if (!level)
        return date_s ? FAIL(EINVAL, "--date needs --repeatable") : 0;
    int status = check_subject(subject) ?: th_setup_fix_machine(level, date_s);
    if (status < 0)
        return status;
    subject->translate = TALLYHO_TRANSLATE_ALWAYS;
    if (!strstr(subject->cache_model.text, "core="))
        th_core_option("generic", &subject->cache_model);
    th_complain(NOT_SECRET);
    return 0;
}

const struct cli_option repeatable_option = {
    "repeatable",
    0,
    "LEVEL",
    .is_value_optional = true,
    .choices = repeatable_levels,
    .take = take_level,
    .settle = settle,
    .help = "show the command one fixed machine, so that counts repeat anywhere; its CPU is x86-64 "
            "v3, or v2 or v4. Keys made in such a run are not secret",
    .details = "It implies `--translate always`. See REPEATABLE RUNS."};

static int take_variable(const struct cli_option *option, char *text) {
    (void)option;
    return th_setup_add_variable(text + strspn(text, " \t"));
}

const struct cli_option env_option = {
    "env",
    0,
    "NAME[=VALUE]",
    .take = take_variable,
    .help = "set a variable for the command, or pass ours on to a repeatable run; may be repeated",
    .details = "A result records the value, or only a checksum of one that is passed on by name."};

/* timegm() makes February 30 a day in March. */
static int take_date(const struct cli_option *option, char *text) {
    enum { FIRST_YEAR = 1980 - 1900, LAST_YEAR = 2199 - 1900 };
    (void)option;
    struct tm parts = {0};
    const char *end = strptime(text = th_trim(text), "%Y-%m-%d", &parts);
    int day = parts.tm_mday;
    date_s = (uint64_t)timegm(&parts);
    if (!end || *end || parts.tm_mday != day || parts.tm_year < FIRST_YEAR ||
        parts.tm_year > LAST_YEAR)
        return FAIL(EINVAL, "--date needs a day from 1980 to 2199, as in 2025-01-31, not \"%.64s\"",
                    text);
    return 0;
}

const struct cli_option date_option = {
    "date",
    0,
    "YYYY-MM-DD",
    .take = take_date,
    .help = "start a repeatable run on this day, for a program whose work depends on the date",
    .details = "Files and certificates keep their real times, and so seem older or newer than they "
               "are."};
