/* Runs read-only code, has it changed from outside its mapping, and checks that the new code runs.
 * See tally.h: the size is the runs of each version. */
#ifdef __x86_64__
#include "tally.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <setjmp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define RX (PROT_READ | PROT_EXEC)
#define PATH "code.bin"

static uint8_t *code;
static struct { volatile int stage, sleeper; } * shared;

/* On a page of its own, in the program's file. */
extern uint8_t own_adder[];
__asm__(".pushsection .text\n.p2align 12\nown_adder: addsd %xmm1, %xmm0; ret\n.p2align 12\n"
        ".popsection");

static void put(int file, uint32_t version, off_t offset) {
    uint64_t bytes = (uint64_t)RETURN << 32 | version;
    CHECK(pwrite(file, &bytes, sizeof bytes, offset) == sizeof bytes);
}

static void put_and_close(long file, uint32_t version) {
    put((int)file, version, 0);
    CHECK(close((int)file) == 0);
}

static void make_file(void) {
    unlink(PATH);
    put_and_close(creat(PATH, 0644), NARROW);
}

static void map_path(const char *path, int protection) {
    int file = open(path, O_RDONLY);
    CHECK(file >= 0);
    code = map(PAGE, protection, MAP_PRIVATE, file);
    close(file);
}

static void run_file(void) {
    map_path(PATH, RX);
    run_expecting(code, size, NARROW);
}

static void rewrite_file(void) {
    put_and_close(open(PATH, O_WRONLY), WIDE);
}

/* As dlclose() and dlopen() do. The same call leads to each, and is hot by the end. */
static void by_unloading(void) {
    static const uint32_t versions[] = {NARROW, WIDE, NOPS};
    static const char *const paths[] = {"narrow.bin", "wide.bin", "nops.bin"};
    for (size_t i = 0; i < 3; i++) {
        unlink(paths[i]);
        put_and_close(creat(paths[i], 0644), versions[i]);
    }
    code = (uint8_t *)map(3 * PAGE, PROT_NONE, MAP_PRIVATE, -1) + PAGE;
    for (size_t i = 0; i < 12; i++) {
        int file = open(paths[i % 3], O_RDONLY);
        CHECK(munmap(code, PAGE) == 0);
        CHECK(mmap(code, PAGE, RX, MAP_PRIVATE | MAP_FIXED_NOREPLACE, file, 0) == code);
        close(file);
        run_expecting(code, i % 4 == 3 ? 4 * size : 2, versions[i % 3]);
    }
}

static void by_own_descriptor(int file) {
    put(file, NARROW, 0);
    code = map(PAGE, RX, MAP_PRIVATE, file);
    run_expecting(code, size, NARROW);
    put(file, WIDE, 0);
    run_expecting(code, size, WIDE);
}

static void by_descriptors(void) {
    by_own_descriptor(fileno(tmpfile()));
    by_own_descriptor(memfd_create("code", 0));
    make_file();
    int file = open(PATH, O_WRONLY);
    run_file();
    put_and_close(file, WIDE);
    run_expecting(code, size, WIDE);
}

static void by_inherited_descriptor(void) {
    put(3, NARROW, 0);
    run_file();
    put(3, WIDE, 0);
    run_expecting(code, size, WIDE);
}

static void by_opening_later(void) {
    for (int way = 0; way < 4; way++) {
        make_file();
        run_file();
        struct open_how how = {.flags = O_RDWR};
        long file = way == 0   ? syscall(SYS_open, PATH, O_RDWR)
                    : way == 1 ? syscall(SYS_creat, PATH, 0644)
                    : way == 2 ? syscall(SYS_openat2, AT_FDCWD, PATH, &how, sizeof how)
                               : -1;
        put_and_close(file >= 0 ? file : open(PATH, O_WRONLY | O_TRUNC), WIDE);
        run_expecting(code, size, WIDE);
    }
}

static int leased;

static void give_up_lease(int number) {
    (void)number;
    fcntl(leased, F_SETLEASE, F_UNLCK);
}

/* The call that opens the file waits for the handler. The kernel itself waits 45 seconds. */
static void by_breaking_a_lease(void) {
    make_file();
    leased = open(PATH, O_RDONLY);
    CHECK(fcntl(leased, F_SETOWN, getpid()) == 0);
    map(PAGE, RX, MAP_PRIVATE, leased);
    CHECK(fcntl(leased, F_GETOWN) == getpid());
    run_file();
    signal(SIGIO, give_up_lease);
    fcntl(leased, F_SETLEASE, F_RDLCK); /* some file systems have none */
    time_t start = time(NULL);
    rewrite_file();
    CHECK(time(NULL) - start < 40);
    run_expecting(code, size, WIDE);
}

static void by_shared_mapping(void) {
    make_file();
    int file = open(PATH, O_RDWR);
    void *writable = map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    close(file);
    run_file();
    write_adder(writable, WIDE);
    run_expecting(code, size, WIDE);
}

static void when_made_executable_later(void) {
    char path[64];
    int file = memfd_create("code", 0);
    put(file, NARROW, 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    for (int is_later = 0; is_later < 2; is_later++) {
        map_path(path, is_later ? PROT_READ : RX);
        CHECK(!is_later || mprotect(code, PAGE, RX) == 0);
        run_expecting(code, size, is_later ? WIDE : NARROW);
        put(file, is_later ? NOPS : WIDE, 0);
        run_expecting(code, size, is_later ? NOPS : WIDE);
    }
}

static sigjmp_buf escape;

static void on_fault(int number) {
    siglongjmp(escape, number);
}

static void expect_fault(int number) {
    signal(number, on_fault);
    if (!sigsetjmp(escape, true)) {
        ((adder *)code)(ONES, ONES);
        check(false, "the fault", __LINE__);
    }
    signal(number, SIG_DFL);
}

static void by_truncating(void) {
    make_file();
    run_file();
    CHECK(truncate(PATH, 0) == 0);
    expect_fault(SIGBUS);
    rewrite_file();
    run_expecting(code, size, WIDE);
    CHECK(truncate(PATH, 0) == 0);
    expect_fault(SIGBUS);
}

static void by_another_program(void) {
    make_file();
    put_and_close(creat("new.bin", 0644), WIDE);
    run_file();
    CHECK(system("cat new.bin > " PATH) == 0); // NOLINT(cert-env33-c)
    run_expecting(code, size, WIDE);
}

static void by_discarding(void) {
    make_file();
    map_path(PATH, RWX);
    write_adder(code, WIDE);
    CHECK(mprotect(code, PAGE, RX) == 0);
    run_expecting(code, size, WIDE);
    CHECK(madvise(code, PAGE, MADV_DONTNEED) == 0);
    run_expecting(code, size, NARROW);
}

static void by_forking(void) {
    code = map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
    write_adder(code, NARROW);
    CHECK(mprotect(code, PAGE, RX) == 0 && madvise(code, PAGE, MADV_DONTFORK) == 0);
    run_expecting(code, size, NARROW);
    pid_t child = fork();
    if (child == 0) {
        expect_fault(SIGSEGV);
        _exit(0);
    }
    await_success(child);
}

static void patch_memory(pid_t id) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", id);
    int file = open(path, O_RDWR);
    put(file, WIDE, (off_t)code);
    close(file);
}

static void by_own_memory_file(void) {
    code = own_adder;
    run_expecting(code, size, NARROW);
    patch_memory(getpid());
    run_expecting(code, size, WIDE);
}

static void patch_file(pid_t id) {
    (void)id;
    rewrite_file();
}

static void patch_while_stopped(pid_t id) {
    CHECK(kill(id, SIGSTOP) == 0 && waitpid(id, NULL, WUNTRACED) == id);
    patch_memory(id);
    CHECK(kill(id, SIGCONT) == 0);
}

static void poke(pid_t id) {
    CHECK(ptrace(PTRACE_ATTACH, id, NULL, NULL) == 0 && waitpid(id, NULL, 0) == id);
    CHECK(ptrace(PTRACE_POKETEXT, id, code, (uint64_t)RETURN << 32 | WIDE) == 0);
    CHECK(ptrace(PTRACE_DETACH, id, NULL, NULL) == 0);
}

static void write_to_process(pid_t id) {
    struct iovec from = {&(uint32_t){WIDE}, 4}, to = {code, 4};
    CHECK(process_vm_writev(id, &from, 1, &to, 1, 0) == 4);
}

static void patch_through_sleeper(pid_t id) {
    (void)id;
    patch_memory(shared->sleeper);
}

static void *sleep_for_good(void *unused) {
    shared->sleeper = gettid();
    pause();
    return unused;
}

enum waiting { SLEEPS, SPINS, SPINS_MASKED, SPINS_DEAF };

/* A spinning child makes no system call between its two runs. */
static void patch_child(void (*patch)(pid_t id), enum waiting waiting) {
    int ends[2];
    sigset_t all;
    CHECK(pipe(ends) == 0 && sigfillset(&all) == 0);
    shared->stage = 0;
    pid_t child = fork();
    if (child == 0) {
        /* Unlike the C library's calls, these reach the signals that it keeps for itself. */
        for (int number = 32; number <= 33 && waiting == SPINS_MASKED; number++)
            CHECK(syscall(SYS_rt_sigaction, number, (long[4]){(long)SIG_DFL}, NULL, 8) == 0);
        CHECK(waiting != SPINS_MASKED || sigprocmask(SIG_SETMASK, &all, NULL) == 0);
        CHECK(waiting != SPINS_DEAF ||
              syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(long){-1}, NULL, 8) == 0);
        if (patch == patch_through_sleeper) {
            shared->sleeper = 0;
            start_thread(sleep_for_good, NULL);
            while (!shared->sleeper)
                usleep(10000);
        }
        run_expecting(code, size, NARROW);
        shared->stage = 1;
        CHECK(waiting != SLEEPS || read(ends[0], &all, 1) == 1);
        while (shared->stage == 1)
            continue;
        if (waiting != SPINS_DEAF)
            run_expecting(code, size, WIDE);
        _exit(0);
    }
    while (shared->stage == 0)
        sched_yield();
    patch(child);
    shared->stage = 2;
    CHECK(write(ends[1], "", 1) == 1);
    await_success(child);
}

static void in_a_child(void) {
    for (enum waiting waiting = SLEEPS; waiting <= SPINS_MASKED; waiting++) {
        code = own_adder;
        patch_child(patch_memory, waiting);
        patch_child(patch_while_stopped, waiting);
        patch_child(patch_through_sleeper, waiting);
        make_file();
        map_path(PATH, RX);
        patch_child(patch_file, waiting);
        code = map(PAGE, RWX, MAP_PRIVATE, -1);
        write_adder(code, NARROW);
        patch_child(write_to_process, waiting);
    }
}

/* As posix_spawn() leaves it. */
static void with_the_librarys_signal_ignored(void) {
    CHECK(syscall(SYS_rt_sigaction, 33, (long[4]){(long)SIG_IGN}, NULL, 8) == 0);
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = (int)SA_RESETHAND};
    CHECK(sigaction(SIGFPE, &action, NULL) == 0);
    code = own_adder;
    patch_child(patch_memory, SPINS);
}

static void by_a_tracer(void) {
    code = own_adder;
    patch_child(poke, SLEEPS);
    patch_child(poke, SPINS);
}

static void in_a_deaf_child(void) {
    code = own_adder;
    patch_child(patch_memory, SPINS_DEAF);
}

static const struct scenario scenes[] = {{"descriptors", by_descriptors},
                                         {"inherited", by_inherited_descriptor},
                                         {"opened", by_opening_later},
                                         {"leased", by_breaking_a_lease},
                                         {"shared", by_shared_mapping},
                                         {"later", when_made_executable_later},
                                         {"truncated", by_truncating},
                                         {"discarded", by_discarding},
                                         {"own-memory", by_own_memory_file},
                                         {"unloaded", by_unloading},
                                         {"copied", by_another_program},
                                         {"forked", by_forking},
                                         {"child", in_a_child},
                                         {"ignored", with_the_librarys_signal_ignored},
                                         {"poked", by_a_tracer},
                                         {"deaf", in_a_deaf_child},
                                         {NULL, NULL}};

static char **arguments;

static void play_wanted(void) {
    play(scenes, 2, arguments);
}

int main(int argc, char **argv) {
    start_tally(argc, argv);
    shared = map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, -1);
    arguments = argv;
    counted((void *)play_wanted);
    return print_tally();
}
#else
int main(void) {
    return 0;
}
#endif
