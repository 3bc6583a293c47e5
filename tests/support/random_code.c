#include "support/random_code.h"

#include "support/testing.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#ifdef __x86_64__
/* rsp is the stack, r15 points at the data, and r14 counts the turns of loops. */
enum { RCX = 1, RSP = 4, RSI = 6, RDI = 7, R14 = 14, FAR_BYTES = 0x7ff00000, POINTER_AT = 2048 };

struct writer {
    struct random_code *program;
    uint8_t *at;
    uint64_t seed;
};

static unsigned below(struct writer *writer, unsigned limit) {
    return random_below(&writer->seed, limit);
}

static void put(struct writer *writer, const int *bytes, size_t count) {
    writer->program->starts_instruction[writer->at - writer->program->code] = true;
    for (size_t i = 0; i < count; i++)
        *writer->at++ = (uint8_t)bytes[i];
}

#define PUT(writer, ...)                                                                           \
    put(writer, (const int[]){__VA_ARGS__}, sizeof((const int[]){__VA_ARGS__}) / sizeof(int))

/* Points the 32-bit offset that ends at `end`. */
static void aim(uint8_t *end, const uint8_t *target) {
    int32_t offset = (int32_t)(target - end);
    memcpy(end - sizeof offset, &offset, sizeof offset);
}

static int any_register(struct writer *writer) {
    int reg = (int)below(writer, R14 - 1);
    return reg + (reg >= RSP);
}

static int rex(struct writer *writer, int reg, int other) {
    return 0x40 | (int)below(writer, 2) << 3 | (reg >> 3) << 2 | other >> 3;
}

/* add, or, adc, sbb, and, sub, xor, cmp or mov, in either direction. */
static int any_opcode(struct writer *writer) {
    unsigned operation = below(writer, 11);
    return (int)((operation < 8 ? 8 * operation : 0x88) + 1 + 2 * below(writer, 2));
}

static void put_plain(struct writer *writer) {
    int reg = any_register(writer), other = any_register(writer), fields = (reg & 7) << 3;
    switch (below(writer, 8)) {
    case 0: /* inc or dec */
        PUT(writer, rex(writer, 0, other), 0xff, 0xc0 | (int)below(writer, 2) << 3 | (other & 7));
        break;
    case 1: /* cmovCC */
        PUT(writer, rex(writer, reg, other), 0x0f, 0x40 + (int)below(writer, 16),
            0xc0 | fields | (other & 7));
        break;
    case 2: /* [r15 + offset] */
        PUT(writer, rex(writer, reg, 15), any_opcode(writer), 0x47 | fields,
            (int)below(writer, 120));
        break;
    case 3: /* [rip + offset], or lea of that, with a base bit in the prefix that means nothing */
        PUT(writer, rex(writer, reg, other), below(writer, 3) ? any_opcode(writer) : 0x8d,
            5 | fields, 0, 0, 0, 0);
        aim(writer->at, writer->program->data + below(writer, RANDOM_DATA_BYTES - 8));
        break;
    case 4: /* the red zone is the program's too: store there, and load it back */
        PUT(writer, 0x48 | (reg >> 3) << 2, 0x89, 0x44 | fields, 0x24, -8);
        PUT(writer, 0x0f, 0x80 + (int)below(writer, 16), 0, 0, 0, 0);
        PUT(writer, 0x48 | (other >> 3) << 2, 0x8b, 0x44 | (other & 7) << 3, 0x24, -8);
        break;
    default:
        PUT(writer, rex(writer, reg, other), any_opcode(writer), 0xc0 | fields | (other & 7));
    }
}

static void put_string(struct writer *writer) {
    PUT(writer, 0xb8 + RCX, (int)below(writer, 200), 0, 0, 0);
    PUT(writer, 0x49, 0x8d, 0x47 | RSI << 3, (int)below(writer, 100));
    PUT(writer, 0x49, 0x8d, 0x47 | RDI << 3, (int)below(writer, 100));
    PUT(writer, 0xf3, below(writer, 2) ? 0xa4 : 0xa7); /* rep movsb, or repe cmpsd */
}

/* As in a procedure linkage table: perhaps endbr64, and a jump through a pointer. */
static uint8_t *put_linkage(struct writer *writer, const uint8_t *function) {
    uint8_t *entry = writer->at;
    if (below(writer, 2))
        PUT(writer, 0xf3, 0x0f, 0x1e, 0xfa);
    PUT(writer, 0xff, 0x25, 0, 0, 0, 0);
    writer->at = mempcpy(writer->at, &function, sizeof function);
    return entry;
}

static void put_sequence(struct writer *writer, int depth);

/* jmp over a function, and then a call of it: direct, or through a register. */
static void put_call(struct writer *writer, int depth) {
    PUT(writer, 0xe9, 0, 0, 0, 0);
    uint8_t *function = writer->at;
    put_sequence(writer, depth);
    bool pops = below(writer, 4) == 0;
    if (pops)
        PUT(writer, 0xc2, 8, 0);
    else
        PUT(writer, 0xc3);
    uint8_t *after_jump = function;
    if (below(writer, 3) == 0)
        function = put_linkage(writer, function);
    aim(after_jump, writer->at);
    if (pops)
        PUT(writer, 0x50);
    int reg = any_register(writer);
    bool is_direct = below(writer, 2);
    if (is_direct)
        PUT(writer, 0xe8, 0, 0, 0, 0);
    else
        PUT(writer, 0x48 | (reg >> 3) << 2, 0x8d, 5 | (reg & 7) << 3, 0, 0, 0, 0);
    aim(writer->at, function);
    if (!is_direct)
        PUT(writer, 0x40 | reg >> 3, 0xff, 0xd0 | (reg & 7));
}

static void put_loop(struct writer *writer, int depth) {
    PUT(writer, 0x41, 0x56); /* push r14 */
    PUT(writer, 0x41, 0xbe, 1 + (int)below(writer, 9), 0, 0, 0);
    uint8_t *top = writer->at;
    put_sequence(writer, depth);
    PUT(writer, 0x41, 0xff, 0xce); /* dec r14d */
    PUT(writer, 0x0f, 0x85, 0, 0, 0, 0);
    aim(writer->at, top);
    PUT(writer, 0x41, 0x5e);
}

/* A conditional jump, or one through a register, over some code. */
static void put_skip(struct writer *writer, int depth) {
    int reg = any_register(writer);
    bool is_indirect = below(writer, 4) == 0;
    if (is_indirect)
        PUT(writer, 0x48 | (reg >> 3) << 2, 0x8d, 5 | (reg & 7) << 3, 0, 0, 0, 0);
    else
        PUT(writer, 0x0f, 0x80 + (int)below(writer, 16), 0, 0, 0, 0);
    uint8_t *end = writer->at;
    if (is_indirect)
        PUT(writer, 0x40 | reg >> 3, 0xff, 0xe0 | (reg & 7));
    put_sequence(writer, depth);
    aim(end, writer->at);
}

/* They write no memory, and neither this register nor the stack pointer. */
static void put_harmless(struct writer *writer, int kept) {
    for (unsigned count = below(writer, 3); count > 0; count--) {
        int reg = any_register(writer), other = any_register(writer);
        if (reg != kept && other != kept)
            PUT(writer, rex(writer, reg, other), any_opcode(writer),
                0xc0 | (reg & 7) << 3 | (other & 7));
        if (below(writer, 4) == 0)
            PUT(writer, 0x0f, 0x80 + (int)below(writer, 16), 2, 0, 0, 0), PUT(writer, 0x66, 0x90);
    }
}

/* Returns the end of its offset. */
static uint8_t *put_address(struct writer *writer, int reg) {
    PUT(writer, 0x48 | (reg >> 3) << 2, 0x8d, 5 | (reg & 7) << 3, 0, 0, 0, 0);
    return writer->at;
}

/* It may have a frame. It may also return past the two bytes after its call, or by a jump. */
static uint8_t *put_unruly_function(struct writer *writer, int depth) {
    uint8_t *function = writer->at;
    int saved = any_register(writer), frame = (int)below(writer, 3) * 80;
    bool saves = below(writer, 2);
    if (below(writer, 3) == 0) {
        PUT(writer, 0x0f, 0x80 + (int)below(writer, 16), 5, 0, 0, 0);
        PUT(writer, 0x48, 0x83, 0x04, 0x24, 2); /* add qword [rsp], 2 */
    }
    if (saves)
        PUT(writer, 0x40 | saved >> 3, 0x50 | (saved & 7));
    PUT(writer, 0x48, 0x8d, 0xa4, 0x24, -frame, -(frame > 0), -(frame > 0), -(frame > 0));
    put_sequence(writer, depth);
    PUT(writer, 0x48, 0x81, 0xc4, frame, 0, 0, 0); /* add rsp */
    if (saves && saved < 8)
        PUT(writer, 0x58 | saved);
    else if (saves)
        PUT(writer, 0x41, 0x58 | (saved & 7));
    if (below(writer, 2))
        put_harmless(writer, RSP);
    if (below(writer, 8))
        PUT(writer, 0xc3);
    else
        PUT(writer, 0x59), PUT(writer, 0xff, 0xe0 | RCX);
    return function;
}

/* A call or a jump to the address in a register: by that, by memory, or by a linkage table. */
static void put_indirect(struct writer *writer, int reg, bool is_call, const uint8_t *linkage) {
    int high = 0x48 | (reg >> 3) << 2, kind = is_call ? 0x10 : 0x20;
    unsigned form = below(writer, 4);
    if (form == 0)
        PUT(writer, high, 0x89, 0x44 | (reg & 7) << 3, 0x24, -16);
    if (form == 1) {
        PUT(writer, high, 0x89, 5 | (reg & 7) << 3, 0, 0, 0, 0);
        aim(writer->at, writer->program->data + POINTER_AT);
    }
    put_harmless(writer, reg);
    if (form == 0) {
        PUT(writer, 0xff, 0x44 | kind, 0x24, -16);
    } else if (form == 1) {
        PUT(writer, is_call ? 0xe8 : 0xe9, 0, 0, 0, 0);
        aim(writer->at, linkage);
    } else {
        PUT(writer, 0x40 | reg >> 3, 0xff, 0xc0 | kind | (reg & 7));
    }
}

/* Calls one of some functions, or jumps to one of some cases, once or twice. */
static void put_choice(struct writer *writer, int depth) {
    uint8_t *targets[5] = {0}, *after_cases[5] = {0};
    unsigned count = 1 + below(writer, 5);
    bool is_call = below(writer, 3);
    PUT(writer, 0xe9, 0, 0, 0, 0);
    uint8_t *linkage = writer->at;
    PUT(writer, 0xff, 0x25, 0, 0, 0, 0);
    aim(writer->at, writer->program->data + POINTER_AT);
    for (unsigned i = 0; i < count && is_call; i++)
        targets[i] = put_unruly_function(writer, i ? 0 : depth);
    for (unsigned i = 0; i < count && !is_call; i++) {
        targets[i] = writer->at;
        put_sequence(writer, i ? 0 : depth);
        PUT(writer, 0xe9, 0, 0, 0, 0);
        after_cases[i] = writer->at;
    }
    aim(linkage, writer->at);
    for (unsigned times = 1 + (is_call && below(writer, 2)); times > 0; times--) {
        int reg = any_register(writer), other = reg == RDI ? RSI : RDI;
        aim(put_address(writer, reg), targets[0]);
        for (unsigned i = 1; i < count; i++) {
            aim(put_address(writer, other), targets[i]);
            PUT(writer, 0x48 | (reg >> 3) << 2, 0x0f, 0x40 + (int)below(writer, 16),
                0xc0 | (reg & 7) << 3 | other);
        }
        put_indirect(writer, reg, is_call, linkage);
        PUT(writer, 0x11, 0xc3); /* adc ebx, eax */
    }
    for (unsigned i = 0; i < count && !is_call; i++)
        aim(after_cases[i], writer->at);
}

static void put_sequence(struct writer *writer, int depth) {
    for (unsigned count = below(writer, depth == 3 ? 40 : 6) + 1; count > 0; count--) {
        bool has_room = writer->at - writer->program->code < RANDOM_CODE_BYTES - 2048;
        unsigned choice = depth > 0 && has_room ? below(writer, 12) : 11;
        if (writer->program->is_unruly && choice % 4 == 2)
            put_choice(writer, depth - 1);
        else if (choice < 2)
            put_skip(writer, depth - 1);
        else if (choice < 4)
            put_call(writer, depth - 1);
        else if (choice == 4)
            put_loop(writer, depth - 1);
        else if (choice == 5)
            put_string(writer);
        else
            put_plain(writer);
    }
}

/* Copying it is quick, so that most signals find a run in the random code itself. */
static uint8_t first_data[RANDOM_DATA_BYTES];

void random_code_write(struct random_code *program, uint64_t seed) {
    enum { PAGE_BYTES = 4096, NEAR_END = 200 };
    memset(program->starts_instruction, 0, sizeof program->starts_instruction);
    struct writer writer = {program, program->code, seed};
    if (below(&writer, 2)) {
        PUT(&writer, 0xe9, 0, 0, 0, 0);
        uint8_t *start = program->code + PAGE_BYTES - below(&writer, NEAR_END);
        aim(writer.at, start);
        writer.at = start;
    }
    put_sequence(&writer, 3);
    PUT(&writer, 0xc3);
}

void random_code_make(struct random_code *program, uint64_t seed, bool is_writable,
                      bool has_far_data) {
    size_t gap = has_far_data ? FAR_BYTES : RANDOM_CODE_BYTES;
    uint8_t *code = mmap(NULL, gap + RANDOM_DATA_BYTES, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!code || code == MAP_FAILED)
        abort();
    *program = (struct random_code){.code = code, .data = code + gap};
    mprotect(code, RANDOM_CODE_BYTES, PROT_READ | PROT_WRITE);
    mprotect(program->data, RANDOM_DATA_BYTES, PROT_READ | PROT_WRITE);
    for (size_t i = 0; i < RANDOM_DATA_BYTES; i++)
        first_data[i] = (uint8_t)(i / 64 * 37);
    random_code_write(program, seed);
    mprotect(code, RANDOM_CODE_BYTES, PROT_READ | PROT_EXEC | (is_writable ? PROT_WRITE : 0));
}

void random_code_free(struct random_code *program) {
    munmap(program->code, (size_t)(program->data - program->code) + RANDOM_DATA_BYTES);
}

void run_from_state(struct machine_state *state, const void *code);
__asm__(
    ".text\n.intel_syntax noprefix\n"
    ".macro each_register before\n"
    "  .set number, 0\n"
    "  .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n"
    "    .if number != 4 && number != 14\n"
    "      .if \\before\n mov \\name, [r14 + 8 * number]\n"
    "      .else\n mov [r14 + 8 * number], \\name\n .endif\n"
    "    .endif\n"
    "    .set number, number + 1\n"
    "  .endr\n"
    ".endm\n"
    "run_from_state:\n"
    "  .irp name, rbx, rbp, r12, r13, r14, r15\n push \\name\n .endr\n"
    "  mov rax, rsp\n and rsp, -256\n push rax\n push rsi\n" /* for the flags of `add rsp` */
    "  mov r14, rdi\n each_register 1\n push qword ptr [r14 + 128]\n popfq\n"
    "  call qword ptr [rsp]\n"
    "  pushfq\n pop qword ptr [r14 + 128]\n push 0\n popfq\n each_register 0\n"
    "  mov rsp, [rsp + 8]\n"
    "  .irp name, r15, r14, r13, r12, rbp, rbx\n pop \\name\n .endr\n"
    "  ret\n.att_syntax\n");

void random_code_run(const struct random_code *program, bool is_stepped,
                     struct machine_state *state) {
    enum { TRAP_FLAG = 1 << 8 };
    memcpy(program->data, first_data, RANDOM_DATA_BYTES);
    for (uint64_t i = 0; i < 16; i++)
        state->registers[i] = (i + program->start) * (i + program->start) * 0x0123456789abcdef;
    state->registers[15] = (uint64_t)program->data;
    state->flags = is_stepped ? TRAP_FLAG : 0;
    run_from_state(state, program->code);
    state->flags &= ~(uint64_t)TRAP_FLAG;
    memcpy(state->data, program->data, RANDOM_DATA_BYTES);
}

static const struct random_code *stepped;
static volatile uint64_t steps;

/* Each element of a repeated instruction traps at the same place. */
static void on_step(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)info;
    static greg_t last;
    greg_t pc = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    steps += (uint64_t)pc - (uint64_t)stepped->code < RANDOM_CODE_BYTES && pc != last;
    last = pc;
}

void random_code_count_steps(const struct random_code *program) {
    stepped = program;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
}

uint64_t random_code_steps(void) {
    return steps;
}

void random_code_set_alarms(long interval_us) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, interval_us}, {0, interval_us}}, NULL);
}
#endif
