/* tallyho java, and putting our agent into a JVM's command line */
#include "java.h"

#include "base/error.h"
#include "base/text.h"
#include "bench.h"
#include "bench/jvm.h"
#include "cli.h"
#include "result/result.h"
#include "setup/setup.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

/* ---- The agent */

/* Whether it is the name or path of the JDK's launcher. */
static bool is_launcher(const char *word) {
    return strcmp(basename(word), "java") == 0;
}

static int find_agent(char *agent) {
    int status = module_find("java/libtallyho-agent.so", "=", agent);
    if (status != -ENOENT)
        return status;
    return FAIL(ENOENT, "this tallyho was built without Java; install a JDK, version 11 or later, "
                        "and build it again");
}

/* Makes `words` the launcher, our agent with its `argument`, one more JVM option unless that is
 * NULL, and the `rest`, whose options thus have the last word. */
static int java_command(struct th_arena *arena, struct th_words *words, const char *launcher,
                        const char *argument, const char *option, char *const *rest) {
    char agent[PATH_MAX];
    int status = find_agent(agent);
    if (status < 0)
        return status;
    th_words_add(arena, words, launcher);
    th_words_add(arena, words, th_format(arena, "-agentpath:%s=%s", agent, argument));
    if (option)
        th_words_add(arena, words, option);
    th_words_add_all(arena, words, rest);
    return 0;
}

char **java_names_command(struct th_arena *arena, char *const *command, bool wants_stacks) {
    if (!is_launcher(command[0]))
        return NULL;
    for (char *const *word = command; *word; word++)
        if (strcmp(*word, "-XX:+DumpPerfMapAtExit") == 0) /* then the file is the user's */
            return NULL;
    struct th_words words = {0};
    if (java_command(arena, &words, command[0], "names",
                     wants_stacks ? "-XX:+PreserveFramePointer" : NULL, command + 1) < 0)
        th_complain("Java methods will have no names: %s", tallyho_error());
    return words.at;
}

void java_names_advise(struct th_result *result) {
    bool has_jvm = false, has_names = false;
    FOR_EACH (function, result->profile->functions) {
        has_jvm |= strcmp(function->module, "libjvm.so") == 0;
        has_names |= strcmp(function->module, "[anon]") == 0 && *function->name != '[';
    }
    char agent[PATH_MAX];
    if (has_jvm && !has_names && find_agent(agent) == 0)
        th_result_warn(
            result,
            "Java methods have no names, since tallyho did not start `java` itself; give "
            "the JVM -agentpath:%s, as in JAVA_TOOL_OPTIONS",
            agent);
}

/* ---- The subcommand */

static bool wants_fresh_loaders;

/* The others are bench's. */
static const struct cli_option option_table[] = {
    {"runs", .help = "exactly N runs; the default is until the time is known to 1%, or 3s"},
    {"warmup", .help = "runs that are not kept; the default is 0, so that warm-up shows"},
    {"events", .help = "events and @groups besides times and faults; the default is @ipc"},
    {"translate",
     .help = "when to count in a second, translated JVM: auto (the default), always or never",
     .details = "If some events need translation, a second JVM makes the same runs after the "
                "first, for their counts. Whatever the program does is then done again."},
    {"param", .is_hidden = true},
    {"range", .is_hidden = true},
    {"parameter-list", .is_hidden = true},
    {"parameter-scan", .is_hidden = true},
    {"parameter-step-size", .is_hidden = true},
    {"repeatable", .is_hidden = true},
    {"date", .is_hidden = true},
    {"fresh-loader", .take = take_flag, .to = &wants_fresh_loaders, .heading = "Java",
     .help = "load the program's classes anew in each run",
     .details = "Static fields and compiled code then start afresh."},
    {0},
};

static int check(const struct bench_options *options) {
    if (options->command_count == 0)
        return FAIL(EINVAL, "java needs a class, as in `tallyho java -- -cp app.jar Main`");
    if (options->sweep.count > 0)
        return FAIL(EINVAL, "one JVM runs one program, so java has no --param or --range; save a "
                            "result for each value, and compare them with `tallyho diff`");
    if (th_setup_is_repeatable())
        return FAIL(EINVAL, "java times its runs from inside the JVM, and so has no --repeatable; "
                            "use `tallyho stat --repeatable -- java ...`");
    return bench_options_check(options, 1);
}

static int add_program(struct th_jvm *jvm, const struct bench_options *options) {
    struct th_arena *arena = &jvm->commands.runner.result->arena;
    char **rest = options->commands;
    const char *home = getenv("JAVA_HOME");
    const char *launcher = home && *home ? th_format(arena, "%s/bin/java", home) : "java";
    if (is_launcher(*rest))
        launcher = *rest++;
    struct th_timed_command command = {0};
    th_words_add(arena, &command.words, basename(launcher));
    th_words_add_all(arena, &command.words, rest);
    const char *name = options->names.count ? options->names.at[0] : NULL;
    /* A compiler thread that ended within a run would take its figures with it. */
    int status = java_command(arena, &jvm->words, launcher, th_format(arena, "%d", jvm->far_end),
                              "-XX:-UseDynamicNumberOfCompilerThreads", rest);
    status = status ?: bench_set_hooks(arena, options, 0, 0, &command);
    return status ?: th_commands_add(&jvm->commands, command, (struct th_benchmark){.label = name});
}

static int run(struct th_jvm *jvm, struct bench_options *options) {
    struct th_runner *runner = &jvm->commands.runner;
    options->runner.events = options->runner.events ?: "@ipc";
    options->runner.warmup = options->runner.warmup ?: -1;
    jvm->has_fresh_loaders = wants_fresh_loaders;
    if (check(options) < 0 || bench_open(&jvm->commands, &th_jvm_subject, jvm, options) < 0 ||
        add_program(jvm, options) < 0)
        return complain(STATUS_OWN_FAILURE);
    if (!options->settings.shows_output)
        bench_offer_progress(runner);
    int status = th_jvm_run(jvm);
    return bench_conclude(&jvm->commands, jvm->last, options, status);
}

/* The JVM's options look like ours. */
static bool lacks_dashes(char **words) {
    static const char *const starts[] = {"-cp", "-classpath", "--class-path", "-jar",    "-X",
                                         "-D",  "-m",         "-p",           "--module"};
    bool has_jvm_option = false;
    for (; *words && strcmp(*words, "--") != 0; words++)
        for (size_t i = 0; i < LENGTH(starts); i++)
            has_jvm_option |= strncmp(*words, starts[i], strlen(starts[i])) == 0;
    return has_jvm_option && !*words;
}

static int java_main(int argc, char **argv) {
    if (lacks_dashes(argv)) {
        th_complain("put -- before the JVM's options, as in `tallyho java -- -cp app.jar Main`");
        return STATUS_OWN_FAILURE;
    }
    struct th_jvm jvm;
    int status = th_jvm_open(&jvm) < 0 ? complain(STATUS_OWN_FAILURE)
                                       : bench_options_parse(&java_subcommand, argc, argv);
    if (status == CARRY_ON)
        status = run(&jvm, &bench_given);
    th_jvm_close(&jvm);
    bench_options_free(&bench_given);
    return status;
}

const struct subcommand java_subcommand = {
    .name = "java",
    .summary = "run a Java program's main many times in one JVM",
    .usage = "[OPTIONS] -- [JVM OPTIONS] CLASS|-jar FILE|-m MODULE [ARGS...]",
    .about =
        "Runs a program's main many times in one JVM, and prints the runs' statistics on stderr.\n"
        "-v adds each run, and the JVM's compiler and collector threads, which are counted apart.\n"
        "The JVM is $JAVA_HOME/bin/java or `java`, unless the first word is the path of one.\n"
        "Without a PMU, a second JVM then makes the same runs under translation, for their "
        "counts.\n",
    .epilogue =
        "System.exit ends a run. Exits with 0, or with a failing run's status: 1 after an "
        "exception.\n"
        "\n"
        "Examples:\n"
        "  tallyho java --runs 5 -e @dcache --cpu 1 --cold -- -cp app.jar com.example.Main args\n"
        "  tallyho java --warmup 20 -o new.json -- -Xmx2g -jar app.jar\n",
    .options = option_table,
    .base = &bench_subcommand,
    .operands = VALUE_FILE,
    .ends_at_operand = true,
    .runs_a_program = true,
    .run = java_main,
};
