/* tallyho bench */
#include "base/error.h"
#include "bench_options.h"
#include "bench_outcome.h"
#include "bench_progress.h"
#include "cli.h"
#include "results/document.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static json_t *parameters_at(const struct th_sweep *sweep, size_t point) {
    json_t *parameters = json_object();
    for (size_t i = 0; i < sweep->count; i++)
        th_json_set(parameters, sweep->each[i].name, th_json_text(th_sweep_value(sweep, point, i)));
    return parameters;
}

static int fill_in(const struct bench_options *options, size_t point, const char *typed,
                   struct th_words *words, char **text) {
    if (!(*text = th_sweep_fill(&options->sweep, point, typed)))
        return FAIL_MEMORY();
    return th_sweep_command(&options->sweep, point, options->shell, typed, words);
}

static int add_command(struct th_commands *commands, const struct bench_options *options,
                       size_t point, size_t index) {
    const struct th_words *preparations = &options->preparations;
    const char *preparation =
        preparations->count ? preparations->each[index % preparations->count] : "";
    struct th_timed_command command = {0};
    int status = fill_in(options, point, options->commands[index], &command.words, &command.text);
    if (status == 0 && *preparation)
        status =
            fill_in(options, point, preparation, &command.preparation, &command.preparation_text);
    if (status < 0) {
        th_timed_command_free(&command);
        return status;
    }
    char *name = index < options->names.count
                     ? th_sweep_fill(&options->sweep, point, options->names.each[index])
                     : NULL;
    bool is_disguised = options->shell || th_sweep_has_script(&command.words);
    json_auto_t *parameters = parameters_at(&options->sweep, point);
    status =
        th_commands_add(commands, command,
                        (struct th_benchmark_subject){.label = name
                                                                   ?: is_disguised ? command.text
                                                                                   : NULL,
                                                      .parameters = parameters});
    free(name);
    return status;
}

static int add_commands(struct th_commands *commands, const struct bench_options *options) {
    int status = 0;
    for (size_t point = 0; point < th_sweep_points(&options->sweep); point++)
        for (size_t i = 0; i < options->command_count && status == 0; i++)
            status = add_command(commands, options, point, i);
    return status;
}

static int run(struct th_commands *commands, const struct bench_options *options) {
    struct th_runner *runner = &commands->runner;
    commands->settings = options->settings;
    if (th_runner_open(runner, &th_command_subjects, commands, &options->runner) < 0 ||
        add_commands(commands, options) < 0)
        return complain(STATUS_OWN_FAILURE);
    if (!options->settings.shows_output)
        progress_offer(runner);
    return bench_conclude(commands, &commands->children, options, th_commands_run(commands));
}

int bench_main(int argc, char **argv) {
    struct th_commands commands = {0};
    struct bench_options options = {0};
    int status = th_children_open(&commands.children) < 0
                     ? complain(STATUS_OWN_FAILURE)
                     : bench_options_parse(&options, argc, argv, NULL);
    if (status == CARRY_ON)
        status = run(&commands, &options);
    th_commands_close(&commands);
    bench_options_free(&options);
    return status;
}
