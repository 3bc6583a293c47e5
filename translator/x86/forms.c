/* A memory of what Zydis has said, since asking it would take most of the time of a translation.
 *
 * An instruction's form is its prefix and opcode, and whether its ModRM byte names a register or
 * memory. A few hundred forms make up nearly all code. Zydis is asked about the first instruction
 * of each, and the others differ from that only in their registers, their length and the address
 * that they name. tests/translator/test_translated_forms.c holds every form to Zydis's answers. */
#include "x86/batches.h"
#include "x86/native.h"
#include "x86/operands.h"

/* --- Taking an instruction apart -------------------------------------------------------------- */

/* For each opcode, and then each that follows 0x0f:
 *
 *     -  It has no form: it is rare, or an operand changes what it is or weighs.
 *     n  It has no ModRM byte.
 *     r  Its ModRM byte has two operands.
 *     g  The register field picks one of a group of operations.
 *     w  The whole byte does.
 */
static const char layouts[] = /* clang-format off */
    "rrrrnn--rrrrnn--" "rrrrnn--rrrrnn--" "rrrrnn--rrrrnn--" "rrrrnn--rrrrnn--"  /* 00 */
    "----------------" "nnnnnnnnnnnnnnnn" "---r----nrnr----" "nnnnnnnnnnnnnnnn"  /* 40 */
    "gg-grrrrrrrr-r--" "nnnnnnnnnn--nnnn" "----nnnnnnnnnnnn" "nnnnnnnnnnnnnnnn"  /* 80 */
    "gg-n--gg-n--n---" "gggg----wwwwwwww" "--------nn-n----" "------gg------gg"  /* c0 */

    "-----n-----n----" "rrrrrrrrg-----wr" "--------rrrrrrrr" "----------------"  /* 00 */
    "rrrrrrrrrrrrrrrr" "rrrrrrrrrrrrrrrr" "rrrrrrrrrrrrrrrr" "rgggrrr-----rrrr"  /* 40 */
    "nnnnnnnnnnnnnnnn" "rrrrrrrrrrrrrrrr" "---rrr-----rrr-r" "rr-r--rrr-grrrrr"  /* 80 */
    "rrrrrrr-nnnnnnnn" "rrrrrrrrrrrrrrrr" "rrrrrrrrrrrrrrrr" "rrrrrrr-rrrrrrr-"; /* c0 */
/* clang-format on */

enum { REX = 0x40, REX_W = 8, ESCAPE = 0x0f, WIDE_NOP = 0x11f };

/* An instruction with two of these, or with any other, has no form. */
static const uint8_t prefix_numbers[256] = {
    [0x66] = 1, [0xf2] = 2, [0xf3] = 3, [0xf0] = 4, [0x64] = 5, [0x2e] = 6, [0x3e] = 7};

/* Fields of a word that is made from the REX prefix and the ModRM byte. The first four can be part
 * of a form's key. */
enum {
    FIELD_REX = 0xff,
    FIELD_MODRM = 0xff << 8,
    IS_MEMORY = 1 << 16,
    IS_RIP_RELATIVE = 1 << 17,
    FIELD_KEY = (1 << 18) - 1,
    MAY_LACK_BASE = 1 << 18, /* the SIB byte says */
    MORE_BYTES_SHIFT = 19,   /* of the SIB byte and the displacement */
};

/* The word for each ModRM byte, and the fields that count for each opcode. */
static uint32_t modrm_fields[256], opcode_masks[2 * 256];

static void fill_tables(void) {
    const uint32_t of_operand = ~(uint32_t)(FIELD_REX | FIELD_MODRM) | REX | REX_W;
    for (uint32_t modrm = 0; modrm < LENGTH(modrm_fields); modrm++) {
        uint32_t mod = modrm >> 6, has_sib = (modrm & 7) == RSP, *fields = &modrm_fields[modrm];
        *fields = modrm << 8;
        if (mod == 0 && (modrm & 7) == RBP)
            *fields |= IS_MEMORY | IS_RIP_RELATIVE | 4 << MORE_BYTES_SHIFT;
        else if (mod < 3)
            *fields |= IS_MEMORY | (mod == 0 && has_sib ? MAY_LACK_BASE : 0) |
                       (has_sib + (mod == 2 ? 4 : mod)) << MORE_BYTES_SHIFT;
    }
    for (size_t opcode = 0; opcode < LENGTH(opcode_masks); opcode++)
        opcode_masks[opcode] = layouts[opcode] == 'r'   ? of_operand
                               : layouts[opcode] == 'g' ? of_operand | MODRM_REG << 8
                               : layouts[opcode] == 'w' ? UINT32_MAX
                                                        : FIELD_REX;
}

struct parts {
    uint32_t key; /* of its form */
    unsigned opcode, rex, modrm, sib;
    unsigned fields, more_bytes;
};

/* This has no branches, since the processor could not predict them. */
INLINE struct parts parts_of(uint64_t bytes) {
    struct parts parts;
    unsigned prefix = prefix_numbers[(uint8_t)bytes];
    bytes >>= 8 * (prefix != 0);
    unsigned rex_mask = -(unsigned)((bytes & 0xf0) == REX);
    parts.rex = (uint8_t)bytes & rex_mask;
    bytes >>= 8 & rex_mask;
    unsigned escape_mask = -(unsigned)((uint8_t)bytes == ESCAPE);
    bytes >>= 8 & escape_mask;
    parts.opcode = (uint8_t)bytes | (0x100 & escape_mask);
    parts.modrm = (uint8_t)(bytes >> 8);
    parts.sib = (uint8_t)(bytes >> 16);
    parts.fields = (parts.rex | modrm_fields[parts.modrm]) & opcode_masks[parts.opcode];
    bool lacks_base = ((parts.fields & MAY_LACK_BASE) | (parts.sib & 7)) == (MAY_LACK_BASE | RBP);
    parts.more_bytes = (parts.fields >> MORE_BYTES_SHIFT) + 4 * lacks_base;
    parts.key = (parts.fields & FIELD_KEY) << 12 | prefix << 9 | parts.opcode;
    return parts;
}

/* What the ModRM byte's other field names. Without memory, the base is that register. */
struct place {
    unsigned base, index, scale;
    bool has_base, has_index;
};

INLINE struct place place_of(struct parts parts) {
    unsigned has_sib = ((parts.fields & IS_MEMORY) | (parts.modrm & 7)) == (IS_MEMORY | RSP);
    unsigned base = (parts.modrm ^ ((parts.modrm ^ parts.sib) & -has_sib)) & 7;
    struct place place = {.base = base | (parts.rex & REX_B) << 3,
                          .index = (parts.sib >> 3 & 7) | (parts.rex & REX_X) << 2,
                          .has_base = (parts.modrm >> 6 != 0) | (base != RBP)};
    place.has_index = has_sib & (place.index != RSP);
    place.scale = 1U << (parts.sib >> 6) * place.has_index;
    return place;
}

/* --- Forms ------------------------------------------------------------------------------------ */

/* What an instruction does with the general registers in a field of its ModRM byte. Each set has
 * all of them or none. */
struct role {
    uint16_t used, written;
    uint16_t source;     /* of a move that leaves a register dead */
    uint8_t number_mask; /* without REX, the bytes from ah on are of the first four registers */
};

/* They are forgotten only when other events are wanted, so none goes while a block is made. */
static struct form {
    _Alignas(TR_LINE_BYTES) struct instruction model; /* without what its ModRM byte adds */
    bool has_modrm;
    uint8_t distance_end, distance_shift; /* of the signed field that leads to its target */
    uint64_t target_mask;                 /* 0 if it has none */
    struct role reg, rm;
    uint16_t may_be_dead;
} forms[1536];

/* Open addressing. A slot has all that it takes to find the next instruction. */
static struct slot {
    uint32_t key;
    uint16_t number; /* from 1, or 0 if it is free */
    uint8_t length;  /* without the SIB byte and the displacement */
    uint8_t in_head;
} slots[2048];

/* What it is to a head, if it may be in one. */
enum { KILLS_FLAGS = 1, MAY_MAKE_ROOM = 2, IS_ONLY_COPIED = 4 };

static size_t form_count;
static tr_event_set weighed_for =
    UINT64_MAX; /* the weights cover only the events that were wanted */

INLINE struct slot *slot_for(uint32_t key) {
    size_t index = key * 0x9e3779b1 / (UINT32_MAX / LENGTH(slots) + 1);
    while (slots[index].key != key && slots[index].number)
        index = (index + 1) % LENGTH(slots);
    return &slots[index];
}

static uint32_t field_before(const uint8_t *end) {
    uint32_t field;
    __builtin_memcpy(&field, end - sizeof field, sizeof field);
    return field;
}

/* See markers.h. */
static bool may_be_marker(struct parts parts, const uint8_t *bytes, size_t length) {
    return parts.opcode == WIDE_NOP && parts.modrm >> 6 == 2 && field_before(bytes + length);
}

INLINE void add_registers(struct instruction *instruction, const struct form *form,
                          struct parts parts, struct place place) {
    unsigned reg =
        1U << (((parts.modrm >> 3 & 7) | (parts.rex & REX_R) << 1) & form->reg.number_mask);
    unsigned rm = (unsigned)place.has_base << (place.base & form->rm.number_mask) |
                  (unsigned)place.has_index << place.index;
    unsigned written =
        form->model.registers_written | (reg & form->reg.written) | (rm & form->rm.written);
    unsigned dead =
        written & form->may_be_dead & ~(reg & form->reg.source) & ~(rm & form->rm.source);
    instruction->registers_used =
        (uint16_t)(form->model.registers_used | (reg & form->reg.used) | (rm & form->rm.used));
    instruction->registers_written = (uint16_t)written;
    instruction->dead_register = (int8_t)(__builtin_ffs((int)dead) - 1);
    unsigned stores = -(unsigned)(form->model.store.scale != 0);
    instruction->store.base = (int8_t)((place.base | (place.has_base - 1U)) & stores);
    instruction->store.index = (int8_t)((place.index | (place.has_index - 1U)) & stores);
    instruction->store.scale = (uint8_t)(place.scale & stores);
}

bool form_recall(struct instruction *instruction, const uint8_t *source, uint64_t pc) {
    /* Room before the bytes, for a field that starts with the second. They are read only once,
     * since another thread may be changing them. */
    uint64_t words[3];
    words[0] = 0;
    __builtin_memcpy(&words[1], source, sizeof instruction->bytes);
    __asm__("" : "+m"(words));
    const uint8_t *bytes = (const uint8_t *)&words[1];
    if (weighed_for != engine.wanted)
        return false;
    struct parts parts = parts_of(words[1]);
    const struct slot *slot = slot_for(parts.key);
    const struct form *form = &forms[slot->number];
    size_t length = slot->length + parts.more_bytes;
    if (!slot->number || may_be_marker(parts, bytes, length))
        return false;
    *instruction = form->model;
    instruction->pc = pc;
    __builtin_memcpy(instruction->bytes, bytes, sizeof instruction->bytes);
    int32_t distance = (int32_t)field_before(bytes + form->distance_end) >> form->distance_shift;
    instruction->target = (pc + length + (uint64_t)distance) & form->target_mask;
    if (form->has_modrm) {
        instruction->length = (uint8_t)length;
        instruction->rex = parts.rex & (REX_B | REX_X | REX_R);
        add_registers(instruction, form, parts, place_of(parts));
    }
    return true;
}

/* --- Heads ------------------------------------------------------------------------------------ */

uint64_t head_read(struct head *head, struct tr_weights *weights, uint64_t pc, uint64_t limit) {
    size_t count = 0, offset = 0;
    uint32_t kill_flags = 0, may_make_room = 0;
    weight_lanes low = {0}, high = {0};
    limit = weighed_for == engine.wanted ? limit : 0;
    for (; count < HEAD_INSTRUCTIONS && pc + offset + sizeof(word_pair) <= limit; count++) {
        word_pair words = *(const volatile word_pair *)(pc + offset);
        struct parts parts = parts_of(words[0]);
        const struct slot slot = *slot_for(parts.key);
        const struct form *form = &forms[slot.number];
        if (!slot.in_head || (parts.opcode == WIDE_NOP && parts.modrm >> 6 == 2))
            break;
        __builtin_memcpy(head->bytes + offset, &words, sizeof words);
        head->models[count] = &form->model;
        head->offsets[count] = (uint16_t)offset;
        offset += slot.length + parts.more_bytes;
        kill_flags |= (uint32_t)(slot.in_head & KILLS_FLAGS) << count;
        may_make_room |= (uint32_t)((slot.in_head & MAY_MAKE_ROOM) != 0) << count;
        low += ((const weight_lanes *)form->model.weights.of)[0];
        high += ((const weight_lanes *)form->model.weights.of)[1];
    }
    head->pc = pc;
    head->count = count;
    head->offsets[count] = (uint16_t)offset;
    head->kill_flags = kill_flags;
    head->may_make_room = may_make_room;
    ((weight_lanes *)weights->of)[0] = low;
    ((weight_lanes *)weights->of)[1] = high;
    draft_note_bytes(pc, head->bytes, offset);
    return pc + offset;
}

void head_decode(struct instruction *instruction, const struct head *head, size_t index) {
    bool is_known = form_recall(instruction, head->bytes + head->offsets[index],
                                head->pc + head->offsets[index]);
    ASSERT(is_known);
}

/* --- Learning a form -------------------------------------------------------------------------- */

static struct role *role_of(struct form *form, const ZydisDecodedOperand *operand) {
    return operand->encoding == ZYDIS_OPERAND_ENCODING_MODRM_REG  ? &form->reg
           : operand->encoding == ZYDIS_OPERAND_ENCODING_MODRM_RM ? &form->rm
                                                                  : NULL;
}

static void learn_operand(struct form *form, struct parts parts, const ZydisDecodedOperand *operand,
                          bool is_source) {
    struct role *role = role_of(form, operand);
    bool is_register = operand->type == ZYDIS_OPERAND_TYPE_REGISTER;
    uint16_t used = role && (!is_register || registers_in(operand))
                        ? UINT16_MAX
                        : (uint16_t)registers_in(operand);
    uint16_t written = is_register && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? used : 0;
    if (role) {
        bool is_old_byte = is_register && operand->size == 8 && !parts.rex;
        *role = (struct role){used, written, is_source ? used : 0, is_old_byte ? RBX : R15};
    } else {
        form->model.registers_used |= used;
        form->model.registers_written |= written;
    }
}

static void learn_distance(struct form *form, size_t offset, size_t bits) {
    form->distance_end = (uint8_t)(offset + bits / 8);
    form->distance_shift = (uint8_t)(32 - bits);
    form->target_mask = UINT64_MAX;
}

/* xbegin and xabort are in a group, but have only one ModRM byte each. A mask is a register that
 * has no role. */
static bool has_form(const struct instruction *instruction, struct parts parts,
                     const ZydisDecodedInstruction *decoded) {
    return layouts[parts.opcode] != '-' && decoded->meta.isa_ext != ZYDIS_ISA_EXT_RTM &&
           instruction->amount <= AMOUNT_REPEATS && !instruction->irregular &&
           !(decoded->mnemonic == ZYDIS_MNEMONIC_PAUSE && instruction->rex) &&
           !may_be_marker(parts, instruction->bytes, instruction->length);
}

/* It needs nothing but copying, whatever its registers and operands. */
static bool may_be_in_head(const struct instruction *instruction, ZydisMnemonic mnemonic) {
    bool may_be_request = mnemonic == ZYDIS_MNEMONIC_ROL || mnemonic == ZYDIS_MNEMONIC_XCHG;
    return instruction->kind == KIND_PLAIN && !instruction->amount &&
           !instruction->sets_x87_pointer && !instruction->pops_flags && !may_be_request &&
           !(is_in_library() && rseq_may_be_started_by(instruction));
}

static void forget_forms(void) {
    fill_tables();
    memset(slots, 0, sizeof slots);
    form_count = 0;
    weighed_for = engine.wanted;
}

void form_remember(const struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                   const ZydisDecodedOperand *operands) {
    if (weighed_for != engine.wanted)
        forget_forms();
    uint64_t first_bytes;
    __builtin_memcpy(&first_bytes, instruction->bytes, sizeof first_bytes);
    struct parts parts = parts_of(first_bytes);
    struct slot *slot = slot_for(parts.key);
    if (slot->number || form_count + 1 == LENGTH(forms) || !has_form(instruction, parts, decoded))
        return;
    *slot = (struct slot){parts.key, (uint16_t)++form_count,
                          (uint8_t)(instruction->length - parts.more_bytes), 0};
    struct form *form = &forms[slot->number];
    *form = (struct form){*instruction, .has_modrm = layouts[parts.opcode] != 'n'};
    form->model.registers_used = form->model.registers_written = 0;
    form->may_be_dead = overwrites_register(decoded, operands) ? UINT16_MAX & ~(1U << RSP) : 0;
    if (may_be_in_head(instruction, decoded->mnemonic))
        slot->in_head = instruction->kills == KILLS_ALL           ? KILLS_FLAGS
                        : instruction->kills || form->may_be_dead ? MAY_MAKE_ROOM
                                                                  : IS_ONLY_COPIED;
    for (size_t i = 0; i < decoded->operand_count; i++)
        learn_operand(form, parts, &operands[i], i == 1);
    if (instruction->is_rip_relative)
        learn_distance(form, decoded->raw.disp.offset, decoded->raw.disp.size);
    else if (decoded->raw.imm[0].is_relative)
        learn_distance(form, decoded->raw.imm[0].offset, decoded->raw.imm[0].size);
}
