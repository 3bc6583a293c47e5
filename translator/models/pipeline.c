/* The model of an out-of-order core.
 *
 * It takes each instruction once, in the program's order, and steps no cycles. An instruction is
 * *dispatched* at the core's width, once it has been fetched and the window has room. It is
 * *complete* when its registers are ready, a port is free, and its latency has passed. It *retires*
 * in order. Its share of the width is work, and any further time by which it holds up retirement
 * goes to what its result was blamed on (see moments.h), or else to dependency. */
#include "models/pipeline.h"

enum {
    FETCH_QUEUE_CYCLES = 12,      /* by which fetching can run ahead of dispatch */
    PREDICTION_QUEUE_CYCLES = 48, /* and prediction, which prefetches the code */
    FAR_TARGET_CYCLES = 2,
    DECODE_REDIRECT_CYCLES = 8, /* for a taken branch whose target was not known */
    FILL_CYCLES = 12,           /* from dispatch to retirement, when nothing is in the way */
    LONG_WAIT_CYCLES = 12,      /* shorter waits do not fill the scheduler */
    FAILED_FORWARD_CYCLES = 10,
    STRADDLE_CYCLES = 5,
};

bool pipeline_open(struct pipeline *pipeline, const struct tr_geometry *geometry) {
    const struct tr_design *design = pipeline->design = tr_design_of(&geometry->core);
    if (!design)
        return false;
    ASSERT(design->window <= MOST_IN_WINDOW && design->scheduler <= MOST_WAITING &&
           design->stores <= MOST_STORES && design->misses <= MOST_MISSES &&
           design->walks <= MOST_WALKS);
    pipeline->slot_time = time_of(CYCLE / design->width + BLAME_MASK / 2);
    pipeline->taken_time = CYCLE / design->taken_per_cycle;
    pipeline_drain(pipeline);
    return memory_open(&pipeline->memory, design, geometry);
}

void pipeline_drain(struct pipeline *pipeline) {
    struct pipeline_times *times = &pipeline->times;
    memset(times, 0, sizeof *times);
    memset(&pipeline->memory.times, 0, sizeof pipeline->memory.times);
    times->predicted = times->fetched = times->dispatched = PORT_CYCLES * CYCLE;
    times->retired = times->dispatched + FILL_CYCLES * CYCLE;
}

/* --- The front end ---------------------------------------------------------------------------- */

/* Dispatch stops until then. As much of that is lost as the work in flight does not cover, and it
 * is paid for at once, so that the instructions which refill the pipeline are not blamed. */
INLINE void hold_dispatch(struct pipeline_times *times, moment until, unsigned lane,
                          struct payer payer) {
    if (until <= times->dispatched)
        return;
    moment retired = MIN(times->retired + (until - times->dispatched), until + FILL_CYCLES * CYCLE);
    times->dispatched = until;
    if (retired > times->retired) {
        pay(payer, lane, cost_of(retired - times->retired));
        times->retired = retired;
    }
}

INLINE void catch_up_front(struct pipeline_times *times) {
    times->predicted = later(times->predicted, times->dispatched - PREDICTION_QUEUE_CYCLES * CYCLE);
    times->fetched = later(times->fetched, times->dispatched - FETCH_QUEUE_CYCLES * CYCLE);
}

INLINE void take_branch(struct pipeline *pipeline, uint64_t pc, unsigned jumps) {
    struct pipeline_times *times = &pipeline->times;
    catch_up_front(times);
    moment far_target = times->predicted + pipeline->taken_time + FAR_TARGET_CYCLES * CYCLE;
    times->predicted += jumps * pipeline->taken_time;
    times->fetched += jumps * pipeline->taken_time;
    uint32_t place = (uint32_t)(mixed(pc) >> 32);
    if (sets_use(&pipeline->memory.near_targets, place, pc))
        return;
    times->predicted = later(times->predicted, far_target);
    times->fetched = later(times->fetched, times->predicted);
    if (!sets_bring(&pipeline->memory.targets, place, pc))
        times->predicted = times->fetched += DECODE_REDIRECT_CYCLES * CYCLE;
}

/* About half of a line's code runs each time. */
INLINE void fetch(struct pipeline *pipeline, uint64_t pc, struct payer payer) {
    struct pipeline_times *times = &pipeline->times;
    uint64_t line = pc / TR_LINE_BYTES;
    if (line != pipeline->code_line && !sets_use(&pipeline->memory.decoded, (uint32_t)line, line)) {
        catch_up_front(times);
        times->fetched =
            later(times->fetched, times->predicted + memory_fetch(&pipeline->memory, pc)) +
            time_of(TR_LINE_BYTES / 2 * CYCLE / pipeline->design->decode_bytes);
    }
    pipeline->code_line = line;
    hold_dispatch(times, times->fetched, LANE(TR_CYCLES_FETCH), payer);
}

void pipeline_turn(struct pipeline *pipeline, const struct logged_block *block, size_t step,
                   uint64_t next_pc, struct payer payer) {
    struct pipeline_times *times = &pipeline->times;
    enum turn turn = block->operations[step].turn;
    uint64_t pc = block->steps[step].pc;
    bool is_taken =
        turn > TURNS_IF || (turn == TURNS_IF && next_pc != pc + block->steps[step].length);
    bool is_wrong = (turn == TURNS_IF || turn == TURNS_INDIRECTLY) &&
                    path_predict(&pipeline->predictor, pc, is_taken ? (uint32_t)next_pc : 0);
    if (is_taken) {
        path_follow(&pipeline->predictor, pc, next_pc);
        take_branch(pipeline, pc, block->operations[step].turn_jumps);
    }
    if (!is_wrong)
        return;
    moment restart = time_of(times->resolved) + (pipeline->design->branch_penalty - 1U) * CYCLE;
    hold_dispatch(times, restart, LANE(TR_CYCLES_BRANCH), payer);
    times->predicted = times->fetched = times->dispatched;
}

/* --- Execution -------------------------------------------------------------------------------- */

/* Takes the first cycle, from that moment on, in which one of the ports is free. */
INLINE moment take_port(struct pipeline_times *times, moment ready, uint32_t ports) {
    for (moment cycle = ready / CYCLE;; cycle++) {
        struct port_cycle *slot = &times->ports[cycle % PORT_CYCLES];
        uint32_t taken = slot->cycle == (uint32_t)cycle ? slot->taken : 0, idle = ports & ~taken;
        if (idle) {
            *slot = (struct port_cycle){(uint32_t)cycle, taken | (idle & -idle)};
            return delay(ready, cycle * CYCLE, LANE(TR_CYCLES_UNITS));
        }
    }
}

/* An operation that is wider than the core's vectors goes through in parts. */
INLINE moment take_ports(struct pipeline *pipeline, const struct operation *operation, moment ready,
                         uint32_t ports) {
    const struct tr_design *design = pipeline->design;
    if (operation->vector_bytes < 64)
        return take_port(&pipeline->times, ready, ports);
    ports = ports & design->widest_ports ?: ports;
    if (design->vector_bytes < 64)
        ready = take_port(&pipeline->times, ready, ports);
    return take_port(&pipeline->times, ready, ports);
}

/* The operation stays in the scheduler until then. */
INLINE void wait_in_scheduler(struct pipeline *pipeline, moment issue) {
    struct pipeline_times *times = &pipeline->times;
    if (issue < times->dispatched + LONG_WAIT_CYCLES * CYCLE)
        return;
    uint32_t count = times->waiting_count++;
    times->dispatched = later(times->dispatched,
                              times->issues[(count - pipeline->design->scheduler) % MOST_WAITING]);
    times->issues[count % MOST_WAITING] = time_of(issue);
}

static moment execute_slowly(struct pipeline *pipeline, const struct operation *operation,
                             moment ready) {
    struct pipeline_times *times = &pipeline->times;
    const struct tr_timing *timing = &pipeline->design->timings[operation->work];
    moment latency = timing->latency * CYCLE;
    if (operation->work == TR_ATOMIC) /* its load has waited already, and taken some of the time */
        return ready + latency - pipeline->design->load_latency * CYCLE;
    if (operation->work > TR_ATOMIC) {
        moment start = later(ready, times->dispatched);
        times->dispatched += latency;
        return delay(start, start + latency, LANE(TR_CYCLES_UNITS));
    }
    size_t unit = (operation->work >= TR_DIVIDE_32) + (operation->work >= TR_DIVIDE_SINGLE);
    unsigned lane = unit ? LANE(TR_CYCLES_DIVIDER) : LANE(TR_CYCLES_UNITS);
    unsigned parts = unit ? MAX(operation->vector_bytes / pipeline->design->divider_bytes, 1) : 1;
    /* By the clock of dispatch, so that one which starts late does not hold up the next. */
    moment idle = later(times->busy_until[unit], times->dispatched);
    moment issue = take_port(times, delay(ready, idle, lane), timing->ports);
    times->busy_until[unit] = idle + CYCLE * parts * timing->busy_cycles;
    wait_in_scheduler(pipeline, issue);
    return unit ? delay(issue, issue + latency, lane) : issue + latency;
}

INLINE moment execute(struct pipeline *pipeline, const struct operation *operation, moment ready) {
    const struct tr_timing *timing = &pipeline->design->timings[operation->work];
    if (operation->work >= TR_HASH)
        return execute_slowly(pipeline, operation, ready);
    if (!timing->ports)
        return ready;
    moment issue = take_ports(pipeline, operation, ready, timing->ports);
    wait_in_scheduler(pipeline, issue);
    return issue + timing->latency * CYCLE;
}

/* --- Loads and stores ------------------------------------------------------------------------- */

/* One instruction, on its way through. */
struct flight {
    const struct operation *operation;
    uint64_t pc;
    struct payer payer;
    moment address;     /* when that is known */
    moment line_ready;  /* of its last load */
    moment translation; /* the part of its loads' wait that was for the TLB */
};

INLINE struct stored_word *stored_at(struct pipeline_times *times, uint64_t address) {
    return &times->stored[(address / 8 ^ address / TR_PAGE_BYTES * 37) % STORED_WORDS];
}

INLINE bool straddles(const struct use_of_memory *use) {
    return use->address % TR_LINE_BYTES + use->bytes > TR_LINE_BYTES;
}

INLINE moment reach(struct pipeline *pipeline, struct flight *flight,
                    const struct use_of_memory *use, moment ready) {
    struct request request = {use->address,
                              flight->pc,
                              use->use == USE_WRITE || use->use == USE_MODIFY,
                              use->use == USE_FETCH,
                              flight->operation->traits & BYPASSES_CACHES,
                              ready,
                              pipeline->times.dispatched,
                              time_of(pipeline->times.committed)};
    struct answer answer = memory_access(&pipeline->memory, &request, flight->payer);
    flight->translation = answer.translation;
    if (!straddles(use))
        return answer.at;
    request.address += use->bytes - 1U;
    return later(answer.at, memory_access(&pipeline->memory, &request, flight->payer).at);
}

INLINE uint8_t renamed_base(const struct tr_design *design, const struct operation *operation) {
    bool can = design->renames_memory && operation->traits & HAS_PLAIN_ADDRESS;
    return can && !operation->vector_bytes ? operation->address[0] : NO_SOURCE;
}

/* A store that is still in its buffer gives its data to a load that it covers. Any other load that
 * it overlaps has to wait for the cache. */
INLINE moment load(struct pipeline *pipeline, struct flight *flight,
                   const struct use_of_memory *use) {
    struct pipeline_times *times = &pipeline->times;
    const struct tr_design *design = pipeline->design;
    const struct operation *operation = flight->operation;
    uint32_t ports = operation->vector_bytes ? design->vector_load_ports : design->load_ports;
    moment latency =
        (operation->vector_bytes ? design->vector_load_latency : design->load_latency) * CYCLE;
    moment issue = take_ports(pipeline, operation, later(flight->address, times->fence), ports);
    if (straddles(use)) {
        issue = take_port(times, issue, ports);
        latency += STRADDLE_CYCLES * CYCLE;
    }
    moment cached = (flight->line_ready = reach(pipeline, flight, use, issue)) + latency;
    const struct stored_word *store = stored_at(times, use->address);
    uint64_t offset = use->address - store->start;
    if (store->committed <= issue || operation->work == TR_ATOMIC ||
        offset + use->bytes - 1 >= store->bytes + use->bytes - 1U)
        return cached;
    if (offset >= store->bytes || offset + use->bytes > store->bytes)
        return later(cached, time_of(store->committed) + latency + FAILED_FORWARD_CYCLES * CYCLE);
    if (store->base && store->base == renamed_base(design, operation) && !offset)
        return later(store->ready, times->dispatched);
    return later(issue + latency,
                 store->ready + (operation->vector_bytes ? latency : design->load_latency * CYCLE));
}

/* Stores leave their buffer in order, once they have retired and their line has come. Two can go in
 * a cycle if they are to one line. */
INLINE void store(struct pipeline *pipeline, struct flight *flight, const struct use_of_memory *use,
                  moment data) {
    struct pipeline_times *times = &pipeline->times;
    const struct tr_design *design = pipeline->design;
    const struct operation *operation = flight->operation;
    moment *place = &times->commits[(times->store_count - design->stores) % MOST_STORES];
    hold_dispatch(times, time_of(*place), blamed_lane(*place), flight->payer);
    moment issue = take_port(times, time_of(flight->address), design->store_ports);
    moment line_ready =
        use->use == USE_WRITE ? reach(pipeline, flight, use, issue) : flight->line_ready;
    uint64_t line = use->address / TR_LINE_BYTES;
    bool pairs = line == pipeline->stored_line && use->bytes <= design->vector_bytes / 2;
    moment next = times->committed + (straddles(use) ? 2 * CYCLE : pairs ? CYCLE / 2 : CYCLE);
    moment retired = time_of(later(times->retired, data)) | LANE(TR_CYCLES_UNITS);
    times->committed = later(later(next, retired), blamed_wait(line_ready) ? line_ready : 0);
    times->commits[times->store_count++ % MOST_STORES] = times->committed;
    pipeline->stored_line = line;
    struct stored_word word = {use->address, use->bytes,
                               use->bytes >= 4 ? renamed_base(design, operation) : NO_SOURCE, data,
                               times->committed + CYCLE};
    for (uint64_t at = use->address & -UINT64_C(8); at < use->address + MIN(use->bytes, 64);
         at += 8)
        *stored_at(times, at) = word;
}

/* --- Instructions ----------------------------------------------------------------------------- */

/* Returns its result's moment, less the blame that it has now paid for. */
INLINE moment retire(struct pipeline *pipeline, const struct flight *flight, moment complete) {
    struct pipeline_times *times = &pipeline->times;
    moment work = flight->operation->slots * pipeline->slot_time;
    moment due = times->retired + work;
    pay(flight->payer, LANE(TR_CYCLES_WORK), cost_of(work));
    times->retired = later(due, time_of(complete));
    times->retirements[times->operation_count % MOST_IN_WINDOW] = times->retired;
    times->operation_count += work > 0;
    moment stall = times->retired - due, wait = blamed_wait(complete), blamed = MIN(stall, wait);
    moment translating = 0;
    if (flight->translation && blamed) {
        translating = cost_of(blamed) * cost_of(MIN(flight->translation, wait)) / cost_of(wait)
                      << BLAME_BITS;
        pay(flight->payer, LANE(TR_CYCLES_TLB), cost_of(translating));
    }
    pay(flight->payer, blamed_lane(complete), cost_of(blamed - translating));
    pay(flight->payer, LANE(TR_CYCLES_DEPENDENCY), cost_of(stall - blamed));
    return blame(complete, blamed_lane(complete), MIN(wait - blamed, LASTING_WAIT));
}

/* Takes the step's uses. Returns the first of the rest. */
INLINE const struct use_of_memory *run_operation(struct pipeline *pipeline, struct flight *flight,
                                                 const struct use_of_memory *uses, size_t step) {
    struct pipeline_times *times = &pipeline->times;
    const struct operation *operation = flight->operation;
    const uint8_t *sources = operation->sources;
    moment *registers = times->registers;
    moment dispatched = times->dispatched = later(
        times->dispatched + operation->slots * pipeline->slot_time,
        times->retirements[(times->operation_count - pipeline->design->window) % MOST_IN_WINDOW]);
    moment ready = later(later(later(registers[sources[0]], registers[sources[1]]), dispatched),
                         later(registers[sources[2]], registers[sources[3]]));
    const struct use_of_memory *end = uses, *stores = NULL;
    if (end->place == step) {
        flight->address = later(later(registers[operation->address[0]], dispatched),
                                registers[operation->address[1]]);
        if (operation->work == TR_ATOMIC)
            flight->address = later(flight->address, time_of(times->retired));
        for (; end->place == step; end++) {
            if (end->use != USE_WRITE)
                ready = later(ready, load(pipeline, flight, end));
            if (end->use == USE_WRITE || end->use == USE_MODIFY)
                stores = stores ?: end;
        }
    }
    moment complete = times->resolved =
        retire(pipeline, flight, execute(pipeline, operation, ready));
    for (; stores && stores < end; stores++)
        store(pipeline, flight, stores, complete);
    if (operation->work == TR_ATOMIC)
        times->fence = time_of(complete);
    for (size_t i = 0; i < LENGTH(operation->results); i++)
        registers[operation->results[i]] = complete;
    return end;
}

static void count_instructions(struct memory *memory, size_t count) {
    uint32_t *epoch = &memory->commons->threads[memory->thread].epoch;
    if (memory->instructions % EPOCH_INSTRUCTIONS + count >= EPOCH_INSTRUCTIONS)
        ++*epoch;
    memory->instructions += count;
}

void pipeline_run(struct pipeline *pipeline, const struct logged_block *block,
                  const struct use_of_memory *uses, struct payers payers) {
    const struct operation *operations = block->operations;
    if (pipeline->times.retired > UINT64_MAX / 2)
        pipeline_drain(pipeline);
    count_instructions(&pipeline->memory, block->count);
    for (size_t i = 0; i < block->count; i++, payers.first.sums += payers.stride) {
        struct flight flight = {&operations[i], block->steps[i].pc, .payer = payers.first};
        if (operations[i].traits & FOLLOWS_BRANCH)
            pipeline_turn(pipeline, block, i - 1, flight.pc,
                          (struct payer){flight.payer.sums - payers.stride, flight.payer.total});
        if (operations[i].traits & STARTS_FETCH)
            fetch(pipeline, flight.pc, flight.payer);
        uses = run_operation(pipeline, &flight, uses, i);
    }
}

void pipeline_warm(struct pipeline *pipeline, const struct logged_block *block,
                   const struct use_of_memory *uses) {
    uint64_t sums[LANES] = {0};
    union costs total = {{0}};
    struct payer nobody = {sums, &total};
    for (size_t i = 0; i < block->count; i++) {
        if (block->operations[i].traits & FOLLOWS_BRANCH)
            pipeline_turn(pipeline, block, i - 1, block->steps[i].pc, nobody);
        if (block->operations[i].traits & STARTS_FETCH)
            fetch(pipeline, block->steps[i].pc, nobody);
    }
    for (; uses->place != UINT16_MAX; uses++)
        memory_warm(&pipeline->memory, uses->address, uses->use == USE_WRITE);
}
