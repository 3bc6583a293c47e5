/* One function that does nothing, under the names of some routines and under another. */
void unknown(void);

void unknown(void) {
}

void ddot_(void) __attribute__((alias("unknown")));
void dgemm_(void) __attribute__((alias("unknown")));
void cblas_dgemv(void) __attribute__((alias("unknown")));
