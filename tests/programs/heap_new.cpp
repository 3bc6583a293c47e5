// heap_new SCENE ROUNDS: as tests/runtimes/allocates.c, with the allocators of C++.
#include <tallyho.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string_view>

namespace {
constexpr size_t MIB = 1 << 20;
size_t allocations, bytes;
volatile size_t too_much = SIZE_MAX / 4;
void *reserve;

void *tallied(void *block, size_t size) {
    __asm__ volatile("" : : "r"(block) : "memory");
    allocations++;
    bytes += size;
    return block;
}

void *take(size_t size) {
    return tallied(operator new(size), size);
}

void use_each_kind() {
    constexpr std::align_val_t line{64};
    operator delete(take(0));
    operator delete[](tallied(operator new[](20), 20));
    operator delete(tallied(operator new(30, std::nothrow), 30), std::nothrow);
    operator delete[](tallied(operator new[](40, std::nothrow), 40), std::nothrow);
    operator delete(tallied(operator new(50, line), 50), line);
    operator delete[](tallied(operator new[](60, line), 60), line);
    operator delete(tallied(operator new(70, line, std::nothrow), 70), line, std::nothrow);
    operator delete[](tallied(operator new[](80, line, std::nothrow), 80), line, std::nothrow);
}

void free_reserve() {
    operator delete(reserve);
    std::set_new_handler(nullptr);
}

// The only allocation that it does not tally is of the exception.
void run_out() {
    reserve = take(MIB);
    std::set_new_handler(free_reserve);
    try {
        take(too_much);
    } catch (const std::bad_alloc &) {
        use_each_kind();
    }
}

void throw_one() {
    try {
        throw std::bad_alloc();
    } catch (const std::bad_alloc &) {
        use_each_kind();
    }
}

// The outer region starts with 8 MiB live, and the second call of the inner one rises furthest.
void nest_regions() {
    tallyho_region_begin("first");
    void *before = take(8 * MIB);
    tallyho_region_end("first");
    tallyho_region_begin("outer");
    void *kept = take(MIB);
    for (size_t size : {MIB, 3 * MIB, 2 * MIB}) {
        tallyho_region_begin("inner");
        operator delete(take(size));
        tallyho_region_end("inner");
    }
    operator delete(kept);
    operator delete(before);
    tallyho_region_end("outer");
}
} // namespace

// Each round throws once. With none, the same number of exceptions are thrown by hand.
int main(int, char **argv) {
    if (std::string_view(argv[1]) == "regions") {
        nest_regions();
        return 0;
    }
    bool fails = std::strtol(argv[2], nullptr, 10) > 0;
    for (int i = 0; i < 100; i++)
        (fails ? run_out : throw_one)();
    size_t peak = fails ? 16 * MIB : MIB;
    operator delete(take(peak));
    std::printf("%zu %zu %zu\n", allocations, bytes, peak);
}
