// Prints what it can observe of threads, processes, exceptions and changing code. Translation must
// not change a line. With an argument, it counts its own instructions meanwhile.
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <filesystem>
#include <pthread.h>
#include <spawn.h>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tallyho.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace {

std::atomic<int> unwound;

struct Guard {
    ~Guard() {
        unwound++;
    }
};

__attribute__((noinline)) void throw_from(int depth) {
    const Guard guard;
    void *frames[64];
    if (depth == 0)
        throw std::runtime_error(std::to_string(backtrace(frames, 64)));
    throw_from(depth - 1);
}

void witness_exceptions() {
    try {
        throw_from(5);
    } catch (const std::exception &error) {
        printf("exception: %d unwound, %s frames\n", unwound.load(), error.what());
    }
}

void *sleep_for_ever(void *counts) {
    const Guard guard;
    tallyho_counters *counters = nullptr;
    if (counts)
        tallyho_counters_open(&counters, "instructions", nullptr);
    unwound = 100;
    for (;;)
        pause();
}

void witness_cancellation(void *counts) {
    pthread_t sleeper;
    void *result;
    pthread_create(&sleeper, nullptr, sleep_for_ever, counts);
    while (unwound != 100)
        usleep(1000);
    usleep(20000);
    pthread_cancel(sleeper);
    pthread_join(sleeper, &result);
    printf("cancelled: %d, unwound %d\n", result == PTHREAD_CANCELED, unwound.load());
    unwound = 0;
}

void witness_threads() {
    std::atomic<long> sum{0};
    std::vector<std::thread> threads(100);
    for (size_t i = 0; i < threads.size(); i++)
        threads[i] = std::thread([&sum, i] { sum += std::stol(std::to_string(i)); });
    for (auto &thread : threads)
        thread.join();
    printf("threads: %ld\n", sum.load());
}

void print_end(const char *how, pid_t child) {
    int status = -1;
    waitpid(child, &status, 0);
    printf("%s: status %#x\n", how, status);
}

void witness_processes() {
    const char *words[] = {"sh", "-c", "exit 3", nullptr};
    char *const *arguments = const_cast<char *const *>(words);
    pid_t child = fork();
    if (child == 0)
        _exit(2);
    print_end("fork", child);
    child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): it is what is tested
    if (child == 0) {
        execv("/bin/sh", arguments);
        _exit(1);
    }
    print_end("vfork", child);
    posix_spawn(&child, "/bin/sh", nullptr, nullptr, arguments, arguments + 3);
    print_end("posix_spawn", child);
    printf("spawning a folder: %s\n",
           strerror(posix_spawn(&child, "/", nullptr, nullptr, arguments, environ)));
    child = fork();
    if (child == 0) {
        std::thread([arguments] { execv("/bin/sh", arguments); }).join();
        _exit(1);
    }
    print_end("exec from a thread", child);
}

// The child is stopped, most often before it has run at all, while its parent becomes a shell that
// has children of its own.
void witness_late_child() {
    const pid_t parent = fork();
    if (parent != 0)
        return print_end("a child that starts after its parent's exec", parent);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(static_cast<size_t>(sched_getcpu()), &one);
    sched_setaffinity(0, sizeof one, &one);
    for (int is_rehearsal = 1;; is_rehearsal--) {
        const pid_t child = fork();
        if (child == 0) {
            usleep(20000);
            _exit(puts("the late child ran") < 0);
        }
        kill(child, SIGSTOP);
        if (!is_rehearsal)
            execl("/bin/sh", "sh", "-c", "sleep .1 & sleep .1 & kill -CONT $0; wait",
                  std::to_string(child).c_str(), nullptr);
        kill(child, SIGCONT);
        waitpid(child, nullptr, 0);
    }
}

// They are killed at all stages of exec, and not waited for until the end.
void witness_killed_children() {
    std::vector<pid_t> children(100);
    for (size_t i = 0; i < children.size(); i++) {
        int ends[2];
        char byte = 0;
        if (pipe(ends) != 0)
            return;
        if ((children[i] = fork()) == 0)
            _exit(write(ends[1], &byte, 1) && execl("/bin/sh", "sh", "-c", "", nullptr));
        if (read(ends[0], &byte, 1) == 1)
            usleep(static_cast<useconds_t>(i % 40 * 15));
        kill(children[i], SIGKILL);
        close(ends[0]);
        close(ends[1]);
    }
    const pid_t last = fork();
    if (last == 0)
        _exit(execl("/bin/sh", "sh", "-c", "exit 5", nullptr));
    print_end("exec after killed children", last);
    for (const pid_t child : children)
        waitpid(child, nullptr, 0);
}

// The module is loaded on another thread, which the library does not translate.
int ask_module(const char *name) {
    static void *module;
    auto path = std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
    std::thread([&path] {
        if (module)
            dlclose(module);
        module = dlopen(path.c_str(), RTLD_NOW);
    }).join();
    return reinterpret_cast<int (*)()>(dlsym(module, "answer"))();
}

void witness_modules() {
    for (int i = 0; i < 2; i++) {
        const int first = ask_module("libanswer_one.so");
        printf("modules: %d %d\n", first, ask_module("libanswer_two.so"));
    }
}

#ifdef __x86_64__
// Writes `mov eax, N; ret` through one mapping, and calls it through another.
int sum_of_versions(unsigned char *writable, void *runnable, bool toggles) {
    int sum = 0;
    for (unsigned char version = 1; version <= 50; version++) {
        const unsigned char code[] = {0xb8, version, 0, 0, 0, 0xc3};
        if (toggles)
            mprotect(writable, 4096, PROT_READ | PROT_WRITE);
        memcpy(writable, code, sizeof code);
        if (toggles)
            mprotect(writable, 4096, PROT_READ | PROT_EXEC);
        sum += reinterpret_cast<int (*)()>(runnable)();
    }
    return sum;
}

// Patches a private mapping of a file, and discards the patch, in two ways.
void witness_patching() {
    const unsigned char code[] = {0xb8, 1, 0, 0, 0, 0xc3}, patch = 3;
    const int file = memfd_create("patched", MFD_CLOEXEC);
    if (write(file, code, sizeof code) < 0)
        return;
    auto *page = static_cast<unsigned char *>(
        mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0));
    auto *run = reinterpret_cast<int (*)()>(page);
    close(file);
    page[1] = 2;
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    printf("patched: %d\n", run());
    madvise(page, 4096, MADV_DONTNEED);
    printf("discarded: %d\n", run());
    if (fork() == 0) { // only this child need pay for having all its code checked
        const int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC), before = run();
        _exit(pwrite(memory, &patch, 1, reinterpret_cast<off_t>(page + 1)) == 1
                  ? 10 * before + run()
                  : 0);
    }
    print_end("written through /proc", -1);
}

void witness_changing_code() {
    auto map = [](int protection, int flags, int file) {
        return static_cast<unsigned char *>(mmap(nullptr, 4096, protection, flags, file, 0));
    };
    unsigned char *page = map(PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    printf("writable code: %d\n", sum_of_versions(page, page, false));
    // inc byte [rip + 1]; mov eax, 7; ret
    const unsigned char rewrites_itself[] = {0xfe, 0x05, 1, 0, 0, 0, 0xb8, 7, 0, 0, 0, 0xc3};
    memcpy(page, rewrites_itself, sizeof rewrites_itself);
    printf("code that rewrites its next instruction: %d\n", reinterpret_cast<int (*)()>(page)());
    printf("toggled code: %d\n", sum_of_versions(page, page, true));
    witness_patching();
    const int file = memfd_create("code", MFD_CLOEXEC);
    if (ftruncate(file, 4096) == 0)
        printf("code mapped twice: %d\n",
               sum_of_versions(map(PROT_READ | PROT_WRITE, MAP_SHARED, file),
                               map(PROT_READ | PROT_EXEC, MAP_SHARED, file), false));
    close(file);
}
#else
void witness_changing_code() {
}
#endif

} // namespace

int main(int argc, char **argv) {
    tallyho_counters *counters = nullptr;
    uint64_t count;
    setvbuf(stdout, nullptr, _IOLBF, 0);
    witness_cancellation(argv[1]); // from a thread that the library has not translated
    if (argc > 1 && tallyho_counters_open(&counters, "instructions", nullptr) < 0)
        return 1;
    witness_exceptions();
    witness_changing_code();
    witness_cancellation(argv[1]);
    witness_threads();
    witness_processes();
    witness_late_child();
    witness_killed_children();
    witness_modules();
    return counters && tallyho_counters_read(counters, &count) < 0;
}
