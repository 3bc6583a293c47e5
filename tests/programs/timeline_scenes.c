/* Programs whose timelines are known. */
#include "scenarios.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tallyho.h>

/* No two probes get the same time, even from a slow clock, so times alone give the nesting. */
static void let_time_pass(void) {
    for (uint64_t until = tallyho_clock_ns() + 100; tallyho_clock_ns() < until;)
        continue;
}

static void begin(const char *name) {
    CHECK(tallyho_region_begin(name) == 0);
    let_time_pass();
}

static void end(const char *name) {
    CHECK(tallyho_region_end(name) == 0);
    let_time_pass();
}

static void call(const char *name) {
    begin(name);
    end(name);
}

/* Each letter of $SCRIPT begins the region of that name, and ")" ends the innermost. "!" clears,
 * and
 * "@" kills the process. */
static void *follow_script(void *thread_name) {
    char open[256][2] = {""};
    size_t depth = 0;
    if (thread_name)
        prctl(PR_SET_NAME, thread_name);
    for (const char *step = getenv("SCRIPT") ?: ""; *step; step++) {
        if (*step == '@') {
            raise(SIGKILL);
        } else if (*step == '!') {
            tallyho_regions_clear();
            let_time_pass();
        } else if (*step == ')') {
            CHECK(depth > 0);
            end(open[--depth]);
        } else {
            CHECK(depth < 256);
            open[depth][0] = *step;
            begin(open[depth++]);
        }
    }
    return NULL;
}

static void script(void) {
    follow_script(NULL);
}

static void run_thread(void *(*work)(void *), char *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0 && pthread_join(thread, NULL) == 0);
}

static void family(void) {
    begin("m");
    run_thread(follow_script, (char[]){"worker"});
    pid_t child = fork();
    if (child == 0) {
        script();
        end("m");
        _exit(0);
    }
    CHECK(waitpid(child, NULL, 0) == child);
    end("m");
}

static void many_threads(void) {
    for (int i = 0; i < 300; i++)
        run_thread(follow_script, NULL);
}

static void *clear(void *unused) {
    tallyho_regions_clear();
    return unused;
}

/* This thread has no probe after the clearing, so it never carries it out. */
static void cleared_by_another(void) {
    script();
    run_thread(clear, NULL);
    raise(SIGKILL);
}

static int is_done;

static void *keep_calling(void *unused) {
    while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED))
        script();
    return unused;
}

static void saves_while_busy(void) {
    pthread_t thread;
    call("m");
    CHECK(pthread_create(&thread, NULL, keep_calling, NULL) == 0);
    for (int i = 0; i < 20; i++) {
        char path[32];
        snprintf(path, sizeof path, "busy%d.json", i);
        CHECK(tallyho_regions_clear() == 0 && tallyho_regions_save(path) == 0);
    }
    __atomic_store_n(&is_done, 1, __ATOMIC_RELAXED);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void *call_a_lot(void *unused) {
    for (int i = 0; i < 1100000; i++) {
        TALLYHO_SCOPE("a");
    }
    return unused;
}

static void crowd(void) {
    call("m");
    run_thread(call_a_lot, NULL);
    run_thread(call_a_lot, NULL);
}

/* The first sample ends between the calls of a and b, and the second after b. */
static void with_series(void) {
    tallyho_counters *counters;
    tallyho_series *series;
    CHECK(tallyho_counters_open(&counters, "page-faults", NULL) == 0);
    CHECK(tallyho_series_open(&series, "steps", counters, 2) == 0);
    for (const char *const *name = (const char *const[]){"a", "b", "c", NULL}; *name; name++) {
        let_time_pass();
        call(*name);
        tallyho_series_sample(series);
    }
    CHECK(tallyho_series_save(series, "series.json") == 0);
    tallyho_series_close(series);
    tallyho_counters_close(counters);
}

static void odd_name(void) {
    call("\"\\\n\033[1m\xff\xc3\xa9");
}

/* The start of the shared store of the tallyho that is our parent. Its first word is the store's
 * version.
 */
static uint32_t *map_store(void) {
    for (int number = 0; number < 256; number++) {
        char path[64], target[64] = "";
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getppid(), number);
        if (readlink(path, target, sizeof target - 1) < 0 || !strstr(target, "tallyho-regions"))
            continue;
        int file = open(path, O_RDWR | O_CLOEXEC);
        void *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        CHECK(shared != MAP_FAILED && close(file) == 0);
        return shared;
    }
    _exit(99);
}

/* To our library, the shared store is then one of a later release. A child uses it first. */
static void meets_later_store(void) {
    pid_t child = fork();
    if (child == 0) {
        call("a");
        _exit(0);
    }
    CHECK(waitpid(child, NULL, 0) == child);
    ++*map_store();
    call("b");
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {{"script", script},
                                                {"family", family},
                                                {"many-threads", many_threads},
                                                {"cleared-by-another", cleared_by_another},
                                                {"saves-while-busy", saves_while_busy},
                                                {"crowd", crowd},
                                                {"with-series", with_series},
                                                {"odd-name", odd_name},
                                                {"meets-later-store", meets_later_store},
                                                {0}};
    return play(scenarios, argc, argv);
}
