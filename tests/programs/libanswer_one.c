/* Differs from libanswer_two only in its answer, so each is loaded where the other was. */
int answer(void);

int answer(void) {
    return 1;
}
