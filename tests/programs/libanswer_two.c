/* Differs from libanswer_one only in its answer, so each is loaded where the other was. */
int answer(void);

int answer(void) {
    return 2;
}
