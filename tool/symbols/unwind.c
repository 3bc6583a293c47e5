#include "symbols/unwind.h"

#include "base/text.h"
#include "symbols/assembly.h"
#include "symbols/image.h"
#include "symbols/lookup.h"
#include "symbols/registry.h"

#include <signal.h>

/* ---- Calls in machine code ----
 * What machine code tells about calls, for where there are no unwinding tables. */

enum th_call { CALL_NONE, CALL_INDIRECT, CALL_DIRECT };

/* The length of `call *operand`, by its ModRM and SIB bytes; or 0 for another instruction. */
static size_t indirect_call_length(const uint8_t *code) {
    unsigned mode = code[1] >> 6, base = code[1] & 7;
    if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
        return 0;
    bool has_sib = mode != 3 && base == 4;
    bool is_absolute = mode == 0 && (has_sib ? code[2] & 7 : base) == 5;
    return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

static enum th_call x86_call_before(const struct th_image *image, uint64_t address,
                                    uint64_t *target) {
    enum { LONGEST = 7, DIRECT_BYTES = 5, DIRECT = 0xe8 };
    uint8_t code[LONGEST + 1] = {0};
    if (th_image_read_code(image, address - LONGEST, code, LONGEST) != LONGEST)
        return CALL_NONE;
    *target = address + (int32_t)th_image_code_word(image, address - 4);
    if (code[LONGEST - DIRECT_BYTES] == DIRECT && th_image_has_code(image, *target))
        return CALL_DIRECT;
    for (size_t length = 2; length <= LONGEST; length++)
        if (indirect_call_length(code + LONGEST - length) == length)
            return CALL_INDIRECT;
    return CALL_NONE;
}

static enum th_call arm64_call_before(const struct th_image *image, uint64_t address,
                                      uint64_t *target) {
    const uint32_t bl = 0x94000000, bl_mask = 0xfc000000;
    const uint32_t blr = 0xd63f0000, blr_mask = 0xfefff000; /* and those that authenticate */
    uint32_t word = address % 4 ? 0 : th_image_code_word(image, address - 4);
    uint64_t sign = 1 << 25;
    *target = address - 4 + 4 * (((word & ~bl_mask) ^ sign) - sign);
    return (word & bl_mask) == bl     ? CALL_DIRECT
           : (word & blr_mask) == blr ? CALL_INDIRECT
                                      : CALL_NONE;
}

/* The call instruction that ends just before `address`. A direct one sets `target`. */
static enum th_call call_before(const struct th_image *image, uint64_t address, uint64_t *target) {
    return image->header.e_machine == EM_AARCH64 ? arm64_call_before(image, address, target)
                                                 : x86_call_before(image, address, target);
}

/* Whether the address is in the code that returns from a signal handler on arm64.
 *     mov x8, #SYS_rt_sigreturn
 *     svc #0
 */
static bool is_signal_return_code(const struct th_image *image, uint64_t address) {
    const uint32_t mov = 0xd2801168, svc = 0xd4000001;
    if (image->header.e_machine != EM_AARCH64)
        return false;
    uint64_t start = th_image_code_word(image, address) == svc ? address - 4 : address;
    return th_image_code_word(image, start) == mov && th_image_code_word(image, start + 4) == svc;
}

/* ---- Unwinding ----
 * A step from a frame to its caller follows the unwinding tables. Where there are none it follows
 * the frame pointer, but only if the result looks like a call. */

enum step { STEP_TAKEN, STEP_OUTERMOST, STEP_FAILED };

/* The dynamic loader's entry code has no tables, and is at most this long. */
enum { ENTRY_CODE_BYTES = 128 };

struct walk {
    struct th_space *space;
    struct th_modules *modules;
    const struct th_stack_copy *copy;
    struct th_registers now;
};

static struct th_module *module_of(const struct walk *walk, struct th_place place) {
    return walk->modules->all[place.module];
}

static bool lacks_tables(struct walk *walk, struct th_place place) {
    const struct th_rule *rule =
        th_rules_find(&walk->modules->rules, module_of(walk, place)->image, place);
    return rule && th_rule_kind(rule) == RULE_NONE;
}

/* The tables of the vDSO on arm64 do not describe the kernel's signal frame. */
static bool is_signal_return(const struct walk *walk) {
    if (OWN_MACHINE != (int)EM_AARCH64)
        return false;
    struct th_place place = th_space_place(walk->space, walk->now.pc);
    const struct th_module *module = module_of(walk, place);
    return module->kind == MODULE_VDSO && module->image &&
           is_signal_return_code(module->image, place.address);
}

static bool step_by_signal_frame(const struct walk *walk, struct th_registers *caller) {
#if defined(__aarch64__)
    uint64_t at, value;
    if (!th_register_get(&walk->now, REGISTER_SP, &at))
        return false;
    at += sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs); /* x0 to x30, sp, pc */
    *caller = (struct th_registers){.is_interrupted = true};
    for (unsigned i = 0; i < REGISTER_COUNT && th_stack_word(walk->copy, at + 8 * i, &value); i++)
        th_register_set(caller, i, value);
    return th_stack_word(walk->copy, at + 8 * REGISTER_COUNT, &caller->pc);
#else
    (void)walk, (void)caller;
    return false;
#endif
}

/* Most linkers give their stubs no tables. All is still as the call left it. */
static bool step_from_stub(const struct walk *walk, struct th_registers *caller) {
    *caller = walk->now;
    caller->is_interrupted = false;
    caller->known &= PRESERVED_REGISTERS | UINT64_C(1) << REGISTER_SP;
    if (OWN_MACHINE == (int)EM_AARCH64)
        return th_register_get(&walk->now, REGISTER_RETURN, &caller->pc);
    caller->values[REGISTER_SP] += sizeof caller->pc;
    return th_stack_word(walk->copy, walk->now.values[REGISTER_SP], &caller->pc);
}

/* Code that keeps no frame pointer leaves there either data, or the record of one of its callers.
 * The first fails to look like a call. The second shows as a call to a function that has tables,
 * which is not the one that we are in. */
static bool could_have_called(struct walk *walk, const struct th_registers *caller,
                              uint64_t record) {
    struct th_place place = th_space_place(walk->space, caller->pc - 1);
    struct th_module *module = module_of(walk, place);
    if (module->kind == MODULE_ANONYMOUS)
        return caller->values[REGISTER_FP] > record;
    if (!module->image || !th_image_is_intact(module->image))
        return false;
    enum th_call call = call_before(module->image, place.address + 1, &place.address);
    return call == CALL_INDIRECT || (call == CALL_DIRECT && lacks_tables(walk, place));
}

static bool step_by_frame_pointer(struct walk *walk, struct th_registers *caller) {
    uint64_t record, outer;
    if (!th_register_get(&walk->now, REGISTER_FP, &record) || record % sizeof record ||
        record < walk->now.values[REGISTER_SP])
        return false;
    *caller = (struct th_registers){0};
    if (!th_stack_word(walk->copy, record, &outer) ||
        !th_stack_word(walk->copy, record + sizeof record, &caller->pc))
        return false;
    caller->pc &= CODE_ADDRESS_BITS;
    th_register_set(caller, REGISTER_FP, outer);
    /* On arm64 the record may be anywhere in the frame, so this is only a lower bound. */
    caller->values[REGISTER_SP] = record + 2 * sizeof record;
    if (OWN_MACHINE == (int)EM_X86_64)
        caller->known |= UINT64_C(1) << REGISTER_SP;
    return could_have_called(walk, caller, record);
}

/* With -X perf, CPython calls each function through a trampoline of its own. On x86-64 that takes
 * one word of the stack, where only some versions keep the frame pointer, and changes no other
 * register. Few compilers' code calls a file's with so small a frame, so the name is seldom sought.
 *     sub $8, %rsp     or    push %rbp; mov %rsp, %rbp
 *     call *%rcx
 */
static bool step_from_trampoline(const struct walk *walk, struct th_place place,
                                 struct th_registers *caller) {
    uint64_t top = walk->now.values[REGISTER_SP];
    struct th_symbol symbol;
    *caller = walk->now;
    if (OWN_MACHINE != (int)EM_X86_64 || walk->now.is_interrupted ||
        !th_stack_word(walk->copy, top + sizeof top, &caller->pc) ||
        !th_space_has_code(walk->space, caller->pc) ||
        th_space_is_generated(walk->space, caller->pc) ||
        !th_symbol_at(walk->modules, place, &symbol) || !th_starts_with(symbol.name, "py::"))
        return false;
    caller->values[REGISTER_SP] = top + 2 * sizeof top;
    return walk->now.values[REGISTER_FP] != top ||
           th_stack_word(walk->copy, top, &caller->values[REGISTER_FP]);
}

static enum step taken_if(bool is_taken) {
    return is_taken ? STEP_TAKEN : STEP_FAILED;
}

static enum step step_without_tables(struct walk *walk, struct th_place place,
                                     struct th_registers *caller) {
    struct th_image *image = module_of(walk, place)->image;
    struct th_stub stub;
    if (walk->now.is_interrupted && th_image_is_intact(image) &&
        th_stub_at(image, place.address, &stub))
        return taken_if(place.address <= stub.jump && step_from_stub(walk, caller));
    struct th_place entry = {place.module, image->header.e_entry};
    if (place.address - entry.address < ENTRY_CODE_BYTES && !walk->now.values[REGISTER_FP] &&
        lacks_tables(walk, entry))
        return STEP_OUTERMOST;
    return taken_if(step_by_frame_pointer(walk, caller));
}

/* makecontext() has a coroutine return to the start of a function, which has not called it. */
static bool is_end_of_coroutine(struct walk *walk, struct th_place *place) {
    struct th_place next = {place->module, place->address + 1};
    struct th_symbol symbol;
    if (walk->now.is_interrupted || lacks_tables(walk, next))
        return false;
    th_symbol_at(walk->modules, next, &symbol);
    if (symbol.start != next.address || symbol.bytes == 0 ||
        th_symbol_at(walk->modules, *place, &symbol))
        return false;
    *place = next;
    return true;
}

/* The bytes that an x86-64 function's prologue puts below its frame pointer. It may take more
 * later, as for alloca().
 *     push %rbp; mov %rsp,%rbp; push %r12; push %rbx; sub $0x40,%rsp
 */
static uint64_t least_frame_bytes(const struct th_image *image, uint64_t at, uint64_t end) {
    uint64_t bytes = 0;
    struct th_flow flow = {.kind = FLOW_PLAIN};
    for (uint8_t code[16]; at < end && flow.kind <= FLOW_NOP; at += flow.length) {
        size_t length = th_image_read_code(image, at, code, sizeof code);
        if (!th_assembly_flow(EM_X86_64, code, length, at, &flow) || code[0] == 0xe8)
            break;
        if (code[0] == 0x53 || (code[0] == 0x41 && (code[1] & 0xfc) == 0x54))
            bytes += sizeof(uint64_t);
        else if (memcmp(code, "\x48\x83\xec", 3) == 0 && code[3] < 0x80)
            return bytes + code[3];
        else if (memcmp(code, "\x48\x83\xc4\x80", 4) == 0) /* add $-128,%rsp */
            return bytes + 128;
        else if (memcmp(code, "\x48\x81\xec", 3) == 0)
            return bytes + th_image_code_word(image, at + 3);
    }
    return bytes;
}

/* Whether the code may align the stack pointer, move it by a register, or probe a large frame page
 * by page. Bytes that only look like these do no harm.
 *     and $-32,%rsp    sub %rax,%rsp    mov %rax,%rsp    sub $0x1000,%rsp
 */
static bool may_grow_frame(const struct th_image *image, uint64_t start, uint64_t end) {
    uint8_t code[16 << 10];
    size_t length = th_image_read_code(image, start, code, MIN(end - start, sizeof code));
    for (const uint8_t *at = code; at + 3 <= code + length; at++)
        if ((at[0] & 0xfb) == 0x48 &&
            (((at[1] & 0xfd) == 0x81 && at[2] == 0xe4) ||
             ((at[1] == 0x29 || at[1] == 0x89) && (at[2] & 0xc7) == 0xc4)))
            return true;
    return length < end - start || memmem(code, length, "\x48\x81\xec\x00\x10\x00\x00", 7);
}

/* Earlier calls leave return addresses in a frame's unused bytes. So unless the record is where it
 * `is_expected`, its call must name the function, or that function's stub. */
static bool is_call_of(struct walk *walk, uint64_t return_address, const struct th_symbol *function,
                       bool is_expected) {
    if (!th_space_has_code(walk->space, return_address - 1))
        return false;
    struct th_place place = th_space_place(walk->space, return_address - 1);
    struct th_image *image = module_of(walk, place)->image;
    if (is_expected || !image || !th_image_is_intact(image) ||
        call_before(image, place.address + 1, &place.address) != CALL_DIRECT)
        return is_expected;
    if (place.module == function->module && place.address == function->start)
        return true;
    struct th_symbol stub;
    return function->name && th_symbol_at(walk->modules, place, &stub) &&
           th_starts_with(stub.name, function->name) &&
           strcmp(stub.name + strlen(function->name), "@plt") == 0;
}

/* A waiting thread shows only its stack pointer. So if a function's rule needs the frame pointer,
 * and no callee has saved that, we search its frame for the record that it points to. */
static bool step_by_search(struct walk *walk, struct th_place place, struct th_registers *caller) {
    struct th_image *image = module_of(walk, place)->image;
    struct th_registers now = walk->now;
    uint64_t record, return_address;
    struct th_symbol symbol;
    if (OWN_MACHINE != (int)EM_X86_64 || !walk->copy->unknown ||
        th_register_get(&now, REGISTER_FP, &record))
        return false;
    th_symbol_at(walk->modules, place, &symbol);
    bool is_fixed = symbol.bytes > 0 && !may_grow_frame(image, symbol.start, place.address);
    uint64_t least =
        now.values[REGISTER_SP] + least_frame_bytes(image, symbol.start, place.address);
    for (record = least; th_stack_word(walk->copy, record + sizeof record, &return_address);
         record += sizeof record)
        if (is_call_of(walk, return_address, &symbol, is_fixed && record == least)) {
            const struct th_rule *rule = th_rules_find(&walk->modules->rules, image, place);
            th_register_set(&now, REGISTER_FP, record);
            return rule && th_rule_apply(rule, walk->copy, &now, caller);
        }
    return false;
}

/* Also gives the frame's own place. The kernel makes a handler return to the start of the code that
 * ends a signal, so no call comes before that. */
static enum step step(struct walk *walk, struct th_place *place, struct th_registers *caller) {
    if (is_signal_return(walk)) {
        *place = th_space_place(walk->space, walk->now.pc);
        return taken_if(step_by_signal_frame(walk, caller));
    }
    *place = th_space_place(walk->space, walk->now.pc - !walk->now.is_interrupted);
    struct th_module *module = module_of(walk, *place);
    if (module->kind == MODULE_ANONYMOUS)
        return taken_if(step_from_trampoline(walk, *place, caller) ||
                        step_by_frame_pointer(walk, caller));
    const struct th_rule *rule =
        module->image ? th_rules_find(&walk->modules->rules, module->image, *place) : NULL;
    if (!rule)
        return STEP_FAILED;
    enum th_rule_kind kind = th_rule_kind(rule);
    if (kind == RULE_NONE)
        return is_end_of_coroutine(walk, place) ? STEP_OUTERMOST
                                                : step_without_tables(walk, *place, caller);
    if (kind == RULE_OUTERMOST)
        return STEP_OUTERMOST;
    if (kind == RULE_SIGNAL)
        place->address += !walk->now.is_interrupted;
    if (!th_rule_apply(rule, walk->copy, &walk->now, caller) &&
        !step_by_search(walk, *place, caller))
        return STEP_FAILED;
    return caller->pc == 0 && kind == RULE_CALL ? STEP_OUTERMOST : STEP_TAKEN;
}

/* The stack grows down, except that a signal may have a stack of its own. Only a function that has
 * made no call can do without a frame. */
static bool is_sound(const struct walk *walk, const struct th_registers *caller) {
    uint64_t inner = walk->now.values[REGISTER_SP], outer = caller->values[REGISTER_SP];
    bool is_bound = !(walk->now.known >> REGISTER_SP & 1);
    return th_space_has_code(walk->space, caller->pc - !caller->is_interrupted) &&
           (outer > inner || caller->is_interrupted ||
            (outer == inner && (walk->now.is_interrupted || is_bound)));
}

static struct walk begin(struct th_space *space, const struct th_stack_copy *copy) {
    struct walk walk = {
        .space = space,
        .modules = th_space_modules(space),
        .copy = copy,
        .now = {.pc = copy->pc, .is_interrupted = true, .known = COPIED_REGISTERS & ~copy->unknown},
    };
    memcpy(walk.now.values, copy->registers, sizeof walk.now.values);
    return walk;
}

/* Gives the place of the frame that it leaves. */
static enum step move_to_caller(struct walk *walk, struct th_place *place) {
    struct th_registers caller;
    enum step outcome = step(walk, place, &caller);
    if (outcome != STEP_TAKEN)
        return outcome;
    if (!is_sound(walk, &caller))
        return STEP_FAILED;
    walk->now = caller;
    return STEP_TAKEN;
}

size_t th_unwind(struct th_space *space, const struct th_stack_copy *copy, struct th_place *frames,
                 size_t room, bool *is_cut) {
    return th_unwind_registers(space, copy, frames, NULL, room, is_cut);
}

size_t th_unwind_registers(struct th_space *space, const struct th_stack_copy *copy,
                           struct th_place *frames, struct th_registers *registers, size_t room,
                           bool *is_cut) {
    struct walk walk = begin(space, copy);
    size_t count = 0;
    enum step outcome = STEP_TAKEN;
    for (; outcome == STEP_TAKEN && count < room; count++) {
        if (registers)
            registers[count] = walk.now;
        outcome = move_to_caller(&walk, &frames[count]);
    }
    *is_cut = outcome != STEP_OUTERMOST;
    return count;
}

size_t th_unwind_raw(struct th_space *space, const struct th_stack_copy *copy,
                     struct th_raw_frame *callers, size_t room, bool *is_cut) {
    struct walk walk = begin(space, copy);
    struct th_place place;
    size_t count = 0;
    enum step outcome = move_to_caller(&walk, &place);
    while (outcome == STEP_TAKEN && count < room) {
        struct th_registers now = walk.now;
        uint64_t address = now.pc - !now.is_interrupted;
        outcome = move_to_caller(&walk, &place);
        if (outcome == STEP_OUTERMOST) /* which may not have made a call */
            address += place.address - th_space_place(space, address).address;
        callers[count++] =
            (struct th_raw_frame){address, now.values[REGISTER_SP], now.is_interrupted};
    }
    *is_cut = outcome != STEP_OUTERMOST;
    return count;
}
