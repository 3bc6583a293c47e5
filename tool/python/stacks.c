/* Each frame of the interpreter's loop in a sample tells which Python function and line it was
 * running (dispatch.h). But one Python function calls another within the same frame of the loop,
 * and those callers are only in the process's memory, which has moved on since the sample.
 *
 * So we *look* at the thread's frames soon after. If the sample's function is there, in the same
 * frame, it has the callers that we see. If not, it has the caller that it has had in that frame at
 * every look so far. Failing that, its callers are unknown, but for the outer ones that have been
 * there all along. */
#include "python/stacks.h"

#include "base/text.h"
#include "machine/clock.h"
#include "python/objects.h"

#include <inttypes.h>

enum { MOST_NATIVE_FRAMES = 256, MOST_FRAMES = 1024, MOST_THREADS = 64 };
enum { READINGS = 3, STEADY_LOOKS = 32 };

#define ROUND_NS (2 * NS_PER_MS)
#define IDLE_ROUND_NS (10 * NS_PER_MS)
#define FRESH_NS (3 * ROUND_NS) /* from a sample to a look that may stand for it */

struct seen_frame {
    struct th_python_frame frame;
    uint32_t looks, looks_at_line; /* in a row that have seen it */
    uint64_t since_ns;
    uint32_t level; /* of its frame of the loop, from 0 for the outermost */
};

struct thread {
    pid_t tid;
    uint64_t state, id; /* the address of its PyThreadState, and the id in that */
    uint64_t round, looked_ns;
    struct seen_frame *frames; /* at the last look, from the outermost in */
    size_t depth, room;
    uint32_t looks;
};

struct call {
    struct th_key key; /* the callee's code by its serial; its frame, or 0 for any */
    struct th_python_frame caller;
    bool is_entry, varies;
};

struct th_python_process {
    struct th_python_memory memory;
    uint32_t module;
    struct thread threads[MOST_THREADS]; /* those that were sampled last */
    struct th_rows calls;
};

/* ---- Interpreters ---- */

struct known_module {
    struct th_key key;
    bool is_candidate;
    uint8_t attempts;
    struct th_python_build *build;
};

static struct known_module *module_at(struct th_python *python, struct th_modules *modules,
                                      uint32_t module) {
    uint32_t count = python->modules.count;
    python->modules.row_bytes = sizeof(struct known_module);
    struct known_module *known = th_row_enter(&python->modules, (struct th_key){module, 0});
    if (known && python->modules.count > count)
        known->is_candidate = th_python_is_named(th_module_path(modules, module));
    return known && known->is_candidate ? known : NULL;
}

/* NULL unless its frames can be read. A short process may be gone, so there are a few attempts. */
static const struct th_python_build *build_of(struct th_python *python,
                                              const struct th_python_sample *sample,
                                              uint32_t module, uint64_t bias) {
    struct th_modules *modules = th_space_modules(sample->space);
    struct known_module *known = module_at(python, modules, module);
    struct th_python_build build;
    if (known && !known->build && known->attempts < UINT8_MAX) {
        known->attempts++;
        if (th_python_build_open(&build, modules, module, sample->tid, bias) &&
            (known->build = malloc(sizeof build)))
            *known->build = build;
    }
    if (!known || !known->build)
        return NULL;
    if (!known->build->obstacle)
        return known->build;
    python->unread_path = th_module_path(modules, module);
    python->obstacle = known->build->obstacle;
    return NULL;
}

static struct th_python_process *process_of(struct th_python *python,
                                            const struct th_python_sample *sample,
                                            const struct th_place *frames,
                                            const struct th_registers *registers, size_t depth) {
    for (size_t i = 0; i < depth && !*sample->process; i++) {
        if (i > 0 && frames[i].module == frames[i - 1].module)
            continue;
        uint64_t bias = registers[i].pc - !registers[i].is_interrupted - frames[i].address;
        const struct th_python_build *build = build_of(python, sample, frames[i].module, bias);
        if (build && (*sample->process = malloc(sizeof **sample->process)))
            **sample->process = (struct th_python_process){
                {build, th_space_modules(sample->space), bias, .pid = sample->pid},
                frames[i].module,
                .calls = ROWS_OF(struct call)};
    }
    return *sample->process;
}

/* ---- Looks ---- */

/* One sample, while its stack is made. */
struct weaving {
    const struct th_python_sample *sample;
    struct th_python_process *process;
    struct thread *thread;
    struct th_place *frames;
    size_t count, room;
    bool overflows, lacks_name, lacks_callers;
};

static struct thread *find_thread(struct th_python_process *process, pid_t tid) {
    for (size_t i = 0; i < MOST_THREADS; i++)
        if (process->threads[i].tid == tid)
            return &process->threads[i];
    return NULL;
}

static struct thread *add_thread(struct th_python_process *process, pid_t tid) {
    struct thread *oldest = process->threads;
    for (struct thread *thread = oldest; thread < process->threads + MOST_THREADS; thread++)
        oldest = thread->round < oldest->round ? thread : oldest;
    free(oldest->frames);
    *oldest = (struct thread){.tid = tid};
    return oldest;
}

static bool try_state(struct weaving *weaving, uint64_t state, uint64_t frame) {
    bool owns_frame;
    uint64_t id = th_thread_id(&weaving->process->memory, state, frame, &owns_frame);
    if (!id || (!owns_frame && id != (uint64_t)weaving->sample->tid))
        return false;
    weaving->thread->state = state;
    weaving->thread->id = id;
    return true;
}

/* The loop has the thread's state in a register, or near the top of its stack frame. Without
 * `registers`, it must be known already. */
static bool find_state(struct weaving *weaving, const struct th_registers *registers,
                       uint64_t frame) {
    enum { MOST_SLOTS = 96 };
    struct thread *thread = weaving->thread;
    bool owns_frame;
    uint64_t word;
    if (thread->state &&
        th_thread_id(&weaving->process->memory, thread->state, 0, &owns_frame) == thread->id)
        return true;
    thread->state = thread->depth = thread->looks = 0;
    if (!registers)
        return false;
    for (uint64_t i = 0; i < REGISTER_COUNT; i++)
        if (th_register_get(registers, i, &word) && try_state(weaving, word, frame))
            return true;
    for (uint64_t i = 0; i < MOST_SLOTS; i++)
        if (th_stack_word(weaving->sample->copy, registers->values[REGISTER_SP] + 8 * i, &word) &&
            try_state(weaving, word, frame))
            return true;
    return false;
}

/* A reading may be torn, so this keeps the outer frames on which several agree. A frame that has
 * moved on between them has not called the next. */
static size_t read_frames(const struct th_python_memory *memory, uint64_t state,
                          struct th_python_frame *frames) {
    struct th_python_frame again[MOST_FRAMES];
    size_t depth = th_thread_frames(memory, state, frames, MOST_FRAMES);
    for (size_t reading = 1; reading < READINGS && depth > 0; reading++) {
        size_t count = th_thread_frames(memory, state, again, MOST_FRAMES), same = 0;
        while (same < MIN(depth, count) && again[same].address == frames[same].address &&
               again[same].code == frames[same].code &&
               again[same].is_entry == frames[same].is_entry &&
               (same == 0 || again[same - 1].instruction == frames[same - 1].instruction))
            same++;
        depth = same;
    }
    return depth;
}

/* A generator's frame is wherever the generator was allocated. */
static struct th_key key_of(const struct th_python_frame *frame) {
    return (struct th_key){frame->serial, frame->is_generator ? 0 : frame->address};
}

static void note_call(struct th_rows *calls, struct th_key key,
                      const struct th_python_frame *caller) {
    uint32_t count = calls->count;
    struct call *call = th_row_enter(calls, key);
    if (!call)
        return;
    if (calls->count > count)
        *call = (struct call){key, caller ? *caller : call->caller, .is_entry = !caller};
    if (call->is_entry != !caller || (caller && caller->serial != call->caller.serial))
        call->varies = true;
    if (caller && caller->line != call->caller.line)
        call->caller.line = 0;
    if (caller && caller->address != call->caller.address)
        call->caller.address = 0;
}

static bool was_seen_running(const struct th_python_process *process, uint64_t serial) {
    return th_rows_find(&process->calls, (struct th_key){serial, 0}) != NO_ROW;
}

/* Returns how many of the outer frames have names. Code may be replaced between the reading of a
 * frame and that of its name, so new code must still run afterwards, and then still be the same. */
static size_t name_frames(struct th_python_process *process, uint64_t state,
                          struct th_python_frame *frames, size_t depth) {
    struct th_python_memory *memory = &process->memory;
    struct th_python_frame again[MOST_FRAMES];
    size_t named = 0, sure = 0;
    while (named < depth && th_frame_name(memory, &frames[named]))
        named++;
    while (sure < named && was_seen_running(process, frames[sure].serial))
        sure++;
    size_t count = sure < named ? th_thread_frames(memory, state, again, MOST_FRAMES) : 0;
    while (sure < MIN(named, count) && again[sure].code == frames[sure].code &&
           (was_seen_running(process, frames[sure].serial) ||
            th_frame_has_same_code(memory, &frames[sure])))
        sure++;
    return sure;
}

static void keep_frames(struct th_python_process *process, struct thread *thread,
                        struct th_python_frame *frames, size_t depth) {
    size_t kept = 0, named = name_frames(process, thread->state, frames, depth);
    for (bool is_same = true; kept < named; kept++) {
        struct th_python_frame *frame = &frames[kept], *caller = frame->is_entry ? NULL : frame - 1;
        struct seen_frame *seen = &thread->frames[kept];
        is_same = is_same && kept < thread->depth && seen->frame.address == frame->address &&
                  seen->frame.serial == frame->serial;
        *seen = (struct seen_frame){
            *frame, is_same ? seen->looks + 1 : 1,
            is_same && seen->frame.line == frame->line ? seen->looks_at_line + 1 : 1,
            is_same ? seen->since_ns : thread->looked_ns,
            kept == 0 ? 0 : seen[-1].level + frame->is_entry};
        note_call(&process->calls, key_of(frame), caller);
        note_call(&process->calls, (struct th_key){frame->serial, 0}, caller);
    }
    thread->depth = kept;
    thread->looks++;
}

static void look(struct weaving *weaving, const struct th_registers *registers, uint64_t frame) {
    struct th_python_process *process = weaving->process;
    struct thread *thread = weaving->thread;
    struct th_python_frame frames[MOST_FRAMES];
    if (thread->round == process->memory.round && !weaving->sample->holds_still)
        return;
    thread->round = process->memory.round;
    size_t depth = find_state(weaving, registers, frame)
                       ? read_frames(&process->memory, thread->state, frames)
                       : 0;
    if (depth > thread->room) {
        struct seen_frame *more = reallocarray(thread->frames, 2 * depth, sizeof *more);
        if (!more)
            return;
        thread->frames = more;
        thread->room = 2 * depth;
    }
    if (depth > 0) {
        thread->looked_ns = th_system_ns(CLOCK_MONOTONIC);
        keep_frames(process, thread, frames, depth);
    }
}

/* ---- Stacks ---- */

#define ANY_LEVEL UINT32_MAX
#define UNKNOWN_CALLERS "[unknown callers]"

static void put(struct weaving *weaving, struct th_place place) {
    weaving->overflows |= weaving->count == weaving->room;
    if (!weaving->overflows)
        weaving->frames[weaving->count++] = place;
}

static void put_line(struct weaving *weaving, const struct th_python_frame *frame) {
    put(weaving, th_script_line(frame->function, frame->line));
}

static void put_unknown(struct weaving *weaving, const char *name) {
    put(weaving, th_script_function(weaving->process->memory.modules, "[python]", name, 0));
}

/* The same frame in the last look, if that was about when the sample was taken; or NULL. */
static const struct seen_frame *find_seen(const struct weaving *weaving,
                                          const struct th_python_frame *frame, uint32_t level) {
    const struct thread *thread = weaving->thread;
    uint64_t time_ns = weaving->sample->time_ns;
    for (size_t i = thread->depth; i-- > 0 && time_ns < thread->looked_ns + FRESH_NS;) {
        const struct seen_frame *seen = &thread->frames[i];
        if (seen->frame.serial == frame->serial && seen->since_ns < time_ns + FRESH_NS &&
            (seen->frame.address == frame->address || !key_of(frame).low) &&
            (seen->level == level || level == ANY_LEVEL))
            return seen;
    }
    return NULL;
}

static void put_seen_callers(struct weaving *weaving, const struct seen_frame *seen) {
    for (; !seen->frame.is_entry; seen--)
        put_line(weaving, &seen[-1].frame);
}

static bool is_steady(const struct thread *thread, uint32_t looks) {
    return looks >= MIN(STEADY_LOOKS, MAX(thread->looks, STEADY_LOOKS / 4));
}

/* How many of the outer frames have been there at every look, since long before the sample. */
static size_t steady_depth(const struct weaving *weaving) {
    const struct thread *thread = weaving->thread;
    uint64_t time_ns = weaving->sample->time_ns;
    size_t depth = 0;
    while (depth < thread->depth && is_steady(thread, thread->frames[depth].looks) &&
           thread->frames[depth].since_ns < time_ns && time_ns < thread->looked_ns + FRESH_NS)
        depth++;
    return depth;
}

static void put_steady_frame(struct weaving *weaving, struct seen_frame seen) {
    seen.frame.line = is_steady(weaving->thread, seen.looks_at_line) ? seen.frame.line : 0;
    put_line(weaving, &seen.frame);
}

/* Those of a level, outside any that runs the code with that serial. */
static void put_steady_frames(struct weaving *weaving, uint32_t level, uint64_t serial) {
    const struct seen_frame *frames = weaving->thread->frames;
    size_t count = 0, depth = steady_depth(weaving);
    while (count < depth && (frames[count].frame.serial != serial || frames[count].level != level))
        count++;
    while (count-- > 0)
        if (frames[count].level == level)
            put_steady_frame(weaving, frames[count]);
}

static void put_callers(struct weaving *weaving, struct th_python_frame frame, uint32_t level) {
    const struct th_rows *calls = &weaving->process->calls;
    while (!weaving->overflows) {
        const struct seen_frame *seen = find_seen(weaving, &frame, level);
        if (seen) {
            put_seen_callers(weaving, seen);
            return;
        }
        const struct call *call = th_row_find(calls, key_of(&frame));
        if (!call || call->varies)
            break;
        if (call->is_entry)
            return;
        frame = call->caller;
        put_line(weaving, &frame);
    }
    weaving->lacks_callers = true;
    put_unknown(weaving, UNKNOWN_CALLERS);
    put_steady_frames(weaving, level, frame.serial);
}

/* Code that we have not seen before may have been made since the sample, in the place of code that
 * was freed. That is the usual end of a module's or a class's, so a look must have seen it run. For
 * a function's it is enough that it was the last to run in the sample's frame. */
static bool has_run(const struct th_python_process *process, const struct th_code *code,
                    uint64_t frame) {
    if (was_seen_running(process, code->serial))
        return true;
    return code->is_function &&
           (code->rounds > 1 || th_frame_code(&process->memory, frame) == code->key.high);
}

static bool find_running(struct weaving *weaving, const uint64_t values[LOOP_VARIABLES],
                         struct th_python_frame *frame) {
    struct th_python_memory *memory = &weaving->process->memory;
    const struct th_code *code = th_code_holding(memory, values[LOOP_INSTRUCTION]);
    if (!code || !has_run(weaving->process, code, values[LOOP_FRAME]))
        return false;
    *frame = (struct th_python_frame){values[LOOP_FRAME], code->key.high,
                                      .instruction = values[LOOP_INSTRUCTION]};
    return th_frame_name(memory, frame);
}

/* The look at a thread that holds still is all that it takes. */
static bool put_waiting(struct weaving *weaving, uint32_t level) {
    const struct thread *thread = weaving->thread;
    for (size_t i = thread->depth; i-- > 0 && thread->looked_ns >= weaving->sample->time_ns;)
        if (thread->frames[i].level == level) {
            put_line(weaving, &thread->frames[i].frame);
            put_seen_callers(weaving, &thread->frames[i]);
            return true;
        }
    return false;
}

/* Puts the Python frames for one frame of the loop. */
static void put_level(struct weaving *weaving, const struct th_registers *registers, uint32_t level,
                      bool is_in_jit) {
    const struct th_python_memory *memory = &weaving->process->memory;
    uint64_t values[LOOP_VARIABLES];
    struct th_python_frame frame;
    th_loop_read(memory->build->loop, registers->pc - memory->bias, registers,
                 weaving->sample->copy, values);
    look(weaving, registers, values[LOOP_FRAME]);
    if (!is_in_jit && find_running(weaving, values, &frame)) {
        put_line(weaving, &frame);
        put_callers(weaving, frame, level);
    } else if (!weaving->sample->holds_still || !put_waiting(weaving, level)) {
        weaving->lacks_name = true;
        put_unknown(weaving, "[unknown function]");
        put_steady_frames(weaving, level, 0);
    }
}

struct native_stack {
    struct th_place frames[MOST_NATIVE_FRAMES];
    struct th_registers registers[MOST_NATIVE_FRAMES];
    size_t depth;
    bool is_cut;
};

/* These take any index. */
static bool is_loop(const struct th_python_process *process, const struct native_stack *native,
                    size_t index) {
    return index < native->depth && native->frames[index].module == process->module &&
           th_loop_holds(process->memory.build->loop, native->frames[index].address);
}

static bool is_generated(const struct weaving *weaving, const struct native_stack *native,
                         size_t index) {
    return index < native->depth &&
           th_space_is_generated(weaving->sample->space, native->registers[index].pc);
}

/* Generated code that calls the loop is a trampoline of -X perf. What else the loop calls is from
 * the JIT compiler, which moves on to other functions and does not tell the loop. */
static void weave(struct weaving *weaving, const struct native_stack *native, uint32_t levels) {
    const struct th_python_process *process = weaving->process;
    for (size_t i = 0; i < native->depth; i++) {
        if (is_loop(process, native, i)) {
            levels--;
            put_level(weaving, &native->registers[i], native->is_cut ? ANY_LEVEL : levels,
                      is_generated(weaving, native, i - 1) && !is_loop(process, native, i - 2));
        } else if (native->frames[i].module != process->module &&
                   !(is_loop(process, native, i - 1) && is_generated(weaving, native, i))) {
            put(weaving, native->frames[i]);
        }
    }
}

/* For a stack that was cut before it reached Python, as it is in a BLAS kernel without unwinding
 * tables. */
static void bridge(struct weaving *weaving, const struct native_stack *native) {
    for (size_t i = 0; i < native->depth; i++)
        put(weaving, native->frames[i]);
    look(weaving, NULL, 0);
    size_t depth = steady_depth(weaving);
    if (depth > 0)
        put_unknown(weaving, UNKNOWN_CALLERS);
    while (depth-- > 0)
        put_steady_frame(weaving, weaving->thread->frames[depth]);
}

size_t th_python_unwind(struct th_python *python, const struct th_python_sample *sample,
                        struct th_place *frames, size_t room, bool *is_cut) {
    struct native_stack native;
    native.depth = th_unwind_registers(sample->space, sample->copy, native.frames, native.registers,
                                       MIN(room, MOST_NATIVE_FRAMES), &native.is_cut);
    struct th_python_process *process =
        process_of(python, sample, native.frames, native.registers, native.depth);
    uint32_t levels = 0;
    for (size_t i = 0; process && i < native.depth; i++)
        levels += is_loop(process, &native, i);
    python->last_sample_ns = process ? sample->time_ns : python->last_sample_ns;
    *is_cut = native.is_cut;
    struct thread *thread = process ? find_thread(process, sample->tid) : NULL;
    if (levels == 0 && !(thread && native.is_cut)) {
        memcpy(frames, native.frames, native.depth * sizeof *frames);
        return native.depth;
    }
    process->memory.tid = sample->tid;
    process->memory.round = python->round + 1;
    struct weaving weaving = {sample, process, thread ?: add_thread(process, sample->tid), frames,
                              .room = room};
    if (levels > 0)
        weave(&weaving, &native, levels);
    else
        bridge(&weaving, &native);
    if (levels > 0 && !sample->holds_still) {
        python->samples++;
        python->nameless += weaving.lacks_name;
        python->callerless += weaving.lacks_callers && !weaving.lacks_name;
    }
    *is_cut |= weaving.overflows;
    return weaving.count;
}

void th_python_notice(struct th_python *python, struct th_modules *modules, struct th_place place) {
    if (!python->unread_path && module_at(python, modules, place.module))
        python->unread_path = th_module_path(modules, place.module);
}

uint64_t th_python_end_round(struct th_python *python) {
    uint64_t now_ns = th_system_ns(CLOCK_MONOTONIC);
    python->round++;
    if (!python->last_sample_ns)
        return UINT64_MAX;
    return now_ns +
           (now_ns < python->last_sample_ns + 2 * IDLE_ROUND_NS ? ROUND_NS : IDLE_ROUND_NS);
}

void th_python_explain(const struct th_python *python, char *note, size_t size) {
    if (python->obstacle)
        th_note_add(note, size, "there are no Python functions for %.60s, since it %s",
                    basename(python->unread_path), python->obstacle);
    else if (python->unread_path)
        th_note_add(note, size, "add -g to see the Python functions that %.60s ran",
                    basename(python->unread_path));
    if (python->nameless || python->callerless)
        th_note_add(note, size,
                    "of %" PRIu64 " samples in Python, %" PRIu64 " have an unknown function and "
                    "%" PRIu64 " unknown callers, which had moved on before they could be read",
                    python->samples, python->nameless, python->callerless);
}

void th_python_process_free(struct th_python_process *process) {
    if (!process)
        return;
    for (size_t i = 0; i < MOST_THREADS; i++)
        free(process->threads[i].frames);
    th_python_memory_clear(&process->memory);
    th_rows_free(&process->calls);
    free(process);
}

void th_python_clear(struct th_python *python) {
    for (uint32_t i = 0; i < python->modules.count; i++) {
        struct th_python_build *build = ((struct known_module *)th_row(&python->modules, i))->build;
        if (build)
            th_loop_free(build->loop);
        free(build);
    }
    th_rows_free(&python->modules);
}
