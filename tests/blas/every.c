/* Calls each routine of the table that a real library has, once, on well-behaved numbers. The
 * library checks the arguments, so a list in the table that is wrong shows.
 *
 *     blas_every LIBRARY fortran|rows|columns SIDE TRANS M N K
 */
#include "../programs/scenarios.h"
#include "routines.h"

#include <dlfcn.h>

enum { LEADING = 128, ARRAY_BYTES = 2 * LEADING * LEADING * 16, MOST_ARGUMENTS = 28 };

static struct {
    bool is_cblas, is_row_major;
    char side, trans;
    int m, n, k;
} wanted;

/* Both ABIs pass integers and pointers alike, and floating-point numbers apart from them. */
#define FOUR(x) x, x, x, x
typedef void any_routine(double, double, FOUR(long), FOUR(long), FOUR(long), FOUR(long), FOUR(long),
                         FOUR(long), FOUR(long));

struct call {
    enum th_type type;
    size_t word_count, real_count, array_count, option_count;
    long words[MOST_ARGUMENTS], values[MOST_ARGUMENTS];
    double reals[2];
    long *info;
};

static void put(const struct call *call, void *array, size_t index, double value) {
    if (call->type == TYPE_SINGLE || call->type == TYPE_COMPLEX)
        ((float *)array)[index] = (float)value;
    else
        ((double *)array)[index] = value;
}

static void *next_array(struct call *call) {
    static _Alignas(16) char arrays[MOST_ARGUMENTS][ARRAY_BYTES];
    void *array = arrays[call->array_count++];
    call->words[call->word_count++] = (long)array;
    return array;
}

/* No zeros, which the reference library skips, and a large real diagonal. */
static void add_array(struct call *call) {
    void *array = next_array(call);
    size_t parts = call->type >= TYPE_COMPLEX ? 2 : 1;
    for (size_t i = 0; i < LEADING * LEADING * parts; i++) {
        bool is_diagonal = i / parts % (LEADING + 1) == 0;
        double small = 0.5 + (double)((i + call->array_count) % 13) / 32;
        put(call, array, i, !is_diagonal ? small : i % parts ? 0 : 300);
    }
}

static void add_pivots(struct call *call) {
    int *pivots = next_array(call);
    for (int i = 0; i < LEADING; i++)
        pivots[i] = i + 1;
}

static void add_integer(struct call *call, long value) {
    size_t index = call->word_count++;
    call->values[index] = value;
    call->words[index] = wanted.is_cblas ? value : (long)&call->values[index];
}

static void add_option(struct call *call, char letter, int number) {
    add_integer(call, wanted.is_cblas ? number : letter);
    call->option_count++;
}

static void add_scalar(struct call *call, double value, bool is_real) {
    if (wanted.is_cblas && (is_real || call->type < TYPE_COMPLEX)) {
        put(call, &call->reals[call->real_count++], 0, value);
    } else {
        void *parts = next_array(call);
        put(call, parts, 0, value);
        put(call, parts, 1, value == 1 ? 0 : value);
    }
}

/* Not every routine takes T and C. */
static void add_trans(struct call *call, const char *routine) {
    bool is_symmetric = strstr(routine, "syr"), is_complex = call->type >= TYPE_COMPLEX;
    if (wanted.trans == 'N')
        add_option(call, 'N', 111);
    else if (is_complex && !is_symmetric)
        add_option(call, 'C', 113);
    else
        add_option(call, 'T', 112);
}

static bool is_one_of(const char *name, const char *list) {
    char word[16];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(list, word);
}

static void add_argument(struct call *call, const char *name, const char *routine) {
    if (is_one_of(name, " m n k nrhs "))
        add_integer(call, *name == 'm' ? wanted.m : th_is_text(name, "n") ? wanted.n : wanted.k);
    else if (*name == '~')
        add_integer(call, th_is_text(name, "~ku") ? 50 : 40);
    else if (th_after(name, "ld") || th_after(name, "+l"))
        add_integer(call, *name == '+' ? 2 * LEADING * LEADING : LEADING);
    else if (strstr(name, "inc"))
        add_integer(call, 1);
    else if (th_after(name, "trans"))
        add_trans(call, routine);
    else if (th_is_text(name, "side"))
        add_option(call, wanted.side, wanted.side == 'L' ? 141 : 142);
    else if (is_one_of(name, " uplo diag range "))
        add_option(call, *name == 'u' ? 'L' : *name == 'd' ? 'N' : 'A', *name == 'u' ? 122 : 131);
    else if (th_after(name, "job"))
        add_option(call, 'N', 0);
    else if (*name == '=' || is_one_of(name, " alpha beta factor "))
        add_scalar(call, strstr(name, "beta") ? 1 : 0.75, *name == '=');
    else if (th_is_text(name, "ipiv"))
        add_pivots(call);
    else if (th_is_text(name, "info"))
        add_integer(call, 0), call->info = &call->values[call->word_count - 1];
    else
        add_array(call);
}

static void call_routine(any_routine *function, const struct th_routine *routine,
                         enum th_type type) {
    struct call call = {.type = type};
    char list[256];
    snprintf(list, sizeof list, "%s", routine->arguments);
    if (wanted.is_cblas && routine->traits & HAS_LAYOUT)
        add_integer(&call, wanted.is_row_major ? 101 : 102);
    for (char *rest = list, *name; (name = strsep(&rest, " "));)
        add_argument(&call, name, routine->names[type]);
    if (wanted.is_cblas && routine->traits & RETURNS_COMPLEX)
        next_array(&call);
    for (size_t i = 0; i < call.option_count; i++)
        call.words[call.word_count++] = 1;
    const long *w = call.words;
#define WORDS(i) w[i], w[(i) + 1], w[(i) + 2], w[(i) + 3]
    function(call.reals[0], call.reals[1], WORDS(0), WORDS(4), WORDS(8), WORDS(12), WORDS(16),
             WORDS(20), WORDS(24));
    printf("%s %ld\n", routine->names[type], call.info ? *call.info : 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 8);
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library != NULL);
    wanted = (__typeof__(wanted)){argv[2][0] != 'f', argv[2][0] == 'r', argv[3][0],   argv[4][0],
                                  atoi(argv[5]),     atoi(argv[6]),     atoi(argv[7])};
    for (const struct th_routine *routine = th_routines; routine < th_routines + th_routine_count;
         routine++) {
        for (enum th_type type = 0; type < TYPE_COUNT; type++) {
            char symbol[32];
            snprintf(symbol, sizeof symbol, "%s%s%s", wanted.is_cblas ? "cblas_" : "",
                     routine->names[type],
                     !wanted.is_cblas                    ? "_"
                     : routine->traits & RETURNS_COMPLEX ? "_sub"
                                                         : "");
            any_routine *function = dlsym(library, symbol);
            if (function && !(routine->traits & REPORTS_ERRORS))
                call_routine(function, routine, type);
        }
    }
    return 0;
}
