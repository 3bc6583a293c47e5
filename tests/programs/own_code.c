/* Compares tallyho_range_of_program() with the kernel's startcode and endcode. */
#include <inttypes.h>
#include <tallyho.h>

enum { START_CODE_FIELD = 26 };

int main(void) {
    FILE *stat = fopen("/proc/self/stat", "r");
    if (!stat)
        return 1;
    for (int spaces = 0; spaces < START_CODE_FIELD - 1 && !feof(stat);)
        spaces += fgetc(stat) == ' ';
    uintptr_t start, end;
    int found = fscanf(stat, "%" SCNuPTR " %" SCNuPTR, &start, &end);
    fclose(stat);

    tallyho_range range;
    if (found != 2 || tallyho_range_of_program(&range) < 0)
        return 1;
    if (range.start == start && range.end == end)
        puts("as the kernel has it");
    else
        printf("%" PRIxPTR "-%" PRIxPTR ", not %" PRIxPTR "-%" PRIxPTR "\n", range.start, range.end,
               start, end);
    return 0;
}
