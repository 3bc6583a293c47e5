/* Each compiler puts the variables elsewhere, and leaves stale copies about, so we analyse the
 * code. Any handler may follow any other, so all start with the variables in the same locations.
 * Most then store the one in the other, which shows where those are. From there a data-flow
 * analysis follows the copies to every instruction. */
#include "python/dispatch.h"

#include "base/text.h"
#include "symbols/assembly.h"

/* ---- States ----
 * A location is a general register, or a slot of the function's stack frame. */

enum { REGISTERS = 16, SLOTS = 128, LOCATIONS = REGISTERS + SLOTS, NOWHERE = UINT8_MAX };
enum { OPCODES = 256, MOST_PARTS = 4, MOST_STEPS = 1 << 17, LONGEST_TRACE = 48 };

/* What a location had at the start, plus an offset. */
struct value {
    uint8_t origin; /* or NOWHERE */
    int8_t offset;
};

static const struct value unknown = {NOWHERE, 0};

struct state {
    struct value at[LOCATIONS];
    int32_t pushed_bytes;
};

/* A variable is the operand plus the offset. */
struct hint {
    struct th_operand operand;
    int32_t offset;
};

struct hints {
    struct th_key key; /* an instruction's address */
    struct hint each[LOOP_VARIABLES];
};

struct th_loop {
    struct th_symbol parts[MOST_PARTS]; /* compilers move cold code away */
    size_t part_count;
    struct th_rows hints;
};

struct step {
    struct th_key key;  /* its address */
    struct state state; /* before it */
    struct th_effect effect;
    uint32_t next_due;
    bool is_due;
};

struct analysis {
    const struct th_loop_source *source;
    struct th_loop *loop;
    bool has_frame_pointer;
    uint64_t handlers[OPCODES];
    uint8_t homes[LOOP_VARIABLES];
    struct th_rows steps;
    uint32_t first_due;
};

static struct state first_state(void) {
    struct state state = {0};
    for (size_t i = 0; i < LOCATIONS; i++)
        state.at[i].origin = (uint8_t)i;
    return state;
}

static void forget_slots(struct state *state) {
    for (size_t i = REGISTERS; i < LOCATIONS; i++)
        state->at[i] = unknown;
}

static int8_t frame_base(const struct analysis *analysis) {
    return analysis->has_frame_pointer ? REGISTER_FP : REGISTER_SP;
}

/* Memory is in the slot that holds its first byte. */
static uint8_t location_of(const struct analysis *analysis, const struct state *state,
                           struct th_operand operand) {
    if (!operand.is_memory)
        return operand.base < 0 ? NOWHERE : (uint8_t)operand.base;
    int64_t distance = analysis->has_frame_pointer ? -(int64_t)operand.offset - 1
                                                   : (int64_t)operand.offset - state->pushed_bytes;
    return operand.base == frame_base(analysis) && distance >= 0 && distance / 8 < SLOTS
               ? (uint8_t)(REGISTERS + distance / 8)
               : NOWHERE;
}

static struct th_operand operand_at(const struct analysis *analysis, const struct state *state,
                                    uint8_t location) {
    if (location < REGISTERS)
        return (struct th_operand){.base = (int8_t)location};
    int32_t distance = 8 * (location - REGISTERS);
    return (struct th_operand){frame_base(analysis), true,
                               analysis->has_frame_pointer ? -distance - 8
                                                           : distance + state->pushed_bytes};
}

static struct value value_of(const struct analysis *analysis, const struct state *state,
                             struct th_operand operand) {
    uint8_t location = location_of(analysis, state, operand);
    if (location == NOWHERE || (operand.is_memory && operand.offset % 8))
        return unknown;
    struct value value = state->at[location];
    int64_t offset = value.offset + (operand.is_memory ? 0 : (int64_t)operand.offset);
    return value.origin != NOWHERE && offset == (int8_t)offset
               ? (struct value){value.origin, (int8_t)offset}
               : unknown;
}

static void apply(const struct analysis *analysis, const struct th_effect *effect,
                  struct state *state) {
    struct value copied = effect->is_copy ? value_of(analysis, state, effect->from) : unknown;
    uint8_t to = location_of(analysis, state, effect->to);
    for (size_t i = 0; i < REGISTERS; i++)
        if (effect->written >> i & 1)
            state->at[i] = unknown;
    for (struct th_operand byte = effect->to;
         (int64_t)byte.offset - effect->to.offset < effect->stored_bytes; byte.offset++)
        if (location_of(analysis, state, byte) != NOWHERE)
            state->at[location_of(analysis, state, byte)] = unknown;
    if (effect->is_copy && to != NOWHERE && effect->to.offset % 8 == 0)
        state->at[to] = copied;
    state->pushed_bytes += effect->pushed_bytes;
    if (effect->is_copy && to == REGISTER_SP && effect->from.base == REGISTER_SP &&
        !effect->from.is_memory)
        state->pushed_bytes -= effect->from.offset;
    else if (effect->written >> frame_base(analysis) & 1)
        forget_slots(state);
}

/* ---- Traces ----
 * One way through the code, on which no branch is taken. */

struct trace {
    struct state state;
    struct value saved[LOOP_VARIABLES]; /* when the instruction was first stored in the frame */
    bool has_dispatched;
};

static struct trace trace_from(const struct analysis *analysis, uint64_t address) {
    struct trace trace = {first_state(), {unknown, unknown}, false};
    struct th_effect effect;
    for (size_t i = 0; i < LONGEST_TRACE && th_loop_holds(analysis->loop, address) &&
                       th_assembly_effect(analysis->source->image, address, &effect);
         i++) {
        trace.has_dispatched = effect.flow.kind == FLOW_INDIRECT_JUMP;
        if (trace.has_dispatched || effect.flow.kind == FLOW_END || effect.is_call)
            break;
        if (effect.is_copy && effect.to.is_memory && effect.to.base != frame_base(analysis) &&
            effect.to.offset == analysis->source->instruction_offset &&
            trace.saved[LOOP_INSTRUCTION].origin == NOWHERE) {
            trace.saved[LOOP_INSTRUCTION] = value_of(analysis, &trace.state, effect.from);
            trace.saved[LOOP_FRAME] = trace.state.at[effect.to.base];
        }
        apply(analysis, &effect, &trace.state);
        address = effect.flow.kind == FLOW_JUMP ? effect.flow.target : address + effect.flow.length;
    }
    return trace;
}

/* ---- The handlers ---- */

/* Adds the function at the address, or the part of one. */
static bool add_part(struct analysis *analysis, uint64_t address) {
    struct th_loop *loop = analysis->loop;
    if (th_loop_holds(loop, address))
        return true;
    if (loop->part_count == MOST_PARTS || !th_image_has_code(analysis->source->image, address))
        return false;
    struct th_symbol *part = &loop->parts[loop->part_count];
    th_symbol_at(analysis->source->modules,
                 (struct th_place){analysis->source->start.module, address}, part);
    bool is_ours = part->bytes > 0 && (!part->name || strstr(part->name, "_EvalFrameDefault"));
    loop->part_count += is_ours;
    return is_ours;
}

static bool read_table(struct analysis *analysis, uint64_t address) {
    const struct th_loop_source *source = analysis->source;
    if (!address || th_image_has_code(source->image, address) ||
        th_memory_read(source->thread, address + source->bias, analysis->handlers,
                       sizeof analysis->handlers) != sizeof analysis->handlers)
        return false;
    size_t within = 0;
    for (size_t i = 0; i < OPCODES; i++) {
        analysis->handlers[i] -= source->bias;
        if (!th_image_has_code(source->image, analysis->handlers[i]))
            return false;
        within += th_loop_holds(analysis->loop, analysis->handlers[i]);
    }
    return within >= OPCODES / 4;
}

static bool find_handlers(struct analysis *analysis) {
    enum { PROLOGUE_BYTES = 32 };
    uint64_t start = analysis->source->start.address;
    struct th_effect effect;
    for (uint64_t at = start; at - start < analysis->loop->parts[0].bytes &&
                              th_assembly_effect(analysis->source->image, at, &effect);
         at += effect.flow.length) {
        analysis->has_frame_pointer |= at - start < PROLOGUE_BYTES && effect.is_copy &&
                                       effect.to.base == REGISTER_FP && !effect.to.is_memory &&
                                       effect.from.base == REGISTER_SP && !effect.from.is_memory &&
                                       effect.from.offset == 0;
        if (at - start >= PROLOGUE_BYTES && read_table(analysis, effect.flow.target))
            return true;
    }
    return false;
}

struct ballot {
    uint16_t votes[LOCATIONS], total;
};

static void vote(struct ballot *ballot, struct value value) {
    if (value.origin != NOWHERE && value.offset == 0) {
        ballot->votes[value.origin]++;
        ballot->total++;
    }
}

static uint8_t winner_of(const struct ballot *ballot) {
    enum { QUORUM = 16 };
    for (size_t i = 0; i < LOCATIONS; i++)
        if (ballot->votes[i] >= QUORUM && ballot->votes[i] > ballot->total * 3 / 4)
            return (uint8_t)i;
    return NOWHERE;
}

/* Gives the state in which handlers start. If they load the frame from one slot before they
 * dispatch, it is there too. */
static bool find_homes(struct analysis *analysis, struct state *entry) {
    struct ballot saved[LOOP_VARIABLES] = {0}, reloaded = {0};
    for (size_t i = 0; i < OPCODES; i++) {
        struct trace trace = trace_from(analysis, analysis->handlers[i]);
        for (size_t variable = 0; variable < LOOP_VARIABLES; variable++)
            vote(&saved[variable], trace.saved[variable]);
    }
    for (size_t i = 0; i < LOCATIONS; i++)
        entry->at[i] = unknown;
    for (size_t variable = 0; variable < LOOP_VARIABLES; variable++) {
        uint8_t home = analysis->homes[variable] = winner_of(&saved[variable]);
        if (home == NOWHERE)
            return false;
        entry->at[home].origin = home;
    }
    uint8_t frame = analysis->homes[LOOP_FRAME];
    for (size_t i = 0; i < OPCODES; i++) {
        struct trace trace = trace_from(analysis, analysis->handlers[i]);
        vote(&reloaded, trace.has_dispatched ? trace.state.at[frame] : unknown);
    }
    if (winner_of(&reloaded) != NOWHERE)
        entry->at[winner_of(&reloaded)].origin = frame;
    return true;
}

/* ---- Data flow ---- */

/* Keeps what both have. Returns whether that changed it. */
static bool meet(struct state *state, const struct state *other) {
    bool has_changed = false;
    for (size_t i = 0; i < LOCATIONS; i++) {
        struct value ours = state->at[i], theirs = other->at[i];
        bool agrees = ours.origin == theirs.origin && ours.offset == theirs.offset &&
                      (i < REGISTERS || state->pushed_bytes == other->pushed_bytes);
        if (ours.origin != NOWHERE && !agrees) {
            state->at[i] = unknown;
            has_changed = true;
        }
    }
    return has_changed;
}

/* What follows such a call is other code, whose state this one's must not spoil. */
static bool never_returns(const struct analysis *analysis, const struct th_effect *effect) {
    static const char *const prefixes[] = {"_Py_Fatal",     "Py_Fatal", "fatal_error",
                                           "__stack_chk_f", "abort",    "__assert_fail"};
    struct th_place callee = {analysis->source->start.module, effect->flow.target};
    struct th_symbol symbol;
    bool is_named = effect->is_call && th_image_has_code(analysis->source->image, callee.address) &&
                    th_symbol_at(analysis->source->modules, callee, &symbol);
    for (size_t i = 0; is_named && i < LENGTH(prefixes); i++)
        if (th_starts_with(symbol.name, prefixes[i]))
            return true;
    return false;
}

static bool reach(struct analysis *analysis, uint64_t address, const struct state *state) {
    uint32_t known = analysis->steps.count;
    uint32_t index = th_rows_enter(&analysis->steps, (struct th_key){address, 0});
    if (index >= MOST_STEPS)
        return false;
    struct step *step = th_row(&analysis->steps, index);
    if (index == known) {
        step->state = *state;
        if (!th_assembly_effect(analysis->source->image, address, &step->effect))
            return false;
        if (never_returns(analysis, &step->effect))
            step->effect.flow.kind = FLOW_END;
    }
    if ((index == known || meet(&step->state, state)) && !step->is_due) {
        step->is_due = true;
        step->next_due = analysis->first_due;
        analysis->first_due = index;
    }
    return true;
}

static bool flow(struct analysis *analysis, const struct state *entry) {
    bool is_sound = true;
    for (size_t i = 0; i < OPCODES && is_sound; i++)
        is_sound = add_part(analysis, analysis->handlers[i]) &&
                   reach(analysis, analysis->handlers[i], entry);
    while (is_sound && analysis->first_due != NO_ROW) {
        struct step *due = th_row(&analysis->steps, analysis->first_due), step = *due;
        struct th_flow way = step.effect.flow;
        analysis->first_due = due->next_due;
        due->is_due = false;
        apply(analysis, &step.effect, &step.state);
        if ((way.kind == FLOW_BRANCH || way.kind == FLOW_JUMP) && add_part(analysis, way.target))
            is_sound = reach(analysis, way.target, &step.state);
        if (way.kind < FLOW_JUMP && th_loop_holds(analysis->loop, step.key.high + way.length))
            is_sound &= reach(analysis, step.key.high + way.length, &step.state);
    }
    return is_sound;
}

/* ---- Hints ---- */

/* A caller's scratch registers are gone, and so are unknown in its state. */
static struct hint hint_of(const struct analysis *analysis, const struct state *state,
                           uint8_t home) {
    for (size_t i = LOCATIONS; i-- > 0;)
        if (state->at[i].origin == home)
            return (struct hint){operand_at(analysis, state, (uint8_t)i), -state->at[i].offset};
    return (struct hint){.operand.base = -1};
}

/* After a jump, a call or a return, only the next instruction's address may be left. */
static void look_ahead(const struct analysis *analysis, struct hints *hints) {
    struct trace trace = trace_from(analysis, hints->key.high);
    for (size_t variable = 0; variable < LOOP_VARIABLES; variable++) {
        struct value value = trace.state.at[analysis->homes[variable]];
        hints->each[variable] = (struct hint){.operand.base = -1};
        if (trace.has_dispatched && trace.state.pushed_bytes == 0 && value.origin != NOWHERE)
            hints->each[variable] =
                (struct hint){operand_at(analysis, &trace.state, value.origin), value.offset};
    }
}

static bool add_hints(struct analysis *analysis) {
    for (uint32_t i = 0; i < analysis->steps.count; i++) {
        const struct step *step = th_row(&analysis->steps, i);
        struct hints *hints = th_row_enter(&analysis->loop->hints, step->key);
        if (!hints)
            return false;
        for (size_t variable = 0; variable < LOOP_VARIABLES; variable++)
            hints->each[variable] = hint_of(analysis, &step->state, analysis->homes[variable]);
        if (hints->each[LOOP_INSTRUCTION].operand.base < 0)
            look_ahead(analysis, hints);
    }
    return true;
}

struct th_loop *th_loop_analyse(const struct th_loop_source *source) {
    struct analysis analysis = {source, calloc(1, sizeof *analysis.loop),
                                .steps = ROWS_OF(struct step), .first_due = NO_ROW};
    struct state entry = {0};
    if (!analysis.loop)
        return NULL;
    analysis.loop->hints = ROWS_OF(struct hints);
    bool is_understood = add_part(&analysis, source->start.address) && find_handlers(&analysis) &&
                         find_homes(&analysis, &entry) && flow(&analysis, &entry) &&
                         add_hints(&analysis);
    th_rows_free(&analysis.steps);
    if (is_understood)
        return analysis.loop;
    th_loop_free(analysis.loop);
    return NULL;
}

void th_loop_free(struct th_loop *loop) {
    if (loop)
        th_rows_free(&loop->hints);
    free(loop);
}

bool th_loop_holds(const struct th_loop *loop, uint64_t address) {
    for (size_t i = 0; i < loop->part_count; i++)
        if (address - loop->parts[i].start < loop->parts[i].bytes)
            return true;
    return false;
}

static uint64_t follow(struct hint hint, const struct th_registers *registers,
                       const struct th_stack_copy *copy) {
    uint64_t value;
    if (hint.operand.base < 0 || !th_register_get(registers, (uint64_t)hint.operand.base, &value) ||
        (hint.operand.is_memory &&
         !th_stack_word(copy, value + (uint64_t)hint.operand.offset, &value)))
        return 0;
    return value ? value + (uint64_t)hint.offset : 0;
}

void th_loop_read(const struct th_loop *loop, uint64_t address,
                  const struct th_registers *registers, const struct th_stack_copy *copy,
                  uint64_t values[LOOP_VARIABLES]) {
    const struct hints *hints = th_row_find(&loop->hints, (struct th_key){address, 0});
    for (size_t variable = 0; variable < LOOP_VARIABLES; variable++)
        values[variable] = hints ? follow(hints->each[variable], registers, copy) : 0;
}
