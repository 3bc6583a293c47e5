/* Code that a protection key covers, or that is execute-only. See tally.h: the size is the runs of
 * each version. It exits with 77 if the scene needs keys and there are none. */
#ifdef __x86_64__
#include "tally.h"

#include <setjmp.h>

static uint8_t *code;
static int key;

static void place_code(int protection, bool has_key) {
    code = map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
    write_adder(code, NARROW);
    CHECK(pkey_mprotect(code, PAGE, protection, has_key ? key : -1) == 0);
}

static void take_key(void) {
    if ((key = pkey_alloc(0, 0)) < 0)
        _exit(77);
}

static void execute_only(void) {
    place_code(PROT_EXEC, false);
    run_expecting(code, size, NARROW);
}

/* As V8 has its code. */
static void writable_on_request(void) {
    take_key();
    place_code(RWX, true);
    for (int round = 0; round < 4; round++) {
        CHECK(pkey_set(key, 0) == 0);
        write_adder(code, round % 2 ? NARROW : WIDE);
        CHECK(pkey_set(key, PKEY_DISABLE_WRITE) == 0);
        run_expecting(code, size, round % 2 ? NARROW : WIDE);
        CHECK(pkey_get(key) == PKEY_DISABLE_WRITE);
    }
}

static sigjmp_buf escape;

static void on_fault(int number, siginfo_t *info, void *context) {
    (void)context;
    CHECK(info->si_code == SEGV_PKUERR && (int)info->si_pkey == key);
    run_expecting(code, size, NARROW);
    siglongjmp(escape, number);
}

static void beside_denied_data(void) {
    take_key();
    volatile char *data = map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
    CHECK(pkey_mprotect((void *)data, PAGE, PROT_READ | PROT_WRITE, key) == 0);
    CHECK(pkey_set(key, PKEY_DISABLE_ACCESS) == 0);
    place_code(RWX, false);
    run_expecting(code, size, NARROW);
    CHECK(pkey_get(key) == PKEY_DISABLE_ACCESS);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    if (!sigsetjmp(escape, true)) {
        *data = 1;
        check(false, "the fault", __LINE__);
    }
}

static void denied_from_the_start(void) {
    take_key();
    place_code(PROT_READ | PROT_EXEC, true);
    CHECK(pkey_set(key, PKEY_DISABLE_ACCESS) == 0);
    run_expecting(code, size, NARROW);
    CHECK(pkey_get(key) == PKEY_DISABLE_ACCESS);
}

/* With all signals blocked, any fault would kill it. */
static void denied_later(void) {
    sigset_t all;
    take_key();
    place_code(RWX, true);
    run_expecting(code, size, NARROW);
    CHECK(sigfillset(&all) == 0 && sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    CHECK(pkey_set(key, PKEY_DISABLE_ACCESS) == 0);
    run_expecting(code, size, NARROW);
    CHECK(pkey_get(key) == PKEY_DISABLE_ACCESS);
}

static void run_in_handler(int number) {
    (void)number;
    run_expecting(code, size, NARROW);
}

/* The kernel starts a handler with all keys denied. */
static void denied_in_a_handler(void) {
    take_key();
    place_code(RWX, true);
    run_expecting(code, size, NARROW);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = run_in_handler}, NULL);
    raise(SIGUSR1);
    CHECK(pkey_get(key) == 0);
}

static const struct scenario scenes[] = {{"keys", take_key},
                                         {"execute-only", execute_only},
                                         {"toggled", writable_on_request},
                                         {"data", beside_denied_data},
                                         {"denied", denied_from_the_start},
                                         {"denied-later", denied_later},
                                         {"handler", denied_in_a_handler},
                                         {NULL, NULL}};

int main(int argc, char **argv) {
    start_tally(argc, argv);
    play(scenes, argc, argv);
    return print_tally();
}
#else
int main(void) {
    return 0;
}
#endif
