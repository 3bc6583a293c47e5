#include "recorder/library.h"

#include <dlfcn.h>

static void *find(void *library, const char *const *names, size_t count) {
    void *function = NULL;
    for (size_t i = 0; !function && i < count; i++)
        function = dlsym(library, names[i]);
    return function;
}

/* Read as 32 bits this length is 1, and the first element is the largest. Read as 64 bits it is
 * negative, and the answer is 0. */
static bool has_wide_integers(void *library, bool has_prefix) {
    const int64_t length = INT64_MIN + 1, step = 1;
    const float vector[] = {1};
    int (*fortran)(const int64_t *, const float *, const int64_t *) =
        dlsym(library, has_prefix ? BLAS_PREFIX "isamax_" : "isamax_");
    return fortran && fortran(&length, vector, &step) == 0;
}

/* A handle also finds what the library's own dependencies define, which is where a LAPACK has its
 * BLAS, and where Debian's libblas.so.3 has its OpenBLAS. */
struct th_findings th_library_examine(const struct th_binding *binding) {
    static const char *const counters[] = {
        "openblas_get_num_threads",
        "openblas_get_num_threads64_",
        BLAS_PREFIX "openblas_get_num_threads",
        BLAS_PREFIX "openblas_get_num_threads64_",
        "MKL_Get_Max_Threads",
        "flexiblas_get_num_threads",
        "bli_thread_get_num_threads",
    };
    const struct th_object *object = binding->object;
    const char *path = *object->map->l_name ? object->map->l_name : NULL;
    void *library = dlmopen(object->space, path, RTLD_LAZY | RTLD_NOLOAD);
    struct th_findings findings = {.is_known = true};
    if (library) {
        findings.is_wide = has_wide_integers(library, binding->name.has_prefix);
        findings.count_threads = find(library, counters, LENGTH(counters));
        dlclose(library);
    }
    dlerror(); /* or the program would find our errors there */
    return findings;
}

/* The first argument is either a negative length or the place for a result of 0. */
bool th_library_has_result_argument(const struct th_binding *binding) {
    int64_t first[2] = {-1, -1}, zero[2] = {0};
    void (*dot)(void *, void *, void *, void *, void *, void *) = binding->target;
    dot(first, zero, zero, zero, zero, zero);
    return first[0] != -1;
}
