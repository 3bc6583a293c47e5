/* A memory of what Zydis has said, since asking it would take most of the time of a translation.
 *
 * An instruction's form is its prefix and opcode, and whether its ModRM byte names a register or
 * memory. A few hundred forms make up nearly all code. Zydis is asked about the first instruction
 * of each, and the others differ from that only in their registers, their length and the address
 * that they name. tests/translator/test_translated_forms.c holds every form to Zydis's answers. */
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

/* The bits of the prefix and of the ModRM byte that are part of the form. */
static const struct layout {
    uint8_t rex, modrm;
    bool has_modrm;
} layout_by_letter[32] = {['n' % 32] = {0xff, 0, false},
                          ['r' % 32] = {REX | REX_W, 0, true},
                          ['g' % 32] = {REX | REX_W, MODRM_REG, true},
                          ['w' % 32] = {0xff, 0xff, true}};

/* An instruction with two of these, or with any other, has no form. */
static const uint8_t prefix_numbers[256] = {
    [0x66] = 1, [0xf2] = 2, [0xf3] = 3, [0xf0] = 4, [0x64] = 5, [0x2e] = 6, [0x3e] = 7};

struct parts {
    uint32_t key; /* of its form */
    unsigned opcode, rex, modrm, sib;
    bool is_memory, is_rip_relative;
};

/* These two have next to no branches, since the processor could not predict them. */
INLINE struct parts parts_of(uint64_t bytes) {
    struct parts parts;
    unsigned prefix = prefix_numbers[(uint8_t)bytes];
    bytes >>= 8 * (prefix != 0);
    bool has_rex = (bytes & 0xf0) == REX;
    parts.rex = (uint8_t)bytes & -(unsigned)has_rex;
    bytes >>= 8 * has_rex;
    bool is_escaped = (uint8_t)bytes == ESCAPE;
    bytes >>= 8 * is_escaped;
    parts.opcode = (uint8_t)bytes | (unsigned)is_escaped << 8;
    parts.modrm = (uint8_t)(bytes >> 8);
    parts.sib = (uint8_t)(bytes >> 16);
    const struct layout *layout = &layout_by_letter[layouts[parts.opcode] & 31];
    parts.is_memory = layout->has_modrm & (parts.modrm < 0xc0);
    parts.is_rip_relative = layout->has_modrm & ((parts.modrm & 0xc7) == RBP);
    parts.key = parts.opcode | prefix << 9 | (unsigned)(parts.is_memory + parts.is_rip_relative) << 12 |
                (parts.rex & layout->rex) << 14 | (parts.modrm & layout->modrm) << 22;
    return parts;
}

/* What the ModRM byte's other field names. Without memory, the base is that register. */
struct place {
    unsigned base, index, scale;
    bool has_base, has_index;
    unsigned bytes; /* of the SIB byte and the displacement */
};

INLINE struct place place_of(struct parts parts) {
    unsigned mod = parts.modrm >> 6, has_sib = parts.is_memory & ((parts.modrm & 7) == RSP);
    unsigned base = (parts.modrm ^ ((parts.modrm ^ parts.sib) & -has_sib)) & 7;
    struct place place = {.base = base | (parts.rex & REX_B) << 3,
                          .index = (parts.sib >> 3 & 7) | (parts.rex & REX_X) << 2,
                          .has_base = (mod != 0) | (base != RBP)};
    place.has_index = has_sib & (place.index != RSP);
    place.scale = 1U << (parts.sib >> 6) * place.has_index;
    place.bytes = (has_sib + mod * mod + 4 * !place.has_base) * parts.is_memory;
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

static struct form {
    uint32_t key;
    struct role reg, rm;
    uint16_t may_be_dead;
    uint8_t distance_end, distance_shift; /* of the signed field that leads to its target */
    uint64_t target_mask;                 /* 0 if it has none */
    struct instruction model;             /* without what its ModRM byte adds */
} forms[2048];

static uint16_t slots[2 * LENGTH(forms)]; /* open addressing, with numbers from 1 */
static size_t form_count;
static tr_event_set weighed_for; /* the weights cover only the events that were wanted */

INLINE uint16_t *slot_for(uint32_t key) {
    size_t index = key * 0x9e3779b1 / (UINT32_MAX / LENGTH(slots) + 1);
    while (slots[index] && forms[slots[index]].key != key)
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
    unsigned reg = 1U << (((parts.modrm >> 3 & 7) | (parts.rex & REX_R) << 1) & form->reg.number_mask);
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

bool form_recall(struct instruction *instruction, uint64_t pc) {
    /* Room before the bytes, for a field that starts with the second. They are read only once,
     * since another thread may be changing them. */
    uint64_t words[3];
    words[0] = 0;
    __builtin_memcpy(&words[1], (const void *)pc, sizeof instruction->bytes);
    __asm__("" : "+m"(words));
    const uint8_t *bytes = (const uint8_t *)&words[1];
    struct parts parts = parts_of(words[1]);
    uint16_t number = *slot_for(parts.key);
    const struct form *form = &forms[number];
    struct place place = place_of(parts);
    size_t length = form->model.length + place.bytes;
    if (!number || weighed_for != engine.wanted || may_be_marker(parts, bytes, length))
        return false;
    *instruction = form->model;
    instruction->pc = pc;
    __builtin_memcpy(instruction->bytes, bytes, sizeof instruction->bytes);
    instruction->length = (uint8_t)length;
    instruction->rex = parts.rex & (REX_B | REX_X | REX_R);
    int32_t distance = (int32_t)field_before(bytes + form->distance_end) >> form->distance_shift;
    instruction->target = (pc + length + (uint64_t)distance) & form->target_mask;
    add_registers(instruction, form, parts, place);
    return true;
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
    uint16_t used = role && (!is_register || registers_in(operand)) ? UINT16_MAX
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

void form_remember(const struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                   const ZydisDecodedOperand *operands) {
    uint64_t first_bytes;
    __builtin_memcpy(&first_bytes, instruction->bytes, sizeof first_bytes);
    struct parts parts = parts_of(first_bytes);
    if (weighed_for != engine.wanted || form_count + 1 == LENGTH(forms)) {
        memset(slots, 0, sizeof slots);
        form_count = 0;
        weighed_for = engine.wanted;
    }
    uint16_t *slot = slot_for(parts.key);
    if (*slot || !has_form(instruction, parts, decoded))
        return;
    struct form *form = &forms[*slot = (uint16_t)++form_count];
    *form = (struct form){.key = parts.key, .model = *instruction};
    form->model.length = (uint8_t)(instruction->length - place_of(parts).bytes);
    form->model.registers_used = form->model.registers_written = 0;
    form->may_be_dead = overwrites_register(decoded, operands) ? UINT16_MAX & ~(1U << RSP) : 0;
    for (size_t i = 0; i < decoded->operand_count; i++)
        learn_operand(form, parts, &operands[i], i == 1);
    if (instruction->is_rip_relative)
        learn_distance(form, decoded->raw.disp.offset, decoded->raw.disp.size);
    else if (decoded->raw.imm[0].is_relative)
        learn_distance(form, decoded->raw.imm[0].offset, decoded->raw.imm[0].size);
}
