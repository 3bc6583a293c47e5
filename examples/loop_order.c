/* Adds up one matrix along its rows, and then down its columns. Both loops run about the same
 * instructions, but the second waits for memory, which its instructions per cycle show:
 *
 *     tallyho stat -r 3 -e @ipc -- loop_order
 */
#include <stddef.h>
#include <tallyho.h>

enum { N = 2048, ROUNDS = 8 };

static unsigned matrix[N * N];

static unsigned add_up(size_t outer_step, size_t inner_step) {
    TALLYHO_HIDE(inner_step); /* so that the compiler makes the same code for both */
    unsigned sum = 0;
    for (size_t outer = 0; outer < N; outer++)
        for (size_t inner = 0; inner < N; inner++)
            sum = 3 * sum + matrix[outer * outer_step + inner * inner_step];
    return sum;
}

int main(void) {
    for (unsigned i = 0; i < N * N; i++)
        matrix[i] = i;
    for (int round = 0; round < ROUNDS; round++) {
        TALLYHO_BEGIN("by rows");
        TALLYHO_KEEP(add_up(N, 1));
        TALLYHO_END("by rows");
        TALLYHO_BEGIN("by columns");
        TALLYHO_KEEP(add_up(1, N));
        TALLYHO_END("by columns");
    }
    return 0;
}
