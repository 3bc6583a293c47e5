#include "setup/setup.h"

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "setup/build_id.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FIXED_PATH "/usr/local/bin:/usr/bin:/bin"

static struct {
    struct th_arena arena;
    struct tr_fixed_machine machine;
    struct th_texts given;     /* to --env */
    struct th_texts variables; /* of the latest command, and then NULL */
    const char *program;       /* whose those are */
} setup;

/* ---- Choosing it ---- */

static size_t name_length(const char *variable) {
    return strcspn(variable, "=");
}

int th_setup_add_variable(const char *text) {
    size_t length = name_length(text);
    if (length == 0 || strcspn(text, " \t\r\n,") < length)
        return FAIL(EINVAL, "--env needs one NAME or NAME=VALUE, not \"%.64s\"; repeat it for more",
                    text);
    TH_APPEND(&setup.arena, setup.given, text);
    return 0;
}

int th_setup_fix_machine(unsigned level, uint64_t date_s) {
    struct tr_fixed_machine machine = {level, date_s, th_cache_model_standard()};
    const char *obstacle = th_translator_fix_machine(&machine);
    if (obstacle)
        return FAIL(EOPNOTSUPP, "cannot make a repeatable run: %s", obstacle);
    setup.machine = machine;
    return 0;
}

bool th_setup_is_repeatable(void) {
    return setup.machine.level;
}

/* An event that the translator could not take on has the reason. */
int th_setup_check(bool translates, const struct th_layout *layout) {
    if (translates || !th_setup_is_repeatable())
        return 0;
    for (size_t i = 0; layout && i < layout->event_count; i++)
        if (layout->formulas[i].origin == ORIGIN_UNAVAILABLE)
            return FAIL(EOPNOTSUPP, "cannot make a repeatable run: %s is unavailable: %s",
                        layout->formulas[i].name, layout->formulas[i].note);
    return FAIL(EINVAL, "--repeatable needs an event that is counted by translation, such as "
                        "instructions; times and the kernel's counts never repeat");
}

/* ---- The environment ---- */

static void set_variable(const char *variable) {
    FOR_EACH (old, setup.variables) {
        if (strncmp(*old, variable, name_length(variable) + 1) == 0) {
            *old = variable;
            return;
        }
    }
    TH_APPEND(&setup.arena, setup.variables, variable);
}

/* A program may look for itself on PATH, as Python does to find its virtual environment. */
static const char *path_for(const char *program) {
    char *found = th_program_find(program, X_OK);
    const char *path = "PATH=" FIXED_PATH;
    if (found) {
        *strrchr(found, '/') = '\0';
        if (!strstr(":" FIXED_PATH ":", th_format(&setup.arena, ":%s:", found)))
            path = th_format(&setup.arena, "PATH=%s:" FIXED_PATH, found);
    }
    free(found);
    return path;
}

char *const *th_setup_environment(const char *program) {
    if (!th_setup_is_repeatable() && setup.given.count == 0)
        return NULL;
    if (th_same_text(program, setup.program))
        return (void *)setup.variables.at;
    setup.program = th_text(&setup.arena, program);
    setup.variables.count = 0;
    if (th_setup_is_repeatable()) {
        set_variable("LANG=C.UTF-8");
        set_variable(path_for(program));
        set_variable("TZ=UTC");
    }
    for (char **own = environ; !th_setup_is_repeatable() && *own; own++)
        TH_APPEND(&setup.arena, setup.variables, *own);
    FOR_EACH (given, setup.given) {
        if (strchr(*given, '='))
            set_variable(*given);
        else if (getenv(*given))
            set_variable(th_format(&setup.arena, "%s=%s", *given, getenv(*given)));
    }
    if (th_setup_is_repeatable())
        TH_SORT(setup.variables, th_compare_names);
    TH_APPEND(&setup.arena, setup.variables, NULL);
    return (void *)setup.variables.at;
}

/* ---- Settings ---- */

/* These change how libraries and runtimes work, and hold no secrets. */
static bool is_setting(const char *name) {
    static const char *const patterns[] = {"GLIBC_TUNABLES",
                                           "LD_PRELOAD",
                                           "LD_LIBRARY_PATH",
                                           "LD_BIND_NOW",
                                           "MALLOC_*",
                                           "LANG",
                                           "LC_ALL",
                                           "*_NUM_THREADS",
                                           "OMP_*",
                                           "OPENBLAS_CORETYPE",
                                           "OPENSSL_ia32cap",
                                           "PYTHONHASHSEED",
                                           "PYTHONMALLOC",
                                           "PYTHONOPTIMIZE",
                                           "PYTHON_JIT",
                                           "PYTHONDONTWRITEBYTECODE",
                                           "PYTHONUNBUFFERED",
                                           "PERL_HASH_SEED",
                                           "RUBYOPT",
                                           "RUBY_GC_*",
                                           "RUBY_YJIT_ENABLE",
                                           "GODEBUG",
                                           "GOGC",
                                           "GOMAXPROCS",
                                           "GOMEMLIMIT",
                                           "NODE_OPTIONS",
                                           "RUST_BACKTRACE",
                                           "RUST_MIN_STACK"};
    for (size_t i = 0; i < LENGTH(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static bool is_given(const char *text) {
    FOR_EACH (given, setup.given)
        if (strcmp(*given, text) == 0)
            return true;
    return false;
}

/* Enough to tell two values apart, and too little to test a guess at a secret. */
static const char *digest_of(struct th_arena *arena, const char *value) {
    uint8_t sum = 0;
    for (const char *at = value; *at; at++)
        sum = (uint8_t)(31 * sum + *at);
    return th_format(arena, "(%zu bytes, checksum %02x)", strlen(value), sum);
}

static void add_setting(struct th_result *result, const char *name, const char *value) {
    if (!TH_FIND(result->settings, name))
        TH_APPEND(&result->arena, result->settings,
                  {th_text(&result->arena, name), .value = th_text(&result->arena, value)});
}

/* A value that was passed on by name may be a secret. */
static void record_variables(struct th_result *result) {
    struct th_arena *arena = &result->arena;
    for (char *const *at = setup.program ? (void *)setup.variables.at : environ; *at; at++) {
        const char *name = th_format(arena, "%.*s", (int)name_length(*at), *at);
        const char *value = *at + strlen(name) + ((*at)[strlen(name)] != '\0');
        bool is_hidden = is_given(name) && !is_setting(name) && strcmp(name, "PATH") != 0;
        if (th_setup_is_repeatable() || is_setting(name) || is_hidden || is_given(*at))
            add_setting(result, name, is_hidden ? digest_of(arena, value) : value);
    }
}

/* The C library sizes threads' stacks by it. */
static void record_stack_limit(struct th_result *result) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    add_setting(result, "ulimit -s",
                limit.rlim_cur == RLIM_INFINITY
                    ? "unlimited"
                    : th_format(&result->arena, "%" PRIu64, (uint64_t)limit.rlim_cur >> 10));
}

/* Libraries buffer, seek and colour by these. */
void th_setup_record_streams(struct th_result *result) {
    static const char *const names[] = {"standard input", "standard output", "standard error"};
    for (int stream = 0; stream < (int)LENGTH(names) && th_setup_is_repeatable(); stream++) {
        struct stat file = {0};
        fstat(stream, &file);
        add_setting(result, names[stream],
                    isatty(stream)          ? "a terminal"
                    : S_ISREG(file.st_mode) ? "a file"
                    : S_ISCHR(file.st_mode) ? "a device"
                                            : "a pipe");
    }
}

/* ---- The result ---- */

static void record_modules(struct th_result *result, const struct tr_command *translation) {
    char path[TR_MODULE_PATH_BYTES];
    for (size_t i = 0; th_translator_module(translation, i, path); i++) {
        char id[BUILD_ID_SIZE];
        if (!TH_FIND(result->modules, path) && th_build_id_read(id, path))
            TH_APPEND(&result->arena, result->modules,
                      {th_text(&result->arena, path),
                       .build_id = *id ? th_text(&result->arena, id) : NULL});
    }
    TH_SORT(result->modules, th_compare_names);
}

static const char *date_text(struct th_arena *arena, time_t seconds) {
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%d", gmtime_r(&seconds, &parts));
    return th_text(arena, text);
}

static void record_machine(struct th_result *result, const struct tr_machine_state *state) {
    static const char *const always[] = {"cpu",         "memory", "randomness",
                                         "environment", "clocks", "models"};
    struct th_arena *arena = &result->arena;
    bool had_threads = result->repeatable && result->repeatable->threads.is_true;
    if (!TH_NEW(arena, result->repeatable))
        return;
    struct th_repeatable *fixed = result->repeatable;
    fixed->cpu = th_format(arena, "x86-64-v%u", setup.machine.level);
    fixed->version = th_whole(TR_MACHINE_VERSION);
    fixed->threads = th_flag(had_threads || state->has_run_threads);
    for (size_t i = 0; i < LENGTH(always); i++)
        TH_APPEND(arena, fixed->fixed, always[i]);
    if (setup.machine.date_s)
        fixed->date = date_text(arena, (time_t)setup.machine.date_s);
    if (!state->has_moving_addresses)
        TH_APPEND(arena, fixed->fixed, "addresses");
    else
        th_result_warn(result,
                       "a program's addresses could not all be fixed, so counts may differ "
                       "a little between runs; that needs /proc, a kernel with "
                       "CONFIG_CHECKPOINT_RESTORE, and no seccomp filter of the command's own");
}

void th_setup_record(struct th_result *result, const struct tr_command *translation) {
    if (!result->settings.at) {
        TH_RESERVE(&result->arena, result->settings, 0);
        record_variables(result);
        if (th_setup_is_repeatable())
            record_stack_limit(result);
    }
    if (translation)
        record_modules(result, translation);
    if (translation && th_setup_is_repeatable())
        record_machine(result, th_translator_machine_state(translation));
    if (th_setup_is_repeatable() && th_whole_of(result->exit_status) == STATUS_NOT_FOUND)
        th_result_warn(result, "a repeatable run has none of your variables; if the command could "
                               "not find a program or library, add --env PATH or --env "
                               "LD_LIBRARY_PATH");
}
