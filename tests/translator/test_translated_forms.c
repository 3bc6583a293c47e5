/* The engine asks Zydis about one instruction of each form, and works out the others. Here its
 * decoder runs natively, and all that it works out must be what Zydis says. */
#include "support/translation.h"

#ifdef HAS_ZYDIS
/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "x86/decode.c"
#include "x86/forms.c"
/* These names are taken here. */
#undef skip
#define number_of general_number_of
#include "x86/operands.c"
#include "x86/valgrind.c"
/* NOLINTEND(bugprone-suspicious-include) */

/* What the decoder needs of the rest of the engine. */
static struct tr_control control;
struct engine engine = {.control = &control};
struct draft draft;

bool engine_is_locked(void) {
    return true;
}

#ifndef NDEBUG
void assertion_fail(const char *message) {
    fail_msg("%s", message);
    abort();
}
#endif

void fixed_cpu_study(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                     const ZydisDecodedOperand *operands) {
    (void)instruction, (void)decoded, (void)operands;
}

static uint64_t next_random(void) {
    static uint64_t state;
    return hash_add(hash_add(0, ++state), 1);
}

/* Returns whether it has a form that is known. The bytes that are not given are random. */
static bool check(uint8_t prefix, uint8_t rex, unsigned opcode, uint8_t modrm) {
    uint64_t words[2] = {next_random(), next_random()};
    uint8_t *at = (uint8_t *)words;
    if (prefix)
        *at++ = prefix;
    if (rex)
        *at++ = rex;
    if (opcode > UINT8_MAX)
        *at++ = ESCAPE;
    *at++ = (uint8_t)opcode;
    *at = modrm;
    struct instruction ours, true_one;
    memset(&true_one, 0, sizeof true_one);
    true_one.pc = (uint64_t)words;
    memcpy(true_one.bytes, words, sizeof words);
    bool is_known = form_recall(&ours, (const uint8_t *)words, (uint64_t)words);
    ask_zydis(&true_one, sizeof words);
    for (size_t i = 0; is_known && i < sizeof ours; i++)
        if (((const char *)&ours)[i] != ((const char *)&true_one)[i])
            fail_msg("%016lx differs at byte %zu", __builtin_bswap64(words[0]), i);
    struct head head;
    struct tr_weights weights;
    uint64_t end = head_read(&head, &weights, (uint64_t)words, (uint64_t)words + sizeof words);
    if (head.count > 0 && is_known) {
        assert_int_equal(end, end_of(&true_one));
        assert_int_equal(true_one.kind, KIND_PLAIN);
        assert_memory_equal(&weights, &true_one.weights, sizeof weights);
        assert_int_equal(head.kill_flags, true_one.kills == KILLS_ALL);
        assert_true(head.may_make_room || true_one.dead_register == NO_REGISTER);
    }
    return is_known;
}

/* Each form comes up about `tries` times or more. Returns the share that were known. */
static double check_all(tr_event_set wanted, size_t tries) {
    static const uint8_t prefixes[] = {0, 0x66, 0xf2, 0xf3, 0xf0, 0x64, 0x2e, 0x3e};
    size_t count = 0, known = 0;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    engine.wanted = wanted;
    for (size_t i = 0; i < LENGTH(prefixes); i++) {
        for (unsigned opcode = 0; opcode < 2 * 256; opcode++) {
            if (form_count > LENGTH(forms) / 2)
                forget_forms();
            size_t repeats =
                tries * (prefixes[i] ? 1 : 4) * (strchr("gw", layouts[opcode]) ? 64 : 8);
            for (size_t j = 0; j < repeats && layouts[opcode] != '-'; j++, count++) {
                uint64_t random = next_random();
                uint8_t modrm = (uint8_t)(random >> 8);
                modrm = random >> 16 & 7 ? modrm : (modrm & MODRM_REG) | RBP;
                known += check(prefixes[i], random & 0x30 ? REX | (random & 15) : 0, opcode, modrm);
            }
        }
    }
    return (double)known / (double)count;
}

static void every_form_is_as_zydis_has_it(void **unused) {
    (void)unused;
    assert_true(check_all(TR_WEIGHED, 6) > 0.3);
}

static void so_it_is_with_operations_and_fewer_weights(void **unused) {
    (void)unused;
    control.exact.is_on = true;
    assert_true(check_all(TR_BIT(TR_INSTRUCTIONS), 2) > 0.2);
}

static void a_marker_is_not_taken_for_the_nop_of_its_form(void **unused) {
    (void)unused;
    static const uint8_t nop[16] = {0x0f, 0x1f, 0x84}, marker[16] = {TR_MARKER_BYTES};
    struct instruction instruction;
    decode_real(&instruction, (uint64_t)nop, UINT64_MAX);
    assert_true(form_recall(&instruction, nop, (uint64_t)nop));
    decode_real(&instruction, (uint64_t)marker, UINT64_MAX);
    assert_int_equal(instruction.kind, KIND_MARKER);
}
#else
static void every_form_is_as_zydis_has_it(void **unused) {
    (void)unused;
    skip_because("it needs the translator");
}
#endif

int main(void) {
#ifdef HAS_ZYDIS
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_is_as_zydis_has_it),
        cmocka_unit_test(so_it_is_with_operations_and_fewer_weights),
        cmocka_unit_test(a_marker_is_not_taken_for_the_nop_of_its_form),
    };
#else
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_form_is_as_zydis_has_it)};
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
