/* Python's functions and lines in a sampled profile. It tests the system's Python, or the one that
 * TALLYHO_TEST_PYTHON names. */
#include "support/profiling.h"
#include "support/retry.h"

#include <math.h>
#include <unistd.h>

/* One function takes most of its time under one caller, and two tiny ones keep taking the same
 * frame. Line 4 does the work, and line 6 never runs. Its later turns have longer numbers, and take
 * longer, so the program times the two callers itself. */
static const char program[] = "import os, sys, threading, time\n"
                              "def spin(n):\n"
                              "    for i in range(n):\n"
                              "        x = (i * i + 3) * (i + 7) % 1009 // 3\n"
                              "        if i < 0:\n"
                              "            print('never')\n"
                              "def heavy(): spin(60000)\n"
                              "def light():\n"
                              "    larger_frame = 20000\n"
                              "    spin(larger_frame)\n"
                              "def often(x): return x * 3 + 1\n"
                              "def seldom(x): return x * 3 + 1\n"
                              "def a(x): return often(x)\n"
                              "def b(x): return seldom(x)\n"
                              "def repeat(work, seconds):\n"
                              "    end = time.thread_time() + seconds\n"
                              "    while time.thread_time() < end: work()\n"
                              "clock, spent = time.thread_time, [0, 0]\n"
                              "def split():\n"
                              "    spent[0] -= clock(); heavy(); spent[0] += clock()\n"
                              "    spent[1] -= clock(); light(); spent[1] += clock()\n"
                              "def tiny():\n"
                              "    for i in range(5000): a(i); b(i); a(i); a(i)\n"
                              "def größe(v): return sum(range(300))\n"
                              "def through_c(): sorted(range(500), key=größe)\n"
                              "def in_thread(): repeat(heavy, 0.15)\n"
                              "def in_child(): repeat(heavy, 0.15)\n"
                              "def spread():\n"
                              "    if os.fork() == 0: in_child(); os._exit(0)\n"
                              "    thread = threading.Thread(target=in_thread)\n"
                              "    thread.start(); thread.join(); os.wait()\n"
                              "def churn():\n"
                              "    exec(compile('for i in range(3000): pass', 'busy', 'exec'))\n"
                              "    code = compile('for i in range(3001): pass', 'idle', 'exec')\n"
                              "    time.sleep(0.0003)\n"
                              "exec(sys.argv[1])\n";

static const char *python(void) {
    return getenv("TALLYHO_TEST_PYTHON") ?: "/usr/bin/python3";
}

static void need_python(int minor) {
    need_sampling();
#ifndef __x86_64__
    skip_because("Python's frames are read only on x86-64");
#endif
    if (shell("%s -c 'import sys; sys.exit(sys.version_info < (3, %d))'", python(), minor).status)
        skip_because("this Python is too old");
    write_file("work.py", program, strlen(program));
}

static json_t *profile_python(const char *options, const char *statement) {
    shell_expecting(
        0, "tallyho profile -e cpu-time --period 250us -o r.json %s %s work.py '%s' >printed",
        options, python(), statement);
    return load_result("r.json");
}

/* The samples of the stacks that match an extended regular expression. */
static double samples_like(const char *pattern) {
    return strtod(shell_expecting(0,
                                  "tallyho report --format folded r.json | "
                                  "awk '/%s/ { sum += $NF } END { print sum + 0 }'",
                                  pattern)
                      .out,
                  NULL);
}

static double samples_on_line(json_t *result, int line) {
    double sum = 0;
    for (size_t i = 0; i < json_array_size(at(result, "profile/lines")); i++) {
        json_t *row = json_array_get(at(result, "profile/lines"), i);
        if (number_at(row, "function_index") == 0 && at(row, "line") &&
            number_at(row, "line") == line)
            sum += number_at(row, "samples");
    }
    return sum;
}

TEST(a_known_split_shows_by_caller_and_line) {
    need_python(11);
    json_t *result = profile_python("", "repeat(split, 0.6); print(spent[0] / sum(spent))");
    double share = strtod(shell("cat printed").out, NULL);
    assert_string_equal(text_at(result, "profile/functions/0/name"), "spin");
    assert_string_equal(text_at(result, "profile/functions/0/module"), "work.py");
    double heavy = samples_like(";repeat;split;heavy;spin");
    double both = heavy + samples_like(";repeat;split;light;spin");
    double deviation = sqrt(both * share * (1 - share));
    assert_true(both > samples_in(result, "spin") / 2);
    assert_between(heavy, both * share - 5 * deviation, both * share + 5 * deviation);
    assert_true(samples_on_line(result, 4) > samples_in(result, "spin") / 2);
    assert_int_equal(samples_on_line(result, 6), 0);
    assert_contains(shell_expecting(0, "tallyho report --annotate spin r.json").out, "% 1009");
}

TEST(tiny_functions_keep_their_own_samples_and_callers) {
    need_python(11);
    json_t *result = profile_python("", "repeat(tiny, 0.8)");
    assert_near(samples_in(result, "often") / samples_in(result, "seldom"), 3, 0.4);
    assert_int_equal(samples_like(";a;seldom|;b;often|;tiny;often|;tiny;seldom"), 0);
}

TEST(calls_go_through_c_and_back) {
    need_python(11);
    json_t *result = profile_python("", "repeat(through_c, 0.2)");
    assert_true(samples_like(";repeat;through_c;größe") > number_at(result, "profile/samples") / 3);
}

TEST(threads_and_children_have_their_own_callers) {
    need_python(11);
    profile_python("", "spread()");
    assert_true(samples_like(";Thread.run;in_thread;repeat;heavy;spin") > 100);
    assert_true(samples_like(";spread;in_child;repeat;heavy;spin") > 100);
    assert_int_equal(samples_like("spread.*in_thread|Thread.run.*in_child"), 0);
}

/* The code that never runs takes the address of that which just has, and stays there longer. */
TEST(freed_code_gives_no_samples_to_the_next) {
    need_python(11);
    json_t *result = profile_python("", "repeat(churn, 0.2)");
    assert_null(at(result, "profile/modules/idle"));
    assert_contains(note_of(result), "unknown function");
}

TEST(a_running_python_needs_no_flag) {
    need_python(11);
    if (shell("grep -qs '^[123]' /proc/sys/kernel/yama/ptrace_scope").status == 0 && geteuid())
        skip_because("Yama keeps us from reading a sibling's memory");
    shell_expecting(0,
                    "rm -f ready; %s work.py 'open(\"ready\", \"w\"); repeat(heavy, 20)' & " AWAIT(
                        "[ -e ready ]") "tallyho profile -e cpu-time -o r.json -p $! -- sleep 0.4; "
                                        "status=$?; kill $!; exit $status",
                    python());
    assert_true(samples_like(";repeat;heavy;spin") > 0);
}

TEST(the_interpreter_can_be_seen_and_a_hidden_python_is_pointed_out) {
    need_python(11);
    json_t *result = profile_python("--no-python", "repeat(heavy, 0.05)");
    assert_true(samples_in(result, "_PyEval_EvalFrameDefault") > 0);
    assert_null(at(result, "profile/functions/spin"));
    shell_expecting(0, "echo \"%s work.py 'heavy()'\" >job", python());
    assert_contains(note_of(profile_of("-e cpu-time sh job")), "add -g");
}

TEST(an_unknown_version_gets_a_note_and_no_names) {
    need_python(11);
    static const char patch[] = "import struct, sys\n"
                                "code = open(sys.executable, 'rb').read()\n"
                                "own = struct.pack('Q', sys.hexversion)\n"
                                "open('python3', 'wb').write(code.replace(own, struct.pack('Q', "
                                "0x036300f0)))\n"
                                "sys.exit(own not in code)\n";
    write_file("patch.py", patch, strlen(patch));
    if (getenv("TALLYHO_TEST_PYTHON") || shell("%s patch.py && chmod +x python3", python()).status)
        skip_because("it takes the system's Python, with the interpreter in the program");
    json_t *result = profile_of("-e cpu-time ./python3 work.py 'repeat(heavy, 0.05)'");
    assert_contains(note_of(result), "not a release of CPython from 3.11");
    assert_null(at(result, "profile/functions/spin"));
}

/* Any Python can stand in for 3.12 here, by calling through a trampoline like those of -X perf. */
TEST(a_trampoline_without_a_frame_pointer_does_not_cut_the_stack) {
    need_python(11);
    static const char trampoline[] =
        "import ctypes, mmap\n"
        "page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)\n"
        "page.write(bytes.fromhex('4883ec08 ffd7 4883c408 c3'))\n" /* sub; call *%rdi; add; ret */
        "start = ctypes.addressof(ctypes.c_char.from_buffer(page))\n"
        "names = f'/tmp/perf-{os.getpid()}.map'\n"
        "with open(names, 'w') as file: print(f'{start:x} b py::inner:work.py', file=file)\n"
        "callback = ctypes.CFUNCTYPE(None)(lambda: repeat(heavy, 0.1))\n"
        "def outer(): ctypes.CFUNCTYPE(None, ctypes.c_void_p)(start)(callback)\n"
        "outer()\n"
        "print(names, file=open('names', 'w'))\n";
    write_file("trampoline", trampoline, strlen(trampoline));
    profile_python("", "exec(open(\"trampoline\").read())");
    shell_expecting(0, "rm $(cat names)");
    assert_true(samples_like(";outer;.*py::inner.*;spin") > samples_like(";spin") / 2);
}

TEST(a_long_call_whose_stack_is_cut_has_its_python_callers) {
    need_python(11);
    static const char call[] =
        "import ctypes, mmap\n"
        "page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)\n"
        /* push %rbp; xor %ebp, %ebp; 1: imul %eax, %eax; dec %edi; jnz 1b; pop %rbp; ret */
        "page.write(bytes.fromhex('55 31ed 0fafc0 ffcf 75f9 5d c3'))\n"
        "start = ctypes.addressof(ctypes.c_char.from_buffer(page))\n"
        "def outer(): repeat(heavy, 0.1); ctypes.CFUNCTYPE(None, ctypes.c_int)(start)(1 << 28)\n"
        "outer()\n";
    write_file("call", call, strlen(call));
    profile_python("", "exec(open(\"call\").read())");
    assert_true(samples_like(";outer;.unknown callers.;.anon") > samples_like("anon") / 3);
    assert_int_equal(samples_like("(repeat|heavy|spin).*anon"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        retried_test(a_known_split_shows_by_caller_and_line),
        retried_test(tiny_functions_keep_their_own_samples_and_callers),
        retried_test(calls_go_through_c_and_back),
        retried_test(threads_and_children_have_their_own_callers),
        retried_test(freed_code_gives_no_samples_to_the_next),
        retried_test(a_running_python_needs_no_flag),
        retried_test(the_interpreter_can_be_seen_and_a_hidden_python_is_pointed_out),
        retried_test(an_unknown_version_gets_a_note_and_no_names),
        retried_test(a_trampoline_without_a_frame_pointer_does_not_cut_the_stack),
        retried_test(a_long_call_whose_stack_is_cut_has_its_python_callers),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
