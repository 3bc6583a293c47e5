#include "keys.h"

#include <cpuid.h>

#define ALL_DENIALS UINT32_C(0x55555554) /* but for the default key, which our memory has */

/* A hypervisor takes long over cpuid. */
bool keys_exist(void) {
    static enum { UNKNOWN, NO, YES } answer;
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (answer == UNKNOWN)
        answer = __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & bit_OSPKE ? YES : NO;
    return answer == YES;
}

static bool is_readable_under(uint32_t denials, uint64_t address) {
    uint32_t own;
    mask_signals();
    __asm__ volatile("rdpkru" : "=a"(own) : "c"(0) : "rdx");
    __asm__ volatile("wrpkru" : : "a"(denials), "c"(0), "d"(0) : "memory");
    bool is_allowed = is_readable(address, 1);
    __asm__ volatile("wrpkru" : : "a"(own), "c"(0), "d"(0) : "memory");
    return is_allowed;
}

/* The kernel heeds the register too. Only /proc/self/smaps would tell us the key outright. */
uint32_t keys_denial_for(uint64_t address) {
    if (is_readable_under(ALL_DENIALS, address))
        return 0;
    uint32_t denial = 1 << 2;
    while (denial && is_readable_under(denial, address))
        denial <<= 2;
    return denial;
}

bool keys_deny(uint64_t address) {
    return keys_exist() && is_readable_under(0, address);
}
