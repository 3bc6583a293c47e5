/* The page that a program maps from an event, the register that it names, and the ring after it.
 *
 * These are pages of the control segment, so every process of the command can write records. The
 * program gets a second mapping of them. The ring's state is kept in the event, since the program
 * may write over its page. */
#include "pmu/tables.h"

#include "core/cache.h"

#include <sys/mman.h>

enum { REGISTER_BITS = 48 };

static size_t mapping_count; /* of this process */
static bool has_registers;

/* NULL if it has none, or the shared tables lead outside the pages. */
static struct perf_event_mmap_page *page_of(const struct tr_pmu_event *event, size_t *ring_bytes) {
    uint64_t first = __atomic_load_n(&event->ring.first_page, __ATOMIC_RELAXED);
    uint64_t pages = __atomic_load_n(&event->ring.pages, __ATOMIC_RELAXED);
    *ring_bytes = (pages - 1) * PAGE_BYTES;
    return pages && first + pages <= engine.control->pmu_pages
               ? (struct perf_event_mmap_page *)engine.pmu->pages[first]
               : NULL;
}

/* --- Registers -------------------------------------------------------------------------------- */

bool pmu_has_registers(void) {
    return has_registers;
}

void ring_publish(struct reading *reading, const struct tr_pmu_counter *counter) {
    struct tr_pmu_event *event = event_at(counter->event);
    size_t unused;
    struct perf_event_mmap_page *page = counter->is_inherited ? NULL : page_of(event, &unused);
    struct tr_pmu_figures figures = {0};
    if (!page)
        return;
    counter_add_figures(reading, counter, true, &figures);
    bool is_in_register = counter->is_running && event->ring.has_register;
    uint64_t count = counter->reset_at + figures.count;
    if ((count - event->ring.origin) >> (REGISTER_BITS - 2))
        event->ring.origin = count;
    __atomic_add_fetch(&page->lock, 1, __ATOMIC_SEQ_CST);
    page->index = is_in_register ? counter->event : 0;
    page->offset = (int64_t)((is_in_register ? event->ring.origin : count) - counter->reset_at);
    page->time_enabled = figures.enabled_ns;
    page->time_running = figures.running_ns;
    __atomic_add_fetch(&page->lock, 1, __ATOMIC_SEQ_CST);
}

/* Another thread that changes the counter meanwhile also changes the page's sequence number. A
 * register that is not the thread's is one that has not been set to count. */
uint64_t pmu_register(struct thread *thread, uint32_t number) {
    struct tr_pmu_event *event = event_at(number + 1);
    struct tr_pmu_task *task = task_of(thread->pmu.ticket);
    struct tr_pmu_counter *own = NULL;
    struct reading reading;
    if (task)
        EACH_OF_TASK (counter, task)
            own = counter->event == number + 1 ? counter : own;
    if (!own)
        return 0;
    reading_begin(&reading, thread, task);
    if (event->code.source == TR_PMU_SUM && event->cpu < 0) {
        uint64_t value = counter_count(&reading, own) - event->ring.origin;
        models_note_read(thread);
        if (value >> (REGISTER_BITS - 1) == 0)
            return value;
    }
    pmu_lock();
    if (event->cpu >= 0)
        counters_note_cpu(&reading);
    uint64_t count = counter_count(&reading, own);
    if ((count - event->ring.origin) >> (REGISTER_BITS - 1))
        ring_publish(&reading, own);
    pmu_unlock();
    return count - event->ring.origin;
}

uint64_t pmu_fixed_register(struct thread *thread, uint32_t number) {
    static const struct tr_pmu_code codes[] = {{.sum.plus = TR_BIT(TR_INSTRUCTIONS)},
                                               {.source = TR_PMU_CYCLES},
                                               {.source = TR_PMU_REFERENCE_CYCLES}};
    struct tr_pmu_task *task = task_of(thread->pmu.ticket);
    struct reading reading;
    if (!task || number >= LENGTH(codes))
        return 0;
    reading_begin(&reading, thread, task);
    pmu_lock();
    uint64_t total = reading_total(&reading, &codes[number]);
    pmu_unlock();
    return total % (UINT64_C(1) << REGISTER_BITS);
}

/* --- Mapping ---------------------------------------------------------------------------------- */

static bool find_room(struct tr_pmu_ring *ring, uint64_t pages) {
    uint64_t first = 0;
    for (bool has_moved = true; has_moved && first + pages <= engine.control->pmu_pages;) {
        has_moved = false;
        EACH_EVENT (other) {
            struct tr_range taken = {other->ring.first_page,
                                     (uint64_t)other->ring.first_page + other->ring.pages};
            if (overlaps(taken, (struct tr_range){first, first + pages})) {
                first = taken.end;
                has_moved = true;
            }
        }
    }
    if (first + pages > engine.control->pmu_pages)
        return false;
    *ring = (struct tr_pmu_ring){.first_page = (uint32_t)first, .pages = (uint32_t)pages};
    return true;
}

static uint64_t watermark_of(const struct tr_pmu_event *owner, size_t ring_bytes) {
    uint64_t chosen = owner->attributes.watermark ? owner->attributes.wakeup_watermark : 0;
    return chosen ? MIN(chosen, ring_bytes) : ring_bytes / 2;
}

/* Only the thread that an event follows can read its register. */
static void set_up_page(struct thread *self, struct tr_pmu_event *event, bool is_writable) {
    size_t ring_bytes;
    struct perf_event_mmap_page *page = page_of(event, &ring_bytes);
    if (!page)
        return;
    event->ring.overwrites = !is_writable;
    event->ring.next_wakeup = watermark_of(event, ring_bytes);
    page->cap_bit0_is_deprecated = true;
    page->cap_user_rdpmc = event->code.type != PERF_TYPE_SOFTWARE;
    page->pmc_width = REGISTER_BITS;
    page->size = offsetof(struct perf_event_mmap_page, __reserved);
    page->data_offset = PAGE_BYTES;
    page->data_size = ring_bytes;
    EACH_OF_EVENT (counter, event) {
        struct reading reading;
        reading_begin(&reading, self, task_at(counter->task));
        if (!counter->is_inherited)
            event->ring.has_register =
                page->cap_user_rdpmc && reading.task->process == own_process(self).id;
        ring_publish(&reading, counter);
    }
}

void ring_free(struct tr_pmu_event *event) {
    size_t ring_bytes;
    struct perf_event_mmap_page *page = page_of(event, &ring_bytes);
    event->ring = (struct tr_pmu_ring){0};
    if (!page)
        return;
    if (KERNEL(madvise, page, PAGE_BYTES + ring_bytes, MADV_REMOVE) != 0)
        memset(page, 0, PAGE_BYTES);
    if (ring_bytes)
        EACH_EVENT (other)
            other->output = event_at(other->output) == event ? 0 : other->output;
}

/* With an old size of 0, mremap() maps shared pages a second time. As in the kernel, a child of
 * fork does not get them. */
static long map_again(const void *pages, const struct syscall *call) {
    uint64_t bytes = call->args[1], placing = MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT;
    long address = KERNEL(mmap, call->args[0], bytes, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | (call->args[3] & placing), -1, 0);
    if (tr_is_error(address))
        return address;
    long result = KERNEL(mremap, pages, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, address);
    if (tr_is_error(result)) {
        KERNEL(munmap, address, bytes);
        return result;
    }
    KERNEL(mprotect, address, bytes, call->args[2] & (PROT_READ | PROT_WRITE));
    KERNEL(madvise, address, bytes, MADV_DONTFORK);
    return address;
}

long ring_map(struct thread *self, struct tr_pmu_event *event, const struct syscall *call) {
    struct tr_pmu_event *owner = ring_owner(event);
    uint64_t pages = howmany(call->args[1], PAGE_BYTES);
    size_t unused;
    if ((event->attributes.inherit && event->cpu < 0) || !(call->args[3] & MAP_SHARED) ||
        call->args[5] || !pages || (pages - 1) & (pages - 2) ||
        (owner->ring.pages && owner->ring.pages != pages))
        return -EINVAL;
    bool is_new = !owner->ring.pages;
    if (mapping_count == LENGTH(pmu_private->mappings) ||
        (is_new && !find_room(&owner->ring, pages)))
        return -ENOMEM;
    if (is_new)
        set_up_page(self, owner, call->args[2] & PROT_WRITE);
    const void *page = page_of(owner, &unused);
    long address = page ? map_again(page, call) : -ENOMEM;
    if (tr_is_error(address)) {
        if (is_new)
            ring_free(owner);
        return address;
    }
    owner->ring.mappings++;
    pmu_private->mappings[mapping_count++] =
        (struct mapping){(uint64_t)address, owner->id, NUMBER_OF(events, owner)};
    if (owner->ring.has_register && !has_registers) {
        has_registers = true;
        cache_flush();
    }
    return address;
}

void rings_unmap(struct thread *self, struct tr_range range) {
    for (size_t i = mapping_count; i-- > 0;) {
        struct mapping gone = pmu_private->mappings[i];
        struct tr_pmu_event *event = event_at(gone.event);
        if (!is_within(range, gone.address))
            continue;
        pmu_private->mappings[i] = pmu_private->mappings[--mapping_count];
        pmu_lock();
        if (event->id == gone.id && --event->ring.mappings == 0) {
            ring_free(event);
            event_release(self, event);
        }
        pmu_unlock();
    }
}

void rings_after_fork(void) {
    mapping_count = 0;
}

/* --- Writing records -------------------------------------------------------------------------- */

bool ring_is_read(const struct tr_pmu_event *owner) {
    size_t unused;
    const struct perf_event_mmap_page *page = page_of(owner, &unused);
    return !page || (int64_t)(page->data_tail - owner->ring.head_at_wakeup) >= 0;
}

struct writer {
    char *data;
    uint64_t ring_bytes, head;
};

static void put(struct writer *writer, const void *from, size_t bytes) {
    size_t offset = writer->head % writer->ring_bytes;
    size_t first_part = MIN(bytes, writer->ring_bytes - offset);
    memcpy(writer->data + offset, from, first_part);
    memcpy(writer->data, (const char *)from + first_part, bytes - first_part);
    writer->head += bytes;
}

static bool is_time_to_wake(struct tr_pmu_event *owner, const struct tr_pmu_event *event,
                            bool is_sample, size_t ring_bytes) {
    struct tr_pmu_ring *ring = &owner->ring;
    uint32_t every = event->attributes.watermark ? 0 : event->attributes.wakeup_events;
    if (is_sample && every && ++ring->samples >= every)
        ring->samples = 0;
    else if (ring->head <= ring->next_wakeup)
        return false;
    ring->head_at_wakeup = ring->head;
    ring->next_wakeup = ring->head + watermark_of(owner, ring_bytes);
    return true;
}

/* A record that does not fit is lost, and the next that does comes after a record that says so. */
void ring_write(struct thread *self, struct tr_pmu_event *event,
                const struct perf_event_header *record, const uint64_t *identity,
                size_t identity_words) {
    struct tr_pmu_event *owner = ring_owner(event);
    struct tr_pmu_ring *ring = &owner->ring;
    size_t ring_bytes, identity_bytes = identity_words * sizeof *identity;
    struct perf_event_mmap_page *page = page_of(owner, &ring_bytes);
    if (!page || !ring_bytes)
        return;
    struct {
        struct perf_event_header header;
        uint64_t id, count;
    } loss = {
        {PERF_RECORD_LOST, 0, (uint16_t)(sizeof loss + identity_bytes)}, event->id, ring->lost};
    struct writer writer = {(char *)page + PAGE_BYTES, ring_bytes, ring->head};
    uint64_t bytes = record->size + (uint64_t)(loss.count ? loss.header.size : 0);
    uint64_t used =
        ring->overwrites ? 0 : writer.head - __atomic_load_n(&page->data_tail, __ATOMIC_ACQUIRE);
    if (ring->is_paused || used >= ring_bytes || bytes >= ring_bytes - used) {
        ring->lost++;
        event->lost_samples++;
        return;
    }
    if (loss.count) {
        put(&writer, &loss, sizeof loss);
        put(&writer, identity, identity_bytes);
    }
    put(&writer, record, record->size);
    ring->lost = 0;
    __atomic_store_n(&page->data_head, ring->head = writer.head, __ATOMIC_RELEASE);
    bool is_sample = record->type == PERF_RECORD_SAMPLE;
    if (is_time_to_wake(owner, event, is_sample, ring_bytes) && !(is_sample && event->is_async))
        descriptor_wake(self, owner);
}
