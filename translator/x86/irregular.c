/* Instructions whose effects depend on the processor's state, and the x87 instruction pointer.
 *
 * Translated code describes such an instruction in its thread's context, runs it, and comes to the
 * engine. The engine counts and logs what it did, and puts the program's own address wherever it
 * has saved that of an x87 instruction. */
#include "x86/irregular.h"

#include "x86/decode.h"
#include "x86/fixed_cpu.h"
#include "x86/operands.h"

#include <ucontext.h>

/* --- The x87 instruction pointer -------------------------------------------------------------- */

/*     mov gs:[last_x87.pc], PC
 *     mov gs:[last_x87.code], COPY        ; last, so that a signal never finds it with another's pc
 */
void x87_emit_note(struct emitter *emitter, const struct instruction *instruction,
                   const uint8_t *copy) {
    emit_store_constant(emitter, offsetof(struct thread, notes.last_x87.pc),
                        &(uint64_t){real_address(instruction->pc)}, sizeof(uint64_t));
    emit_store_constant(emitter, offsetof(struct thread, notes.last_x87.code),
                        &(uint32_t){(uint32_t)(uintptr_t)copy}, sizeof(uint32_t));
}

bool x87_fix_pointer(const struct thread *thread, void *field, size_t bytes) {
    const struct last_x87 *last = &thread->notes.last_x87;
    bool is_ours = last->code && memcmp(field, &last->code, MIN(bytes, sizeof last->code)) == 0;
    if (is_ours)
        memcpy(field, &last->pc, bytes);
    return is_ours;
}

/* Only fxsave has the whole pointer, but on AMD's processors only while an exception is pending. */
void x87_fix_fpu(const struct thread *thread) {
    _Alignas(16) struct _libc_fpstate state;
    uint32_t environment[7];
    if (!thread->notes.last_x87.code)
        return;
    __asm__ volatile("fxsave64 %0" : "=m"(state));
    if (x87_fix_pointer(thread, &state.rip, sizeof state.rip)) {
        __asm__ volatile("fxrstor64 %0"
                         :
                         : "m"(state)
                         : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                           "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    } else if (!state.rip) {
        __asm__ volatile("fnstenv %0" : "=m"(environment));
        x87_fix_pointer(thread, &environment[FNSAVE_POINTER_FIELD], sizeof *environment);
        __asm__ volatile("fldenv %0" : : "m"(environment));
    }
}

/* --- Irregular instructions ------------------------------------------------------------------- */

#define AT(field) ((uint32_t)offsetof(struct thread, field))

static struct irregular describe(const struct instruction *instruction) {
    struct irregular irregular = {.pc = instruction->pc, .kind = instruction->irregular};
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!ZYAN_SUCCESS(zydis_decode(instruction->bytes, instruction->length, &decoded, operands)))
        return irregular;
    irregular.width_bytes = decoded.operand_width / 8;
    const ZydisDecodedOperand *memory = &operands[irregular.kind == IRREGULAR_TILE_LOAD];
    if (memory->type == ZYDIS_OPERAND_TYPE_MEMORY)
        irregular.address = address_of(instruction, decoded.mnemonic, memory);
    if (irregular.kind == IRREGULAR_FNSAVE)
        irregular.image_bytes = memory->size / 8;
    if (irregular.kind == IRREGULAR_CLZERO)
        irregular.address = (struct address){RAX, NO_REGISTER, .scale = 1,
                                             .is_short = instruction->has_short_addresses};
    if (is_emulated(irregular.kind))
        irregular.destination = (uint16_t)(decoded.raw.modrm.rm + (decoded.raw.rex.B ? R8 : 0));
    if (irregular.kind == IRREGULAR_ENTER) {
        irregular.local_bytes = (uint16_t)decoded.raw.imm[0].value.u;
        irregular.level = decoded.raw.imm[1].value.u % ENTER_LEVELS;
    }
    if (irregular.kind >= IRREGULAR_TILE_LOAD)
        irregular.tile = decoded.raw.modrm.reg;
    if (irregular.kind == IRREGULAR_TILE_PRODUCT)
        irregular.right_tile = ~decoded.raw.vex.vvvv & 7U;
    return irregular;
}

/*     mov gs:[irregular], DESCRIPTION
 *     sttilecfg gs:[tile_config]           ; for a tile
 *
 * The engine cannot ask for the shapes itself, as the kernel resets them for a signal's handler.
 * Without AMX, sttilecfg gives the SIGILL that the instruction would. */
void irregular_emit_before(struct emitter *emitter, const struct instruction *instruction) {
    struct irregular irregular = describe(instruction);
    emit_store_constant(emitter, AT(notes.irregular), &irregular, sizeof irregular);
    if (irregular.kind >= IRREGULAR_TILE_LOAD) {
        EMIT(emitter, 0x65, 0xc4, 0xe2, 0x79, 0x49, 0x04, 0x25);
        emit_32(emitter, AT(wide.tile_config));
    }
}

/*     mov dword gs:[has_run_irregular], 1 */
void irregular_emit_after(struct emitter *emitter) {
    emitter->now.flags |= STATE_RAN_IRREGULAR;
    emit_note(emitter);
    emit_store_constant(emitter, AT(notes.has_run_irregular), &(uint32_t){true}, sizeof(uint32_t));
    emitter->now.flags &= (uint8_t)~STATE_RAN_IRREGULAR;
    emit_note(emitter);
}

/* The instruction ended its block, so its entries are the last. The event buffer's slack has
 * room. */
static void log_entry(struct thread *thread, uint16_t tag, uint64_t address) {
    if (thread->cursor != NO_ROOM)
        *thread->cursor++ = (uint64_t)tag << ADDRESS_BITS | address_in(address);
}

static void count_amount(struct thread *thread, enum tr_event event, uint64_t amount) {
    count_event(thread, event, amount);
    if (engine.mode.flags & LOGS_AMOUNTS)
        log_entry(thread, tag_of(ENTRY_AMOUNT, event), amount);
}

static void count_access(struct thread *thread, enum use use, uint64_t address, unsigned bytes) {
    count_amount(thread, use == USE_READ ? TR_LOADS : TR_STORES, 1);
    count_amount(thread, use == USE_READ ? TR_LOAD_BYTES : TR_STORE_BYTES, bytes);
    if (engine.mode.flags & LOGS_DATA)
        log_entry(thread, tag_of(ENTRY_ACCESS, access_detail(use, bytes)), address);
}

/* The address of its operand, or of a row of its tile, for which the index is the stride. */
static uint64_t address_at(const struct address *address, const uint64_t *registers,
                           uint64_t strides) {
    uint64_t sum = (uint64_t)address->displacement;
    if (address->base != NO_REGISTER)
        sum += registers[address->base];
    if (address->index != NO_REGISTER)
        sum += strides * registers[address->index] * address->scale;
    return (address->is_short ? (uint32_t)sum : sum) +
           (address->uses_fs ? program_thread_pointer() : 0);
}

/* A signal may have come between rows, but then they were not counted. */
static void count_tile_rows(struct thread *thread, enum use use, const uint64_t *registers) {
    const struct irregular *move = &thread->notes.irregular;
    for (unsigned row = 0; row < thread->wide.tile_config.rows[move->tile]; row++)
        count_access(thread, use, address_at(&move->address, registers, row),
                     thread->wide.tile_config.row_bytes[move->tile]);
}

/* Each element of the result takes two multiply-adds for each row of the right tile. */
static void count_tile_product(struct thread *thread) {
    const struct irregular *product = &thread->notes.irregular;
    const struct tile_config *config = &thread->wide.tile_config;
    unsigned rows = config->rows[product->tile];
    unsigned columns = config->row_bytes[product->tile] / sizeof(float);
    unsigned flops_each = 4U * config->rows[product->right_tile];
    count_amount(thread, TR_FLOPS_HALF, (uint64_t)rows * columns * flops_each);
    for (unsigned row = 0; row < rows && engine.mode.sampled & TR_BIT(TR_FLOPS_HALF); row++) {
        log_entry(thread, tag_of(ENTRY_LANE_WEIGHT, flops_each << EVENT_BITS | TR_FLOPS_HALF),
                  columns);
        log_entry(thread, 0, UINT64_MAX);
    }
}

/* It has pushed the old frame pointer, copies of the outer frames' pointers, and its own. */
static void count_enter(struct thread *thread, const uint64_t *registers) {
    const struct irregular *enter = &thread->notes.irregular;
    uint64_t width = enter->width_bytes, outer = registers[RBP];
    uint64_t frame = registers[RSP] + enter->local_bytes + enter->level * width;
    memcpy(&outer, (const void *)frame, width);
    for (unsigned i = 0; i <= enter->level; i++) {
        if (i > 0 && i < enter->level)
            count_access(thread, USE_READ, outer - i * width, enter->width_bytes);
        count_access(thread, USE_WRITE, frame - i * width, enter->width_bytes);
    }
}

/* The components of the processor's state, and where the first two lie in a save area. */
enum { X87 = 1, SSE = 2, AVX = 4, FIRST_EXTENDED = 2 };
enum { MXCSR_AT = 24, X87_STACK_AT = 32, XMM_AT = 160, LEGACY_END = 416 };
enum { HEADER_AT = 512, HEADER_BYTES = 64 };

struct xsave_header {
    uint64_t in_use;
    uint64_t layout; /* the components that have room in a compacted area, or 0 */
};

/* A save area is read or written in pieces of up to a line. Neighbouring parts share a piece. */
struct area_walk {
    struct thread *thread;
    enum use use;
    uint64_t area;
    unsigned start, end; /* offsets of what is yet to be counted */
};

static void end_walk(struct area_walk *walk) {
    for (unsigned next; walk->start < walk->end; walk->start = next) {
        next = MIN((walk->start | (TR_LINE_BYTES - 1)) + 1, walk->end);
        count_access(walk->thread, walk->use, walk->area + walk->start, next - walk->start);
    }
}

static void walk_over(struct area_walk *walk, unsigned start, unsigned end) {
    if (start != walk->end) {
        end_walk(walk);
        walk->start = start;
    }
    walk->end = end;
}

static void walk_legacy(struct area_walk *walk, uint64_t moved, bool moves_mxcsr) {
    if (moved & X87)
        walk_over(walk, 0, MXCSR_AT);
    if (moves_mxcsr)
        walk_over(walk, MXCSR_AT, X87_STACK_AT);
    if (moved & X87)
        walk_over(walk, X87_STACK_AT, XMM_AT);
    if (moved & SSE)
        walk_over(walk, XMM_AT, LEGACY_END);
}

static void walk_extended(struct area_walk *walk, uint64_t moved, uint64_t layout) {
    unsigned next = HEADER_AT + HEADER_BYTES;
    for (unsigned i = FIRST_EXTENDED; i < TR_XSAVE_COMPONENTS; i++) {
        const struct tr_xsave_component *component = &engine.control->xsave.components[i];
        unsigned start = !layout                 ? component->offset
                         : component->is_aligned ? roundup(next, TR_LINE_BYTES)
                                                 : next;
        if (layout >> i & 1)
            next = start + component->bytes;
        if (moved >> i & 1)
            walk_over(walk, start, start + component->bytes);
    }
}

static uint64_t requested_components(const uint64_t *registers) {
    return (registers[RDX] << 32 | (uint32_t)registers[RAX]) & engine.control->xsave.enabled;
}

/* Only plain xsave moves a component that is in its initial state. */
static uint64_t moved_components(enum irregular_kind kind, uint64_t area,
                                 const uint64_t *registers) {
    const struct xsave_header *header = (const struct xsave_header *)(area + HEADER_AT);
    return requested_components(registers) &
           (kind == IRREGULAR_XSAVE ? UINT64_MAX : header->in_use);
}

static void count_xsave(struct thread *thread, uint64_t area, const uint64_t *registers) {
    enum irregular_kind kind = thread->notes.irregular.kind;
    const struct xsave_header *header = (const struct xsave_header *)(area + HEADER_AT);
    bool updates_header = kind == IRREGULAR_XSAVE || kind == IRREGULAR_XSAVEOPT;
    uint64_t layout = updates_header ? 0 : header->layout;
    uint64_t moved = moved_components(kind, area, registers);
    struct area_walk walk = {thread, kind == IRREGULAR_XRSTOR ? USE_READ : USE_WRITE, .area = area};
    if (updates_header)
        count_access(thread, USE_READ, (uint64_t)header, sizeof header->in_use);
    walk_legacy(&walk, moved, layout ? moved & SSE : requested_components(registers) & (SSE | AVX));
    walk_over(&walk, HEADER_AT,
              HEADER_AT + (updates_header             ? sizeof header->in_use
                           : kind == IRREGULAR_XSAVEC ? sizeof *header
                                                      : HEADER_BYTES));
    walk_extended(&walk, moved, layout);
    end_walk(&walk);
}

static void count_accesses(struct thread *thread, uint64_t address, const uint64_t *registers) {
    switch (thread->notes.irregular.kind) {
    case IRREGULAR_FNSAVE:
        count_access(thread, USE_WRITE, address, thread->notes.irregular.image_bytes);
        break;
    case IRREGULAR_FXSAVE:
        end_walk(&(struct area_walk){thread, USE_WRITE, address, 0, LEGACY_END});
        break;
    case IRREGULAR_FXRSTOR:
        end_walk(&(struct area_walk){thread, USE_READ, address, 0, LEGACY_END});
        break;
    case IRREGULAR_XSAVE:
    case IRREGULAR_XSAVEOPT:
    case IRREGULAR_XSAVEC:
    case IRREGULAR_XRSTOR:
        count_xsave(thread, address, registers);
        break;
    case IRREGULAR_ENTER:
        count_enter(thread, registers);
        break;
    case IRREGULAR_CLZERO:
        count_access(thread, USE_WRITE, address - address % TR_LINE_BYTES, TR_LINE_BYTES);
        break;
    case IRREGULAR_TILE_LOAD:
        count_tile_rows(thread, USE_READ, registers);
        break;
    case IRREGULAR_TILE_STORE:
        count_tile_rows(thread, USE_WRITE, registers);
        break;
    default:
        break;
    }
}

static void count(struct thread *thread, uint64_t address, const uint64_t *registers) {
    if (engine.mode.flags & LOGS_SITES)
        log_entry(thread, tag_of(ENTRY_WEIGHT, 0), thread->notes.irregular.pc);
    if (thread->notes.irregular.kind == IRREGULAR_TILE_PRODUCT)
        count_tile_product(thread);
    else if (engine.wanted & TR_MEMORY_EVENTS)
        count_accesses(thread, address, registers);
}

static void fix_saved_pointer(struct thread *thread, uint64_t image, const uint64_t *registers) {
    enum { FXSAVE_POINTER_AT = 8 };
    enum irregular_kind kind = thread->notes.irregular.kind;
    size_t width = thread->notes.irregular.width_bytes;
    if (kind == IRREGULAR_FNSAVE) {
        width = MIN(width, sizeof(uint32_t)); /* it has no 64-bit form */
        x87_fix_pointer(thread, (void *)(image + FNSAVE_POINTER_FIELD * width), width);
    } else if (kind == IRREGULAR_FXSAVE || moved_components(kind, image, registers) & X87) {
        x87_fix_pointer(thread, (void *)(image + FXSAVE_POINTER_AT), width);
    }
}

bool irregular_finish(struct thread *thread, uint64_t *registers, uint64_t *flags) {
    const struct irregular *irregular = &thread->notes.irregular;
    if (!thread->notes.has_run_irregular)
        return false;
    thread->notes.has_run_irregular = false;
    if ((thread->notes.awaits_answer = irregular->kind == IRREGULAR_RDPMC))
        return true;
    uint64_t address = address_at(&irregular->address, registers, 1);
    if (!is_uncounted(irregular->pc))
        count(thread, address, registers);
    if (irregular->kind <= IRREGULAR_XSAVEC && thread->notes.last_x87.code)
        fix_saved_pointer(thread, address, registers);
    if (is_emulated(irregular->kind))
        fixed_cpu_finish(thread, registers, flags);
    return true;
}
