/* A plain sample goes to the instruction that ran before it, wherever the code tells which that is.
 *
 * In the programs here, a thread that stops at `X_to` came from `X_from`. Where there is no such
 * label, the sample must stay. */
#include "profile/recording.h"
#include "support/profiling.h"
#include "support/retry.h"
#include "support/symbols.h"
#include "symbols/assembly.h"

#define FUNCTION(name, code)                                                                       \
    ".text\n.type " name ", %function\n" name ":\n.cfi_startproc\n" code ".cfi_endproc\n"          \
    ".size " name ", . - " name "\n"

// clang-format off
static const char x86_code[] =
    FUNCTION("main",
        "entry_to:     push %rbx\n"
        "straight_from: movabs $0x9090909090909090, %rax\n"
        "straight_to:  mov $9, %ecx\n"
        "loop_to:      dec %ecx\n"
        "leave_from:   jnz loop_to\n"
        "leave_to:     test %eax, %eax\n"
        "taken_from:   jz taken_to\n"
        "call_from:    call cases\n"
        "call_to:      mov $39, %eax\n"
        "system_from:  syscall\n"
        "system_to:    xor %ecx, %ecx\n"
        "repeat_to:\nrepeated_from: rep movsb\n"
        "repeated_to:\njump_from: jmp jump_to\n"
        "              nopl (%rax)\n nop\n"
        "taken_to:     jc join_to\n"
        "              div %ecx\n"
        "join_to:      lea label_to(%rip), %rax\n"
        "label_to:     ret\n"
        "              .byte 0x06\n" /* no instruction */
        "jump_to:      ret\n"
        "unreached_to: ret\n")
    FUNCTION("cases",
        "              lea offsets(%rip), %rax\n"
        "              jmp *%rax\n"
        "              jmp *addresses(,%rdi,8)\n"
        "first_to:     div %ecx\n"
        "second_to:    div %ecx\n"
        "third_to:\nwithin_from: div %ecx\n"
        "within_to:    ret\n")
    ".section .rodata\n"
    "offsets: .long first_to - offsets, main - offsets, second_to - offsets, 0\n"
    "addresses: .quad third_to, 0\n";

static const char arm64_code[] =
    FUNCTION("main",
        "entry_to:     mov x0, 9\n"
        "straight_from: ldr x1, [x2]\n"
        "straight_to:  mov x3, x1\n"
        "loop_to:      subs x0, x0, 1\n"
        "leave_from:   b.ne loop_to\n"
        "leave_to:\ntaken_from: cbz x1, taken_to\n"
        "call_from:    bl main\n"
        "call_to:      mov x8, 172\n"
        "system_from:  svc 0\n"
        "system_to:    mov x2, 0\n"
        "repeat_to:    .inst 0x1d410440\n" /* cpym [x0]!, [x1]!, x2! */
        "jump_from:    b jump_to\n"
        "              nop\n"
        "taken_to:     tbnz x1, 63, join_to\n"
        "              udiv x0, x0, x1\n"
        "join_to:      adr x0, label_to\n"
        "label_to:     br x0\n"
        "jump_to:      ret\n"
        "unreached_to: ret\n");
// clang-format on

static struct th_recording profile;

static void build(const char *compiler, const char *code, const char *strip) {
    write_text("code.s", code);
    shell_expecting(0,
                    "%s -nostdlib -static -Wl,-e,main,-z,noexecstack code.s -o labelled && "
                    "cp labelled code && %s",
                    compiler, strip);
}

static struct th_place open_profile(void) {
    assert_ok(th_recording_open(&profile));
    struct th_space *own = th_space_new(profile.modules, (struct th_owner){0});
    struct th_area area = area_of("code");
    assert_ok(th_space_map(own, &area));
    struct th_place start = th_space_place(own, area.start);
    th_space_free(own);
    return start;
}

static uint64_t label(const char *name, const char *end) {
    const char *line = shell_expecting(0, "nm -P labelled | grep '^%s%s ' || :", name, end).out;
    return *line ? strtoull(strchr(line, ' ') + strlen(" t "), NULL, 16) : 0;
}

static const struct th_node *node_at(uint32_t index) {
    return th_row(&profile.code.nodes, index);
}

static void check_labels(bool has_bounds) {
    char *names = strdup(shell_expecting(0, "nm -P labelled | sed -n 's/_to .*//p'").out), *rest;
    size_t checked = 0;
    for (char *name = strtok_r(names, "\n", &rest); name; name = strtok_r(NULL, "\n", &rest)) {
        uint64_t to = label(name, "_to"), from = has_bounds ? label(name, "_from") : 0;
        struct th_place place = {open_profile().module, to};
        th_recording_add(&profile, TRACK_BEST, &place, 1, 3);
        th_recording_undo_skid(&profile, TRACK_BEST, NO_ROW);
        assert_int_equal(profile.code.nodes.count, 1);
        assert_int_equal(node_at(0)->samples[TRACK_BEST], 3);
        if (th_node_place(node_at(0)).address != (from ?: to))
            fail_msg("the sample at %s_to went to the wrong place", name);
        th_recording_close(&profile);
        checked++;
    }
    assert_true(checked >= 12);
    free(names);
}

static void need_x86_decoder(void) {
    need_compiler();
    if (!th_assembly_flow(EM_X86_64, (const uint8_t *)"\x90", 1, 0, &(struct th_flow){0}))
        skip_because("this build cannot decode x86-64");
}

#define WITHOUT_LABELS "objcopy -w -N '*_to' -N '*_from' code"

TEST(x86_samples_go_where_the_labels_say) {
    need_x86_decoder();
    build("gcc", x86_code, WITHOUT_LABELS);
    check_labels(true);
}

TEST(arm64_samples_go_where_the_labels_say) {
    need_tool("command -v aarch64-linux-gnu-gcc", "there is no compiler for arm64 here");
    build("aarch64-linux-gnu-gcc", arm64_code, "aarch64-linux-gnu-" WITHOUT_LABELS);
    check_labels(true);
}

TEST(unwinding_tables_stand_in_for_symbols) {
    need_x86_decoder();
    build("gcc", x86_code, "strip code");
    check_labels(true);
    shell_expecting(0, "objcopy -R .eh_frame -R .eh_frame_hdr code");
    check_labels(false);
}

TEST(callers_and_precise_samples_stay) {
    need_x86_decoder();
    build("gcc", x86_code, WITHOUT_LABELS);
    uint32_t code = open_profile().module, kernel = code - 1;
    struct th_place stack[] = {{code, label("within", "_to")}, {code, label("call", "_to") - 1}};
    struct th_place call[] = {{kernel, 0}, {code, label("system", "_to")}};
    struct th_place fault[] = {{kernel, 0}, {code, label("straight", "_to")}};
    th_recording_add(&profile, TRACK_BEST, stack, 2, 1);
    th_recording_add(&profile, TRACK_BEST, call, 2, 1);
    th_recording_add(&profile, TRACK_BEST, fault, 2, 1);
    th_recording_add(&profile, TRACK_PLAIN, stack, 1, 1);
    th_recording_undo_skid(&profile, TRACK_BEST, kernel);
    uint64_t expected[] = {stack[1].address,         label("within", "_from"),
                           label("system", "_from"), 0,
                           fault[1].address,         0,
                           stack[0].address};
    assert_int_equal(profile.code.nodes.count, LENGTH(expected));
    for (uint32_t i = 0; i < LENGTH(expected); i++)
        assert_int_equal(th_node_place(node_at(i)).address, expected[i]);
    th_recording_close(&profile);
}

/* Each division waits for the last, so all else in the loop is done in its shadow. */
static const char divider[] = "int main(void) {\n"
                              "  double x = 1.1, y = 1.0000001;\n"
                              "  for (long i = 0; i < 20000000; i++)\n"
                              "    __asm__ volatile(\"divsd %1, %0\" : \"+x\"(x) : \"x\"(y));\n"
                              "}\n";

TEST(the_timer_blames_the_slow_line) {
    need_x86_decoder();
    need_sampling();
    write_text("divider.c", divider);
    shell_expecting(0, "gcc -O1 -g divider.c -o divider");
    json_t *result = profile_of("-e cpu-time ./divider");
    assert_int_equal(number_at(result, "profile/lines/0/line"), 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_samples_go_where_the_labels_say),
        cmocka_unit_test(arm64_samples_go_where_the_labels_say),
        cmocka_unit_test(unwinding_tables_stand_in_for_symbols),
        cmocka_unit_test(callers_and_precise_samples_stay),
        retried_test(the_timer_blames_the_slow_line),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
