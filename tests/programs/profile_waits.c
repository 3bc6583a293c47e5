/* Waits in known ways, and prints what each took by its own clock: "FUNCTION NANOSECONDS". It fails
 * if a wait is cut short. */
#include <alloca.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
#ifdef __clang__
#define WITH_FRAME_POINTER __attribute__((noinline, optnone))
#else
#define WITH_FRAME_POINTER __attribute__((noipa, optimize("O0", "no-omit-frame-pointer")))
#endif

enum { WAIT_MS = 100 };
static const struct timespec wait_time = {.tv_nsec = WAIT_MS * 1000000L};

static long now_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* Its caller keeps its frame, since the check follows the wait. */
static void require(int holds) {
    if (!holds) {
        perror("a wait was cut short");
        _exit(1);
    }
}

#define TIMED(function)                                                                            \
    do {                                                                                           \
        long start_ns = now_ns(CLOCK_MONOTONIC);                                                   \
        function();                                                                                \
        dprintf(STDOUT_FILENO, #function " %ld\n", now_ns(CLOCK_MONOTONIC) - start_ns);            \
    } while (0)

OWN_FRAME static void in_sleep(void) {
    require(clock_nanosleep(CLOCK_MONOTONIC, 0, &wait_time, NULL) == 0);
}

OWN_FRAME static void in_epoll(void) {
    struct epoll_event event;
    require(epoll_pwait(epoll_create1(0), &event, 1, WAIT_MS, NULL) == 0);
}

OWN_FRAME static void in_signal_wait(void) {
    sigset_t signals;
    sigemptyset(&signals);
    require(sigtimedwait(&signals, NULL, &wait_time) < 0 && errno == EAGAIN);
}

OWN_FRAME static void in_naps(void) {
    for (int i = 0; i < 600; i++)
        require(nanosleep(&(struct timespec){.tv_nsec = 400000}, NULL) == 0);
}

OWN_FRAME static void computing(void) {
    for (long end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + WAIT_MS * 1000000L;
         now_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        for (volatile int i = 0; i < 200000; i = i + 1)
            continue;
}

static void *run_thread(void *unused) {
    pthread_setname_np(pthread_self(), "second");
    TIMED(in_epoll);
    return unused;
}

static void family(void) {
    pthread_t thread;
    if (fork() == 0) {
        TIMED(in_signal_wait);
        _exit(0);
    }
    require(pthread_create(&thread, NULL, run_thread, NULL) == 0);
    TIMED(in_sleep);
    TIMED(computing);
    TIMED(in_naps);
    int status;
    require(pthread_join(thread, NULL) == 0 && wait(&status) > 0 && status == 0);
}

/* ---- Frames that only the frame pointer leads out of, with old return addresses in them ---- */

WITH_FRAME_POINTER static void litter(int depth) {
    if (depth > 0)
        litter(depth - 1);
}

WITH_FRAME_POINTER static void fixed_frame(void) {
    volatile char unused[20000];
    unused[0] = 0;
    require(ppoll(NULL, 0, &wait_time, NULL) == unused[0]);
}

WITH_FRAME_POINTER static void growing_frame(size_t bytes) {
    volatile char *unused = alloca(bytes);
    unused[0] = 0;
    require(ppoll(NULL, 0, &wait_time, NULL) == unused[0]);
}

/* The return address of vfork() is in a register. */
OWN_FRAME static void spawning(void) {
    /* NOLINTBEGIN(*vfork*, *Vfork*) */
    if (vfork() == 0) {
        nanosleep(&wait_time, NULL);
        _exit(0);
    }
    /* NOLINTEND(*vfork*, *Vfork*) */
    require(wait(NULL) > 0);
}

WITH_FRAME_POINTER static void framed(void) {
    spawning();
    litter(1000);
    fixed_frame();
    litter(1000);
    growing_frame(3000);
}

/* ---- Other scenes ---- */

static void *compute_too(void *unused) {
    computing();
    return unused;
}

static void keep_to_one_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0);
}

static void crowd(void) {
    pthread_t thread;
    keep_to_one_cpu();
    require(pthread_create(&thread, NULL, compute_too, NULL) == 0);
    computing();
    pthread_join(thread, NULL);
}

/* Runs a command on a CPU for which three other processes compete. */
static void jostle(char **command) {
    pid_t rivals[3], child;
    int status;
    keep_to_one_cpu();
    for (int i = 0; i < 3; i++) {
        require((rivals[i] = fork()) >= 0);
        if (rivals[i] == 0)
            for (alarm(60);;)
                computing();
    }
    if ((child = fork()) == 0)
        _exit(execvp(command[0], command));
    pid_t ended = waitpid(child, &status, 0);
    for (int i = 0; i < 3; i++)
        require(kill(rivals[i], SIGKILL) == 0 && waitpid(rivals[i], NULL, 0) > 0);
    require(ended > 0 && status == 0);
}

OWN_FRAME static void until_killed(void) {
    fclose(fopen("ready", "we"));
    struct epoll_event event;
    require(epoll_pwait(epoll_create1(0), &event, 1, 60000, NULL) == 0);
}

OWN_FRAME static void in_later_naps(void) {
    for (int i = 0; i < 50; i++)
        require(ppoll(NULL, 0, &(struct timespec){.tv_nsec = 400000}, NULL) == 0);
}

/* The parent is the profiler, which misses the first waits as it might on a busy machine. */
static void late(void) {
    require(kill(getppid(), SIGSTOP) == 0);
    TIMED(in_sleep);
    TIMED(in_naps);
    require(kill(getppid(), SIGCONT) == 0);
    TIMED(in_epoll);
    TIMED(in_later_naps);
}

int main(int argc, char **argv) {
    const char *scene = argc > 1 ? argv[1] : "";
    if (strcmp(scene, "framed") == 0)
        framed();
    else if (strcmp(scene, "crowd") == 0)
        crowd();
    else if (strcmp(scene, "late") == 0)
        late();
    else if (strcmp(scene, "compute") == 0)
        computing();
    else if (strcmp(scene, "jostle") == 0)
        jostle(argv + 2);
    else if (strcmp(scene, "hang") == 0)
        until_killed();
    else
        family();
    return 0;
}
