/* `tallyho baseline`, on a small project whose costs are known from its nops. */
#include "base/text.h"
#include "baseline/figures.h"
#include "support/shell.h"
#include "support/translation.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define CHECK "tallyho baseline check"
#define ACCEPT "tallyho baseline accept"
#define BUILD "gcc -O2 -g -static -nostdlib -e main a.c -o app" /* a C library is slow to name */
#define EDIT(script) "sed -i '" script "' tallyho.baseline && "
#define PLANT "sed -i -e '1i /* */' -e '4a __asm__ volatile(\"nop; nop; nop\"); /* <b>|@me */' a.c"

static const char source[] =
    "#include <stddef.h>\n"
    "#include <sys/syscall.h>\n"
    "static volatile unsigned table[256];\n"
    "static inline unsigned hash(unsigned key) {\n"
    "    return table[key % 256] * 31;\n"
    "}\n"
    "__attribute__((noinline)) unsigned find(unsigned key) {\n"
    "    unsigned sum = hash(key);\n"
    "    for (int i = 0; i < 500; i++)\n"
    "        sum += table[sum % 256];\n"
    "    return sum;\n"
    "}\n"
    "char block[1 << 22];\n"
    "int main(int argc, char **argv) {\n"
    "    for (unsigned key = 0; key < 100; key++)\n"
    "        table[1] = find(key);\n"
    "    size_t bytes = 4096;\n"
    "    void *to = block;\n"
    "    __asm__ volatile(\"rep stosb\" : \"+D\"(to), \"+c\"(bytes) : \"a\"(0) : \"memory\");\n"
    "    __asm__ volatile(\"syscall\" : : \"a\"(SYS_exit_group), \"D\"(0));\n"
    "}\n";

/* Each test gets a copy of one project, in another folder than it was accepted in. */
static void enter_project(void) {
    need_translated_commands();
    if (shell("command -v gcc").status != 0)
        skip_because("there is no gcc");
    if (shell("test -e first/tallyho.baseline").status != 0) {
        shell_expecting(0, "mkdir -p first .git");
        write_file("first/a.c", source, strlen(source));
        struct outcome added =
            shell("cd first && " BUILD " && tallyho baseline add app --limit 0.05%% -- ./app");
        if (added.status != 0)
            skip_for_known_cause(added.err, "is not x86-64-v3");
        if (strstr(added.err, "could not all be fixed")) {
            shell_expecting(0, "rm first/tallyho.baseline");
            skip_because("this kernel cannot be told of a new stack");
        }
    }
    shell_expecting(0, "cp first/* .");
}

static const char *report(int status, const char *command) {
    return squeezed(shell_expecting(status, "%s", command).out);
}

static void the_same_program_passes_from_anywhere(void **state) {
    (void)state;
    enter_project();
    assert_contains(report(0, "mkdir -p deep/er && cd deep/er && MORE=variables " CHECK),
                    " same 0.05% within translated");
    assert_contains(report(0, "here=$PWD; cd / && " CHECK " app --file $here/tallyho.baseline"),
                    "passed");
    shell_expecting(0, ACCEPT " && cmp tallyho.baseline first/tallyho.baseline");
    shell_expecting(
        0, "! grep -F \"$PWD\" tallyho.baseline && [ $(wc -c <tallyho.baseline) -lt 4000 ]");
    shell_expecting(0, "cd deep && tallyho baseline add up -- ../app && cd .. && " CHECK " up");

    /* A folder whose name only starts like the project's does not hold it. */
    shell_expecting(0, "mkdir de && cp app deep/own.so && cd de && tallyho baseline add own --file "
                       "../deep/b -- ../deep/own.so && ! grep ^library ../deep/b");
}

static void a_rise_is_named_with_its_inlined_line_until_it_is_accepted(void **state) {
    (void)state;
    enter_project();
    const char *text = report(1, PLANT " && " BUILD " && " CHECK " -f markdown");
    assert_contains(text, "failed, with 1 of 1 command over a limit");
    assert_contains(text, "| hash (inlined) | find |");
    assert_contains(text, "| +300 | new | a.c:6 | hash |");
    assert_contains(text, "&lt;b&gt;\\|`@me`");
    assert_int_equal(occurrences(text, " a.c:"), 1);
    assert_lacks(text, "may be the cause");
    assert_contains(shell_expecting(1, CHECK " -o report.md").err, "over: instructions=0.05%");
    assert_contains(report(0, ACCEPT " app && " CHECK), "passed");

    text = report(0, "cp first/a.c . && " BUILD " && " CHECK);
    assert_contains(text, "app has improved");
    assert_contains(text, "-300 removed a.c:6 hash");
}

static void limits_may_be_on_functions_and_modelled_cycles(void **state) {
    (void)state;
    enter_project();
    assert_contains(report(2, EDIT("s/^limit.*/limit = instructions@hash=1%/") CHECK),
                    "from before the limit on hash");
    assert_contains(report(1, ACCEPT " && " PLANT " && " BUILD " && " CHECK),
                    "inlined function \"hash\"");
    assert_contains(report(2, EDIT("s/^limit.*/limit = 0.05%, cycles-modelled=5%/") CHECK),
                    "its figures lack cycles-modelled");
    const char *text =
        report(1, ACCEPT " >/dev/null && sed -i 's/4096/1 << 22/' a.c && " BUILD " && " CHECK);
    assert_contains(text, "within: instructions=0.05%");
    assert_contains(text, "over: cycles-modelled=5%");
    assert_contains(text, "rep stosb");
    assert_contains(report(2, EDIT("s/^model .*/model other/") CHECK), "cache models differ");
    assert_contains(shell_expecting(2, "%s", EDIT("s/^limit.*/limit = calls@fnd=0/") ACCEPT).err,
                    "nothing matches \"fnd\"");
}

static void another_setup_is_named_as_a_possible_cause(void **state) {
    (void)state;
    enter_project();
    shell_expecting(0, "gcc -O2 -g a.c -o app && " ACCEPT);
    const char *text =
        report(1, EDIT("s/^total .*/total 1000/; s/^library [^ ]* libc/library 0 libc/;"
                       "s/compiler = .*/compiler = ours/; s/TZ = .*/TZ = CET/") CHECK);
    assert_contains(text, "the libraries differ: libc.so.6");
    assert_contains(text, "the compiler differs: ours");
    assert_contains(text, "TZ differs: CET");

    /* Symbols and lines that only one side has are no change. */
    enter_project();
    text = report(0, "strip app && " CHECK " -v");
    assert_lacks(text, "app+0x");
    assert_lacks(text, "a.c:");
}

static void what_was_not_measured_never_passes_and_is_never_saved(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"echo 'echo tallyho: oops >&2; exit 3' >app", "failed, with exit status 3"},
        {"echo 'kill -KILL $$' >app", "killed by SIGKILL"},
        {"rm app", "cannot run \"./app\""},
        {EDIT("s/^limit.*/&\\nfolder = missing/") "cp tallyho.baseline before", "not checked"},
        {EDIT("s/^limit.*/&\\ntoggle = nothing/") "cp tallyho.baseline before", "not checked"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        enter_project();
        shell_expecting(0, "cp tallyho.baseline before && %s", cases[i][0]);
        assert_contains(report(2, CHECK), cases[i][1]);
        assert_contains(shell_expecting(2, ACCEPT).err, i == 0 ? "oops" : "nothing was saved");
        shell_expecting(0, "cmp before tallyho.baseline && rm -f app");
    }
    enter_project();
    assert_contains(
        shell_expecting(2, "tallyho baseline add cached -- sh -c '[ -e done ] || ./app >done'").err,
        "two runs differ");
    assert_contains(
        shell_expecting(2, "tallyho baseline add edits -- sh -c 'echo >>tallyho.baseline'").err,
        "changed while its commands ran");
}

static void a_file_is_read_and_kept_as_people_save_it(void **state) {
    (void)state;
    enter_project();
    shell_expecting(0, "%s",
                    EDIT("s/^limit.*/  Limit=instructions = 2 %  # roomy/; s/$/\\r/; "
                         "1s/^/\\xef\\xbb\\xbf/") "cp tallyho.baseline before");
    assert_contains(report(0, CHECK), " same 2% within");
    shell_expecting(0, ACCEPT " && cmp before tallyho.baseline");

    assert_contains(report(2, "printf '# Mine.\\n[more]\\ncommand = ./app 1\\nlimit = 1' "
                              ">>tallyho.baseline && " CHECK),
                    "it has no figures yet");
    assert_contains(report(0, ACCEPT " more && grep -A1 Mine tallyho.baseline"), "[more]");
    assert_contains(report(0, EDIT("/^.more/,/^limit/d") CHECK), "belong to no command");

    shell_expecting(0, "%s", EDIT("s/^total.*/<<<<<<< HEAD\\n&\\n=======\\n&\\n>>>>>>> b/") "true");
    assert_contains(shell_expecting(2, CHECK).err, "the figures have a merge conflict");
    shell_expecting(0, ACCEPT " && " CHECK " && ! grep -e '<<<' -e 'of more' tallyho.baseline");
}

static void mistakes_are_named_with_their_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "has no command"},
        {"command = true", "x:1: "},
        {"[a]\ncommand = true", "needs a line such as `limit"},
        {"[a]\nlimt = 1", "x:2: "},
        {"[a]\ncommand = a | b", "sh -c"},
        {"[a]\nlimit = wall-time=1%", "does not repeat"},
        {"[a]\nlimit = 0,5%", "`limit`"},
        {"[a]\nlimit = instructions@inclusive:f=1", "`toggle`"},
        {"[a]\n[a]", "already"},
        {"[a b]", "one word"},
        {"[a]\n<<<<<<< HEAD", "x:2: there is a merge conflict"},
        {"[a]\ncommand=true\nlimit=1\n[figures of a]\nrun true", "incomplete"},
        {"[a]\ncommand=true\nlimit=1\n[figures of a]\ntotal 5", "x:5: this row"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        write_file("x", cases[i][0], strlen(cases[i][0]));
        assert_contains(shell_expecting(2, CHECK " --file x").err, cases[i][1]);
    }
    assert_contains(shell_expecting(2, CHECK " --file x b").err, "no command named \"b\"");
    assert_contains(shell_expecting(2, CHECK " --file x -o ./x").err, "would destroy");
    assert_contains(shell_expecting(2, CHECK " --file x -o r.json").err, "markdown");
    assert_contains(shell_expecting(2, CHECK " --file /dev/zero").err, "over the limit");
    write_file("x", "[\0a\0]\0", 6);
    assert_contains(shell_expecting(2, CHECK " --file x").err, "UTF-8");
    assert_contains(shell_expecting(2, "mkdir -p new/.git && cd new && " CHECK).err, "starts one");
    assert_contains(shell_expecting(0, "tallyho --complete baseline a").out, "accept\t\nadd\t");
}

static void put_figures(const void *summary, FILE *stream) {
    th_figures_put(summary, stream);
}

static void any_name_survives_the_file(void **state) {
    (void)state;
    static const char letters[] = " %20a=#[\n\r\t\xff\xc3\xa9-~,";
    unsigned seed = 1;
    for (int round = 0; round < 500; round++) {
        struct th_arena arena = {0};
        char name[9] = "";
        for (int i = rand_r(&seed) % 8; i >= 0; i--)
            name[i] = letters[(size_t)rand_r(&seed) % strlen(letters)];
        uint64_t value = (uint64_t)rand_r(&seed) << 30;
        struct th_summary_line line = {name, name, .number = 7, .values = &value};
        struct th_summary_function function = {name, name, .values = &value,
                                               .lines = {&line, 1, 0}};
        struct th_summary read = {0},
                          written = {name,
                                     .events = {(const char *[]){"e"}, 1, 0},
                                     .totals = &value,
                                     .unlisted = &value,
                                     .setup.repeatable = &(struct th_repeatable){.cpu = "c"},
                                     .functions = {&function, 1, 0}};
        struct th_figures_reader reader = {&arena, .summary = &read};
        char *text = strdup(th_printed(&arena, put_figures, &written)), *rest = text;
        for (char *row; *(row = strsep(&rest, "\n"));)
            assert_true(th_figures_read_row(&reader, th_trim(row)));
        assert_true(th_figures_are_whole(&read));
        const struct th_summary_function *found = read.functions.at;
        assert(found);
        const char *names[] = {read.run, found->name, found->module, found->lines.at->file,
                               found->lines.at->inlined};
        for (size_t i = 0; i < LENGTH(names); i++)
            assert_string_equal(names[i], name);
        assert_int_equal(found->lines.at->values[0], value);
        free(text);
        th_arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_program_passes_from_anywhere),
        cmocka_unit_test(a_rise_is_named_with_its_inlined_line_until_it_is_accepted),
        cmocka_unit_test(limits_may_be_on_functions_and_modelled_cycles),
        cmocka_unit_test(another_setup_is_named_as_a_possible_cause),
        cmocka_unit_test(what_was_not_measured_never_passes_and_is_never_saved),
        cmocka_unit_test(a_file_is_read_and_kept_as_people_save_it),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(any_name_survives_the_file),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
