#include "recorder/plan.h"

#include "binding.h"
#include "recorder/arguments.h"
#include "recorder/call.h"

#include <dlfcn.h>
#include <pthread.h>

/* ---- The library ----
 * Finds out how a library was built, by making calls that do no work. */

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

/* Takes the loader's lock, so the caller must hold no lock.
 * A handle also finds what the library's own dependencies define, which is where a LAPACK has its
 * BLAS, and where Debian's libblas.so.3 has its OpenBLAS. */
static struct th_findings library_examine(const struct th_binding *binding) {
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

/* For a Fortran routine with a complex result: whether that comes back through a hidden first
 * argument, as f2c and Intel's compilers have it, and not in registers.
 * The first argument is either a negative length or the place for a result of 0. */
static bool library_has_result_argument(const struct th_binding *binding) {
    int64_t first[2] = {-1, -1}, zero[2] = {0};
    void (*dot)(void *, void *, void *, void *, void *, void *) = binding->target;
    dot(first, zero, zero, zero, zero, zero);
    return first[0] != -1;
}

/* ---- Plans ---- */

/* About where OpenBLAS starts to use its threads. */
enum { SHARED_VECTOR_FLOPS = 20000, SHARED_MATRIX_FLOPS = 1 << 19 };

/* Guards the writing of plans, findings and names. Nothing is called under it that takes a lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct th_class classes[MAX_ROUTINES][TYPE_COUNT][SIZE_CLASSES];

static void add_place(th_place *places, th_place place) {
    while (*places)
        places++;
    *places = place;
}

static void note_argument(struct th_plan *plan, const struct th_argument *argument) {
    const char *name = argument->name;
    bool has_unequal_vectors = plan->formula == th_gemv || plan->formula == th_gbmv;
    if (argument->mark == '~') {
        add_place(plan->bands, argument->place);
    } else if (argument->mark == '+') {
        add_place(plan->positives, argument->place);
    } else if (th_is_text(name, "m")) {
        plan->m = argument->place;
    } else if (th_is_text(name, "n")) {
        plan->n = argument->place;
    } else if (th_is_text(name, "k") || th_is_text(name, "nrhs")) {
        plan->k = argument->place;
    } else if (th_is_text(name, "side") || (th_is_text(name, "trans") && has_unequal_vectors)) {
        plan->way = argument->place;
        plan->usual_way = th_is_text(name, "side") ? 'L' : 'N';
    } else if (th_is_text(name, "alpha") && plan->formula != th_axpby) { /* that still scales y */
        plan->alpha = argument->place;
        plan->alpha_parts = argument->kind == ARGUMENT_COMPLEX ? 2 : 1;
    } else if (th_is_text(name, "info")) {
        plan->info = argument->place;
    }
}

/* A C caller may have left out the lengths of the options. Copying what lies there does no harm. */
static void place_arguments(struct th_plan *plan, struct th_blas_name name) {
    struct th_arguments arguments = th_arguments_of(name, plan->has_result_argument);
    for (struct th_argument argument; th_arguments_next(&arguments, &argument);)
        note_argument(plan, &argument);
    unsigned words = arguments.words + (name.is_cblas ? 0 : arguments.options);
    plan->stack_words = (uint8_t)roundup(words - MIN(words, ARGUMENT_REGISTERS), 2);
    plan->root = (uint16_t)howmany(256, MAX(!!plan->m + !!plan->n + !!plan->k, 1));
    plan->has_extras = plan->bands[0] || plan->positives[0];
}

static uint64_t shared_from(unsigned traits, const struct th_findings *findings) {
    if (!findings->count_threads || !(traits & (SHARES_VECTORS | SHARES_MATRICES)))
        return UINT64_MAX;
    return traits & SHARES_VECTORS ? SHARED_VECTOR_FLOPS : SHARED_MATRIX_FLOPS;
}

static struct th_plan plan_for(const struct th_binding *binding,
                               const struct th_findings *findings) {
    static const uint8_t element_bytes[TYPE_COUNT] = {4, 8, 8, 16};
    struct th_blas_name name = binding->name;
    const struct th_routine *routine = &th_routines[name.routine];
    bool is_single = (name.type == TYPE_SINGLE || name.type == TYPE_COMPLEX) &&
                     !(routine->traits & SUMS_IN_DOUBLE);
    struct th_plan plan = {
        .formula = routine->formula,
        .classes = classes[name.routine][name.type],
        .shared_from = shared_from(routine->traits, findings),
        .element_bytes = element_bytes[name.type],
        .precision = is_single ? TALLYHO_PRECISION_SINGLE : TALLYHO_PRECISION_DOUBLE,
        .is_wide = name.is_wide || findings->is_wide,
        .is_complex = name.type >= TYPE_COMPLEX,
        .has_result_argument = routine->traits & RETURNS_COMPLEX && !name.is_cblas &&
                               library_has_result_argument(binding)};
    place_arguments(&plan, name);
    return plan;
}

static void name_classes(struct th_class *each, const char *routine) {
    if (*each->name)
        return;
    for (unsigned i = 0; i < SIZE_CLASSES; i++)
        th_size_name(each[i].name, sizeof each[i].name, routine, i);
}

static struct th_findings findings_for(const struct th_binding *binding) {
    pthread_mutex_lock(&lock);
    struct th_findings findings = binding->object->findings;
    pthread_mutex_unlock(&lock);
    return findings.is_known ? findings : library_examine(binding);
}

/* Several threads may work out the same plan. The first to finish keeps its own. */
void th_plan_make(struct th_binding *binding) {
    struct th_findings findings = findings_for(binding);
    struct th_plan plan = plan_for(binding, &findings);
    pthread_mutex_lock(&lock);
    if (!binding->object->findings.is_known)
        binding->object->findings = findings;
    if (!LOAD(binding->is_planned)) {
        name_classes(plan.classes, th_routines[binding->name.routine].names[binding->name.type]);
        binding->plan = plan;
        PUBLISH(binding->is_planned, true);
    }
    pthread_mutex_unlock(&lock);
}

void th_plan_after_fork(void) {
    pthread_mutex_init(&lock, NULL);
}
