#include "support/made_profile.h"

#include "profile/view.h"
#include "report/report.h"
#include "result/result.h"
#include "support/testing.h"

#include <stdlib.h>
#include <unistd.h>

static const char *map_path(void) {
    static char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    return path;
}

void made_open(struct made_profile *made, const char *const *names, size_t count) {
    FILE *map = fopen(map_path(), "w");
    assert_non_null(map);
    for (size_t i = 0; i < count; i++)
        fprintf(map, "%zx %x %s\n", MADE_START + i * MADE_BYTES, MADE_BYTES, names[i]);
    fclose(map);

    assert_int_equal(th_recording_open(&made->profile), 0);
    made->profile.facts = (struct th_profile_facts){.event = "l1d-misses",
                                                    .origin = ORIGIN_HARDWARE,
                                                    .period = 1000,
                                                    .attribution = ATTRIBUTION_PRECISE,
                                                    .method = "PEBS",
                                                    .has_stacks = true};
    made->space = th_space_new(made->profile.modules, (struct th_owner){.pid = getpid()});
    char *maps = NULL;
    size_t size = 0;
    FILE *stream = fopen("/proc/self/maps", "r");
    assert_true(stream && getdelim(&maps, &size, '\0', stream) > 0);
    fclose(stream);
    assert_int_equal(th_space_map_text(made->space, maps), 0);
    free(maps);
    struct th_area area = {MADE_START, MADE_START + (count + 1) * MADE_BYTES, .path = "//anon"};
    assert_int_equal(th_space_map(made->space, &area), 0);
}

void made_close(struct made_profile *made) {
    th_space_free(made->space);
    th_recording_close(&made->profile);
    unlink(map_path());
}

struct th_place made_place(struct made_profile *made, size_t function, unsigned offset) {
    return th_space_place(made->space, MADE_START + function * MADE_BYTES + offset);
}

void made_add(struct made_profile *made, const char *digits, uint64_t samples) {
    struct th_place frames[MAX_STACK_DEPTH + 8];
    size_t depth = strlen(digits);
    for (size_t i = 0; i < depth; i++)
        frames[depth - 1 - i] = made_place(made, (size_t)(digits[i] - '0'), 4);
    th_recording_add(&made->profile, TRACK_BEST, frames, depth, samples);
}

static void open_result(struct th_result *result, struct made_profile *made,
                        const struct th_report_options *view, bool is_saved) {
    static char word[] = "./made";
    th_result_open(result, (char *[]){word, NULL});
    assert_int_equal(th_profile_add_section(result, &made->profile, view, is_saved), 0);
}

void made_save(struct made_profile *made, const char *path, const char *annotate) {
    struct th_result result;
    open_result(&result, made, &(struct th_report_options){.annotate = annotate}, true);
    assert_int_equal(th_result_save(&result, path, TALLYHO_FORMAT_JSON), 0);
    th_result_close(&result);
}

char *show_and_close(struct th_result *result, const struct th_report_options *view) {
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (th_result_show(result, stream, view) < 0)
        fprintf(stream, "failed: %s", tallyho_error());
    fclose(stream);
    th_result_close(result);
    return text;
}

char *made_show(struct made_profile *made, struct th_report_options view) {
    struct th_result result;
    view.view_profile = th_view_profile;
    open_result(&result, made, &view, false);
    return show_and_close(&result, &view);
}

struct made_sums made_random(struct made_profile *made, uint64_t seed, size_t stacks,
                             unsigned deepest) {
    static const char *const names[RANDOM_FUNCTIONS] = {"f0", "f1", "f2", "f3", "f4",  "f5",
                                                        "f6", "f7", "f8", "f9", "f10", "f11"};
    made_open(made, names, RANDOM_FUNCTIONS);
    struct made_sums sums = {0};
    for (size_t i = 0; i < stacks; i++) {
        struct th_place frames[MAX_STACK_DEPTH];
        bool is_on_stack[RANDOM_FUNCTIONS] = {0};
        uint32_t depth = 1 + random_below(&seed, deepest), samples = 1 + random_below(&seed, 50);
        for (size_t level = 0; level < depth; level++) {
            uint32_t function = random_below(&seed, RANDOM_FUNCTIONS);
            frames[level] = made_place(made, function, 4 * random_below(&seed, 3));
            sums.own[function] += level == 0 ? samples : 0;
            sums.inclusive[function] += is_on_stack[function] ? 0 : samples;
            is_on_stack[function] = true;
        }
        sums.total += samples;
        th_recording_add(&made->profile, TRACK_BEST, frames, depth, samples);
    }
    return sums;
}
