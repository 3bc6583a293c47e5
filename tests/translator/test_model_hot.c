/* Seeded random programs under `tallyho stat`, against plain models. They run long enough to get
 * traces, on one thread or two, and amid signals. Each is written both as an executable and as a
 * list of instructions, which the test interprets for the plain models.
 *
 * For a longer run, give the first seed and the number of seeds as arguments. */
#include "support/model.h"
#include "support/plain_models.h"
#include "support/shell.h"

#include <elf.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

static uint64_t first_seed = 1, seed_count = 6;

enum { CODE = 0x400000, CODE_BYTES = 64 << 10, DATA = 0x10000000, DATA_BYTES = 64 << 20 };
enum { STACK = DATA + DATA_BYTES, STACK_BYTES = 1 << 20, FUNCTIONS = 8 };
enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, REGISTERS };

/* rbx is random, rdx an index, r12 counts rounds and r13 the turns of a loop. */
static const uint8_t bases[] = {RSI, RBP, R8, R9, R14, R15}, pointers[] = {RAX, RCX, R10, R11};

/* --- Writing a program ------------------------------------------------------------------------ */

enum effect {
    NOTHING,
    SET,
    SET_IF_ZERO,
    STIR,
    INDEX,
    TEST_BITS,
    COUNT_DOWN,
    ACCESS,
    PUSH,
    POP,
    JUMP_IF_ZERO,
    JUMP_UNLESS_ZERO,
    CALL,
    CALL_THROUGH,
    JUMP_THROUGH,
    RETURN,
    CLONE,
    EXIT
};

/* By its offset in the file. */
static struct instruction {
    enum effect effect;
    uint8_t reg, from, bytes, length;
    uint32_t value;
    enum plain_use use;
} instructions[CODE_BYTES];

static uint8_t file[CODE_BYTES];
static uint32_t written, functions[FUNCTIONS];
static uint64_t seed;

#define PICK(array) (array)[random_below(&seed, sizeof(array) / sizeof *(array))]
#define WORD(value)                                                                                \
    (uint8_t)(value), (uint8_t)((value) >> 8), (uint8_t)((value) >> 16), (uint8_t)((value) >> 24)
#define PUT(fields, ...)                                                                           \
    put((struct instruction){UNPACKED fields}, (const uint8_t[]){__VA_ARGS__},                     \
        sizeof((const uint8_t[]){__VA_ARGS__}))
#define UNPACKED(...) .effect = __VA_ARGS__

static uint32_t here(void) {
    return CODE + written;
}

static void put(struct instruction instruction, const uint8_t *bytes, size_t length) {
    assert_true(written + length <= CODE_BYTES);
    instruction.length = (uint8_t)length;
    instructions[written] = instruction;
    memcpy(file + written, bytes, length);
    written += (uint32_t)length;
}

static void put_set(uint8_t reg, uint32_t value) {
    PUT((SET, reg, .value = value), 0x40 | reg / 8, 0xb8 | reg % 8, WORD(value));
}

/* For the instruction at `place`, which ends in an address or a distance. */
static void aim(uint32_t place, uint32_t target) {
    struct instruction *instruction = &instructions[place - CODE];
    uint32_t end = place + instruction->length;
    uint32_t field = instruction->effect == SET ? target : target - end;
    instruction->value = target;
    memcpy(file + (end - CODE) - sizeof field, &field, sizeof field);
}

static uint32_t put_jump(bool is_if_zero) {
    PUT((is_if_zero ? JUMP_IF_ZERO : JUMP_UNLESS_ZERO), 0x0f, 0x85 - is_if_zero, WORD(0));
    return here() - 6;
}

/* Its outcome is random, periodic or steady. */
static void put_test(bool is_tame) {
    static const uint32_t masks[] = {0, 0, 1, 3, 0x3f, 0x3ff, 0x800};
    uint8_t reg = is_tame || random_below(&seed, 2) ? R12 : RBX;
    uint32_t mask = PICK(masks) << (reg == RBX ? 20 : 0);
    PUT((TEST_BITS, reg, .value = mask), 0x40 | reg / 8, 0xf7, 0xc0 | reg % 8, WORD(mask));
}

static void put_index(void) {
    uint8_t shift = (uint8_t)(9 + random_below(&seed, 18));
    PUT((STIR), 0x69, 0xdb, WORD(69069));
    PUT((NOTHING), 0x89, 0xda); /* mov edx, ebx */
    PUT((INDEX, .value = shift), 0xc1, 0xea, shift);
}

/* A few, often side by side. */
static void put_accesses(void) {
    static const struct {
        uint8_t opcode, bytes;
        enum plain_use use;
    } forms[] = {{0xb6, 1, READ},  {0xb7, 2, READ},   {0x6e, 4, READ}, {0x10, 16, READ},
                 {0x7e, 4, WRITE}, {0x11, 16, WRITE}, {0xc0, 1, READ}};
    size_t form = random_below(&seed, sizeof forms / sizeof *forms);
    uint8_t base = PICK(bases), index = random_below(&seed, 3) ? RSP : RDX;
    uint32_t offset =
        random_below(&seed, 200) + (4096U << random_below(&seed, 14)) * !random_below(&seed, 3);
    uint32_t step = random_below(&seed, 49) - 24;
    for (uint32_t left = 1 + random_below(&seed, 2) * random_below(&seed, 6); left > 0; left--) {
        PUT((ACCESS, base, index, forms[form].bytes, .value = offset, forms[form].use),
            0x40 | base / 8, 0x0f, forms[form].opcode, 0x84, (uint8_t)(index << 3 | base % 8),
            WORD(offset));
        offset += random_below(&seed, 4) ? step : -step;
        form = random_below(&seed, 3) ? form : random_below(&seed, sizeof forms / sizeof *forms);
        if (random_below(&seed, 8) == 0)
            put_index();
    }
}

/* Of code nearby, or of data. */
static void put_clflush(void) {
    uint8_t base = PICK(bases);
    uint32_t offset = random_below(&seed, 200);
    if (random_below(&seed, 3))
        put_set(base = RDI, here() - 100);
    PUT((ACCESS, base, RSP, 1, .value = offset, EVICT), 0x40 | base / 8, 0x0f, 0xae, 0xbc,
        (uint8_t)(RSP << 3 | base % 8), WORD(offset));
}

static void put_plain(void) {
    uint32_t choice = random_below(&seed, 40);
    (choice == 0 ? put_clflush : choice <= 10 ? put_index : put_accesses)();
}

/* Its target is `other` if the test gives zero. A guard can go at the comparison. */
static uint32_t put_indirect(enum effect effect, uint32_t usual, uint32_t other, bool is_tame) {
    uint8_t reg = PICK(pointers);
    uint32_t start = here();
    put_set(RDI, other);
    put_set(reg, usual);
    put_test(is_tame);
    PUT((SET_IF_ZERO, reg, RDI), reg >= R8 ? 0x44 : 0x40, 0x0f, 0x44,
        (uint8_t)(0xc7 | reg % 8 << 3));
    PUT((NOTHING), 0x39, 0xd3); /* cmp ebx, edx */
    PUT((effect, reg), 0x40 | reg / 8, 0xff, (effect == CALL_THROUGH ? 0xd0 : 0xe0) | reg % 8);
    return start;
}

static void put_statement(unsigned callees, bool is_tame) {
    uint32_t choice = random_below(&seed, 12), place = 0, count = 1 + random_below(&seed, 3);
    uint32_t callee = callees ? functions[random_below(&seed, callees)] : 0;
    if (choice < 2 && callee) {
        place = here();
        PUT((CALL), 0xe8, WORD(0));
        aim(place, callee);
    } else if (choice == 2 && callee) {
        put_indirect(CALL_THROUGH, callee, functions[0], is_tame);
    } else if (choice == 3) {
        place = put_indirect(JUMP_THROUGH, 0, 0, is_tame);
        aim(place, here());
        put_plain();
        aim(place + instructions[place - CODE].length, here());
    } else if (choice == 4) {
        put_set(R13, 1 + random_below(&seed, random_below(&seed, 4) ? 6 : 150));
        for (place = here(); count > 0; count--)
            put_plain();
        PUT((COUNT_DOWN, R13), 0x41, 0xff, 0xcd);
        aim(put_jump(false), place);
    } else if (choice < 8) {
        put_test(is_tame);
        for (place = put_jump(random_below(&seed, 2)); count > 0; count--)
            put_plain();
        aim(place, here());
    } else {
        put_plain();
    }
}

static void put_function(unsigned number, bool is_tame) {
    unsigned pushes = random_below(&seed, 2) * random_below(&seed, 11);
    functions[number] = CODE + (written += random_below(&seed, 200));
    for (unsigned i = 0; i < pushes; i++)
        PUT((PUSH), 0x50); /* rax */
    for (unsigned left = 1 + random_below(&seed, 3 + 2 * number); left > 0; left--)
        put_statement(number, is_tame);
    for (unsigned i = 0; i < pushes; i++)
        PUT((POP), 0x58);
    PUT((RETURN), 0xc3);
}

static void put_syscall(enum effect effect, uint32_t number, uint32_t first, uint32_t second) {
    put_set(RAX, number);
    put_set(RDI, first);
    put_set(RSI, second);
    PUT((effect), 0x0f, 0x05);
}

/* The handler touches no data, and has no branch. */
static void put_alarms(uint32_t *start) {
    enum { SIGACTION = 13, SIGRETURN = 15, SETITIMER = 38, HAS_RESTORER = 0x04000000 };
    uint64_t handler = here();
    PUT((NOTHING), 0x48, 0x83, 0xc4, 8); /* add rsp, 8 */
    put_syscall(NOTHING, SIGRETURN, 0, 0);
    const uint64_t words[] = {handler, HAS_RESTORER, handler, 0, 0, 200, 0, 200};
    uint32_t action = here();
    memcpy(file + written, words, sizeof words);
    *start = CODE + (written += sizeof words);
    put_set(RDX, 0);
    put_set(R10, 8);
    put_syscall(NOTHING, SIGACTION, SIGALRM, action);
    put_syscall(NOTHING, SETITIMER, 0, action + sizeof words / 2);
}

struct variant {
    bool has_signals, has_threads, is_tame;
};

/* Returns where it starts. The number of rounds is set at `rounds_at`. */
static uint32_t put_program(struct variant variant, uint32_t *rounds_at) {
    enum { SYS_CLONE = 56, SYS_EXIT = 60 };
    written = 256;
    for (unsigned i = 0; i < FUNCTIONS; i++)
        put_function(i, variant.is_tame);
    uint32_t start = here();
    if (variant.has_signals)
        put_alarms(&start);
    put_set(RSP, STACK + STACK_BYTES - random_below(&seed, 64));
    if (variant.has_threads)
        put_syscall(CLONE, SYS_CLONE,
                    CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_FS | CLONE_FILES,
                    STACK + STACK_BYTES / 2);
    for (size_t i = 0; i < sizeof bases; i++)
        put_set(bases[i], DATA + 4096 + random_below(&seed, 1 << 16));
    put_set(RBX, 12345);
    put_set(RDX, 0);
    *rounds_at = here();
    put_set(R12, 0);
    uint32_t round = here();
    for (int i = 0; i < 12; i++)
        put_statement(FUNCTIONS, variant.is_tame);
    PUT((COUNT_DOWN, R12), 0x41, 0xff, 0xcc);
    aim(put_jump(false), round);
    put_syscall(EXIT, SYS_EXIT, 0, 0);
    return start;
}

static void save_program(uint32_t start) {
    const Elf64_Phdr segments[] = {
        {PT_LOAD, PF_R | PF_X, 0, CODE, CODE, CODE_BYTES, CODE_BYTES, 4096},
        {PT_LOAD, PF_R | PF_W, 0, DATA, DATA, 0, DATA_BYTES + STACK_BYTES, 4096},
        {.p_type = PT_GNU_STACK, PF_R | PF_W}};
    const Elf64_Ehdr header = {ELFMAG "\2\1\1",
                               ET_EXEC,
                               EM_X86_64,
                               EV_CURRENT,
                               start,
                               sizeof(Elf64_Ehdr),
                               .e_ehsize = sizeof(Elf64_Ehdr),
                               sizeof *segments,
                               3};
    memcpy(mempcpy(file, &header, sizeof header), segments, sizeof segments);
    remove("program");
    FILE *stream = fopen("program", "we");
    assert_true(stream && fwrite(file, sizeof file, 1, stream) == 1 && fclose(stream) == 0);
    shell_expecting(0, "chmod +x program");
}

/* --- Interpreting it -------------------------------------------------------------------------- */

struct cpu {
    uint32_t pc, registers[REGISTERS], returns[FUNCTIONS];
    size_t depth;
    bool is_zero;
};

static void move_stack(struct cpu *cpu, enum plain_use use) {
    cpu->registers[RSP] -= use == WRITE ? 8 : 0;
    plain_touch(cpu->registers[RSP], 8, use);
    cpu->registers[RSP] += use == READ ? 8 : 0;
}

static void branch(struct cpu *cpu, const struct instruction *at) {
    uint32_t pc = cpu->pc - at->length, target = at->value;
    if (at->effect <= JUMP_UNLESS_ZERO) {
        bool is_taken = cpu->is_zero == (at->effect == JUMP_IF_ZERO);
        plain_conditional(pc, is_taken);
        target = is_taken ? target : cpu->pc;
    }
    if (at->effect == CALL_THROUGH || at->effect == JUMP_THROUGH)
        plain_indirect(pc, target = cpu->registers[at->reg]);
    if (at->effect == CALL || at->effect == CALL_THROUGH) {
        move_stack(cpu, WRITE);
        cpu->returns[cpu->depth++] = cpu->pc;
    } else if (at->effect == RETURN) {
        move_stack(cpu, READ);
        target = cpu->returns[--cpu->depth];
    }
    cpu->pc = target;
}

static void execute(struct cpu *cpu, const struct instruction *at) {
    uint32_t *registers = cpu->registers, *reg = &registers[at->reg];
    if (at->effect == SET)
        *reg = at->value;
    else if (at->effect == SET_IF_ZERO)
        *reg = cpu->is_zero ? registers[at->from] : *reg;
    else if (at->effect == STIR)
        registers[RBX] *= 69069;
    else if (at->effect == INDEX)
        registers[RDX] = registers[RBX] >> at->value;
    else if (at->effect == TEST_BITS)
        cpu->is_zero = !(*reg & at->value);
    else if (at->effect == COUNT_DOWN)
        cpu->is_zero = --*reg == 0;
    else if (at->effect == ACCESS)
        plain_touch(*reg + (at->from == RDX ? registers[RDX] : 0) + at->value, at->bytes, at->use);
    else if (at->effect == PUSH || at->effect == POP)
        move_stack(cpu, at->effect == PUSH ? WRITE : READ);
    else if (at->effect >= JUMP_IF_ZERO && at->effect <= RETURN)
        branch(cpu, at);
}

/* Runs a thread to its end, and returns its instructions. `child` gets any that it starts. */
static uint64_t interpret(struct cpu cpu, struct cpu *child) {
    plain_empty();
    for (uint64_t count = 1;; count++) {
        const struct instruction *at = &instructions[cpu.pc - CODE];
        plain_touch(cpu.pc, at->length, FETCH);
        cpu.pc += at->length;
        execute(&cpu, at);
        if (at->effect == EXIT)
            return count;
        if (at->effect == CLONE)
            *child = (struct cpu){cpu.pc, .registers[RSP] = cpu.registers[RSI]};
    }
}

static uint64_t interpret_all(uint32_t start) {
    struct cpu child = {0};
    plain = (struct plain_counts){0};
    uint64_t count = interpret((struct cpu){.pc = start}, &child);
    return count + (child.pc ? interpret(child, &child) : 0);
}

/* --- Comparing -------------------------------------------------------------------------------- */

/* Each mixture of events has its own mode or its own replay. A handler disturbs only fetches. */
static void compare(uint64_t number, const char *geometry, bool has_signals) {
    const uint64_t *l2 = plain.misses[L2], *llc = plain.misses[LLC];
    const struct figure figures[] = {{"branch-conditional-misses", plain.conditional_misses},
                                     {"branch-indirect-misses", plain.indirect_misses},
                                     {"l1d-read-misses", plain.misses[L1D][READ]},
                                     {"l1d-write-misses", plain.misses[L1D][WRITE]},
                                     {"dtlb-read-misses", plain.misses[TLB][READ]},
                                     {"dtlb-write-misses", plain.misses[TLB][WRITE]},
                                     {"l1i-misses", plain.misses[L1I][FETCH]},
                                     {"l2-read-misses", l2[READ] + l2[FETCH]},
                                     {"llc-misses", llc[READ] + llc[WRITE] + llc[FETCH]},
                                     {"l1d-straddles", plain.straddles}};
    static const struct {
        size_t first, end;
    } mixtures[] = {{0, 2}, {2, 4}, {6, 7}, {2, 9}, {0, 10}};
    for (size_t i = 0; i < sizeof mixtures / sizeof *mixtures; i++) {
        char events[256] = "instructions";
        for (size_t k = mixtures[i].first, used = strlen(events); k < mixtures[i].end; k++)
            used += (size_t)snprintf(events + used, sizeof events - used, ",%s", figures[k].event);
        shell_expecting(
            0, "tallyho stat --translate always -o r.json --cache-model %s -e %s ./program",
            geometry, events);
        json_t *result = load_result("r.json");
        for (size_t k = mixtures[i].first; k < mixtures[i].end; k++) {
            double value = number_atf(result, "counts/%s/value", figures[k].event);
            if (value != (double)figures[k].value && !(has_signals && k >= 6 && k < 9))
                fail_msg("seed %lu: %.0f %s, not %lu, among %s in %s", number, value,
                         figures[k].event, figures[k].value, events, geometry);
        }
    }
}

static void check_seed(uint64_t number) {
    enum { INSTRUCTIONS = 3000000, TRIAL_ROUNDS = 16 };
    struct variant variant = {number % 2, number % 3 == 0, number % 4 >= 2};
    char geometry[128];
    uint32_t rounds_at = 0;
    seed = number;
    plain_choose_geometry(&seed, geometry, sizeof geometry);
    uint32_t start = put_program(variant, &rounds_at);
    aim(rounds_at, TRIAL_ROUNDS);
    aim(rounds_at, (uint32_t)(1 + (uint64_t)INSTRUCTIONS * TRIAL_ROUNDS / interpret_all(start)));
    interpret_all(start);
    save_program(start);
    compare(number, geometry, variant.has_signals);
}

TEST(hot_programs_match_the_plain_models) {
    need_translated_commands();
    for (uint64_t number = first_seed; number < first_seed + seed_count; number++)
        check_seed(number);
}

/* A call is reached first by a jump, so that it is fetched, and then from a read in its line, so
 * that it is not. This time its push faults, and the read must still count. */
TEST(a_signal_at_a_call_takes_back_only_what_the_call_has_logged) {
    enum { START = CODE + 256, READING = START + 32, CALLING = READING + 7 };
    need_translated_commands();
    written = START - CODE;
    put_set(RSP, STACK + STACK_BYTES);
    put_set(RAX, CALLING);
    PUT((NOTHING), 0xff, 0xe0); /* jmp rax */
    written = READING - CODE;
    PUT((NOTHING), 0x8b, 0x04, 0x25, WORD(DATA)); /* mov eax, [DATA] */
    PUT((NOTHING), 0xe8, WORD(0));                /* call the next */
    put_set(RSP, STACK + STACK_BYTES + 8);        /* the signal has room below */
    put_set(RAX, READING);
    PUT((NOTHING), 0xff, 0xe0);
    save_program(START);
    shell_expecting(128 + SIGSEGV, "ulimit -c 0; tallyho stat --translate always -o r.json "
                                   "-e l1d-read-misses,l1i-misses ./program");
    assert_int_equal(number_atf(load_result("r.json"), "counts/l1d-read-misses/value"), 1);
}

int main(int argc, char **argv) {
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hot_programs_match_the_plain_models),
        cmocka_unit_test(a_signal_at_a_call_takes_back_only_what_the_call_has_logged),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
