/* The simulated counters, and how they are shared out. */
#include "fake/machine.h"

#include <signal.h>
#include <ucontext.h>

enum { WIDTH = 48, MOST_COUNTERS = 16, RDPMC_BYTES = 2 };
#define REGISTER_MASK ((UINT64_C(1) << WIDTH) - 1)

struct fake fake;
struct fake_machine fake_machine;

static struct fake_machine *const machine = &fake_machine;
static uint64_t registers[MOST_COUNTERS];
static struct fake_event *users[MOST_COUNTERS];

static int counters_here(void) {
    return machine->cores[machine->cpu].counters;
}

/* Takes the place of the instruction, which faults where the kernel has not allowed it. */
static void emulate_rdpmc(int signal_number, siginfo_t *info, void *context) {
    (void)info;
    greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (memcmp((const void *)saved[REG_RIP], "\x0f\x33", RDPMC_BYTES) != 0) {
        signal(signal_number, SIG_DFL);
        return;
    }
    void (*hook)(void) = fake.before_rdpmc;
    fake.before_rdpmc = NULL;
    if (hook)
        hook();
    uint32_t number = (uint32_t)saved[REG_RCX];
    bool exists = number < (uint32_t)counters_here();
    uint64_t value = exists ? registers[number] : 0;
    fake.rdpmcs++;
    fake.bad_rdpmcs += !exists;
    machine->ticks += fake.rdpmc_ticks;
    saved[REG_RAX] = (greg_t)(value & UINT32_MAX);
    saved[REG_RDX] = (greg_t)(value >> 32);
    saved[REG_RIP] += RDPMC_BYTES;
}

void fake_boot(const struct fake_core *first, const struct fake_core *second) {
    *machine = (struct fake_machine){.cores = {*first, second ? *second : *first},
                                     .core_count = second ? 2 : 1};
    fake = (struct fake){.speed = 1,
                         .period = REGISTER_MASK / 2,
                         .allowed = 3,
                         .most_samples_a_second = 100000,
                         .read_ticks = 500,
                         .rdpmc_ticks = 20};
    fake_publish_pmus();
    fake_switch();

    struct sigaction action = {.sa_sigaction = emulate_rdpmc, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGILL, &action, NULL);
    __asm__ volatile("rdpmc" : : "c"(0) : "rax", "rdx", "memory");
    if (fake.rdpmcs == 0)
        skip_because("rdpmc does not trap on this machine, so it cannot be simulated");
    fake.rdpmcs = 0;
}

static uint64_t rate_of(const struct fake_event *event) {
    uint64_t config = event->attributes.config;
    const struct fake_core *core = &machine->cores[event->cpu];
    if (fake.counts_nothing)
        return 0;
    if (event->attributes.type != PERF_TYPE_HARDWARE)
        return core->raw_rate ? core->raw_rate(config) : 1;
    if ((uint32_t)config == PERF_COUNT_HW_INSTRUCTIONS)
        return INSTRUCTION_RATE;
    return (uint32_t)config == PERF_COUNT_HW_CPU_CYCLES ? CYCLE_RATE : 1;
}

/* A page's time_mult is 0, so that its age is in time_offset alone and owes nothing to rdtsc. */
void fake_run(uint64_t ns) {
    machine->now_ns += ns;
    for (struct fake_event *event = machine->events; event < machine->events + FAKE_EVENTS;
         event++) {
        if (event->id && event->leader->is_enabled)
            event->enabled_ns += ns;
        event->page.time_offset += ns;
    }
    for (int i = 0; i < MOST_COUNTERS; i++) {
        if (!users[i])
            continue;
        uint64_t events = rate_of(users[i]) * fake.speed * ns;
        users[i]->count += events;
        users[i]->running_ns += ns;
        registers[i] = (registers[i] + events) & REGISTER_MASK;
    }
}

int fake_group_size(const struct fake_event *leader) {
    int size = 0;
    for (int i = 0; i < FAKE_EVENTS; i++)
        size += machine->events[i].id && machine->events[i].leader == leader;
    return size;
}

static void write_page(struct fake_event *event) {
    event->was_here = event->cpu == machine->cpu;
    event->page = (struct perf_event_mmap_page){
        .lock = event->page.lock + 2,
        .offset = (int64_t)event->count,
        .time_enabled = event->enabled_ns,
        .time_running = event->running_ns + fake.extra_ns,
        .cap_user_rdpmc = 1,
        .cap_user_time = !fake.has_no_user_time,
        .pmc_width = WIDTH,
    };
}

static void put_in_register(struct fake_event *event, int number) {
    users[number] = event;
    registers[number] = -fake.period & REGISTER_MASK;
    event->page.offset += (int64_t)fake.period;
    event->page.index = fake.has_no_user_reads ? 0 : (uint32_t)number + 1;
}

/* Returns how many counters are in use afterwards. */
static int place_group(struct fake_event *leader, int used) {
    if (!leader->id || leader->leader != leader || !leader->is_enabled || leader->is_evicted ||
        leader->cpu != machine->cpu)
        return used;
    bool is_blocked = false;
    for (int i = 0; i < MOST_COUNTERS; i++)
        is_blocked |=
            users[i] && fake_needs_first_counter(users[i]) && fake_needs_first_counter(leader);
    if (is_blocked || used + fake_group_size(leader) > counters_here()) {
        leader->is_evicted = leader->attributes.pinned;
        return used;
    }
    for (int i = 0; i < FAKE_EVENTS; i++)
        if (machine->events[i].id && machine->events[i].leader == leader)
            put_in_register(&machine->events[i],
                            (int)((used++ + machine->switches) % counters_here()));
    return used;
}

void fake_switch(void) {
    machine->switches++;
    for (int i = 0; i < MOST_COUNTERS; i++) {
        users[i] = NULL;
        registers[i] = 0xbadbadbad;
    }
    struct fake_event *flexible[FAKE_EVENTS];
    int used = fake.held;
    unsigned waiting = 0;
    /* The driver leaves alone the page of an event that is on another kind of core, and stays. */
    for (struct fake_event *event = machine->events; event < machine->events + FAKE_EVENTS; event++)
        if (event->cpu == machine->cpu || event->was_here || !event->page.lock)
            write_page(event);
    for (struct fake_event *event = machine->events; event < machine->events + FAKE_EVENTS;
         event++) {
        if (event->id && event->attributes.pinned)
            used = place_group(event, used);
        else if (event->id && event->leader == event && event->cpu == machine->cpu)
            flexible[waiting++] = event;
    }
    for (unsigned i = 0; i < waiting; i++)
        used = place_group(flexible[(i + machine->turn) % waiting], used);
}

void fake_rotate(void) {
    machine->turn++;
    fake_switch();
}

void fake_move_to(int cpu) {
    machine->cpu = cpu;
    fake_switch();
}
