#include "trace/pen.h"

enum { REX = 0x40, REX_W = 0x48, TAG_OFFSET = ADDRESS_BITS / 8 };

static enum reg cursor_of(const struct emitter *emitter) {
    return borrowed_register(emitter->now.buffer, 0);
}

static uint8_t rex_for(unsigned reg, const struct address *address) {
    return (uint8_t)((reg & 8 ? REX_R : 0) | (address->index >= R8 ? REX_X : 0) |
                     (address->base >= R8 ? REX_B : 0));
}

/* The ModRM byte and all after it. */
static void emit_operand(struct emitter *emitter, unsigned reg, const struct address *address) {
    enum { HAS_SIB = 4, NO_INDEX = 4, NO_BASE = 5 };
    bool has_base = address->base != NO_REGISTER, has_index = address->index != NO_REGISTER;
    bool is_short = has_base && address->displacement == (int8_t)address->displacement;
    unsigned base = has_base ? address->base & 7U : NO_BASE;
    unsigned modrm = (is_short ? 0x40 : has_base ? 0x80 : 0) | (reg & 7) << 3;
    if (has_base && !has_index && base != RSP)
        EMIT(emitter, (uint8_t)(modrm | base));
    else
        EMIT(emitter, (uint8_t)(modrm | HAS_SIB),
             (uint8_t)((unsigned)__builtin_ctz(address->scale) << 6 |
                       (has_index ? address->index & 7U : NO_INDEX) << 3 | base));
    emit_bytes(emitter, &address->displacement, is_short ? 1 : sizeof(int32_t));
}

/*     OPCODE REGISTER, [ADDRESS]      or the other way round, as the opcode has it */
static void emit_with_memory(struct emitter *emitter, uint8_t rex, uint8_t opcode, unsigned reg,
                             struct address address) {
    EMIT(emitter, rex | rex_for(reg, &address), opcode);
    emit_operand(emitter, reg, &address);
}

static struct address plus(int base, int64_t displacement) {
    return (struct address){(int8_t)base, NO_REGISTER, 1, .displacement = displacement};
}

static struct address next_word(const struct emitter *emitter) {
    return plus(cursor_of(emitter), emitter->logged * (int64_t)sizeof(uint64_t));
}

static struct address last_tag(const struct emitter *emitter) {
    struct address tag = next_word(emitter);
    tag.displacement += TAG_OFFSET - (int64_t)sizeof(uint64_t);
    return tag;
}

static void note_borrowed(struct emitter *emitter, size_t spill, enum reg reg) {
    uint8_t *registers = &emitter->now.buffer.registers;
    *registers = (uint8_t)((*registers & 0xf0 >> 4 * spill) | (reg ^ RSP) << 4 * spill);
    emit_note(emitter);
}

static uint32_t spill_offset(size_t spill) {
    return (uint32_t)(AT_BUFFER_SPILLS + spill * sizeof(uint64_t));
}

/*     mov gs:[buffer_spills], CURSOR
 *     mov gs:[buffer_spills + 8], SCRATCH
 *     mov CURSOR, gs:[cursor]
 */
void cursor_acquire(struct emitter *emitter, unsigned unused) {
    static const enum reg least_used[] = {R11, R10, R9,  R8,  R15, R14, R13, R12,
                                          RBP, RBX, RDI, RSI, RDX, RCX, RAX};
    size_t spill = 0;
    for (const enum reg *reg = least_used; spill < 2; reg++) {
        if (unused & 1U << *reg) {
            emit_store(emitter, spill_offset(spill), *reg);
            note_borrowed(emitter, spill++, *reg);
        }
    }
    emit_load(emitter, cursor_of(emitter), AT_CURSOR);
}

/*     lea CURSOR, [CURSOR + 8 * WORDS]
 *     mov gs:[cursor], CURSOR
 *     mov CURSOR, gs:[buffer_spills]
 *     mov SCRATCH, gs:[buffer_spills + 8]
 *
 * A branch that is still to come has its words in the event buffer already, so a signal takes them
 * back.
 * */
void cursor_release(struct emitter *emitter) {
    emit_advance(emitter, cursor_of(emitter), emitter->logged * (int32_t)sizeof(uint64_t));
    emit_store(emitter, AT_CURSOR, cursor_of(emitter));
    emitter->now.buffer.words = (int8_t)(emitter->now.buffer.words - emitter->logged);
    emitter->logged = 0;
    emit_note(emitter);
    for (size_t spill = 0; spill < 2; spill++)
        emit_load(emitter, borrowed_register(emitter->now.buffer, spill), spill_offset(spill));
    emitter->now.buffer.registers = 0;
    emit_note(emitter);
}

/*     mov [CURSOR + OFFSET], REGISTER */
void append_register(struct emitter *emitter, enum reg reg) {
    emit_with_memory(emitter, REX_W, 0x89, reg, next_word(emitter));
    emitter->logged++;
}

void append_constant(struct emitter *emitter, uint16_t tag, uint64_t address) {
    emit_constant(emitter, cursor_scratch(emitter),
                  (uint64_t)tag << ADDRESS_BITS | address_in(address));
    append_register(emitter, cursor_scratch(emitter));
}

/*     mov SCRATCH, gs:[fs_base]
 *     lea SCRATCH, [SCRATCH + SCALE * INDEX + DISPLACEMENT]
 *     lea SCRATCH, [BASE + SCRATCH]
 */
static void emit_thread_local(struct emitter *emitter, struct address address) {
    int8_t scratch = (int8_t)cursor_scratch(emitter), base = address.base;
    address.base = scratch;
    emit_load(emitter, (enum reg)scratch, AT_FS_BASE);
    emit_with_memory(emitter, REX_W, 0x8d, (unsigned)scratch, address);
    if (base != NO_REGISTER)
        emit_with_memory(emitter, REX_W, 0x8d, (unsigned)scratch,
                         (struct address){base, scratch, .scale = 1});
}

/* Returns the register that has it. */
static enum reg emit_address(struct emitter *emitter, const struct address *address) {
    enum reg scratch = cursor_scratch(emitter);
    bool is_simple = address->index == NO_REGISTER && !address->is_short;
    if (address->uses_fs)
        emit_thread_local(emitter, *address);
    else if (is_simple && address->base == NO_REGISTER)
        emit_constant(emitter, scratch, (uint64_t)address->displacement);
    else if (is_simple && address->displacement == 0)
        return (enum reg)address->base;
    else
        emit_with_memory(emitter, address->is_short ? REX : REX_W, 0x8d, scratch, *address);
    return scratch;
}

void append_address(struct emitter *emitter, const struct address *address) {
    append_register(emitter, emit_address(emitter, address));
}

/* The real fs is used here, since a stale copy of its base could make the load fault. */
void append_loaded(struct emitter *emitter, const struct address *address) {
    struct address offset = *address;
    offset.uses_fs = false;
    enum reg pointer = emit_address(emitter, &offset);
    if (address->uses_fs)
        EMIT(emitter, 0x64);
    emit_with_memory(emitter, REX_W, 0x8b, cursor_scratch(emitter), plus(pointer, 0));
    append_register(emitter, cursor_scratch(emitter));
}

/*     vmovups gs:[vector_spill], VECTOR        ; with EVEX only where VEX cannot name it
 *     mov SCRATCH, gs:[vector_spill + 8 * N]
 *     mov [CURSOR + OFFSET], SCRATCH           ; these two for each word
 *
 * The event buffer is not aligned for a vector, which AMD's processors can check. */
void append_vector(struct emitter *emitter, unsigned vector, size_t words) {
    uint32_t spill = offsetof(struct thread, vector_spill);
    struct address to = plus(NO_REGISTER, spill);
    uint8_t extensions = (uint8_t)(0xe1 ^ rex_for(vector, &to) << 5);
    unsigned length = (unsigned)__builtin_ctzl(words / 2);
    if (vector < 16 && length < 2)
        EMIT(emitter, 0x65, 0xc4, extensions, (uint8_t)(0x78 | length << 2), 0x11);
    else
        EMIT(emitter, 0x65, 0x62, extensions | (vector < 16 ? 0x10 : 0), 0x7c,
             (uint8_t)(0x08 | length << 5), 0x11);
    emit_operand(emitter, vector, &to);
    for (uint32_t word = 0; word < words; word++) {
        emit_load(emitter, cursor_scratch(emitter), spill + word * (uint32_t)sizeof(uint64_t));
        append_register(emitter, cursor_scratch(emitter));
    }
}

/*     mov word [CURSOR + OFFSET], TAG */
void set_tag(struct emitter *emitter, uint16_t tag) {
    EMIT(emitter, 0x66);
    emit_with_memory(emitter, REX, 0xc7, 0, last_tag(emitter));
    emit_bytes(emitter, &tag, sizeof tag);
}

/*     mov byte [CURSOR + OFFSET], VALUE */
void set_tag_byte(struct emitter *emitter, uint8_t value) {
    emit_with_memory(emitter, REX, 0xc6, 0, last_tag(emitter));
    EMIT(emitter, value);
}

/*     setCONDITION [CURSOR + OFFSET] */
void set_tag_condition(struct emitter *emitter, int condition) {
    struct address tag = last_tag(emitter);
    EMIT(emitter, REX | rex_for(0, &tag), 0x0f, (uint8_t)(0x90 | condition));
    emit_operand(emitter, 0, &tag);
}
