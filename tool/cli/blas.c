/* tallyho blas */
#include "../../bindings/blas/routines.h"
#include "../../bindings/blas/settings.h"
#include "base/error.h"
#include "base/output.h"
#include "base/process.h"
#include "cli.h"
#include "regions/signal_thread.h"
#include "result/result.h"
#include "stat.h"
#include "subject.h"
#include "symbols/file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATIC_TLS_TUNABLE "glibc.rtld.optional_static_tls"

/* ---- Why no call was seen */

struct contents {
    bool has_loader, defines_routines, imports_routines;
};

static bool has_routine(const struct th_result *result) {
    FOR_EACH (region, result->regions)
        if (region->sizes.at)
            return true;
    return false;
}

static void read_symbols(Elf *elf, const struct th_section *table, struct contents *contents) {
    Elf_Data *data = th_dw.elf_getdata(table->handle, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && th_dw.gelf_getsym(data, i, &symbol); i++) {
        const char *text = th_dw.elf_strptr(elf, table->header.sh_link, symbol.st_name) ?: "";
        struct th_blas_name name;
        if (!th_blas_name_parse(text, &name) || th_routines[name.routine].traits & REPORTS_ERRORS)
            continue;
        contents->imports_routines |=
            symbol.st_shndx == SHN_UNDEF && GELF_ST_BIND(symbol.st_info) != STB_WEAK;
        contents->defines_routines |= symbol.st_shndx != SHN_UNDEF;
    }
}

static struct contents read_contents(Elf *elf) {
    struct contents contents = {0};
    GElf_Phdr segment;
    for (int i = 0; th_dw.gelf_getphdr(elf, i, &segment); i++)
        contents.has_loader |= segment.p_type == PT_INTERP;
    for (struct th_section section = {0}; th_section_next(elf, &section);)
        if (section.header.sh_type == SHT_SYMTAB || section.header.sh_type == SHT_DYNSYM)
            read_symbols(elf, &section, &contents);
    return contents;
}

/* NULL if the file shows no cause. */
static const char *cause_in(const struct th_elf_file *file) {
    struct contents contents = read_contents(file->elf);
    if (th_program_gains_privileges(file->path))
        return "is setuid, setgid or has capabilities, so the loader lets nothing into it; run a "
               "plain copy";
    if (!contents.has_loader)
        return "is linked statically; link it with a shared BLAS, or use `tallyho profile`";
    if (contents.defines_routines)
        return "has its BLAS linked into it; link it with a shared BLAS, or use `tallyho profile`";
    if (contents.imports_routines)
        return "uses a shared BLAS, but did not call it in this run, unless it printed a table of "
               "its own above";
    return NULL;
}

static bool explain_by_file(struct th_result *result, const char *program) {
    char *found = th_program_find(program, X_OK);
    struct th_elf_file file = {0};
    const char *cause = NULL;
    if (!th_elfutils_load() && th_elf_open(&file, found ?: program) == 0) {
        cause = cause_in(&file);
        th_elf_close(&file);
    }
    if (cause)
        th_result_warn(result, "no BLAS or LAPACK call was seen: %s %s", found ?: program, cause);
    free(found);
    return cause;
}

/* If the result has no routine, this looks at the command's file and adds a warning. */
static void explain_silence(struct th_result *result, char **command) {
    if (has_routine(result))
        return;
    if (th_whole_of(result->exit_status) == STATUS_NOT_FOUND)
        th_result_warn(
            result, "if the loader said \"cannot allocate memory in static TLS block\", as it "
                    "does for ThreadSanitizer, set GLIBC_TUNABLES=" STATIC_TLS_TUNABLE "=1000000");
    if (!explain_by_file(result, command[0]))
        th_result_warn(result,
                       "no BLAS or LAPACK call was seen. Either none was made, or the BLAS is "
                       "linked statically into its caller, or is called only from inside a library "
                       "linked with -Bsymbolic, or a child is setuid or was started without "
                       "LD_AUDIT. `tallyho profile` shows where the time went in any program");
}

/* ---- Options */

struct blas_options {
    struct stat_options stat;
    const char *log, *signal; /* or NULL */
    int signal_number;        /* or 0 */
};

static struct blas_options given;

static const struct cli_option option_table[] = {
    {.like = &events_option,
     .to = &given.stat,
     .help = "also count these events and @groups in each routine; may be repeated",
     .details = "They are counted on the calling thread. By default there are none."},
    {.like = &output_option, .to = &given.stat.subject.output},
    {.like = &verbose_option, .to = &given.stat.report.is_verbose},
    {"log", 0, "FILE", VALUE_FILE, .take = take_text, .to = &given.log,
     .help = "write a line for each call, with its arguments",
     .details = "The line has the call's process, thread, options, sizes and scalars."},
    {"signal", 0, "NAME", .choices = CHOICES("USR1", "USR2"), .take = take_text,
     .to = &given.signal,
     .help = "print the table so far when tallyho gets this signal, such as USR1",
     .details = "The file from `-o` is saved too. The signal is not passed on to the command. The "
                "default is `TALLYHO_SIGNAL`."},
    {.like = &trace_option, .to = &given.stat},
    {.like = &translate_option, .to = &given.stat.subject.translate},
    {0},
};

static int choose_signal(struct blas_options *options) {
    int number = options->signal_number = th_signal_parse(options->signal);
    if (number == SIGCHLD)
        return FAIL(EINVAL, "SIGCHLD cannot ask for the table; choose one such as SIGUSR1");
    return number < 0 ? number : th_signal_thread_check(number);
}

static int settle(struct blas_options *options, char **operands) {
    struct stat_options *stat = &options->stat;
    stat->subject.command = operands;
    if (!*operands)
        return FAIL(EINVAL, "blas needs a command, as in `tallyho blas -- python3 solve.py`");
    stat->asked_count = stat->events.count;
    int status = options->signal ? choose_signal(options) : 0;
    status = status ?: stat_options_check_trace(stat);
    status = status ?: th_translate_settle(&stat->subject.translate);
    return status ?: th_events_add(&stat->events, SUBJECT_EVENTS, false);
}

/* ---- Running */

/* Adds to a list with colons, unless it has `sign` already. */
static int extend_variable(const char *name, const char *item, const char *sign) {
    const char *before = getenv(name) ?: "";
    return strstr(before, sign) ? 0 : set_joined_variable(name, before, item);
}

/* With any audit module, the loader sets aside static thread-local storage before it has seen the
 * program's libraries. This leaves room for ones such as jemalloc, and for ours. */
static int set_hook(void) {
    char hook[PATH_MAX];
    return module_find(BLAS_HOOK_FILE, ":", hook)
               ?: extend_variable("LD_AUDIT", hook, "/" BLAS_HOOK_FILE)
               ?: extend_variable("GLIBC_TUNABLES", STATIC_TLS_TUNABLE "=5120", STATIC_TLS_TUNABLE);
}

struct log {
    char path[PATH_MAX], old_path[PATH_MAX];
    bool has_old;
    int error_file;
};

static int offer_error_file(struct log *log) {
    char path[64];
    log->error_file = memfd_create(BLAS_LOG_ERROR_NAME, MFD_CLOEXEC);
    if (log->error_file < 0 || futimens(log->error_file, (struct timespec[2]){{0}}) != 0)
        return th_fail_errno("cannot prepare the log");
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), log->error_file);
    return setenv(BLAS_LOG_ERROR_SETTING, path, 1) == 0 ? 0 : FAIL_MEMORY();
}

/* Programs open it by name, from any folder. */
static int claim_log(struct log *log, const char *name, const char *output) {
    struct stat status;
    if (output && th_output_is_file(output, name))
        return FAIL(EINVAL, "-o and --log both name %s; give them different files", name);
    if (stat(name, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISCHR(status.st_mode)) ||
        !realpath(name, log->path))
        return FAIL(EINVAL, "the log %s must be a file or a terminal, not a pipe", name);
    if (setenv(BLAS_LOG_SETTING, log->path, 1) != 0)
        return FAIL_MEMORY();
    log->has_old = th_output_set_aside(log->path, log->old_path);
    if (S_ISREG(status.st_mode) && truncate(log->path, 0) != 0)
        return th_fail_errno("cannot empty the log %s", name);
    return 0;
}

static int start_log(struct log *log, const char *pattern, const char *output) {
    char name[PATH_MAX];
    if (th_output_name(pattern, "", name) < 0)
        return -ENAMETOOLONG;
    if (strcmp(name, "-") == 0)
        return FAIL(EINVAL, "--log needs a file, since standard output is the command's");
    int file = open(name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
    if (file < 0)
        return th_fail_errno("cannot write the log %s", name);
    close(file);
    return offer_error_file(log) ?: claim_log(log, name, output);
}

/* The old log comes back if the new one lacks lines, or is empty after a failure. */
static int finish_log(const struct log *log, bool has_failed) {
    struct stat error = {0}, lines = {0};
    fstat(log->error_file, &error);
    close(log->error_file);
    stat(log->path, &lines);
    int cause = (int)error.st_mtime;
    if (log->has_old && (cause || (has_failed && lines.st_size == 0)))
        rename(log->old_path, log->path);
    else if (log->has_old)
        unlink(log->old_path);
    return cause ? FAIL(cause, "cannot write the log %s: %s", log->path, th_error_words(cause)) : 0;
}

static struct log call_log = {.error_file = -1};

static void abandon_log(void) {
    finish_log(&call_log, true);
}

/* The log is written between the routines' times, and so would pass for the program's own work. */
static void remark(struct th_result *result, char **command) {
    explain_silence(result, command);
    struct th_figure *wall_time = TH_FIND(result->counts, "wall-time");
    if (given.log && wall_time && !wall_time->note)
        wall_time->note = "it includes writing the log, which takes five system calls for each "
                          "call; run without `--log` for the program's own time";
}

static int measure(const struct blas_options *options) {
    at_quick_exit(abandon_log); /* for when memory runs out */
    if (set_hook() < 0 ||
        (options->log && start_log(&call_log, options->log, options->stat.subject.output) < 0))
        return complain(STATUS_OWN_FAILURE);
    int status = stat_measure(&options->stat, &(struct stat_extras){options->signal_number, remark,
                                                                    .warns_of_load = true});
    bool has_failed = status >= STATUS_OWN_FAILURE && status <= STATUS_NOT_FOUND;
    return options->log && finish_log(&call_log, has_failed) < 0 ? complain(STATUS_OWN_FAILURE)
                                                                 : status;
}

static int blas_main(int argc, char **argv) {
    given.signal = th_setting("TALLYHO_SIGNAL");
    int status = options_parse(&blas_subcommand, argc, argv);
    if (status == CARRY_ON)
        status = settle(&given, argv + optind) < 0 ? complain(STATUS_OWN_FAILURE) : measure(&given);
    th_events_free(&given.stat.events);
    return status;
}

const struct subcommand blas_subcommand = {
    .name = "blas",
    .summary = "show which BLAS and LAPACK routines a command calls, and how fast",
    .usage = "[OPTIONS] [--] COMMAND...",
    .about = "Shows which BLAS and LAPACK routines a command and its children call, with their "
             "time, work\n"
             "and percent of peak, by problem size. The program needs no rebuilding, but its BLAS "
             "must be\n"
             "a shared library. Prints on stderr, and exits with the command's status.\n",
    .epilogue = "Examples:\n"
                "  tallyho blas -- python3 solve.py\n"
                "  tallyho blas -e flops -o run.json -- ./solver\n"
                "  tallyho blas --log calls.txt --signal USR1 -- octave model.m\n",
    .options = option_table,
    .operands = VALUE_COMMAND,
    .ends_at_operand = true,
    .runs_a_program = true,
    .run = blas_main,
};
