/* Where a thread counts for an exact profile.
 *
 * A row is found by its node in the calling-context tree, so the next thread in a context adds to
 * the same words, and a block is described to the host once for all processes. */
#include "models/rows.h"

#include "core/reader.h"

/* The first words are NOWHERE. */
enum { SPARE_WORDS = NOWHERE + TRACE_INSTRUCTIONS * (1 + TR_EVENTS), WORDS_AT_ONCE = 64 };

/* --- Parts ------------------------------------------------------------------------------------ */

/* A process can zero its counts only in a part of its own. But a command that runs one program over
 * and over must not fill the tree, so all processes after the first few share a part. */
enum { PROCESSES_APART = 32 };

static struct {
    uint64_t process; /* or 0 until it is known */
    bool shares;
    uint32_t dumps, thread_count;
    uint32_t node; /* of the process, or 0 */
} own;

/* The start of the program's arguments, with spaces between them. */
static char command[1024];
static size_t command_length;

void parts_note_command(const char *const *arguments) {
    for (; *arguments && command_length < sizeof command; arguments++) {
        if (command_length)
            command[command_length++] = ' ';
        for (const char *at = *arguments; *at && command_length < sizeof command; at++)
            command[command_length++] = *at;
    }
}

void parts_note_exec(bool is_under_way) {
    if (own.node)
        call_tree()->nodes[own.node].context_index = is_under_way;
}

static uint32_t checked(uint32_t node) {
    if (!node)
        note_flaw(TR_ROWS_LOST);
    return node;
}

static void know_process(struct tr_context *context) {
    ASSERT(engine_is_locked());
    if (own.process)
        return;
    own.process = question_lineage()->process;
    own.shares =
        !engine.control->exact.separates &&
        __atomic_fetch_add(&call_tree()->process_count, 1, __ATOMIC_RELAXED) >= PROCESSES_APART;
    if (!engine.control->exact.separates)
        return;
    struct tr_node key = {own.process, .area = (uint32_t)KERNEL(getpid, 0),
                          (uint32_t)KERNEL(getppid, 0), .kind = TR_NODE_PROCESS};
    own.node = checked(node_add_with_text(context, key, command, command_length));
}

static uint32_t node_of_function(struct rows *rows, struct function *function) {
    struct tr_node key = {function->start, .area = function->area, .kind = TR_NODE_CODE};
    uint32_t node = __atomic_load_n(&function->node, __ATOMIC_RELAXED)
                        ?: node_find(&key) ?: node_add(rows->context, &key);
    __atomic_store_n(&function->node, node, __ATOMIC_RELAXED);
    return checked(node);
}

void parts_end(struct rows *rows, const char *label, size_t length, struct function *cause) {
    struct tr_context *context = rows->context;
    struct tr_node key = {own.process, TR_ZEROED, own.dumps,
                          cause ? node_of_function(rows, cause) : 0, .kind = TR_NODE_DUMP};
    if (own.shares && !label)
        note_flaw(TR_NOT_ZEROED);
    checked(label ? node_add_with_text(context, key, label, length) : node_add(context, &key));
    own.shares = false;
    __atomic_store_n(&own.dumps, own.dumps + 1, __ATOMIC_RELEASE);
}

void parts_inherit(void) {
    memset(&own, 0, sizeof own);
}

bool rows_are_stale(const struct rows *rows) {
    return rows->dumps != __atomic_load_n(&own.dumps, __ATOMIC_ACQUIRE);
}

void rows_open(struct rows *rows, struct tr_context *context) {
    know_process(context);
    if (rows->context != context || !own.thread_count)
        *rows =
            (struct rows){context, (uint64_t *)&call_tree()->nodes[tr_node_limit(engine.control)],
                          .thread_number = ++own.thread_count};
    rows->event_count = 0;
    for (tr_event_set wanted = engine.control->wanted; wanted; wanted &= wanted - 1)
        rows->event_count++;
    rows->dumps = own.dumps;
    uint64_t ids = (uint64_t)KERNEL(gettid, 0) << 32 | (uint64_t)KERNEL(getpid, 0);
    struct tr_node key = {own.shares ? 0 : own.process, ids, own.dumps,
                          engine.control->exact.separates_threads ? rows->thread_number : 0,
                          .kind = TR_NODE_PART};
    rows->part = checked(node_find(&key) ?: node_add(context, &key));
}

/* --- Rows ------------------------------------------------------------------------------------- */

static size_t word_limit(void) {
    return tr_exact_word_limit(tr_node_limit(engine.control));
}

static bool fits(uint64_t first, size_t count) {
    return first >= SPARE_WORDS && first <= word_limit() && count <= word_limit() - first;
}

/* Several at a time, so that threads do not add to neighbouring words. 0 if there are no more. */
static uint32_t take_words(struct rows *rows, size_t count) {
    if (count > rows->end_word - rows->next_word) {
        size_t taken = roundup(count, WORDS_AT_ONCE);
        uint64_t first =
            SPARE_WORDS + __atomic_fetch_add(&call_tree()->word_count, taken, __ATOMIC_RELAXED);
        if (!fits(first, taken))
            return 0;
        rows->next_word = (uint32_t)first;
        rows->end_word = (uint32_t)(first + taken);
    }
    rows->next_word += (uint32_t)count;
    return rows->next_word - (uint32_t)count;
}

static uint32_t find_row(struct rows *rows, struct tr_node key, size_t count) {
    key.caller = rows->part;
    key.context_index = (uint16_t)(rows->context - engine.control->contexts);
    uint32_t node = node_find(&key);
    if (!node && (key.value = take_words(rows, count)))
        node = node_add(rows->context, &key);
    uint64_t first = checked(node) ? tr_peek(&call_tree()->nodes[node].value) : 0;
    return fits(first, count) ? (uint32_t)first : NOWHERE;
}

static uint64_t word_of(const struct step *step) {
    return (uint64_t)step->class << TR_STEP_ADDRESS_BITS | step->pc;
}

/* Two threads may both add it, which does no harm. */
static uint32_t node_of_block(struct rows *rows, struct logged_block *block) {
    uint32_t node = __atomic_load_n(&block->node, __ATOMIC_RELAXED);
    if (node)
        return node;
    struct tr_node key = {
        .area = block->area, .context_index = block->count, .kind = TR_NODE_BLOCK};
    for (size_t i = 0; i < block->count; i++)
        key.address = hash_add(key.address, word_of(&block->steps[i]));
    if (!(node = node_find(&key)) && (key.value = take_words(rows, block->count))) {
        for (size_t i = 0; i < block->count; i++)
            rows->words[key.value + i] = word_of(&block->steps[i]);
        node = node_add(rows->context, &key);
    }
    __atomic_store_n(&block->node, node, __ATOMIC_RELAXED);
    return checked(node);
}

uint32_t rows_for_runs(struct rows *rows, struct logged_block *block, struct function *home) {
    struct tr_node key = {node_of_block(rows, block),
                          .area = home ? node_of_function(rows, home) : 0, .kind = TR_NODE_RUNS};
    return find_row(rows, key, 1);
}

uint32_t rows_for_steps(struct rows *rows, struct logged_block *block) {
    return find_row(rows, (struct tr_node){node_of_block(rows, block), .kind = TR_NODE_STEPS},
                    block->count * (1 + rows->event_count));
}

uint32_t rows_for_costs(struct rows *rows, struct logged_block *block) {
    return find_row(rows, (struct tr_node){node_of_block(rows, block), .kind = TR_NODE_COSTS},
                    block->count * sizeof(struct tr_step_costs) / sizeof(uint64_t));
}

uint32_t rows_for_calls(struct rows *rows, struct logged_block *site, struct function *callee) {
    struct tr_node key = {site ? node_of_block(rows, site) : 0,
                          .area = node_of_function(rows, callee), .kind = TR_NODE_CALLS};
    return find_row(rows, key, 1 + 2 * rows->event_count);
}

struct tr_thread_row *rows_for_thread(struct rows *rows) {
    struct tr_node key = {own.process, .area = rows->thread_number, .kind = TR_NODE_THREAD};
    size_t count = sizeof(struct tr_thread_row) / sizeof(uint64_t) + rows->event_count;
    return (struct tr_thread_row *)&rows->words[find_row(rows, key, count)];
}
