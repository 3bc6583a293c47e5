/* The records in a ring: samples, and those that tell a profiler of tasks and their mappings.
 * linux/perf_event.h has each one's layout. */
#include "pmu/tables.h"

#include "core/clocks.h"
#include "core/sandbox.h"

#include <linux/prctl.h>
#include <sys/mman.h>

/* --- Making a record -------------------------------------------------------------------------- */

enum { MOST_IDENTITY_WORDS = 6 };

static size_t word_count; /* so far in pmu_private->record, which is used only under the lock */

/* Where and when it happened. */
struct origin {
    struct thread *self;
    const struct tr_pmu_counter *counter;
    struct tr_pmu_event *event;
    uint64_t ids, ns;
};

static uint64_t pair(uint32_t first, uint32_t second) {
    return (uint64_t)second << 32 | first;
}

static struct origin begin(struct thread *self, const struct tr_pmu_counter *counter) {
    const struct tr_pmu_task *task = task_at(counter->task);
    struct tr_pmu_event *event = event_at(counter->event);
    uint64_t ns =
        clocks_real_ns(event->attributes.use_clockid ? event->attributes.clockid : CLOCK_MONOTONIC);
    word_count = 1;
    return (struct origin){self, counter, event, pair(task->process, task->name.id), ns};
}

static void put(uint64_t word) {
    size_t count = word_count;
    if (count < MOST_RECORD_WORDS) {
        pmu_private->record[count] = word;
        word_count = count + 1;
    }
}

static void put_field(const struct origin *origin, uint64_t field, uint64_t word) {
    if (origin->event->attributes.sample_type & field)
        put(word);
}

/* It ends with a zero, and fills whole words. */
static void put_text(const char *text, size_t length) {
    for (size_t done = 0; done <= length; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, text + done, MIN(length - done, sizeof word));
        put(word);
    }
}

static void put_place(const struct origin *origin) {
    put_field(origin, PERF_SAMPLE_ID, origin->event->id);
    put_field(origin, PERF_SAMPLE_STREAM_ID, origin->counter->stream_id);
    put_field(origin, PERF_SAMPLE_CPU, (uint32_t)task_at(origin->counter->task)->cpu);
}

/* A sample's identity is not part of it, but a record of loss that comes before it needs one. */
static void finish(const struct origin *origin, uint32_t type, uint16_t misc) {
    size_t body_words = word_count;
    if (origin->event->attributes.sample_id_all) {
        put_field(origin, PERF_SAMPLE_TID, origin->ids);
        put_field(origin, PERF_SAMPLE_TIME, origin->ns);
        put_place(origin);
        put_field(origin, PERF_SAMPLE_IDENTIFIER, origin->event->id);
    }
    size_t words = type == PERF_RECORD_SAMPLE ? body_words : word_count;
    struct perf_event_header *header = (struct perf_event_header *)pmu_private->record;
    *header = (struct perf_event_header){type, misc, (uint16_t)(words * sizeof(uint64_t))};
    ring_write(origin->self, origin->event, header, pmu_private->record + body_words,
               MIN(word_count - body_words, MOST_IDENTITY_WORDS));
}

/* --- Samples ---------------------------------------------------------------------------------- */

static void put_counts(const struct origin *origin) {
    uint64_t words[MOST_READ_WORDS];
    for (long i = 0, count = event_words(origin->self, origin->event, words); i < count; i++)
        put(words[i]);
}

/* Like the kernel, it follows frame pointers. */
static void put_callers(const struct origin *origin, uint64_t address, bool has_registers) {
    const struct perf_event_attr *attributes = &origin->event->attributes;
    size_t start = word_count % MOST_RECORD_WORDS;
    size_t most = MIN(attributes->sample_max_stack ?: MOST_CALLERS, MOST_CALLERS);
    put(0);
    if (attributes->exclude_callchain_user)
        return;
    put((uint64_t)PERF_CONTEXT_USER);
    put(address);
    uint64_t frame[2] = {has_registers ? frame_pointer_in(&origin->self->cpu) : 0}, last = 0;
    for (size_t count = 1; count < most && frame[0] > last; count++) {
        if (!is_readable(last = frame[0], sizeof frame))
            break;
        memcpy(frame, (const void *)last, sizeof frame);
        put(frame[1]);
    }
    pmu_private->record[start] = word_count - start - 1;
}

static void put_registers(const struct origin *origin, uint64_t mask, bool has_registers) {
    put(has_registers ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_NONE);
    for (; mask && has_registers; mask &= mask - 1)
        put(sampled_register(origin->self, (unsigned)__builtin_ctzll(mask)));
}

static void put_stack(const struct origin *origin, bool has_registers) {
    enum { LATER_WORDS = 64 };
    size_t first = MIN(word_count + 1, MOST_RECORD_WORDS - LATER_WORDS), copied = 0;
    size_t words = MIN(origin->event->attributes.sample_stack_user / sizeof(uint64_t),
                       MOST_RECORD_WORDS - LATER_WORDS - first);
    size_t bytes = has_registers ? words * sizeof(uint64_t) : 0;
    put(bytes);
    if (!bytes)
        return;
    for (uint64_t at = stack_pointer_in(&origin->self->cpu), part;
         copied < bytes && is_readable(at, 1); at += part, copied += part) {
        part = MIN(PAGE_BYTES - at % PAGE_BYTES, bytes - copied);
        memcpy((char *)&pmu_private->record[first] + copied, (const void *)at, part);
    }
    memset((char *)&pmu_private->record[first] + copied, 0, bytes - copied);
    word_count = first + words;
    put(copied);
}

void record_sample(struct thread *self, struct tr_pmu_counter *counter,
                   const struct tr_sample *sample, bool has_registers) {
    const uint64_t unknown_source = PERF_MEM_S(OP, NA) | PERF_MEM_S(LVL, NA) |
                                    PERF_MEM_S(SNOOP, NA) | PERF_MEM_S(LOCK, NA) |
                                    PERF_MEM_S(TLB, NA);
    const struct origin origin = begin(self, counter);
    const struct perf_event_attr *attributes = &origin.event->attributes;
    uint64_t fields = attributes->sample_type;
    put_field(&origin, PERF_SAMPLE_IDENTIFIER, origin.event->id);
    put_field(&origin, PERF_SAMPLE_IP, sample->address);
    put_field(&origin, PERF_SAMPLE_TID, origin.ids);
    put_field(&origin, PERF_SAMPLE_TIME, origin.ns);
    put_field(&origin, PERF_SAMPLE_ADDR, sample->data_address);
    put_place(&origin);
    put_field(&origin, PERF_SAMPLE_PERIOD, counter->period);
    if (fields & PERF_SAMPLE_READ)
        put_counts(&origin);
    if (fields & PERF_SAMPLE_CALLCHAIN)
        put_callers(&origin, sample->address, has_registers);
    put_field(&origin, PERF_SAMPLE_RAW, pair(sizeof(uint32_t), 0));
    if (fields & PERF_SAMPLE_REGS_USER)
        put_registers(&origin, attributes->sample_regs_user, has_registers);
    if (fields & PERF_SAMPLE_STACK_USER)
        put_stack(&origin, has_registers);
    put_field(&origin, PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT, 0);
    put_field(&origin, PERF_SAMPLE_DATA_SRC, unknown_source);
    put_field(&origin, PERF_SAMPLE_TRANSACTION, 0);
    if (fields & PERF_SAMPLE_REGS_INTR)
        put_registers(&origin, attributes->sample_regs_intr, has_registers);
    finish(&origin, PERF_RECORD_SAMPLE,
           PERF_RECORD_MISC_USER | (attributes->precise_ip ? PERF_RECORD_MISC_EXACT_IP : 0));
}

/* --- Tasks ------------------------------------------------------------------------------------ */

/* Those of a counter that writes records now; or else none that ask for any. */
static const struct perf_event_attr *wishes_of(const struct tr_pmu_counter *counter) {
    static const struct perf_event_attr none;
    struct tr_pmu_event *event = event_at(counter->event);
    return counter->is_running && ring_owner(event)->ring.pages > 1 ? &event->attributes : &none;
}

static bool wants_tasks(const struct perf_event_attr *wishes) {
    return wishes->task || wishes->comm || wishes->mmap || wishes->mmap2 || wishes->mmap_data;
}

void record_name(struct thread *self, bool is_from_exec) {
    EACH_OF_TASK (counter, task_at(self->pmu.ticket.task)) {
        char name[16] = "";
        if (!wishes_of(counter)->comm)
            continue;
        KERNEL(prctl, PR_GET_NAME, name);
        const struct origin origin = begin(self, counter);
        put(origin.ids);
        put_text(name, strlen(name));
        finish(&origin, PERF_RECORD_COMM, is_from_exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
    }
}

static void record_task(struct thread *self, const struct tr_pmu_counter *counter, uint32_t type,
                        struct pmu_ids task, struct pmu_ids parent) {
    const struct origin origin = begin(self, counter);
    put(pair(task.process, parent.process));
    put(pair(task.thread, parent.thread));
    put(origin.ns);
    finish(&origin, type, 0);
}

void record_fork(struct thread *self, struct pmu_ids child, struct pmu_ids parent) {
    const struct tr_pmu_task *task = task_at(self->pmu.ticket.task);
    bool is_child = task->name.id == child.thread;
    EACH_OF_TASK (counter, task)
        if (wants_tasks(wishes_of(counter)) && wishes_of(counter)->inherit == is_child)
            record_task(self, counter, PERF_RECORD_FORK, child, parent);
}

void record_exit(struct thread *self) {
    const struct tr_pmu_task *task = task_at(self->pmu.ticket.task);
    EACH_OF_TASK (counter, task) {
        if (!wants_tasks(wishes_of(counter)))
            continue;
        int32_t parent = (int32_t)KERNEL(getppid, 0);
        record_task(self, counter, PERF_RECORD_EXIT, (struct pmu_ids){task->process, task->name.id},
                    (struct pmu_ids){parent, parent});
    }
}

/* --- Mappings --------------------------------------------------------------------------------- */

static bool wants_mapping(const struct perf_event_attr *wishes, bool is_code) {
    return is_code ? wishes->mmap || wishes->mmap2 : wishes->mmap_data;
}

static const char *after_fields(const struct maps_line *line, int fields) {
    const char *at = line->text, *end = line->text + line->length - 1;
    while (at < end && (fields > 0 || *at == ' '))
        fields -= *at++ == ' ' && fields > 0;
    return at;
}

static void record_mapping(struct thread *self, const struct tr_pmu_counter *counter,
                           const struct maps_line *line) {
    enum { DEVICE_FIELD = 3, PATH_FIELD = 5 };
    static const char anonymous[] = "//anon";
    const struct origin origin = begin(self, counter);
    bool has_details = origin.event->attributes.mmap2;
    const char *device = after_fields(line, DEVICE_FIELD), *path = after_fields(line, PATH_FIELD);
    size_t length = (size_t)(line->text + line->length - 1 - path);
    put(origin.ids);
    put(line->range.start);
    put(line->range.end - line->range.start);
    put(length ? line->offset : line->range.start);
    if (has_details) {
        uint32_t major = (uint32_t)take_hex(&device);
        put(pair(major, (uint32_t)take_hex(&device)));
        put(line->inode);
        put(0); /* the inode's generation */
        put(pair(line->is_readable * PROT_READ | line->is_writable * PROT_WRITE |
                     line->is_executable * PROT_EXEC,
                 line->is_shared ? MAP_SHARED : MAP_PRIVATE));
    }
    put_text(length ? path : anonymous, length ?: sizeof anonymous - 1);
    finish(&origin, has_details ? PERF_RECORD_MMAP2 : PERF_RECORD_MMAP,
           PERF_RECORD_MISC_USER | (line->is_executable ? 0 : PERF_RECORD_MISC_MMAP_DATA));
}

static bool visit_mapping(const struct maps_line *line, void *range) {
    struct thread *self = own_thread();
    if (!overlaps(line->range, *(const struct tr_range *)range) ||
        is_kernel_address(line->range.start) || is_our_mapping(line->range))
        return true;
    EACH_OF_TASK (counter, task_at(self->pmu.ticket.task))
        if (wants_mapping(wishes_of(counter), line->is_executable))
            record_mapping(self, counter, line);
    return true;
}

void record_mappings(struct thread *self, struct tr_range range, bool is_code) {
    bool is_wanted = false;
    EACH_OF_TASK (counter, task_at(self->pmu.ticket.task))
        is_wanted |= wants_mapping(wishes_of(counter), is_code);
    if (is_wanted)
        maps_read(visit_mapping, &range);
}
