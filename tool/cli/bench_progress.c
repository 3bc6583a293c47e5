#include "bench_progress.h"

#include "base/output.h"
#include "machine/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

enum { BAR_WIDTH = 24 };

static uint64_t drawn_ns; /* or 0 */

/* Only between runs, and seldom, since drawing is work for the terminal too. */
static void draw(struct th_progress progress) {
    uint64_t now_ns = th_system_ns(CLOCK_MONOTONIC);
    if (drawn_ns && now_ns - drawn_ns < 100 * NS_PER_MS)
        return;
    drawn_ns = now_ns;
    char bar[BAR_WIDTH + 1] = "", line[128];
    memset(bar, '#', (size_t)(progress.share * BAR_WIDTH));
    const char *stage = progress.is_translating  ? "translated run"
                        : progress.is_warming_up ? "warm-up"
                                                 : "round";
    size_t length = (size_t)snprintf(line, sizeof line, ERASE_LINE "[%-*s] %3d%%  %s %d", BAR_WIDTH,
                                     bar, (int)(100 * progress.share), stage, (int)progress.round);
    struct winsize window; /* a line that wraps could not be erased */
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
        length = MIN(length, strlen(ERASE_LINE) + window.ws_col - 1);
    th_output_send(stderr, line, length);
}

void progress_offer(struct th_runner *runner) {
    pid_t in_front = tcgetpgrp(STDERR_FILENO);
    if (isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0 &&
        (in_front < 0 || in_front == getpgrp()))
        runner->show_progress = draw;
}

void progress_clear(void) {
    if (drawn_ns)
        th_output_send(stderr, ERASE_LINE, strlen(ERASE_LINE));
    drawn_ns = 0;
}
