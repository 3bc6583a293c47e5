/* tallyho java */
#include "base/error.h"
#include "bench/jvm.h"
#include "bench_outcome.h"
#include "bench_progress.h"
#include "cli.h"
#include "java_agent.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: tallyho java [OPTIONS] -- [JVM OPTIONS] CLASS|-jar FILE|-m MODULE [ARGS...]\n\n"
    "Runs a program's main many times in one JVM, and prints each run and their statistics on\n"
    "stderr. The JVM's compiler and collector threads are shown apart from the program's.\n"
    "The JVM is $JAVA_HOME/bin/java or `java`, unless the first word is the path of one.\n"
    "Without a PMU, a second JVM then makes the same runs under translation, for their counts.\n\n"
    "  -r, --runs N          exactly N runs; the default is until the time is known to 1%, or 3s\n"
    "  -w, --warmup N        runs that are not kept; the default is 0, so that warm-up shows\n"
    "  -e, --events LIST     events and @groups besides times and faults; the default is @ipc\n"
    "      --fresh-loader    load the program's classes anew in each run\n"
    "      --cpu LIST        pin the JVM to these CPUs\n"
    "      --cold            flush the caches before each run\n"
    "      --translate WHEN  auto, always, or never for no second JVM\n"
    "      --show-output     leave the program our stdout and stderr\n"
    "  -o, --output FILE     save the result as JSON, for `tallyho diff` and `tallyho report`\n"
    "  -h, --help            show this help\n\n"
    "These are also as in `tallyho bench --help`: --precision, --budget, --timeout, --prepare,\n"
    "--shell, --name, --input, --stdout, --ignore-failure, --pollute, --pause, --realtime,\n"
    "--aslr, --cache-model.\n\n"
    "System.exit ends a run. Exits with 0, or with a failing run's status: 1 after an "
    "exception.\n\n"
    "Examples:\n"
    "  tallyho java --runs 5 -e @dcache --cpu 1 --cold -- -cp app.jar com.example.Main args\n"
    "  tallyho java --warmup 20 -o new.json -- -Xmx2g -jar app.jar\n";

static int check(const struct bench_options *options) {
    if (options->command_count == 0)
        return FAIL(EINVAL, "java needs a class, as in `tallyho java -- -cp app.jar Main`");
    if (options->sweep.count > 0)
        return FAIL(EINVAL, "one JVM runs one program, so java has no --param or --range; save a "
                            "result for each value, and compare them with `tallyho diff`");
    return 0;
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
    return th_commands_add(&jvm->commands, command, (struct th_benchmark_subject){.label = name});
}

static int run(struct th_jvm *jvm, struct bench_options *options) {
    struct th_runner *runner = &jvm->commands.runner;
    options->runner.events = options->runner.events ?: "@ipc";
    options->runner.warmup = options->runner.warmup ?: -1;
    jvm->commands.settings = options->settings;
    jvm->has_fresh_loaders = options->has_fresh_loaders;
    if (check(options) < 0 || th_runner_open(runner, &th_jvm_subject, jvm, &options->runner) < 0 ||
        add_program(jvm, options) < 0)
        return complain(STATUS_OWN_FAILURE);
    if (!options->settings.shows_output)
        progress_offer(runner);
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

int java_main(int argc, char **argv) {
    if (lacks_dashes(argv)) {
        th_complain("put -- before the JVM's options, as in `tallyho java -- -cp app.jar Main`");
        return STATUS_OWN_FAILURE;
    }
    struct th_jvm jvm;
    struct bench_options options = {0};
    int status = th_jvm_open(&jvm) < 0 ? complain(STATUS_OWN_FAILURE)
                                       : bench_options_parse(&options, argc, argv, help);
    if (status == CARRY_ON)
        status = run(&jvm, &options);
    th_jvm_close(&jvm);
    bench_options_free(&options);
    return status;
}
