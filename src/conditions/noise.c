#include "conditions/noise.h"

#include "base/error.h"
#include "base/files.h"
#include "results/document.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct th_noise {
    const tallyho_conditions *conditions;
    uint64_t runs;
};

int th_noise_open(struct th_noise **noise, const tallyho_conditions *conditions) {
    *noise = calloc(1, sizeof **noise);
    if (!*noise)
        return FAIL_MEMORY();
    (*noise)->conditions = conditions;
    return 0;
}

void th_noise_close(struct th_noise *noise) {
    free(noise);
}

void th_noise_add_run(struct th_noise *noise, struct th_run_noise run) {
    noise->runs += run.wall_ns > 0;
}

uint64_t th_noise_migrations(pid_t thread) {
    char text[1024];
    th_read_text(text, sizeof text, "/proc/%d/sched", thread ? thread : gettid());
    const char *line = strstr(text, "\nse.nr_migrations"), *colon = line ? strchr(line, ':') : NULL;
    return colon ? strtoull(colon + 1, NULL, 10) : TALLYHO_UNAVAILABLE;
}

void th_noise_report(const struct th_noise *noise, json_t *result) {
    th_json_set(result, "conditions", th_conditions_json(noise->conditions));
    th_conditions_warn(noise->conditions, result);
}
