/* The code that watches the program's allocators.
 *
 * A call's start and end are where the flags are dead, so this code changes them there. A signal
 * may send the thread back to the allocator's start at any point, so all of it can run twice: the
 * call is noted by its last store, and a second record of a free finds no block. */
#include "x86/heap.h"

#include "models/allocators.h"
#include "models/heap.h"

#define IS_AT(field, offset) _Static_assert(offsetof(struct thread, field) == (offset), #field)
IS_AT(heap_call.frame, AT_HEAP_FRAME);
IS_AT(heap_call.return_pc, AT_HEAP_RETURN_PC);
IS_AT(heap_call.bytes, AT_HEAP_BYTES);
IS_AT(heap_call.result_at, AT_HEAP_RESULT_AT);
IS_AT(heap_call.resize_key, AT_HEAP_RESIZE_KEY);
IS_AT(heap_call.function, AT_HEAP_FUNCTION);
IS_AT(heap_cursor, AT_HEAP_CURSOR);
IS_AT(heap_log_end, AT_HEAP_LOG_END);
_Static_assert(offsetof(struct tr_context, modelled) == AT_ALLOCATIONS &&
                   (int)TR_ALLOCATIONS == (int)TR_WEIGHED_EVENTS &&
                   TR_ALLOCATED_BYTES == TR_ALLOCATIONS + 1,
               "heap_return.S adds to the first two");
_Static_assert(HEAP_LOGS == 14 && HEAP_PROMPT == 16 && sizeof(struct heap_record) == 64,
               "heap_return.S has these numbers");

enum { ZERO = 4 };

static enum reg argument(unsigned number) {
    static const enum reg registers[] = {RDI, RSI, RDX};
    ASSERT(number - 1 < LENGTH(registers));
    return registers[number - 1];
}

/*     OPCODE gs:[OFFSET]        with `extension` in the ModRM byte */
static void emit_on_thread(struct emitter *emitter, uint8_t opcode, unsigned extension,
                           size_t offset) {
    EMIT(emitter, 0x65, opcode, (uint8_t)(extension << 3 | 4), 0x25);
    emit_32(emitter, (uint32_t)offset);
}

/*     mov qword gs:[OFFSET], 0 */
static void emit_clear(struct emitter *emitter, uint32_t offset) {
    EMIT(emitter, 0x65, 0x48, 0xc7, 0x04, 0x25);
    emit_32(emitter, offset);
    emit_32(emitter, 0);
}

/*     mov TO, rsp
 *     not TO
 */
static void emit_frame(struct emitter *emitter, enum reg to) {
    EMIT(emitter, 0x48, 0x89, (uint8_t)(0xe0 | to), 0x48, 0xf7, (uint8_t)(0xd0 | to));
}

/*     spill rcx
 *     mov rcx, gs:[heap_cursor]
 *     cmp rcx, gs:[heap_log_end]
 *     unspill rcx
 *     je (the engine)
 */
static void emit_room_check(struct emitter *emitter) {
    emit_spill(emitter, 0, RCX);
    emit_load(emitter, RCX, AT_HEAP_CURSOR);
    EMIT(emitter, 0x65, 0x48, 0x3b, 0x0c, 0x25);
    emit_32(emitter, AT_HEAP_LOG_END);
    emit_unspill(emitter, 0);
    emit_exit(emitter, ZERO, emitter->now.pc);
}

/*     spill rcx and rax
 *     mov rcx, &heap_clock
 *     mov eax, 1
 *     lock xadd [rcx], rax
 *     mov rcx, gs:[heap_cursor]
 *     mov [rcx], rax
 *     mov [rcx + 8], BLOCK
 *     mov qword [rcx + 16], RELEASED
 *     (the frame, or else 0, into rax)
 *     mov [rcx + 24], rax
 *     mov rax, gs:[cursor]
 *     mov [rcx + 32], rax
 *     lea rcx, [rcx + 64]
 *     mov gs:[heap_cursor], rcx
 *     unspill rax and rcx
 */
static void emit_record(struct emitter *emitter, enum reg block, bool resizes) {
    emit_room_check(emitter);
    emit_spill(emitter, 0, RCX);
    emit_spill(emitter, 1, RAX);
    emit_constant(emitter, RCX, (uint64_t)&heap_clock);
    EMIT(emitter, 0xb8, 1, 0, 0, 0, 0xf0, 0x48, 0x0f, 0xc1, 0x01);
    emit_load(emitter, RCX, AT_HEAP_CURSOR);
    EMIT(emitter, 0x48, 0x89, 0x01, 0x48, 0x89, (uint8_t)(0x41 | block << 3), 8);
    EMIT(emitter, 0x48, 0xc7, 0x41, 16, 0xff, 0xff, 0xff, 0xff);
    if (resizes)
        emit_frame(emitter, RAX);
    else
        EMIT(emitter, 0x31, 0xc0);
    EMIT(emitter, 0x48, 0x89, 0x41, 24);
    emit_load(emitter, RAX, AT_CURSOR);
    EMIT(emitter, 0x48, 0x89, 0x41, 32);
    emit_advance(emitter, RCX, sizeof(struct heap_record));
    emit_store(emitter, AT_HEAP_CURSOR, RCX);
    emit_unspill(emitter, 1);
    emit_unspill(emitter, 0);
}

/*         test BLOCK, BLOCK
 *         jz done
 *         (the record)
 *     done:
 */
static void emit_release(struct emitter *emitter, const struct allocator *allocator) {
    if (!allocator->released || !(heap_mode & HEAP_LOGS_FREES))
        return;
    enum reg block = argument(allocator->released);
    EMIT(emitter, 0x48, 0x85, (uint8_t)(0xc0 | block << 3 | block));
    uint8_t *after = emit_conditional(emitter, ZERO);
    emit_record(emitter, block, allocator->size);
    patch_32(after, emitter->at);
}

/*         mov rcx, SIZE
 *         imul rcx, COUNT
 *         jno fits
 *         or rcx, -1             ; these three only with a count
 *     fits:
 *         mov gs:[bytes], rcx
 */
static void emit_bytes_asked(struct emitter *emitter, const struct allocator *allocator) {
    EMIT(emitter, 0x48, 0x89, (uint8_t)(0xc1 | argument(allocator->size) << 3));
    if (allocator->count)
        EMIT(emitter, 0x48, 0x0f, 0xaf, (uint8_t)(0xc8 | argument(allocator->count)), 0x71, 4, 0x48,
             0x83, 0xc9, 0xff);
    emit_store(emitter, AT_HEAP_BYTES, RCX);
}

/* Fills in the thread's heap_call, with its frame last. */
static void emit_call_note(struct emitter *emitter, const struct allocator *allocator) {
    emit_spill(emitter, 0, RCX);
    if (is_exact_profile()) {
        emit_constant(emitter, RCX, emitter->now.pc);
        emit_store(emitter, AT_HEAP_FUNCTION, RCX);
    }
    emit_bytes_asked(emitter, allocator);
    if (allocator->result)
        emit_store(emitter, AT_HEAP_RESULT_AT, argument(allocator->result));
    else
        emit_clear(emitter, AT_HEAP_RESULT_AT);
    EMIT(emitter, 0x48, 0x8b, 0x0c, 0x24); /* mov rcx, [rsp] */
    emit_store(emitter, AT_HEAP_RETURN_PC, RCX);
    emit_frame(emitter, RCX);
    if (allocator->released) {
        emit_store(emitter, offsetof(struct thread, heap_call.resized),
                   argument(allocator->released));
        emit_store(emitter, AT_HEAP_RESIZE_KEY, RCX);
    } else {
        emit_clear(emitter, AT_HEAP_RESIZE_KEY);
    }
    emit_store(emitter, AT_HEAP_FRAME, RCX);
    emit_unspill(emitter, 0);
}

/*         cmp byte gs:[frame + 7], (that of NO_HEAP_CALL)
 *         jne done
 *         cmp dword gs:[pauses], 0
 *         jne done
 *         (a record of the block to resize)
 *         (the note of the call)
 *     done:
 */
static void emit_call_start(struct emitter *emitter, const struct allocator *allocator) {
    emit_on_thread(emitter, 0x80, 7, AT_HEAP_FRAME + 7);
    EMIT(emitter, NO_HEAP_CALL >> 56);
    uint8_t *after_nested = emit_conditional(emitter, NOT_ZERO);
    emit_on_thread(emitter, 0x83, 7, offsetof(struct thread, pauses));
    EMIT(emitter, 0);
    uint8_t *after_paused = emit_conditional(emitter, NOT_ZERO);
    emit_release(emitter, allocator);
    emit_call_note(emitter, allocator);
    patch_32(after_nested, emitter->at);
    patch_32(after_paused, emitter->at);
}

/* The object that a failing operator new throws is an allocation of its own.
 *
 *     spill rcx
 *     mov rcx, NO_HEAP_CALL
 *     mov gs:[frame], rcx
 *     unspill rcx
 */
static void emit_call_failure(struct emitter *emitter) {
    emit_spill(emitter, 0, RCX);
    emit_constant(emitter, RCX, NO_HEAP_CALL);
    emit_store(emitter, AT_HEAP_FRAME, RCX);
    emit_unspill(emitter, 0);
}

void heap_emit_entry(struct emitter *emitter) {
    const struct allocator *allocator = allocator_at(emitter->now.pc);
    if (allocator && allocator->size)
        emit_call_start(emitter, allocator);
    else if (allocator && allocator->throws)
        emit_call_failure(emitter);
    else if (allocator)
        emit_release(emitter, allocator);
}

/* The flags may be live here.
 *
 *     mov rcx, gs:[frame]
 *     lea rcx, [rsp + rcx + POPPED]
 *     bswap rcx
 *     movzx ecx, cl              ; its sign
 *     jrcxz (heap_return)
 *     mov rcx, gs:[pc]
 */
uint8_t *heap_emit_watch(struct emitter *emitter, const struct instruction *branch) {
    if (!(heap_mode & HEAP_WATCHED) || emitter->is_unlinked || is_uncounted(branch->pc))
        return NULL;
    emit_load(emitter, RCX, AT_HEAP_FRAME);
    EMIT(emitter, 0x48, 0x8d, 0x4c, 0x0c, emitter->now.stack_bytes ? sizeof(uint64_t) : 0);
    EMIT(emitter, 0x48, 0x0f, 0xc9, 0x0f, 0xb6, 0xc9, 0xe3, 0);
    uint8_t *after = emitter->at;
    emit_load(emitter, RCX, AT_PC);
    return after;
}

unsigned heap_operations(uint64_t pc, const struct instruction *last) {
    enum { WATCH = 6, CALL = 44, RECORD = 36 }; /* a locked instruction stands for twenty */
    if (!(heap_mode & HEAP_WATCHED))
        return 0;
    const struct allocator *allocator = allocator_at(pc);
    bool is_watched = last->kind == KIND_RETURN || (last->kind == KIND_JUMP && last->is_indirect);
    return (is_watched ? WATCH : 0) + (allocator && allocator->size ? CALL : 0) +
           (allocator && heap_mode & HEAP_LOGS ? RECORD : 0);
}

/* Until its record is there for other threads to see, the call is left for heap_catch_up(). */
void heap_return_settle(struct thread *thread, const char *at) {
    uint64_t *counts = context_of(thread)->modelled;
    if (at >= heap_return_logged && at <= heap_return_pushed) {
        thread->heap_call.frame = NO_HEAP_CALL;
    } else if (at < heap_return_logged) {
        counts[0] -= at >= heap_return_counted;
        counts[1] -= at >= heap_return_sized ? thread->heap_call.bytes : 0;
    }
}

/* The forms that compilers use, the likeliest first: a register, a distance, and memory. */
uint64_t call_before(uint64_t return_pc) {
    enum { LONGEST = 7, DIRECT = 0xe8, INDIRECT = 0xff, CALL_MODRM = 0x10 };
    static const struct {
        uint8_t length, mod;
    } forms[] = {{2, 0xc0}, {6, 0}, {3, 0x40}, {2, 0}, {6, 0x80}, {4, 0x40}, {7, 0x80}};
    const uint8_t *end = (const uint8_t *)return_pc;
    if (return_pc % PAGE_BYTES <= LONGEST && !is_readable(return_pc - LONGEST - 1, LONGEST + 1))
        return return_pc - 1;
    for (size_t i = 0; i < LENGTH(forms); i++) {
        const uint8_t *start = end - forms[i].length;
        if (start[0] == INDIRECT && (start[1] & ~7) == (forms[i].mod | CALL_MODRM))
            return (uint64_t)start - (start[-1] == 0x41 && start[1] != 0x15);
        if (end[-5] == DIRECT)
            return return_pc - 5;
    }
    return return_pc - 1;
}
