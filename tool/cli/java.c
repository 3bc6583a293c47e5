/* tallyho java */
#include "base/error.h"
#include "bench.h"
#include "bench/jvm.h"
#include "cli.h"
#include "java_agent.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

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
    return bench_options_check(options, 1);
}

static int add_program(struct th_jvm *jvm, const struct bench_options *options) {
    char **rest = options->commands, at_home[PATH_MAX], channel[16];
    const char *home = getenv("JAVA_HOME"), *launcher = home && *home ? at_home : "java";
    snprintf(at_home, sizeof at_home, "%s/bin/java", home ?: "");
    if (java_is_launcher(*rest))
        launcher = *rest++;
    snprintf(channel, sizeof channel, "%d", jvm->far_end);
    struct th_timed_command command = {0};
    /* A compiler thread that ended within a run would take its figures with it. */
    int status =
        java_command(&jvm->words, launcher, channel, "-XX:-UseDynamicNumberOfCompilerThreads", rest)
            ?: th_words_add(&command.words, strdup(basename(launcher)));
    for (; *rest && status == 0; rest++)
        status = th_words_add(&command.words, strdup(*rest));
    const char *preparation = options->preparations.count ? options->preparations.each[0] : "";
    if (status == 0 && *preparation)
        status = (command.preparation_text = strdup(preparation))
                     ? th_sweep_command(&options->sweep, 0, options->shell, preparation,
                                        &command.preparation)
                     : FAIL_MEMORY();
    if (status < 0) {
        th_timed_command_free(&command);
        return status;
    }
    const char *name = options->names.count ? options->names.each[0] : NULL;
    return th_commands_add(&jvm->commands, command, (struct th_benchmark){.label = name});
}

static int run(struct th_jvm *jvm, struct bench_options *options) {
    struct th_runner *runner = &jvm->commands.runner;
    options->runner.events = options->runner.events ?: "@ipc";
    options->runner.warmup = options->runner.warmup ?: -1;
    jvm->commands.settings = options->settings;
    jvm->has_fresh_loaders = wants_fresh_loaders;
    if (check(options) < 0 || th_runner_open(runner, &th_jvm_subject, jvm, &options->runner) < 0 ||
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
