/* What a program can learn of its machine, and what it relies on. For `--repeatable`. */
#include <cpuid.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <immintrin.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define MS INT64_C(1000000)

static void check(int holds, const char *condition, int line) {
    if (!holds) {
        dprintf(STDERR_FILENO, "line %d: %s does not hold\n", line, condition);
        _exit(99);
    }
}

static int64_t ns_on(clockid_t clock) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static int64_t now(void) {
    return ns_on(CLOCK_MONOTONIC);
}

static struct timespec after(clockid_t clock, int64_t ns) {
    ns += ns_on(clock);
    return (struct timespec){ns / (1000 * MS), ns % (1000 * MS)};
}

static void work(long turns) {
    __asm__ volatile("1: dec %0\n\tjnz 1b" : "+r"(turns));
}

/* --- What differs between plain runs ---------------------------------------------------------- */

static void show_cpu(void) {
    unsigned a, b, c, d, brand[13] = {0};
    cpu_set_t allowed;
    struct sysinfo system;
    for (size_t i = 0; i < 3; i++)
        __cpuid(0x80000002 + i, brand[4 * i], brand[4 * i + 1], brand[4 * i + 2], brand[4 * i + 3]);
    __cpuid(1, a, b, c, d);
    CHECK(getauxval(AT_HWCAP2) == 0 && sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    sysinfo(&system);
    printf("%s; sse4.2 %d, avx2 %d, avx512f %d, aes %d; ", (char *)brand,
           !!__builtin_cpu_supports("sse4.2"), !!__builtin_cpu_supports("avx2"),
           !!__builtin_cpu_supports("avx512f"), !!__builtin_cpu_supports("aes"));
    if (c & bit_OSXSAVE) {
        __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
        printf("xcr0 %x; ", a);
    }
    printf("cpus %d %ld, on %d; l2 %ld; memory %lu\n", CPU_COUNT(&allowed),
           sysconf(_SC_NPROCESSORS_ONLN), sched_getcpu(), sysconf(_SC_LEVEL2_CACHE_SIZE),
           system.totalram);
}

static uint64_t random_word(void) {
    uint64_t word = 0;
    CHECK(getrandom(&word, sizeof word, 0) == sizeof word);
    return word;
}

static void show_randomness(void) {
    uint64_t from_device = 0, drawn;
    unsigned char is_drawn;
    int device = open("/dev/urandom", O_RDONLY), copy = dup(device);
    CHECK(read(copy, &from_device, sizeof from_device) == sizeof from_device);
    CHECK(preadv(copy, &(struct iovec){&drawn, sizeof drawn}, 1, 0) == sizeof drawn);
    printf("%lx ", drawn);
    __asm__ volatile("rdrand %%r9\n\tsetc %1\n\tmov %%r9, %0"
                     : "=r"(drawn), "=r"(is_drawn)
                     :
                     : "r9");
    srand((unsigned)time(NULL)); /* NOLINT(cert-msc32-c,cert-msc51-cpp) */
    printf("%d ", rand());       /* NOLINT(cert-msc30-c,cert-msc50-cpp) */
    CHECK(is_drawn && drawn != from_device);
    printf("%lx %lx %lx %lx\n", *(uint64_t *)getauxval(AT_RANDOM), random_word(), from_device,
           drawn);
}

static void show_addresses(void) {
    static void *small, *large;
    int local;
    size_t stack_bytes;
    void *stack;
    small = malloc(1);
    large = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    large = mremap(large, 1 << 20, 8 << 20, MREMAP_MAYMOVE);
    pthread_attr_t own;
    CHECK(pthread_getattr_np(pthread_self(), &own) == 0);
    pthread_attr_getstack(&own, &stack, &stack_bytes);
    CHECK((size_t)((char *)&local - (char *)stack) < stack_bytes);
    printf("%p %p %p %p %p %p\n", (void *)&local, small, large, (void *)show_addresses,
           (void *)stdout, (void *)getenv("PATH"));
}

/* As a harness that adapts its iterations. */
static void show_clocks(void) {
    clockid_t clocks[6] = {CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_PROCESS_CPUTIME_ID};
    CHECK(pthread_getcpuclockid(pthread_self(), &clocks[3]) == 0);
    CHECK(clock_getcpuclockid(0, &clocks[4]) == 0 &&
          clock_getcpuclockid(getpid(), &clocks[5]) == 0);
    for (size_t i = 0; i < sizeof clocks / sizeof *clocks; i++) {
        long turns = 0;
        for (int64_t start = ns_on(clocks[i]); ns_on(clocks[i]) < start + MS; turns++)
            work(100);
        printf("%ld ", turns);
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld %llu %ld\n", now(), __rdtsc(), usage.ru_utime.tv_usec);
}

static void show_all(void) {
    show_cpu();
    show_randomness();
    show_addresses();
    show_clocks();
}

/* --- What must keep working ------------------------------------------------------------------- */

/* It writes only the components that the program is told of. */
static void save_state(void) {
    static _Alignas(64) unsigned char area[16384];
    unsigned a = 0, bytes = 0, c = 0, d = 0, mask = UINT32_MAX;
    __cpuid_count(0xd, __builtin_cpu_supports("avx512f") ? 7 : 2, a, bytes, c, d);
    bytes += a;
    memset(area + bytes, 0xa5, sizeof area - bytes);
    __asm__ volatile("xsave %0\n\txrstor %0" : "+m"(area), "+a"(mask) : "d"(0));
    CHECK(mask == UINT32_MAX);
    for (size_t i = bytes; i < sizeof area; i++)
        CHECK(area[i] == 0xa5);
}

static void take_signal(int number) {
    (void)number;
}

enum { WAYS_TO_WAIT = 10, WAIT_MS = 30 };

static void wait_by(int way) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    struct timespec date = after(CLOCK_REALTIME, WAIT_MS * MS);
    struct timespec uptime = after(CLOCK_MONOTONIC, WAIT_MS * MS);
    uint64_t count;
    int timer = timerfd_create(way % 2 ? CLOCK_REALTIME : CLOCK_MONOTONIC, 0);
    if (way == 0)
        usleep(WAIT_MS * 1000);
    if (way == 1)
        CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &date, NULL) == 0);
    if (way == 2)
        CHECK(poll(NULL, 0, WAIT_MS) == 0);
    if (way == 3)
        CHECK(pthread_mutex_lock(&lock) == 0 &&
              pthread_cond_timedwait(&never, &lock, &date) == ETIMEDOUT);
    if (way == 4)
        CHECK(pthread_cond_clockwait(&never, &lock, CLOCK_MONOTONIC, &uptime) == ETIMEDOUT);
    if (way == 5 || way == 6)
        CHECK(timerfd_settime(timer, TFD_TIMER_ABSTIME,
                              &(struct itimerspec){.it_value = way % 2 ? date : uptime},
                              NULL) == 0 &&
              read(timer, &count, sizeof count) == sizeof count);
    if (way == 7 && ualarm(WAIT_MS * 1000, 0) == 0)
        pause();
    if (way == 8 && fork() == 0)
        _exit(usleep(WAIT_MS * 1000));
    if (way == 9)
        CHECK(select(0, NULL, NULL, NULL, &(struct timeval){0, WAIT_MS * 1000}) == 0);
    wait(NULL);
}

/* In ms, on the kernel's own clock, which it gives to files. It is good to 10. */
static int64_t real_ms(void) {
    struct stat file;
    int descriptor = memfd_create("clock", 0);
    CHECK(fstat(descriptor, &file) == 0);
    close(descriptor);
    return file.st_mtim.tv_sec * 1000 + file.st_mtim.tv_nsec / MS;
}

static void wait_in_each_way(void) {
    signal(SIGALRM, take_signal);
    for (int way = 0; way < WAYS_TO_WAIT; way++) {
        int64_t start = now(), real_start = real_ms();
        wait_by(way);
        CHECK(now() - start >= WAIT_MS * MS && real_ms() - real_start >= WAIT_MS - 11);
        CHECK(now() - start < (WAIT_MS + 5) * MS || real_ms() - real_start > 1000);
    }
}

/* The kernel is given another deadline, and a handler must not find that in the register. */
static void interrupt_deadline(void) {
    struct timespec deadline = after(CLOCK_MONOTONIC, 50 * MS);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = take_signal}, NULL);
    ualarm(3000, 3000);
    for (long result = -EINTR, tries = 0; result == -EINTR; tries++) {
        struct timespec *argument = &deadline;
        register long none __asm__("r10") = 0;
        result = SYS_clock_nanosleep;
        __asm__ volatile("syscall"
                         : "+a"(result), "+d"(argument)
                         : "D"(CLOCK_MONOTONIC), "S"(TIMER_ABSTIME), "r"(none)
                         : "rcx", "r11", "memory");
        CHECK(argument == &deadline && tries < 1000);
    }
    CHECK(now() >= deadline.tv_sec * 1000 * MS + deadline.tv_nsec);
}

/* It takes 20 ms that the clock knows nothing of. */
static void await_slow_peer(void) {
    int ends[2];
    char byte;
    struct timeval patience = {0, 20000};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0);
    CHECK(read(ends[0], &byte, 1) < 0);
    close(ends[0]);
    close(ends[1]);
}

static void poll_slow_peer(void) {
    for (int64_t end = now() + 500 * MS; now() < end;)
        await_slow_peer();
}

static int64_t latest;
static int arrived;

static void *race(void *turns) {
    __atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < 2)
        continue;
    for (int i = 0; i < 20000; i++) {
        int64_t seen = __atomic_load_n(&latest, __ATOMIC_SEQ_CST), own = now();
        CHECK(own >= seen);
        __atomic_store_n(&latest, own, __ATOMIC_SEQ_CST);
        work((long)turns);
    }
    return (void *)random_word();
}

static void race_threads(void) {
    pthread_t other;
    void *others;
    CHECK(pthread_create(&other, NULL, race, (void *)1000) == 0);
    void *own = race((void *)1);
    pthread_join(other, &others);
    CHECK(own != others);
    printf("%p %p\n", own, others);
}

static void compare_file_times(void) {
    struct stat old, new;
    CHECK(stat("fixed", &old) == 0 && time(NULL) >= old.st_mtime &&
          time(NULL) < old.st_mtime + 900);
    for (int64_t end = real_ms() + 1100; real_ms() < end;)
        await_slow_peer();
    close(creat("new", 0600));
    CHECK(stat("new", &new) == 0);
    CHECK(ns_on(CLOCK_REALTIME) >= new.st_mtim.tv_sec * 1000 * MS + new.st_mtim.tv_nsec);
}

/* From each entry's position, the same entry comes next. */
static void seek_in_folder(void) {
    static char names[4096][16];
    static long positions[4096];
    DIR *folder = opendir("listed");
    size_t count = 0;
    CHECK(folder != NULL);
    for (struct dirent *entry; positions[count] = telldir(folder), (entry = readdir(folder));)
        snprintf(names[count++], sizeof *names, "%.15s", entry->d_name);
    for (size_t i = count; i-- > 0; i -= i / 8) {
        seekdir(folder, positions[i]);
        for (size_t j = i; j < count; j++) {
            const struct dirent *entry = readdir(folder);
            CHECK(entry && strcmp(entry->d_name, names[j]) == 0);
        }
        CHECK(!readdir(folder));
    }
    closedir(folder);
    printf("%zu\n", count);
}

static void give_bad_pointers(void) {
    CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, 8) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_gettimeofday, "constant", NULL) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_getrandom, 8, 8, 0) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_sched_getaffinity, 0, 8, 8) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_nanosleep, 8, NULL) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_stat, 8, 8) == -1 && errno == EFAULT);
    CHECK(syscall(SYS_clock_gettime, 99, &(struct timespec){0}) == -1 && errno == EINVAL);
}

static int recurse(int depth) { /* NOLINT(misc-no-recursion) */
    volatile char page[4096] = {1};
    return depth ? recurse(depth - 1) + page[0] : 0;
}

/* Mappings of many sizes come and go, and each keeps its contents. */
static void use_memory(void) {
    char *blocks[64] = {0};
    size_t sizes[64] = {0};
    for (unsigned seed = 1, turn = 0; turn < 2000; turn++) {
        size_t i = (size_t)rand_r(&seed) % 64, bytes = ((size_t)rand_r(&seed) % 600 + 1) * 4096;
        CHECK(!blocks[i] || blocks[i][0] == (char)i);
        if (blocks[i] && turn % 2)
            blocks[i] = mremap(blocks[i], sizes[i], bytes, MREMAP_MAYMOVE);
        else if (!blocks[i] || munmap(blocks[i], sizes[i]) == 0)
            blocks[i] =
                mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(blocks[i] != MAP_FAILED && (uintptr_t)blocks[i] >> 30 == 0x7fdfc0000000 >> 30);
        blocks[i][0] = (char)i;
        sizes[i] = bytes;
    }
    CHECK(recurse(1000) == 1000 && sbrk(1 << 20) != (void *)-1);
}

/* As Docker's default filter does. */
static void deny_personality(char **command) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_personality, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
    CHECK(execvp(command[0], command) == 0);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"all", show_all},
                  {"cpu", show_cpu},
                  {"random", show_randomness},
                  {"xsave", save_state},
                  {"waits", wait_in_each_way},
                  {"signals", interrupt_deadline},
                  {"peer", poll_slow_peer},
                  {"threads", race_threads},
                  {"files", compare_file_times},
                  {"pointers", give_bad_pointers},
                  {"memory", use_memory},
                  {"seek", seek_in_folder}};
    if (argc > 2)
        deny_personality(argv + 2);
    for (size_t i = 0; argc == 2 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            return 0;
        }
    }
    return 2;
}
