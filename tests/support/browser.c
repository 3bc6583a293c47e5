#include "support/browser.h"

#include "support/browser_driver.h"
#include "support/shell.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534, USUAL_WIDTH = 1200 };

static struct {
    const struct browser_driver *driver;
    pid_t pid;
    bool has_started, has_usual_window;
} browser;

static const char helpers[] =
    "window.all = selector => [...document.querySelectorAll(selector)]"
    "    .filter(node => !node.closest('[hidden]'));"
    "window.one = selector => all(selector)[0];"
    "window.named = (selector, text) => all(selector).find(n => n.textContent.startsWith(text));"
    "window.texts = selector => all(selector).map(node => node.textContent).join('|');"
    "window.rows = table => `[aria-label='${table}'] > :not(thead) > tr:not(.details)`;"
    "window.column = (table, index) => texts(`${rows(table)} > :nth-child(${index + 1})`);"
    "window.row = (table, name) => [...named(`${rows(table)} > th`, name).parentNode.cells]"
    "    .map(cell => cell.textContent).join('|');"
    "window.faults = [];"
    "addEventListener('securitypolicyviolation', event => faults.push(event.violatedDirective));"
    "addEventListener('error', event => faults.push(event.message));"
    "new MutationObserver(() => window.calm = 0).observe(document, {childList: true, subtree: "
    "true});"
    "window.settled = async isReady => {"
    "    while (document.readyState != 'complete')"
    "        await new Promise(requestAnimationFrame);"
    "    for (window.calm = 0; calm < 3 || !isReady(); calm++)"
    "        await new Promise(requestAnimationFrame);"
    "    return faults.splice(0);"
    "};";

void browser_spawn(const char *line, int input) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* to see its last process end before its files are removed */
    char shell_name[] = "sh", flag[] = "-c", *words[] = {shell_name, flag, strdup(line), NULL};
    assert_int_equal(posix_spawnp(&browser.pid, "sh", &actions, &attributes, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    free(words[2]);
}

int enter_firefox(void **state) {
    browser.driver = &firefox_driver;
    return enter_plain_scratch(state);
}

int leave_browser(void **state) {
    siginfo_t ending;
    if (browser.has_started) {
        browser.driver->quit();
        waitid(P_PID, (id_t)browser.pid, &ending, WEXITED | WNOWAIT);
    }
    if (browser.pid) {
        kill(-browser.pid, SIGKILL);
        while (waitpid(-browser.pid, NULL, 0) > 0)
            continue;
    }
    browser = (__typeof__(browser)){0};
    return leave_scratch(state);
}

static const char *evaluate(const char *expression) {
    return browser.driver->evaluate(expression);
}

/* A chart draws in the frame after it gets its size, so this waits for frames with no change. */
static void settle(void) {
    assert_string_equal(evaluate("settled(() => true)"), "");
}

static void need_browser(void) {
#ifdef TALLYHO_SANITIZED
    skip_because("the browser runs in the plain stage");
#endif
    if (geteuid() == NOBODY || getenv("TALLYHO_TEST_EMULATOR"))
        skip_because("the browser runs in the plain stage");
    if (!browser.driver)
        browser.driver = getenv("TALLYHO_TEST_FIREFOX") ? &firefox_driver : &chromium_driver;
    if (browser.pid)
        return;
    if (shell("command -v %s", browser.driver->command).status != 0)
        skip_because(browser.driver == &firefox_driver ? "firefox-esr is not on PATH"
                                                       : "chromium is not on PATH");
    browser.driver->start(helpers);
    browser.has_started = true;
}

void browser_set_window(int width, const char *scheme) {
    if (!browser.driver->has_schemes && strcmp(scheme, "light") != 0)
        skip_because("this browser's colour scheme cannot be set");
    browser.driver->set_window(width, scheme);
    browser.has_usual_window = width == USUAL_WIDTH && strcmp(scheme, "light") == 0;
    browser_value(
        "settled(() => innerWidth == %d && matchMedia('(prefers-color-scheme: %s)').matches)"
        ".then(found => faults.push(...found))",
        width, scheme);
    settle();
}

void browser_open(const char *path) {
    need_browser();
    char url[sizeof "file://" + PATH_MAX] = "file://";
    assert_non_null(realpath(path, url + strlen(url)));
    browser.driver->load(url);
    if (browser.has_usual_window)
        settle();
    else
        browser_set_window(USUAL_WIDTH, "light");
    assert_page("texts('[aria-label=\"Not shown\"]')", "");
}

void browser_reload(void) {
    browser.driver->load(NULL);
    settle();
}

void write_result(const char *path, const char *result) {
    char *text = strdup(result);
    assert_non_null(text);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    write_file(path, text, strlen(text));
    free(text);
}

/* The tool's half runs in every stage. */
void browser_show(const char *result) {
    write_result("result.json", result);
    shell_expecting(0, "timeout 60 tallyho report --format html -o page.html result.json");
    browser_open("page.html");
}

const char *browser_value(const char *format, ...) {
    char expression[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(expression, sizeof expression, format, arguments);
    va_end(arguments);
    return evaluate(expression);
}

void browser_drag(const char *element, double from, double to) {
    browser_value("(window.target = %s).scrollIntoView({block: 'center'})", element);
    double left = strtod(evaluate("target.getBoundingClientRect().left"), NULL);
    double width = strtod(evaluate("target.getBoundingClientRect().width"), NULL);
    double y =
        strtod(evaluate("target.getBoundingClientRect().top + target.clientHeight / 2"), NULL);
    browser.driver->drag(left + from * width, left + to * width, y);
    settle();
}

void browser_click(const char *element) {
    browser_drag(element, 0.5, 0.5);
}

void browser_press(const char *name) {
    static const struct browser_key known[] = {{"Enter", "\r", 13, "\uE006"},
                                               {"Tab", "", 9, "\uE004"},
                                               {"Escape", "", 27, "\uE00C"},
                                               {"ArrowRight", "", 39, "\uE014"},
                                               {"ArrowDown", "", 40, "\uE015"}};
    bool with_shift = strncmp(name, "Shift+", strlen("Shift+")) == 0;
    name += with_shift ? strlen("Shift+") : 0;
    struct browser_key key = {name, "", 0, name};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        key = strcmp(known[i].name, name) == 0 ? known[i] : key;
    browser.driver->press(key, with_shift);
    settle();
}

void browser_type(const char *text) {
    browser.driver->type(text);
    settle();
}

bool browser_was_refused(const char *expression) {
    return strcmp(browser_value("new Promise(done => {"
                                "    addEventListener('securitypolicyviolation', () => done(true));"
                                "    setTimeout(done, 60000, false);"
                                "    (async () => %s)().catch(() => {});"
                                "}).finally(() => faults.splice(0))",
                                expression),
                  "true") == 0;
}
