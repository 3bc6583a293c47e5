/* The options of tallyho callgrind. Valgrind has a few hundred, and no abbreviations, so each word
 * is looked up by its whole name. */
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "callgrind.h"
#include "machine/caches.h"
#include "repeatable.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tallyho.h>
#include <unistd.h>

static struct callgrind_options given = {.out_file = "callgrind.out.%p",
                                         .log_descriptor = STDERR_FILENO,
                                         .collects_at_start = true,
                                         .instruments_at_start = true,
                                         .dumps_lines = true,
                                         .compresses_names = true,
                                         .compresses_positions = true};

/* ---- File names */

static int put_variable(const char *option, const char **at, FILE *stream) {
    const char *end = strchr(*at, '}');
    if ((*at)[1] != '{' || !end)
        return FAIL(EINVAL, "%s: write an environment variable as %%q{NAME}", option);
    const char *name = th_format(&given.arena, "%.*s", (int)(end - *at - 2), *at + 2);
    const char *value = getenv(name);
    if (!value)
        return FAIL(EINVAL, "%s: the environment variable %.64s is not set", option, name);
    fputs(value, stream);
    *at = end;
    return 0;
}

int callgrind_file_name(const char *option, const char *pattern, pid_t pid, char path[PATH_MAX]) {
    if (!*pattern || *pattern == '~')
        return FAIL(EINVAL, "%s needs a file name%s", option,
                    *pattern ? " without ~, which the shell leaves alone there; use $HOME" : "");
    FILE *stream = fmemopen(path, PATH_MAX, "w");
    if (!stream)
        return FAIL_MEMORY();
    int status = 0;
    fputs(strcmp(pattern, "-") == 0 ? "./" : "", stream); /* it is not standard output */
    for (const char *at = pattern; status == 0 && *at; at++) {
        if (*at != '%' || *++at == '%')
            fputc(*at, stream);
        else if (*at == 'p' || *at == 'n') /* the second counts a process's files */
            fprintf(stream, "%d", *at == 'p' ? pid : 1);
        else if (*at == 'q')
            status = put_variable(option, &at, stream);
        else
            status = FAIL(EINVAL, "%s: after %% must come p, n, q{NAME} or %%", option);
    }
    bool fits = ftell(stream) < PATH_MAX - 32; /* with the numbers of a dump and a thread */
    fclose(stream);
    return status ?: fits ? 0 : FAIL(ENAMETOOLONG, "%s: the file name is too long", option);
}

/* ---- Values */

#define YES_OR_NO(field) "yes|no", .choices = CHOICES("no", "yes"), .take = take_yes, .to = &(field)

static int take_yes(const struct cli_option *option, char *value) {
    int choice = option_choose(option, value);
    *(bool *)option->to = choice == 1;
    return MIN(choice, 0);
}

static int take_tool(const struct cli_option *option, char *value) {
    if (strcmp(value, "callgrind") != 0)
        return FAIL(EINVAL,
                    "--tool=%.64s is not supported: tallyho stands in only for "
                    "--tool=callgrind",
                    value);
    return take_text(option, value);
}

/* As in Callgrind, it turns the simulation on. */
static int take_cache(const struct cli_option *option, char *value) {
    static const char *const names[] = {[TR_L1D] = "l1d", [TR_L1I] = "l1i", [TR_L2] = "l2"};
    size_t level = (size_t)((struct tr_shape *)option->to - given.geometry.of);
    char *bytes = strsep(&value, ","), *ways = strsep(&value, ",");
    uint64_t line_bytes;
    if (!value || !th_parse_number(th_trim(value), &line_bytes))
        return FAIL(EINVAL, "write --%s as BYTES,WAYS,64, as in 32768,8,64", option->name);
    if (line_bytes != TR_LINE_BYTES)
        return FAIL(EINVAL, "--%s with lines of %ju bytes is not supported: they are always %d",
                    option->name, (uintmax_t)line_bytes, TR_LINE_BYTES);
    struct th_model_choice model;
    int status =
        th_cache_model_choose(&model, th_format(&given.arena, "--%s", option->name),
                              th_format(&given.arena, "%s=%s/%s", names[level], bytes, ways));
    given.geometry.of[level] = model.geometry.of[level];
    given.simulates_caches = true;
    return status;
}

/* Valgrind's only wildcards are * and ?, so "operator[]" is just that. */
static void put_shell_pattern(const void *pattern, FILE *stream) {
    for (const char *at = pattern; *at; at++) {
        if (*at == '[' || *at == '\\')
            fputc('\\', stream);
        fputc(*at, stream);
    }
}

static int take_function(const struct cli_option *option, char *value) {
    struct th_texts *patterns = option->to;
    TH_APPEND(&given.arena, *patterns, th_printed(&given.arena, put_shell_pattern, value));
    return 0;
}

static int take_toggle(const struct cli_option *option, char *value) {
    given.collects_at_start = false;
    return take_function(option, value);
}

static int take_programs(const struct cli_option *option, char *value) {
    if (snprintf(option->to, TR_PATTERN_BYTES, "%s", value) >= TR_PATTERN_BYTES)
        return FAIL(E2BIG, "--%s may have at most %d bytes", option->name, TR_PATTERN_BYTES - 1);
    return 0;
}

static int take_descriptor(const struct cli_option *option, char *value) {
    uint64_t number;
    if (!th_parse_number(value, &number) || number > INT_MAX || fcntl((int)number, F_GETFD) < 0)
        return FAIL(EBADF, "--%s: \"%.64s\" is not an open file descriptor", option->name, value);
    given.log_descriptor = (int)number;
    given.log_file = NULL;
    return 0;
}

static int take_verbose(const struct cli_option *option, char *value) {
    (void)value;
    *(bool *)option->to = false;
    return 0;
}

const struct cli_option callgrind_option_table[] = {
    {"cache-sim", 0, YES_OR_NO(given.simulates_caches), .heading = "Events",
     .help = "add Dr, Dw and the misses of two levels of cache"},
    {"I1", 0, "BYTES,WAYS,64", .take = take_cache, .to = &given.geometry.of[TR_L1I],
     .help = "the first-level instruction cache; by default this machine's"},
    {"D1", 0, "BYTES,WAYS,64", .take = take_cache, .to = &given.geometry.of[TR_L1D],
     .help = "the first-level data cache"},
    {"LL", 0, "BYTES,WAYS,64", .take = take_cache, .to = &given.geometry.of[TR_L2],
     .help = "the last-level cache"},
    {"branch-sim", 0, YES_OR_NO(given.simulates_branches), .help = "add Bc, Bcm, Bi and Bim"},
    {"collect-systime", 0, "UNIT", .choices = CHOICES("no", "yes", "msec", "usec", "nsec"),
     .take = take_choice, .to = &given.systime,
     .help = "add the count of system calls, and their time in msec, usec or nsec"},

    {"toggle-collect", 0, "FUNCTION", .take = take_toggle, .to = &given.toggles,
     .heading = "What is counted", .help = "turn counting on or off while inside this function",
     .details = "It implies `--collect-atstart=no`. In a function's name, * and ? are wildcards."},
    {"collect-atstart", 0, YES_OR_NO(given.collects_at_start),
     .help = "whether each thread counts from its start"},
    {"instr-atstart", 0, YES_OR_NO(given.instruments_at_start),
     .help = "with no, wait for CALLGRIND_START_INSTRUMENTATION"},
    {"zero-before", 0, "FUNCTION", .take = take_function, .to = &given.zeroes_before,
     .help = "drop the counts so far on entering this function"},
    {"trace-children", 0, YES_OR_NO(given.traces_children),
     .help = "also profile the programs that the command starts"},
    {"trace-children-skip", 0, "PATTERNS", .take = take_programs, .to = given.valgrind.native_paths,
     .help = "but not those whose path matches one of these, with commas between"},
    {"trace-children-skip-by-arg", 0, "PATTERNS", .take = take_programs,
     .to = given.valgrind.native_arguments, .help = "nor those with an argument that does"},
    REPEATABLE_OPTIONS(&given.subject),

    {"callgrind-out-file", 0, "FILE", VALUE_FILE, .take = take_text, .to = &given.out_file,
     .heading = "Output", .help = "the profile; by default callgrind.out.%p",
     .details = "%p is the id of the process, and %q{NAME} an environment variable."},
    {"dump-before", 0, "FUNCTION", .take = take_function, .to = &given.dumps_before,
     .help = "end a part of the profile on entering this function"},
    {"dump-after", 0, "FUNCTION", .take = take_function, .to = &given.dumps_after,
     .help = "end a part on leaving it"},
    {"combine-dumps", 0, YES_OR_NO(given.combines_dumps),
     .help = "put all parts in one file, and not in FILE.1, FILE.2 and so on"},
    {"separate-threads", 0, YES_OR_NO(given.separates_threads),
     .help = "give each thread a file, as FILE-01"},
    {"dump-line", 0, YES_OR_NO(given.dumps_lines), .help = "give source lines; by default yes"},
    {"dump-instr", 0, YES_OR_NO(given.dumps_instructions), .help = "give addresses"},
    {"compress-strings", 0, YES_OR_NO(given.compresses_names),
     .help = "write a number for a name after its first use; by default yes"},
    {"compress-pos", 0, YES_OR_NO(given.compresses_positions),
     .help = "write a position as a step from the last; by default yes"},
    {"log-file", 0, "FILE", VALUE_FILE, .take = take_text, .to = &given.log_file,
     .help = "write the summary there, and not on stderr"},
    {"log-fd", 0, "N", .take = take_descriptor, .help = "or to this file descriptor"},
    {"quiet", 'q', .take = take_flag, .to = &given.is_quiet, .help = "write no summary"},
    {"verbose", 'v', .take = take_verbose, .to = &given.is_quiet, .help = "undo `--quiet`"},
    {"tool", 0, "callgrind", .choices = CHOICES("callgrind"), .take = take_tool, .to = &given.tool,
     .heading = "For tallyho-valgrind", .help = "which it needs, as Valgrind would run Memcheck"},
    {"version", .take = take_flag, .to = &given.shows_version,
     .help = "show a version in Valgrind's form"},
    {0},
};

/* ---- Options that change nothing here */

static const struct inert_option {
    const char *name;
    const char *value; /* the only one that is supported, or NULL for any */
} inert_options[] = {
    /* These are for Valgrind's own workings, or for the tools that find errors. */
    {"fair-sched", NULL},
    {"smc-check", NULL},
    {"max-threads", NULL},
    {"max-stackframe", NULL},
    {"valgrind-stacksize", NULL},
    {"num-transtab-sectors", NULL},
    {"run-libc-freeres", NULL},
    {"run-cxx-freeres", NULL},
    {"sigill-diagnostics", NULL},
    {"read-inline-info", NULL},
    {"read-var-info", NULL},
    {"keep-debuginfo", NULL},
    {"error-exitcode", NULL},
    {"error-limit", NULL},
    {"num-callers", NULL},
    {"command-line-only", NULL},
    {"obj-skip", NULL}, /* CodSpeed's, which hides a module's functions and changes no total */

    {"vgdb", "no"},
    {"xml", "no"},
    {"time-stamp", "no"},
    {"child-silent-after-fork", "no"},
    {"demangle", "yes"},
    {"skip-plt", "yes"},
    {"separate-callers", "0"},
    {"separate-recs", "1"},
    {"dump-every-bb", "0"},
    {"collect-jumps", "no"},
    {"collect-bus", "no"},
    {"simulate-wb", "no"},
    {"simulate-hwpref", "no"},
    {"cacheuse", "no"},
    {"cycle-estimation", "no"},
};

static int take_inert(const char *name, const char *value) {
    for (const struct inert_option *at = inert_options; at < inert_options + LENGTH(inert_options);
         at++) {
        if (strcmp(at->name, name) != 0)
            continue;
        if (value && (!at->value || strcmp(at->value, value) == 0))
            return 0;
        return !value ? FAIL(EINVAL, "the option --%s needs = and a value", name)
                      : FAIL(EINVAL, "--%s=%.64s is not supported; only --%s=%s is", name, value,
                             name, at->value);
    }
    return FAIL(EINVAL, "the option --%.64s is not supported; see `tallyho callgrind --help`",
                name);
}

/* ---- Parsing */

struct parser {
    struct option_list list;
    bool wants_help;
};

static const struct cli_option *find(const struct option_list *list, const char *name) {
    name = strcmp(name, "simulate-cache") == 0 ? "cache-sim" : name; /* its older name */
    const struct cli_option *option = options_find_name(list, name, strlen(name));
    return option && strcmp(option->name, name) == 0 ? option : NULL;
}

/* `*rest` are the words after it, of which it may take one for its value. */
static int take_option(struct parser *parser, const struct cli_option *option, char *value,
                       char ***rest) {
    if (option->value && !value && !option->is_value_optional && !(value = *(*rest)++))
        return FAIL(EINVAL, "the option --%s needs a value", option->name);
    if (!option->value && value)
        return FAIL(EINVAL, "the option --%s takes no value", option->name);
    parser->wants_help |= option->letter == 'h';
    return option->take ? option->take(option, value) : 0;
}

/* "--memcheck:leak-check=yes" is only for that tool. */
static int take_word(struct parser *parser, char ***words) {
    const char *word = *(*words)++;
    if (word[0] != '-' || word[1] != '-') {
        const struct cli_option *option = word[0] == '-' && strlen(word) == 2
                                              ? options_find_letter(&parser->list, word[1])
                                              : NULL;
        return option ? take_option(parser, option, NULL, words)
                      : FAIL(EINVAL, "the option %.64s is not supported", word);
    }
    char *value = th_arena_take(&given.arena, strlen(word));
    if (!value)
        return FAIL_MEMORY();
    snprintf(value, strlen(word), "%s", word + 2);
    char *name = strsep(&value, "="), *colon = strchr(name, ':');
    if (colon && !th_starts_with(name, "callgrind:"))
        return 0;
    name = colon ? colon + 1 : name;
    const struct cli_option *option = find(&parser->list, name);
    return option ? take_option(parser, option, value, words) : take_inert(name, value);
}

static int take_words_in(struct parser *parser, const char *source, char *text) {
    text += th_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    for (char *word; (word = strsep(&text, " \t\r\n"));) {
        char *alone[] = {word, NULL}, **words = alone;
        if (*word && take_word(parser, &words) < 0)
            return FAIL(EINVAL, "%s: %s", source, tallyho_error());
    }
    return 0;
}

/* Like Valgrind, we pass over one that another user could have written. */
static int take_file(struct parser *parser, const char *folder) {
    static char text[64 << 10];
    const char *path = th_format(&given.arena, "%s/.valgrindrc", folder);
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_uid != geteuid() ||
        file.st_mode & S_IWOTH)
        return 0;
    if (file.st_size >= (off_t)sizeof text)
        return FAIL(E2BIG, "%s may have at most 64 KiB", path);
    th_read_text(text, sizeof text, "%s", path);
    return take_words_in(parser, path, text);
}

static int take_defaults(struct parser *parser) {
    const char *home = getenv("HOME");
    char *variable = strdupa(getenv("VALGRIND_OPTS") ?: "");
    return (home ? take_file(parser, home) : 0)
               ?: take_words_in(parser, "VALGRIND_OPTS", variable) ?: take_file(parser, ".");
}

static bool is_option(const char *word) {
    return word && word[0] == '-' && strcmp(word, "--") != 0;
}

static int take_all(struct parser *parser, char **words) {
    bool has_defaults = true;
    for (char **at = words; is_option(*at); at++)
        if (th_starts_with(*at, "--command-line-only="))
            has_defaults = strcmp(*at, "--command-line-only=yes") != 0;
    int status = has_defaults ? take_defaults(parser) : 0;
    while (status == 0 && is_option(*words))
        status = take_word(parser, &words);
    given.subject.command = status == 0 && *words && strcmp(*words, "--") == 0 ? words + 1 : words;
    return status;
}

int callgrind_options_parse(char **argv, const struct callgrind_options **options) {
    struct parser parser = {0};
    *options = &given;
    options_list(&parser.list, &callgrind_subcommand);
    if (take_all(&parser, argv + 1) < 0)
        return complain(STATUS_OWN_FAILURE);
    if (parser.wants_help)
        return options_parse(&callgrind_subcommand, 2, (char *[]){argv[0], (char[]){"-h"}, NULL});
    if (options_settle(&parser.list) < 0)
        return complain(STATUS_OWN_FAILURE);
    given.dumps_lines |= !given.dumps_instructions;
    given.valgrind.is_emulated = true;
    given.valgrind.time_unit_ns = given.systime == SYSTIME_NSEC   ? 1
                                  : given.systime == SYSTIME_USEC ? 1000
                                                                  : 1000000;
    if (!given.traces_children)
        snprintf(given.valgrind.native_paths, TR_PATTERN_BYTES, "*");
    return CARRY_ON;
}
