#include "why/places.h"

#include "base/shortage.h"
#include "profile/names.h"
#include "result/result.h"

#include <assert.h>
#include <fnmatch.h>
#include <string.h>

/* ---- Measures ---- */

static uint32_t event_index(const struct th_profile_data *data, const char *event) {
    for (uint32_t i = 0; i < data->event_count; i++)
        if (strcmp(data->events[i].name, event) == 0)
            return i;
    return NO_ROW;
}

void th_measure_add(struct th_measure *measure, const char *event) {
    uint32_t index = event_index(measure->data, event);
    assert(measure->event_count < LENGTH(measure->events));
    if (index != NO_ROW)
        measure->events[measure->event_count++] = index;
}

double th_count_at(const struct th_profile_data *data, const struct th_address_row *address,
                   const char *event) {
    uint32_t index = event_index(data, event);
    return address && address->values && index != NO_ROW ? (double)address->values[index] : 0;
}

double th_measure_at(const struct th_measure *measure, const struct th_address_row *address) {
    double sum = 0;
    if (measure->least_runs > 0 &&
        th_count_at(measure->data, address, "instructions") < measure->least_runs)
        return 0;
    for (size_t i = 0; address->values && i < measure->event_count; i++)
        sum += (double)address->values[measure->events[i]];
    return measure->moved ? sum + measure->moved[address - measure->data->addresses] : sum;
}

/* ---- Spots ---- */

struct line_sum {
    struct th_key key; /* its file and number */
    double amount, most;
    const struct th_address_row *address; /* that has the most */
};

static bool is_system_path(const char *path) {
    static const char *const folders[] = {"/usr/include/", "/usr/lib", "/lib/",
                                          "/lib64/",       "/rustc/",  "["};
    for (size_t i = 0; i < LENGTH(folders); i++)
        if (strncmp(path, folders[i], strlen(folders[i])) == 0)
            return true;
    return false;
}

static const struct th_line_row *users_line(const struct th_profile_data *data, uint32_t line) {
    for (uint32_t at = line; at != NO_ROW; at = data->lines[at].caller)
        if (!is_system_path(th_profile_file(data, data->lines[at].file)))
            return &data->lines[at];
    return &data->lines[line];
}

static void add_to_line(struct th_rows *sums, const struct th_line_row *line, double amount,
                        const struct th_address_row *address) {
    if (amount <= 0)
        return;
    struct line_sum *sum = th_row_enter(sums, (struct th_key){line->file, line->line});
    if (!sum)
        return;
    sum->amount += amount;
    sum->address = amount > sum->most ? address : sum->address;
    sum->most = MAX(sum->most, amount);
}

/* Takes in one more line that is near the spot, and has a fair part of what its first has. */
static bool widen(struct th_spot *spot, const struct th_rows *sums, double least) {
    enum { NEAR_LINES = 3, MOST_LINES = 16 };
    for (uint32_t i = 0; i < sums->count; i++) {
        const struct line_sum *sum = th_row(sums, i);
        uint32_t first = MIN(spot->line, (uint32_t)sum->key.low);
        uint32_t last = MAX(spot->last_line, (uint32_t)sum->key.low);
        uint32_t growth = last - first - (spot->last_line - spot->line);
        if (sum->key.high == spot->file && sum->amount >= least && growth > 0 &&
            growth <= NEAR_LINES && last - first < MOST_LINES) {
            spot->line = first;
            spot->last_line = last;
            return true;
        }
    }
    return false;
}

/* Frees the sums. */
static struct th_spot spot_among(struct th_rows *sums, uint32_t function) {
    struct line_sum top = {.key.high = NO_ROW};
    double total = 0, inside = 0;
    for (uint32_t i = 0; i < sums->count; i++) {
        const struct line_sum *sum = th_row(sums, i);
        total += sum->amount;
        top = sum->amount > top.amount ? *sum : top;
    }
    struct th_spot spot = {function, (uint32_t)top.key.high, (uint32_t)top.key.low,
                           (uint32_t)top.key.low, .address = top.address};
    while (widen(&spot, sums, top.amount / 4))
        continue;
    for (uint32_t i = 0; i < sums->count; i++) {
        const struct line_sum *sum = th_row(sums, i);
        if (sum->key.high == spot.file && sum->key.low >= spot.line &&
            sum->key.low <= spot.last_line)
            inside += sum->amount;
    }
    spot.part = total > 0 ? inside / total : 0;
    th_rows_free(sums);
    return spot;
}

struct th_spot th_spot_find(const struct th_measure *measure, uint32_t function) {
    const struct th_profile_data *data = measure->data;
    struct th_rows sums = ROWS_OF(struct line_sum);
    for (uint32_t i = data->functions[function].first_address; i != NO_ROW;
         i = data->addresses[i].next) {
        const struct th_address_row *address = &data->addresses[i];
        add_to_line(&sums, users_line(data, address->line), th_measure_at(measure, address),
                    address);
    }
    return spot_among(&sums, function);
}

struct th_spot th_spot_of_samples(const struct th_profile_data *data, uint32_t function) {
    struct th_rows sums = ROWS_OF(struct line_sum);
    for (uint32_t i = data->functions[function].first_line; i != NO_ROW; i = data->lines[i].next)
        if (i < data->profile->lines.count)
            add_to_line(&sums, users_line(data, i),
                        th_real_in(data->profile->lines.at[i].counts, "cycles"), NULL);
    return spot_among(&sums, function);
}

struct th_spot th_spot_of_address(const struct th_profile_data *data, uint32_t address) {
    const struct th_line_row *line = users_line(data, data->addresses[address].line);
    return (struct th_spot){line->function, line->file, line->line,
                            line->line,     1,          &data->addresses[address]};
}

bool th_spot_has(const struct th_profile_data *data, const struct th_spot *spot, uint32_t address) {
    struct th_spot own = th_spot_of_address(data, address);
    return own.file == spot->file && own.line >= spot->line && own.line <= spot->last_line;
}

const char *th_function_text(struct th_arena *arena, const struct th_profile_data *data,
                             uint32_t function) {
    enum { WIDEST_NAME = 60 };
    return th_text(
        arena,
        th_name_within(th_profile_label(data, data->functions[function].label), WIDEST_NAME).text);
}

const char *th_spot_text(struct th_arena *arena, const struct th_profile_data *data,
                         const struct th_spot *spot) {
    const char *file = basename(th_profile_file(data, spot->file));
    if (spot->file == NO_ROW)
        return th_function_text(arena, data, spot->function);
    return spot->last_line > spot->line
               ? th_format(arena, "%s:%u-%u", file, spot->line, spot->last_line)
               : th_format(arena, "%s:%u", file, spot->line);
}

/* ---- Callers ---- */

static bool is_of_the_system(const struct th_profile_data *data, uint32_t function) {
    return is_system_path(data->modules[data->functions[function].module].path);
}

/* By the cycles within the calls, if they are known. */
static double weight_of(const struct th_call_row *call) {
    return (double)(call->values ? call->values[0] : call->calls);
}

static const struct th_call_row *main_call_of(const struct th_profile_data *data, uint32_t callee) {
    const struct th_call_row *most = NULL;
    double total = 0;
    for (const struct th_call_row *call = data->calls; call < data->calls + data->call_count;
         call++) {
        if (call->callee != callee || call->caller == callee)
            continue;
        total += weight_of(call);
        most = !most || weight_of(call) > weight_of(most) ? call : most;
    }
    return most && most->caller != NO_ROW && 2 * weight_of(most) > total ? most : NULL;
}

const struct th_call_row *th_users_call(const struct th_profile_data *data, uint32_t function) {
    enum { DEEPEST = 16 };
    const struct th_call_row *call = NULL;
    for (int depth = 0; is_of_the_system(data, function); depth++) {
        if (depth == DEEPEST || !(call = main_call_of(data, function)))
            return NULL;
        function = call->caller;
    }
    return call;
}

static bool has_allocators_name(const char *name) {
    static const char *const prefixes[] = {"",      "__libc_", "__GI___libc_", "__",
                                           "_int_", "je_",     "mi_",          "tc_"};
    static const char *const stems[] = {"malloc", "calloc",   "realloc",       "free",
                                        "cfree",  "memalign", "aligned_alloc", "posix_memalign"};
    static const char *const patterns[] = {
        "operator new*",     "operator delete*",   "*__rust_alloc*",   "*__rust_dealloc",
        "*__rust_realloc",   "runtime.mallocgc",   "*PyObject_Malloc", "*PyObject_Free",
        "*PyObject_Realloc", "malloc_consolidate", "unlink_chunk*"};
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        for (size_t j = 0;
             strncmp(name, prefixes[i], strlen(prefixes[i])) == 0 && j < LENGTH(stems); j++)
            if (strcmp(name + strlen(prefixes[i]), stems[j]) == 0)
                return true;
    for (size_t i = 0; i < LENGTH(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

/* One round of finding functions that only allocators call. A stripped library names only the ways
 * in. Returns whether it found any. */
static bool mark_callees(const struct th_profile_data *data, bool *is_allocator) {
    struct {
        bool allocator, other;
    } *callers = th_needed(calloc(data->function_count + (size_t)1, sizeof *callers));
    bool has_grown = false;
    for (uint32_t i = 0; callers && i < data->call_count; i++) {
        const struct th_call_row *call = &data->calls[i];
        if (call->caller != NO_ROW && is_allocator[call->caller] &&
            data->functions[call->caller].module == data->functions[call->callee].module)
            callers[call->callee].allocator = true;
        else if (call->caller != call->callee)
            callers[call->callee].other = true;
    }
    for (uint32_t i = 0; callers && i < data->function_count; i++)
        if (!is_allocator[i] && callers[i].allocator && !callers[i].other)
            has_grown = is_allocator[i] = true;
    free(callers);
    return has_grown;
}

void th_mark_allocators(const struct th_profile_data *data, bool *is_allocator) {
    for (uint32_t i = 0; i < data->function_count; i++)
        is_allocator[i] = has_allocators_name(data->functions[i].record->name);
    while (mark_callees(data, is_allocator))
        continue;
}

bool th_is_release(const char *name) {
    return strcasestr(name, "free") || strstr(name, "delete") || strstr(name, "dealloc");
}
