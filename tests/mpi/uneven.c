/* An MPI program in which rank N does N + 1 shares of the work. Rank 0 prints their sum. */
#include "../blas/toy.h"
#include "../programs/profile_work.h"

#include <mpi.h>
#include <tallyho.h>

enum { TURNS_IN_SHARE = 1000000, SIDE = 8 };

FUNCTION void work(int shares) {
    spin((uint64_t)shares * TURNS_IN_SHARE);
}

static void multiply(void) {
    integer side = SIDE;
    double one = 1, product = 0;
    dgemm_("N", "N", &side, &side, &side, &one, NULL, &side, NULL, &side, &one, &product, &side, 1,
           1);
}

int main(int argc, char **argv) {
    int rank, all_shares = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int shares = rank + 1;

    TALLYHO_BEGIN("work");
    work(shares);
    TALLYHO_END("work");
    for (int i = 0; i < shares; i++)
        multiply();

    MPI_Reduce(&shares, &all_shares, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        TALLYHO_SCOPE("print");
        printf("%d shares\n", all_shares);
    }
    return MPI_Finalize();
}
