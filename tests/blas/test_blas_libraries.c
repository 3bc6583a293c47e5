/* `tallyho blas` on the distribution's libraries, their test programs, and NumPy. LD_LIBRARY_PATH
 * chooses the library, so the system's own choice does not matter. */
#include "support/shell.h"
#include "support/translation.h"

#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __x86_64__
#define LIB "/usr/lib/x86_64-linux-gnu/"
#else
#define LIB "/usr/lib/aarch64-linux-gnu/"
#endif
#define REFERENCE LIB "blas:" LIB "lapack"
#define OPENBLAS LIB "openblas-pthread"
#define BLIS LIB "blis-serial:" LIB "lapack"

static void need(const char *file, const char *package) {
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitized library cannot be loaded into the distribution's programs");
#endif
    char reason[128];
    snprintf(reason, sizeof reason, "%s is not installed", package);
    if (access(file, F_OK) != 0)
        skip_because(reason);
}

/* Runs one of the Netlib test programs plainly and then measured. They write to stdout and to files
 * named *.out, and must write the same both times. */
static json_t *run_netlib(const char *folder, const char *libraries, const char *program,
                          const char *input) {
    shell_expecting(0,
                    "rm -rf plain measured; mkdir plain measured; export LD_LIBRARY_PATH=%s; "
                    "program=%s/%s; input=%s%s; "
                    "(cd plain && $program <$input >stdout) && "
                    "(cd measured && tallyho blas -o ../run.json $program <$input >stdout) && "
                    "diff -r plain measured >&2 && grep -q PASS measured/*",
                    libraries, folder, program, *input ? LIB "blas/" : "/dev/null", input);
    return load_result("run.json");
}

static void add_names(json_t *seen, json_t *result) {
    size_t i;
    json_t *row;
    json_array_foreach (at(result, "regions"), i, row)
        json_object_set_new(seen, text_at(row, "name"), json_true());
    assert_no_warnings_but_of_load(result);
}

static void netlib_tests_pass_unchanged(void **state) {
    (void)state;
    need(LIB "blas/xblat1d", "libblas-test");
    json_auto_t *fortran = json_object(), *cblas = json_object();
    for (const char *type = "sdcz"; *type; type++) {
        for (int level = 1; level <= 3; level++) {
            char program[16], input[16];
            snprintf(program, sizeof program, "xblat%d%c", level, *type);
            snprintf(input, sizeof input, "%cblat%d.in", *type, level);
            add_names(fortran, run_netlib(LIB "blas", REFERENCE, program, level > 1 ? input : ""));
            snprintf(program, sizeof program, "x%ccblat%d", *type, level);
            snprintf(input, sizeof input, "%cin%d", *type, level);
            add_names(cblas, run_netlib(LIB "blas", REFERENCE, program, level > 1 ? input : ""));
        }
    }
    /* Levels 2 and 3 have 66 and 30 routines, and the programs try most of level 1. */
    assert_between(json_object_size(fortran), 66 + 30 + 44, 66 + 30 + 50);
    assert_between(json_object_size(cblas), 66 + 30 + 40, 66 + 30 + 50);
}

/* The program says how many calls it made. */
static void assert_calls_match(const char *folder, const char *libraries) {
    shell_expecting(0,
                    "sed '/TEST ERROR EXITS/s/^T/F/' " LIB "blas/zblat3.in | "
                    "LD_LIBRARY_PATH=%s tallyho blas -o run.json %s/xblat3z",
                    libraries, folder);
    const char *lines = shell("tr -d '()' <zblat3.out | awk '/PASSED THE COMPUTATIONAL/ "
                              "{ print tolower($1), $6 }'")
                            .out;
    json_t *result = load_result("run.json");
    char name[16];
    size_t count = 0;
    for (int calls, used; sscanf(lines, "%15s %d%n", name, &calls, &used) == 2; lines += used) {
        assert_near(number_atf(result, "regions/%s/calls", name), calls, 0);
        count++;
    }
    assert_int_equal(json_array_size(at(result, "regions")), count);
    assert_true(count >= 9);
}

static void assert_same_as_reference(const char *folder, const char *libraries) {
    assert_calls_match(LIB "blas", REFERENCE);
    double flops = number_at(load_result("run.json"), "regions_total/counts/flops/value");
    assert_calls_match(folder, libraries);
    assert_near(number_at(load_result("run.json"), "regions_total/counts/flops/value"), flops, 0);
    assert_non_null(at(run_netlib(folder, libraries, "xblat1c", ""), "regions/cdotc/counts/flops"));
    assert_non_null(at(run_netlib(folder, libraries, "xblat1z", ""), "regions/zdotu/counts/flops"));
    assert_non_null(at(run_netlib(folder, libraries, "xblat2d", "dblat2.in"), "regions/dgemv"));
}

static void openblas_gives_the_same(void **state) {
    (void)state;
    need(LIB "blas/xblat1d", "libblas-test");
    need(OPENBLAS, "libopenblas0-pthread");
    assert_same_as_reference(LIB "blas", OPENBLAS);
}

static void blis_gives_the_same(void **state) {
    (void)state;
    need(LIB "blas/xblat1d", "libblas-test");
    need(LIB "blis-serial", "libblis4-serial");
    assert_same_as_reference(LIB "blas", BLIS);
}

static void wide_integers_give_the_same(void **state) {
    (void)state;
    need(LIB "blas/xblat1d", "libblas-test");
    need(LIB "blas64/xblat1d", "libblas64-test");
    assert_same_as_reference(LIB "blas64", LIB "blas64");
}

static json_t *call_every_routine(const char *options, const char *arguments) {
    const char *out = shell_expecting(0,
                                      "LD_LIBRARY_PATH=" REFERENCE " tallyho blas %s -o run.json "
                                      "blas_every liblapack.so.3 %s",
                                      options, arguments)
                          .out;
    json_t *result = load_result("run.json");
    assert_int_equal(occurrences(out, " 0\n"), occurrences(out, "\n")); /* each `info` */
    assert_int_equal(occurrences(out, "\n"), json_array_size(at(result, "regions")));
    assert_near(number_at(result, "regions_total/calls"), occurrences(out, "\n"), 0);
    return result;
}

/* All but helpers: absolute values, comparing letters, errors, and CBLAS's way to call functions.
 */
static void the_table_has_all_that_the_library_has(void **state) {
    (void)state;
    need(LIB "lapack/liblapack.so.3", "liblapack3");
    static const char *const patterns[][2] = {
        {"fortran", "s/^\\([a-z0-9]*\\)_$/\\1/p"},
        {"rows", "s/_sub$//; s/^cblas_\\([a-z0-9]*\\)$/\\1/p"}};
    for (size_t i = 0; i < 2; i++) {
        char arguments[32];
        snprintf(arguments, sizeof arguments, "%s L N 9 8 7", patterns[i][0]);
        json_t *result = call_every_routine("", arguments);
        const char *names = shell("nm -Dj --defined-only " LIB "blas/libblas.so.3 | sed -n '%s' | "
                                  "grep -v 'abs1\\|lsame\\|xerbla\\|sub$'",
                                  patterns[i][1])
                                .out;
        assert_true(occurrences(names, "\n") >= 146);
        char name[32];
        for (int used; sscanf(names, "%31s%n", name, &used) == 1; names += used)
            assert_near(number_atf(result, "regions/%s/calls", name), 1, 0);
    }
}

static bool is_among(const char *name, const char *list) {
    char word[16];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(list, word);
}

/* Lower-order terms come to 3%, and blocking adds 11% to gels. Vectorised complex code also works
 * in lanes that it throws away: 10 flops for 8 in double precision, and 20 in single. */
static double most_counted(const char *name) {
    const char *type = name + (*name == 'i');
    double blocking = strstr(name, "gels") ? 1.12 : 1;
    if (is_among(name, " csrot zdrot csscal zdscal "))
        return 3; /* these may treat a real factor as complex */
    return 1.03 * blocking * (*type == 'c' ? 8.0 / 3 : *type == 'z' ? 4.0 / 3 : 1);
}

/* So a complex routine is also held against its real twin. */
static void assert_four_times_real(json_t *result, const char *name, double flops) {
    char path[64];
    snprintf(path, sizeof path, "regions/d%s/counts/declared-flops/value", name + 1);
    if ((*name == 'c' || *name == 'z') && at(result, path) && !strstr(name, "scal"))
        assert_near(flops, 4 * number_at(result, path), 0.02);
}

static void formulas_agree_with_counted_flops(void **state) {
    (void)state;
    need(LIB "lapack/liblapack.so.3", "liblapack3");
    need_translated_commands();
    static const char *const runs[] = {"fortran L N 120 100 80", "fortran R T 120 100 80",
                                       "rows R T 100 120 80", "columns L N 100 120 80"};
    for (size_t run = 0; run < 4; run++) {
        json_t *result = call_every_routine("--translate always -e flops", runs[run]), *row;
        size_t i, compared = 0;
        json_array_foreach (at(result, "regions"), i, row) {
            const char *name = text_at(row, "name");
            if (!at(row, "counts/declared-flops"))
                continue;
            double declared = number_at(row, "counts/declared-flops/value");
            double ratio = number_at(row, "counts/flops/value") / declared;
            assert_string_equal(text_at(row, "counts/flops/source"), "translated");
            if (ratio < 0.97 || ratio > most_counted(name))
                fail_msg("%s: %s counts %g times its formula", runs[run], name, ratio);
            assert_four_times_real(result, name, declared);
            compared++;
        }
        assert_true(compared >= (run < 2 ? 128 + 44 : 128));
    }
}

/* Worked out by hand for m = 9, n = 8 and k = 7, on the right side and transposed. */
static void bytes_follow_the_operands(void **state) {
    (void)state;
    need(LIB "lapack/liblapack.so.3", "liblapack3");
    static const struct {
        const char *name;
        double bytes;
    } cases[] = {{"saxpy", 4 * 24},
                 {"zswap", 16 * 32},
                 {"dsdot", 4 * 16},
                 {"dgemv", 8 * (72 + 9 + 16)},
                 {"dgbmv", 8 * (72 + 9 + 16)},
                 {"chpr", 8 * (2 * 36 + 8)},
                 {"dgemm", 8 * (63 + 56 + 2 * 72)},
                 {"ztrsm", 16 * (36 + 2 * 72)},
                 {"sposv", 4 * (2 * 36 + 2 * 56)}};
    json_t *result = call_every_routine("", "fortran R T 9 8 7");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_near(number_atf(result, "regions/%s/counts/bytes/value", cases[i].name),
                    cases[i].bytes, 0);
    assert_null(at(result, "regions/dgesdd/counts/flops"));
}

static void run_numpy(const char *libraries) {
    static const char script[] = "import numpy as np\n"
                                 "a = np.random.default_rng(1).random((300, 300))\n"
                                 "x = np.linalg.solve(a, a @ a)\n"
                                 "np.linalg.svd(a[:50, :50])\n"
                                 "np.linalg.cholesky(a @ a.T + np.eye(300))\n"
                                 "print(np.allclose(x, a), np.vdot(a[0] * 1j, a[0]).imag < 0)\n";
    write_file("solve.py", script, sizeof script - 1);
    assert_string_equal(shell_expecting(0,
                                        "OPENBLAS_NUM_THREADS=2 LD_LIBRARY_PATH=%s "
                                        "tallyho blas -o run.json /usr/bin/python3 solve.py",
                                        libraries)
                            .out,
                        "True True\n");
    json_t *result = load_result("run.json");
    assert_near(number_at(result, "regions/dgemm/calls"), 1, 0);
    assert_near(number_at(result, "regions/dgemm/counts/flops/value"), 2 * 300 * 300 * 300, 0);
    assert_near(number_at(result, "regions/dgesv/counts/flops/value"), 8.0 / 3 * 27e6, 0.01);
    assert_near(number_at(result, "regions/dpotrf/calls"), 1, 0);
    assert_near(number_at(result, "regions/zdotc/counts/flops/value"), 8 * 300, 0);
    assert_near(number_at(result, "regions/dgesdd/sizes/0/to"), 0, 0); /* the workspace query */
    assert_near(number_at(result, "regions/dgesdd/sizes/1/from"), 32, 0);
    assert_null(at(result, "regions/dgetrf"));
    assert_null(at(result, "regions/dtrsm"));
}

static void numpy_runs_on_each_library(void **state) {
    (void)state;
    need("/usr/lib/python3/dist-packages/numpy", "python3-numpy");
    need(LIB "lapack/liblapack.so.3", "liblapack3");
    run_numpy(REFERENCE);
    need(OPENBLAS, "libopenblas0-pthread");
    run_numpy(OPENBLAS);
    need(LIB "blis-serial", "libblis4-serial");
    run_numpy(BLIS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(netlib_tests_pass_unchanged),
        cmocka_unit_test(openblas_gives_the_same),
        cmocka_unit_test(blis_gives_the_same),
        cmocka_unit_test(wide_integers_give_the_same),
        cmocka_unit_test(the_table_has_all_that_the_library_has),
        cmocka_unit_test(formulas_agree_with_counted_flops),
        cmocka_unit_test(bytes_follow_the_operands),
        cmocka_unit_test(numpy_runs_on_each_library),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
