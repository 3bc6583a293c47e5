/* The calling-context tree, where a command's samples add up.
 *
 * A node is an address below a caller's node, found through a hash table that all processes share
 * without a lock. Each thread caches the nodes that it has used lately. What only the host can find
 * out, a thread asks it, and waits. */
#include "models/call_tree.h"

#include "exec.h"
#include "models/analysis.h"
#include "models/live_blocks.h"

#include <sys/prctl.h>
#include <sys/stat.h>

/* --- Nodes ------------------------------------------------------------------------------------ */

static uint32_t *bucket_of(const struct tr_node *key) {
    const uint64_t spread = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = ((uint64_t)key->caller << 32 | key->area << 12 | key->context_index) * spread;
    hash = ((hash >> 32) + key->address / PAGE_BYTES) * spread;
    /* Neighbours get buckets that are close, which touches fewer pages. */
    return &call_tree()->buckets[((hash >> 40) + key->address % PAGE_BYTES) % TR_BUCKETS];
}

uint32_t node_find(const struct tr_node *key) {
    uint32_t number = __atomic_load_n(bucket_of(key), __ATOMIC_ACQUIRE);
    for (uint32_t limit = tr_node_limit(engine.control), steps = 0;
         number && number < limit && steps < limit; steps++) {
        const struct tr_node *node = &call_tree()->nodes[number];
        if (node->address == key->address && node->caller == key->caller &&
            node->area == key->area && node->context_index == key->context_index &&
            node->kind == key->kind)
            return number;
        number = __atomic_load_n(&node->next, __ATOMIC_RELAXED);
    }
    return 0;
}

static uint32_t take_node(struct tr_context *context) {
    uint32_t *last = &call_tree()->last_batch, limit = tr_node_limit(engine.control);
    uint32_t number = __atomic_load_n(&context->next_node, __ATOMIC_RELAXED);
    if (number % TR_NODE_BATCH == 0)
        number = *last < limit ? __atomic_add_fetch(last, TR_NODE_BATCH, __ATOMIC_RELAXED) : limit;
    if (number >= limit - limit % TR_NODE_BATCH)
        return 0;
    context->next_node = number + 1;
    return number;
}

uint32_t node_add(struct tr_context *context, const struct tr_node *key) {
    uint32_t number = take_node(context), *bucket = bucket_of(key);
    if (!number)
        return 0;
    struct tr_node *node = &call_tree()->nodes[number];
    *node = *key;
    while (!__atomic_compare_exchange_n(bucket, &node->next, number, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
    return number;
}

uint32_t node_add_with_text(struct tr_context *context, struct tr_node key, const void *text,
                            size_t length) {
    struct tr_call_tree *tree = call_tree();
    if (tree->text_bytes >= TR_TEXT_BYTES)
        return 0;
    key.value = __atomic_fetch_add(&tree->text_bytes, (uint32_t)length + 1, __ATOMIC_RELAXED);
    if (key.value + length >= TR_TEXT_BYTES)
        return 0;
    memcpy(tree->text + key.value, text, length);
    return node_add(context, &key);
}

/* --- Questions for the host ------------------------------------------------------------------- */

static struct tr_lineage lineage;

struct tr_lineage *question_lineage(void) {
    if (!lineage.process) {
        struct timespec now = {0};
        KERNEL(clock_gettime, CLOCK_MONOTONIC, &now);
        lineage.process = ((uint64_t)KERNEL(getpid, 0) << 41) + (uint64_t)now.tv_sec * 1000000000 +
                          (uint64_t)now.tv_nsec;
    }
    return &lineage;
}

/* In the child. `parent_ns` is when the host read the parent's perf map file, or 0 without one. */
static void questions_after_fork(uint64_t parent_ns) {
    if (parent_ns) {
        lineage.parent = lineage.process;
        lineage.forked_ns = parent_ns;
    }
    lineage.process = 0;
}

struct tr_question *question_begin(enum tr_topic topic) {
    ASSERT(engine_is_locked());
    struct tr_question *question = &engine.control->question;
    memset(question, 0, offsetof(struct tr_question, callers));
    question->topic = topic;
    question->lineage = *question_lineage();
    return question;
}

/* A host that has once kept us waiting too long is not asked again. */
bool question_ask(struct tr_context *context) {
    static bool has_given_up;
    struct tr_call_tree *tree = call_tree();
    struct tr_question *question = &engine.control->question;
    if (has_given_up || !__atomic_load_n(&tree->is_served, __ATOMIC_SEQ_CST))
        return false;
    question->id = (int32_t)KERNEL(gettid, 0);
    question->context_index = (uint32_t)(context - engine.control->contexts);
    int32_t *asker = &tree->askers[question->context_index], id = question->id;
    __atomic_store_n(asker, id, __ATOMIC_SEQ_CST);
    __atomic_add_fetch(&tree->questions, 1, __ATOMIC_SEQ_CST);
    has_given_up = id <= 0 || KERNEL(futex, &tree->questions, FUTEX_WAKE, 1) < 0 ||
                   !tr_await(engine.control, asker, (uint32_t)id) ||
                   __atomic_load_n(&question->topic, __ATOMIC_SEQ_CST) != TR_ANSWERED;
    return !has_given_up;
}

/* --- Perf map files --------------------------------------------------------------------------- */

bool perf_map_has_changed(struct perf_map *map) {
    struct stat file = {0};
    if (!*map->path)
        proc_path(map->path, "/tmp/perf-#.map", &(int32_t){(int32_t)KERNEL(getpid, 0)});
    if (KERNEL(stat, map->path, &file) < 0)
        return false;
    uint64_t before = map->signature;
    map->signature = ((uint64_t)file.st_size << 32 ^ (uint64_t)file.st_mtim.tv_nsec << 1) | 1;
    return map->signature != before;
}

void perf_map_show(struct perf_map *map, struct tr_context *context) {
    const struct tr_question *question = question_begin(TR_ASK_MOMENT);
    if (question_ask(context)) {
        map->moment_ns = question->moment_ns;
        map->read_ns = question->now_ns;
    }
}

uint32_t perf_map_node(const struct perf_map *map, struct tr_context *context,
                       const struct area *area) {
    struct tr_node key = {map->moment_ns, .area = area->node, .kind = TR_NODE_MOMENT};
    if (!area->is_generated || !key.address)
        return area->node;
    return node_find(&key) ?: node_add(context, &key);
}

void perf_map_inherit(struct perf_map *map) {
    questions_after_fork(map->read_ns);
    areas_after_fork();
    *map = (struct perf_map){0};
}

/* --- Adding samples --------------------------------------------------------------------------- */

/* These stand for the caller among the recent nodes: of a data address, and of a heap site. */
#define DATA UINT32_MAX
#define HEAP (DATA - 1)

void call_tree_begin(struct tree_cache *cache, struct thread *thread, bool has_registers) {
    uint32_t epoch = areas_epoch();
    if (cache->thread && (cache->thread != thread || cache->epoch != epoch))
        memset(cache->nodes, 0, sizeof cache->nodes);
    cache->thread_node = cache->thread == thread ? cache->thread_node : 0;
    cache->thread = thread;
    cache->has_registers = has_registers;
    cache->has_samples = false;
    cache->epoch = epoch;
    cache->areas_seen = 0;
}

static void follow_perf_map(struct tree_cache *cache) {
    uint64_t moment_ns = cache->perf_map.moment_ns;
    if (!perf_map_has_changed(&cache->perf_map))
        return;
    engine_lock();
    perf_map_show(&cache->perf_map, context_of(cache->thread));
    engine_unlock();
    if (cache->perf_map.moment_ns != moment_ns)
        memset(cache->nodes, 0, sizeof cache->nodes);
}

static void name_thread(const struct tree_cache *cache) {
    if (cache->thread_node && cache->thread_name)
        KERNEL(prctl, PR_GET_NAME, cache->thread_name);
}

/* Names may have only half of the text, so that many threads cannot crowd out the areas. */
static void begin_thread(struct tree_cache *cache) {
    enum { NAME_BYTES = 16 };
    struct tr_call_tree *tree = call_tree();
    uint32_t start = tree->text_bytes < TR_TEXT_BYTES / 2
                         ? __atomic_fetch_add(&tree->text_bytes, NAME_BYTES, __ATOMIC_RELAXED)
                         : TR_TEXT_BYTES;
    cache->thread_name = start <= TR_TEXT_BYTES - NAME_BYTES ? tree->text + start : NULL;
    struct tr_node node = {(uint64_t)KERNEL(getpid, 0) << 32 | (uint32_t)KERNEL(gettid, 0),
                           .area = cache->thread_name ? start : TR_TEXT_BYTES,
                           .kind = TR_NODE_SAMPLED_THREAD};
    if ((cache->thread_node = take_node(context_of(cache->thread))))
        tree->nodes[cache->thread_node] = node;
}

/* A thread names itself early. Asking at each sample would cost too much, so it is asked ever more
 * seldom, and at its exit. */
static void add_to_thread(struct tree_cache *cache, uint64_t samples) {
    if (!cache->thread_node)
        begin_thread(cache);
    if (!cache->thread_node)
        return;
    uint64_t *total = &call_tree()->nodes[cache->thread_node].value, before = *total;
    *total = before + samples;
    if (((before + samples) ^ before) > before) /* it has passed a power of two */
        name_thread(cache);
}

/* A countdown looks at each sample, so here only for a fork or an exit. */
void call_tree_end(struct tree_cache *cache, struct frames *frames) {
    if (!sampling_counts_down(&engine.control->sampling) || cache->thread->reason == REASON_SYSCALL)
        follow_perf_map(cache);
    if (cache->thread->reason == REASON_SYSCALL)
        name_thread(cache);
    if (cache->has_samples && cache->has_registers)
        frames_complete(frames, cache->thread);
}

static const struct area *area_of(struct tree_cache *cache, uint64_t address) {
    for (const struct area *at = cache->areas;
         at < cache->areas + MIN(cache->areas_seen, RECENT_AREAS); at++)
        if (address >= at->range.start && address < at->range.end)
            return at;
    struct area *area = &cache->areas[cache->areas_seen++ % RECENT_AREAS];
    *area = area_at(context_of(cache->thread), address);
    return area;
}

/* Data may have only a quarter of the nodes, so that a large array cannot crowd out the code. */
static bool has_room_for_data(void) {
    uint32_t *count = &call_tree()->data_node_count;
    return *count < engine.control->tree_nodes / 4 &&
           __atomic_add_fetch(count, 1, __ATOMIC_RELAXED);
}

static uint32_t look_up(struct tree_cache *cache, uint64_t address, uint32_t caller) {
    struct tr_node key = {
        address,
        .area = caller == HEAP ? 0
                               : perf_map_node(&cache->perf_map, context_of(cache->thread),
                                               area_of(cache, address)),
        .caller = caller >= HEAP ? 0 : caller,
        .context_index = (uint16_t)(context_of(cache->thread) - engine.control->contexts),
        .kind = caller == DATA   ? TR_NODE_DATA
                : caller == HEAP ? TR_NODE_HEAP
                                 : TR_NODE_CODE};
    uint32_t number = node_find(&key);
    return number || (caller == DATA && !has_room_for_data())
               ? number
               : node_add(context_of(cache->thread), &key);
}

static inline uint32_t node_of(struct tree_cache *cache, uint64_t address, uint32_t caller) {
    struct recent_node *recent =
        &cache->nodes[(address + (address >> 12) + caller * UINT64_C(61)) % RECENT_NODES];
    if (recent->address != address || recent->caller != caller)
        *recent = (struct recent_node){address, caller, look_up(cache, address, caller)};
    return recent->node;
}

/* The node of the innermost call. A stack that does not fit is left out. That is noted as cut, like
 * one that lacks its outer frames, unless the host will cut it anyway. */
static uint32_t caller_in(struct tree_cache *cache, struct frames *frames, uint64_t samples) {
    uint32_t node = frames->named_count ? frames->each[frames->named_count - 1].node : 0;
    while (frames->named_count < frames->count) {
        struct frame *frame = &frames->each[frames->named_count];
        if (!(node = frame->node = node_of(cache, frame->address, node)))
            break;
        frames->named_count++;
    }
    bool fits = frames->named_count == frames->count && frames->count < MOST_FRAMES;
    if (!fits || (frames->outer != OUTER_NONE && frames->count < TR_MOST_CALLERS + 1))
        __atomic_add_fetch(&call_tree()->cut_stacks, samples, __ATOMIC_RELAXED);
    return fits ? node : 0;
}

static void add_to(uint32_t node, uint64_t *lost, uint64_t samples) {
    if (node)
        call_tree()->nodes[node].value += samples;
    else
        __atomic_add_fetch(lost, samples, __ATOMIC_RELAXED);
}

uint32_t call_tree_site(struct tree_cache *cache, struct frames *frames, uint64_t address) {
    return node_of(cache, address, frames->count ? caller_in(cache, frames, 0) : 0);
}

/* All of a mapping that has no symbols shares the node of its first address. */
void call_tree_add(struct tree_cache *cache, struct frames *frames, const struct tr_sample *sample,
                   bool is_current) {
    cache->has_samples = true;
    if (is_current && (area_of(cache, sample->address)->is_generated || areas_have_generated()))
        follow_perf_map(cache);
    if (is_current && cache->has_registers)
        frames_complete(frames, cache->thread);
    uint32_t caller =
        frames->count || frames->outer != OUTER_NONE ? caller_in(cache, frames, sample->count) : 0;
    uint32_t node = node_of(cache, sample->address, caller);
    add_to(node, &call_tree()->lost, sample->count);
    if (node)
        add_to_thread(cache, sample->count);
    if (!sample->data_address)
        return;
    uint32_t site = block_sites_at(sample->data_address);
    if (site) {
        add_to(node_of(cache, site, HEAP), &call_tree()->lost_data, sample->count);
        return;
    }
    const struct area *area = area_of(cache, sample->data_address);
    uint64_t address = area->has_symbols ? sample->data_address : area->range.start;
    add_to(node_of(cache, address, DATA), &call_tree()->lost_data, sample->count);
}
