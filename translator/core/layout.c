/* The fixed addresses of a repeatable run.
 *
 * Where the kernel puts things depends on its release, on the lengths of paths, and on address
 * randomisation, which a container may not let us turn off. Nothing has run yet when a program
 * starts, so we move it and its loader, build its stack anew, and tell the kernel where the stack
 * and the heap now are. We then choose the place of each mapping, but only as a hint: should
 * something else be there, the kernel finds another. */
#include "core/layout.h"

#include "core/dispatch.h"
#include "core/mappings.h"
#include "core/randomness.h"
#include "x86/fixed_cpu.h"

#include <linux/prctl.h>
#include <sys/mman.h>

#define STACK_TOP UINT64_C(0x7ffffffff000)
#define PROGRAM_START UINT64_C(0x555555554000)
#define LAYOUT_BOTTOM UINT64_C(0x7e8000000000) /* the thread sanitizer allows no lower */

struct program_segments layout_program;

static uint64_t bytes_of(struct tr_range range) {
    return range.end - range.start;
}

/* --- Placing mappings ------------------------------------------------------------------------- */

/* The free ranges, from the top down. None touches another. */
static struct buffer holes;

static struct tr_range *first_hole(void) {
    return (struct tr_range *)holes.start;
}

static size_t hole_count(void) {
    return holes.used / sizeof(struct tr_range);
}

/* Puts `count` holes in place of those from `first` to `end`. */
static void splice_holes(size_t first, size_t end, const struct tr_range *parts, size_t count) {
    struct tr_range *all = first_hole();
    size_t later = hole_count() - end, to = first + count;
    for (size_t i = 0; to != end && i < later; i++) {
        size_t moved = to < end ? i : later - 1 - i;
        all[to + moved] = all[end + moved];
    }
    memcpy(all + first, parts, count * sizeof *parts);
    holes.used = (to + later) * sizeof *all;
}

static void mark(uint64_t start, uint64_t bytes, bool is_free) {
    struct tr_range range = {MAX(start, LAYOUT_BOTTOM),
                             MIN(start + roundup(bytes, PAGE_BYTES), LAYOUT_TOP)};
    if (range.start >= range.end || !buffer_reserve(&holes, sizeof range))
        return;
    const struct tr_range *all = first_hole();
    size_t first = 0, end, count = 0;
    while (first < hole_count() && all[first].start > range.end)
        first++;
    for (end = first; end < hole_count() && all[end].end >= range.start;)
        end++;
    struct tr_range parts[2], whole = range;
    if (first < end)
        whole =
            (struct tr_range){MIN(all[end - 1].start, range.start), MAX(all[first].end, range.end)};
    if (is_free)
        parts[count++] = whole;
    if (!is_free && whole.end > range.end)
        parts[count++] = (struct tr_range){range.end, whole.end};
    if (!is_free && whole.start < range.start)
        parts[count++] = (struct tr_range){whole.start, range.start};
    splice_holes(first, end, parts, count);
}

/* The highest that is free, or 0. As in the kernel, whole huge pages are aligned. */
static uint64_t take_place(uint64_t bytes) {
    enum { HUGE_PAGE_BYTES = 2 << 20 };
    bytes = roundup(bytes, PAGE_BYTES);
    uint64_t alignment = bytes % HUGE_PAGE_BYTES ? PAGE_BYTES : HUGE_PAGE_BYTES;
    for (const struct tr_range *hole = first_hole(); hole < first_hole() + hole_count(); hole++) {
        uint64_t start = (hole->end - bytes) & -alignment;
        if (bytes > 0 && bytes <= bytes_of(*hole) && start >= hole->start) {
            mark(start, bytes, false);
            return start;
        }
    }
    return 0;
}

/* The program finds its registers as it left them. */
static long call_with(struct thread *thread, const struct syscall *changed) {
    const struct syscall own = syscall_in(&thread->cpu);
    for (size_t i = 0; i < LENGTH(own.args); i++)
        syscall_set_argument(&thread->cpu, i, changed->args[i]);
    long result = memory_call(thread);
    for (size_t i = 0; i < LENGTH(own.args); i++)
        syscall_set_argument(&thread->cpu, i, own.args[i]);
    return result;
}

/* A place that the kernel turned down has something in it, and stays taken. */
static long map(struct thread *thread, struct syscall call) {
    bool is_ours = !call.args[0] && !(call.args[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT |
                                                      MAP_HUGETLB | MAP_GROWSDOWN));
    if (is_ours)
        call.args[0] = take_place(call.args[1]);
    long start = call_with(thread, &call);
    if (!tr_is_error(start))
        mark((uint64_t)start, call.args[1], false);
    else if (is_ours && call.args[0])
        mark(call.args[0], call.args[1], true);
    return start;
}

static bool reserve(uint64_t start, uint64_t bytes) {
    return map_pages(start, bytes, PROT_NONE);
}

/* A move takes no hint, and replaces whatever is in its way, so its place is reserved first. */
static long grow(struct thread *thread, struct syscall call) {
    call.args[3] = 0;
    long start = call_with(thread, &call);
    if (start != -ENOMEM)
        return start;
    call.args[3] = MREMAP_MAYMOVE | MREMAP_FIXED;
    call.args[4] = take_place(call.args[2]);
    if (!call.args[4] || !reserve(call.args[4], call.args[2]))
        return memory_call(thread);
    return call_with(thread, &call);
}

static long remap(struct thread *thread, const struct syscall *call) {
    long start = call->args[3] == MREMAP_MAYMOVE ? grow(thread, *call) : memory_call(thread);
    if (tr_is_error(start))
        return start;
    if (!(call->args[3] & MREMAP_DONTUNMAP))
        mark(call->args[0], call->args[1], true);
    mark((uint64_t)start, call->args[2], false);
    return start;
}

long layout_memory_call(struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    if (call.number == SYS_mmap)
        return map(thread, call);
    if (call.number == SYS_mremap)
        return remap(thread, &call);
    long result = memory_call(thread);
    if (call.number == SYS_munmap && result == 0)
        mark(call.args[0], call.args[1], true);
    return result;
}

/* --- The stack that the kernel made ----------------------------------------------------------- */

enum { AUXILIARY_TYPES = 64, AT_LEAST_SIGNAL_STACK = 51 };

struct first_stack {
    size_t word_count, variable_count;
    char *const *words, *const *variables;
    struct tr_range texts; /* of both */
    uint64_t values[AUXILIARY_TYPES];
};

static void read_stack(struct first_stack *stack, const uint64_t *pointer) {
    *stack = (struct first_stack){.word_count = pointer[0], .words = (char *const *)pointer + 1};
    stack->variables = stack->words + stack->word_count + 1;
    while (stack->variables[stack->variable_count])
        stack->variable_count++;
    for (const Elf64_auxv_t *at = (const void *)(stack->variables + stack->variable_count + 1);
         at->a_type != AT_NULL; at++)
        if (at->a_type < AUXILIARY_TYPES)
            stack->values[at->a_type] = at->a_un.a_val;
    stack->texts.end = stack->values[AT_EXECFN];
    stack->texts.start = stack->word_count       ? (uint64_t)stack->words[0]
                         : stack->variable_count ? (uint64_t)stack->variables[0]
                                                 : stack->texts.end;
}

/* --- Moving the program and its loader -------------------------------------------------------- */

struct module {
    struct tr_range range;
    uint64_t alignment; /* 0 if it cannot move */
    uint64_t shift;     /* to where it is going */
    uint64_t bias;      /* from where it was linked */
};

static struct module module_of(const Elf64_Phdr *segments, size_t count, uint64_t bias) {
    struct module module = {.range.start = UINT64_MAX, .bias = bias};
    for (const Elf64_Phdr *at = segments; at < segments + count; at++) {
        if (at->p_type != PT_LOAD)
            continue;
        module.range.start = MIN(module.range.start, (bias + at->p_vaddr) & -(uint64_t)PAGE_BYTES);
        module.range.end =
            MAX(module.range.end, roundup(bias + at->p_vaddr + at->p_memsz, PAGE_BYTES));
        module.alignment = bias ? MAX(module.alignment, MAX(at->p_align, PAGE_BYTES)) : 0;
    }
    return module;
}

/* Its range is empty if it cannot be told. */
static struct module module_at(uint64_t start) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)start;
    if (!header || !is_readable(start, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        !is_readable(start + header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
        return (struct module){0};
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(start + header->e_phoff);
    uint64_t linked_at = module_of(segments, header->e_phnum, 0).range.start;
    return module_of(segments, header->e_phnum, start - linked_at);
}

static struct module find_program(const uint64_t *values) {
    const Elf64_Phdr *segments = (const Elf64_Phdr *)values[AT_PHDR];
    if (!is_readable(values[AT_PHDR], values[AT_PHNUM] * sizeof *segments))
        return (struct module){0};
    for (size_t i = 0; i < values[AT_PHNUM]; i++)
        if (segments[i].p_type == PT_PHDR)
            return module_of(segments, values[AT_PHNUM], values[AT_PHDR] - segments[i].p_vaddr);
    return module_at(values[AT_PHDR] & -(uint64_t)PAGE_BYTES);
}

/* False if there is something in the way. */
static bool plan_move(struct module *module, uint64_t start) {
    uint64_t shift = module->alignment ? (start & -module->alignment) - module->range.start : 0;
    if (shift && !reserve(module->range.start + shift, bytes_of(module->range)))
        return false;
    if (shift)
        KERNEL(munmap, module->range.start + shift, bytes_of(module->range));
    module->shift = shift;
    return true;
}

/* What the kernel has mapped. A mapping moves alone. */
struct first_mappings {
    size_t count;
    struct tr_range each[32];
    struct tr_range stack;
    bool has_executable_stack;
    uint64_t stack_pointer;
};

static bool is_of_vdso(const struct maps_line *line) {
    const char *name = line->text + line->length - 1;
    while (name[-1] != ' ')
        name--;
    return !line->has_file && name[0] == '[' && name[1] == 'v';
}

static bool list_mapping(const struct maps_line *line, void *user_data) {
    struct first_mappings *mappings = user_data;
    if (is_within(line->range, mappings->stack_pointer)) {
        mappings->stack = line->range;
        mappings->has_executable_stack = line->is_executable;
    } else if (is_of_vdso(line)) {
        KERNEL(munmap, line->range.start, bytes_of(line->range));
    } else if (!is_within((struct tr_range){OWN_RANGE_START, OWN_RANGE_END}, line->range.start) &&
               mappings->count++ < LENGTH(mappings->each)) {
        mappings->each[mappings->count - 1] = line->range;
    }
    return true;
}

static uint64_t moved(const struct module *module, uint64_t address) {
    return is_within(module->range, address) ? address + module->shift : address;
}

static void move_module(const struct module *module, const struct first_mappings *mappings) {
    struct tr_first_code *code = &engine.control->first_code;
    for (size_t i = 0; module->shift && i < mappings->count; i++) {
        struct tr_range part = {MAX(mappings->each[i].start, module->range.start),
                                MIN(mappings->each[i].end, module->range.end)};
        if (part.start < part.end)
            KERNEL(mremap, part.start, bytes_of(part), bytes_of(part),
                   MREMAP_MAYMOVE | MREMAP_FIXED, part.start + module->shift);
    }
    for (struct tr_range *at = code->read_only; at < code->read_only + LENGTH(code->read_only);
         at++)
        if (is_within(module->range, at->start))
            *at = (struct tr_range){at->start + module->shift, at->end + module->shift};
}

/* --- The new stack ---------------------------------------------------------------------------- */

/* These are at its top. The variables' texts end just below, so that they never move. */
struct stack_head {
    uint64_t random[2];
    char platform[16];
    char program[PAGE_BYTES];
};

/* It is built elsewhere, since it may overlap the old one. */
struct new_stack {
    char *draft;
    uint64_t pointer, top;
    struct prctl_mm_map map;
};

static uint64_t *add_auxiliary_vector(uint64_t *at, const uint64_t *values) {
    static const uint8_t types[] = {AT_LEAST_SIGNAL_STACK,
                                    AT_HWCAP,
                                    AT_PAGESZ,
                                    AT_CLKTCK,
                                    AT_PHDR,
                                    AT_PHENT,
                                    AT_PHNUM,
                                    AT_BASE,
                                    AT_FLAGS,
                                    AT_ENTRY,
                                    AT_UID,
                                    AT_EUID,
                                    AT_GID,
                                    AT_EGID,
                                    AT_SECURE,
                                    AT_RANDOM,
                                    AT_HWCAP2,
                                    AT_EXECFN,
                                    AT_PLATFORM,
                                    AT_EXECFD};
    for (size_t i = 0; i < LENGTH(types); i++) {
        if (types[i] != AT_EXECFD || values[AT_EXECFD]) {
            *at++ = types[i];
            *at++ = values[types[i]];
        }
    }
    return at + 2; /* AT_NULL */
}

/* The stack pointer moves only in steps, which few commands are long enough to cause. */
static size_t stack_bytes(const struct first_stack *old) {
    enum { STEP_BYTES = 16 << 10 };
    size_t pointers = old->word_count + old->variable_count + 3 + 2 * (size_t)AUXILIARY_TYPES;
    return roundup(sizeof(struct stack_head) + bytes_of(old->texts) + pointers * sizeof(uint64_t),
                   STEP_BYTES);
}

static void fix_values(uint64_t *values, uint64_t head, const struct module modules[2]) {
    enum { LARGEST_SIGNAL_FRAME = 12 << 10 }; /* with AMX. The kernel's frames stay as they are */
    static const uint8_t addresses[] = {AT_PHDR, AT_BASE, AT_ENTRY};
    for (size_t i = 0; i < LENGTH(addresses); i++)
        values[addresses[i]] = moved(&modules[0], moved(&modules[1], values[addresses[i]]));
    values[AT_LEAST_SIGNAL_STACK] = MAX(values[AT_LEAST_SIGNAL_STACK], LARGEST_SIGNAL_FRAME);
    values[AT_HWCAP] = fixed_cpu_capabilities();
    values[AT_HWCAP2] = 0;
    values[AT_RANDOM] = head + offsetof(struct stack_head, random);
    values[AT_PLATFORM] = head + offsetof(struct stack_head, platform);
    values[AT_EXECFN] = head + offsetof(struct stack_head, program);
}

static void draft_stack(struct new_stack *stack, struct first_stack old,
                        const struct module modules[2], const uint64_t random[2]) {
    size_t bytes = stack_bytes(&old);
    stack->pointer = stack->top - bytes;
    memset(stack->draft, 0, bytes);
    struct stack_head *head = (struct stack_head *)(stack->draft + bytes) - 1;
    const char *program = (const char *)old.values[AT_EXECFN];
    ASSERT(program && old.texts.start);
    *head = (struct stack_head){{random[0], random[1]}, .platform = MACHINE_PLATFORM};
    memcpy(head->program, program, MIN(strlen(program), sizeof head->program - 1));
    memcpy((char *)head - bytes_of(old.texts), (const void *)old.texts.start, bytes_of(old.texts));

    uint64_t texts_end = stack->top - sizeof *head, shift = texts_end - old.texts.end;
    uint64_t *at = (uint64_t *)stack->draft;
    *at++ = old.word_count;
    for (size_t i = 0; i < old.word_count + 1 + old.variable_count + 1; i++)
        *at++ = old.words[i] ? (uint64_t)old.words[i] + shift : 0;
    fix_values(old.values, texts_end, modules);
    size_t vector_bytes = (size_t)(add_auxiliary_vector(at, old.values) - at) * sizeof *at;

    uint64_t between = old.variable_count ? (uint64_t)old.variables[0] + shift : texts_end;
    struct tr_range code = {modules[0].range.start + modules[0].shift,
                            modules[0].range.end + modules[0].shift};
    stack->map = (struct prctl_mm_map){.start_code = code.start,
                                       .end_code = code.end,
                                       .start_data = code.end - 1,
                                       .end_data = code.end - 1,
                                       .start_brk = code.end,
                                       .brk = code.end,
                                       .start_stack = stack->pointer,
                                       .arg_start = old.texts.start + shift,
                                       .arg_end = between,
                                       .env_start = between,
                                       .env_end = texts_end,
                                       .auxv = (void *)at,
                                       .auxv_size = (uint32_t)vector_bytes,
                                       .exe_fd = UINT32_MAX};
}

/* With the room that the kernel starts a stack with. */
static void replace_stack(const struct new_stack *stack, const struct first_mappings *mappings) {
    enum { FIRST_ROOM_BYTES = 128 << 10 };
    uint64_t start = stack->pointer - FIRST_ROOM_BYTES;
    KERNEL(munmap, mappings->stack.start, bytes_of(mappings->stack));
    KERNEL(mmap, start, stack->top - start,
           PROT_READ | PROT_WRITE | (mappings->has_executable_stack ? PROT_EXEC : 0),
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1, 0);
}

/* --- Starting a program ----------------------------------------------------------------------- */

/* A seccomp filter might forbid a step when it is too late to go back. */
static bool can_move(struct thread *thread, struct first_mappings *mappings,
                     struct module modules[2]) {
    uint64_t loader_bytes = bytes_of(modules[1].range);
    return !context_of(thread)->filters && maps_read(list_mapping, mappings) &&
           mappings->count <= LENGTH(mappings->each) && mappings->stack.end &&
           modules[0].range.end && plan_move(&modules[0], PROGRAM_START) &&
           plan_move(&modules[1], LAYOUT_TOP - loader_bytes);
}

/* If the kernel cannot be told, nothing moves, and the new stack goes below the old. */
void layout_start(struct thread *thread) {
    enum { OLD_STACK_ROOM = 32 << 10 };
    static struct first_stack old;
    struct first_mappings mappings = {.stack_pointer = stack_pointer_in(&thread->cpu)};
    const uint64_t random[2] = {randomness_next(thread), randomness_next(thread)};
    read_stack(&old, (const uint64_t *)mappings.stack_pointer);
    struct module modules[2] = {find_program(old.values), module_at(old.values[AT_BASE])};
    size_t bytes = stack_bytes(&old);
    struct new_stack stack = {map_pages(0, bytes, PROT_READ | PROT_WRITE), .top = STACK_TOP};
    mark(LAYOUT_BOTTOM, LAYOUT_TOP - LAYOUT_BOTTOM, true);
    if (!stack.draft)
        abandon(thread, TR_NO_MEMORY);

    bool moves = can_move(thread, &mappings, modules);
    draft_stack(&stack, old, modules, random);
    if (moves && KERNEL(prctl, PR_SET_MM, PR_SET_MM_MAP, &stack.map, sizeof stack.map) == 0) {
        move_module(&modules[0], &mappings);
        move_module(&modules[1], &mappings);
        replace_stack(&stack, &mappings);
    } else {
        engine.control->machine_state.has_moving_addresses = true;
        modules[0].shift = modules[1].shift = 0;
        stack.top = mappings.stack_pointer & -(uint64_t)OLD_STACK_ROOM;
        draft_stack(&stack, old, modules, random);
    }
    memcpy((void *)stack.pointer, stack.draft, bytes);
    unmap_pages(stack.draft, bytes);
    mark(modules[1].range.start + modules[1].shift, bytes_of(modules[1].range), false);
    set_stack_pointer(&thread->cpu, stack.pointer);
    const Elf64_Phdr *segments = (const Elf64_Phdr *)moved(&modules[0], old.values[AT_PHDR]);
    if (modules[0].range.end)
        layout_program = (struct program_segments){segments, segments + old.values[AT_PHNUM],
                                                   modules[0].bias + modules[0].shift};
    thread->pc = moved(&modules[0], moved(&modules[1], thread->pc));
}
