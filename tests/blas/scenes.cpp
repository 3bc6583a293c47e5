// What programs do around their BLAS calls.
#include "../programs/scenarios.h"
#include "toy.h"

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <sys/wait.h>
#include <tallyho.h>
#include <thread>
#include <vector>

namespace {

const integer one = 1;
void (*on_error)();
std::jmp_buf landing;

void dot(integer n) {
    const double x = 1;
    CHECK(ddot_(&n, &x, &one, &x, &one) == n);
}

void multiply(integer m, integer n, integer k, integer lda, double alpha = 1) {
    double c, beta = 0;
    dgemm_("N", "N", &m, &n, &k, &alpha, nullptr, &lda, nullptr, &k, &beta, &c, &m, 1, 1);
}

void factor(integer n, integer lda) {
    integer info;
    dpotrf_("L", &n, nullptr, &lda, &info, 1);
}

void inside_routine(void (*function)()) {
    dnrm2_(&one, function, &one);
}

// Deeper in the stack than the call that was left, without writing over that call's frame.
__attribute__((noinline)) void dot_from_below() {
    volatile char untouched[4096];
    untouched[0] = 0;
    dot(10 + untouched[0]);
}

void jump() {
    std::longjmp(landing, 1); // NOLINT(cert-err52-cpp): as R does
}

void throw_one() {
    throw 1;
}

template <typename Call> void leave_both_ways(Call call) {
    if (!setjmp(landing)) // NOLINT(cert-err52-cpp)
        call(jump);
    dot_from_below();
    try {
        call(throw_one);
    } catch (int) {
        dot_from_below();
    }
}

void errors() {
    multiply(4, 4, 4, 3);
    leave_both_ways([](void (*leave)()) {
        on_error = leave;
        multiply(4, 4, 4, 3);
    });
}

void interruptions() {
    leave_both_ways(inside_routine);
    inside_routine([] { dot(1); });
}

void sizes() {
    for (integer n : {4, 7, 8, 100})
        multiply(n, n, n, n);
    multiply(1000, 1, 1, 1000);
    multiply(0, 5, 5, 5);
    multiply(5, -5, -5, 5);
    multiply(5, 5, 5, 5, -0.0);
    factor(10, 11);
}

void in_threads(int count, void (*function)()) {
    std::vector<std::thread> all;
    all.reserve(count);
    for (int i = 0; i < count; i++)
        all.emplace_back(function);
    for (std::thread &thread : all)
        thread.join();
}

void crowd() {
    pid_t child = fork();
    in_threads(8, [] {
        for (integer n = 1; n <= 1000; n++)
            dot(n);
    });
    CHECK(child == 0 || waitpid(child, nullptr, 0) == child);
}

void workers() {
    factor(200, 200);
}

std::atomic<int> stage;

void wait_for(int wanted) {
    while (stage != wanted)
        usleep(1000);
}

// One thread is in a routine while another is in a function of the library that is not measured.
void bystander() {
    std::thread other([] {
        wait_for(1);
        const integer count = 50;
        dgeqp3_(&count);
        stage = 2;
    });
    inside_routine([] {
        stage = 1;
        wait_for(2);
    });
    other.join();
}

void own_regions() {
    TALLYHO_SCOPE("solve");
    dot(100);
    TALLYHO_SCOPE("dgemm");
    multiply(2, 2, 2, 2);
}

void crash() {
    dot(100);
    inside_routine([] { raise(SIGKILL); });
}

void forked() {
    dot(100);
    pid_t child = fork();
    dot(10);
    CHECK(child == 0 || waitpid(child, nullptr, 0) == child);
}

void waits() {
    dot(100);
    CHECK(fclose(fopen("ready", "w")) == 0);
    while (access("go-on", F_OK) != 0)
        usleep(1000);
    dot(100);
}

void nothing() {
}

} // namespace

extern "C" void xerbla_(const char *routine, const integer *argument, size_t routine_length) {
    CHECK(strcmp(routine, "DGEMM") == 0 && *argument == 8 && routine_length == 5);
    puts("refused");
    if (on_error)
        on_error();
}

int main(int argc, char **argv) {
    static const scenario scenarios[] = {{"errors", errors},   {"interruptions", interruptions},
                                         {"sizes", sizes},     {"crowd", crowd},
                                         {"workers", workers}, {"bystander", bystander},
                                         {"crash", crash},     {"own-regions", own_regions},
                                         {"forked", forked},   {"waits", waits},
                                         {"nothing", nothing}, {nullptr, nullptr}};
    return play(scenarios, argc, argv);
}
