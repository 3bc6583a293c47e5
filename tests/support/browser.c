#include "support/browser.h"

#include "support/shell.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534, PATIENCE_SECONDS = 120 };

static struct {
    pid_t pid;
    FILE *pipe;
    int last_id;
    char session[64];
    json_t *reply;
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

/* The caller owns the message. */
static json_t *receive(void) {
    char *text = NULL;
    size_t room = 0;
    json_t *message =
        getdelim(&text, &room, '\0', browser.pipe) > 0 ? json_loads(text, 0, NULL) : NULL;
    free(text);
    if (!message)
        fail_msg("Chromium does not answer:\n%s", shell("tail chromium.log").out);
    return message;
}

/* Takes over `parameters`. */
static void send_command(const char *method, json_t *parameters) {
    json_auto_t *command =
        json_pack("{sissso*ss*}", "id", ++browser.last_id, "method", method, "params", parameters,
                  "sessionId", *browser.session ? browser.session : NULL);
    char *text = json_dumps(command, 0);
    assert_non_null(text);
    send(fileno(browser.pipe), text, strlen(text) + 1, MSG_NOSIGNAL); /* receive() sees a failure */
    free(text);
}

/* Returns the reply, which lasts until the next call. Waits for `event` too, unless it is NULL. */
static json_t *call_awaiting(const char *method, json_t *parameters, const char *event) {
    send_command(method, parameters);
    json_decref(browser.reply);
    for (browser.reply = NULL; !browser.reply || event;) {
        json_auto_t *message = receive();
        if (json_integer_value(at(message, "id")) == browser.last_id)
            browser.reply = json_incref(message);
        else if (event && strcmp(json_string_value(at(message, "method")) ?: "", event) == 0)
            event = NULL;
        if (at(message, "error"))
            fail_msg("%s: %s", method, text_at(message, "error/message"));
    }
    return browser.reply;
}

static json_t *call(const char *method, json_t *parameters) {
    return call_awaiting(method, parameters, NULL);
}

/* It finds no host by name, and keeps its files in the scratch folder. */
static void spawn(int channel) {
    char *line;
    assert_true(asprintf(&line,
                         "HOME=$PWD XDG_CONFIG_HOME=$PWD exec chromium --headless --disable-gpu "
                         "--disable-quic --no-first-run --disable-background-networking "
                         "--disable-component-update --disable-sync --disable-dev-shm-usage "
                         "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' %s "
                         "--user-data-dir=\"$PWD/browser\" --remote-debugging-pipe about:blank "
                         "3<&0 4<&0 </dev/null >chromium.log 2>&1",
                         geteuid() == 0 ? "--no-sandbox" : "") > 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    char shell_name[] = "sh", flag[] = "-c", *words[] = {shell_name, flag, line, NULL};
    assert_int_equal(posix_spawnp(&browser.pid, "sh", &actions, &attributes, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    free(line);
}

static void start(void) {
    int ends[2];
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* to see its last process end before its files are removed */
    spawn(ends[1]);
    close(ends[1]);
    browser.pipe = fdopen(ends[0], "r");
    json_t *reply = call("Target.createTarget", json_pack("{ss}", "url", "about:blank"));
    reply = call("Target.attachToTarget",
                 json_pack("{sssb}", "targetId", text_at(reply, "result/targetId"), "flatten", 1));
    snprintf(browser.session, sizeof browser.session, "%s", text_at(reply, "result/sessionId"));
    call("Page.enable", NULL);
    call("Page.addScriptToEvaluateOnNewDocument", json_pack("{ss}", "source", helpers));
    call("Emulation.setFocusEmulationEnabled", json_pack("{sb}", "enabled", 1));
}

int leave_browser(void **state) {
    if (browser.pipe) {
        fclose(browser.pipe); /* at which it quits */
        siginfo_t ending;
        waitid(P_PID, (id_t)browser.pid, &ending, WEXITED | WNOWAIT);
        kill(-browser.pid, SIGKILL);
        while (waitpid(-browser.pid, NULL, 0) > 0)
            continue;
        json_decref(browser.reply);
    }
    return leave_scratch(state);
}

static const char *evaluate(const char *expression) {
    json_t *reply =
        call("Runtime.evaluate", json_pack("{ss++sb}", "expression", "(async () => String(await (",
                                           expression, ")))()", "awaitPromise", 1));
    if (at(reply, "result/exceptionDetails"))
        fail_msg("%s: %s", expression, text_at(reply, "result/result/description"));
    return text_at(reply, "result/result/value");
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
    if (!browser.pipe && shell("command -v chromium").status != 0)
        skip_because("chromium is not on PATH");
    if (!browser.pipe)
        start();
}

void browser_set_window(int width, const char *scheme) {
    call("Emulation.setDeviceMetricsOverride", json_pack("{sisisisb}", "width", width, "height",
                                                         900, "deviceScaleFactor", 1, "mobile", 0));
    call("Emulation.setEmulatedMedia",
         json_pack("{s[{ssss}]}", "features", "name", "prefers-color-scheme", "value", scheme));
    browser_value(
        "settled(() => innerWidth == %d && matchMedia('(prefers-color-scheme: %s)').matches)"
        ".then(found => faults.push(...found))",
        width, scheme);
    settle();
}

void browser_open(const char *path) {
    need_browser();
    char whole[PATH_MAX];
    assert_non_null(realpath(path, whole));
    call_awaiting("Page.navigate", json_pack("{ss+}", "url", "file://", whole),
                  "Page.loadEventFired");
    browser_set_window(1200, "light");
    assert_page("texts('[aria-label=\"Not shown\"]')", "");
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

static void send_mouse(const char *type, double x, double y) {
    call("Input.dispatchMouseEvent", json_pack("{sssfsfsssi}", "type", type, "x", x, "y", y,
                                               "button", "left", "clickCount", 1));
}

void browser_drag(const char *element, double from, double to) {
    browser_value("(window.target = %s).scrollIntoView({block: 'center'})", element);
    double left = strtod(evaluate("target.getBoundingClientRect().left"), NULL);
    double width = strtod(evaluate("target.getBoundingClientRect().width"), NULL);
    double y =
        strtod(evaluate("target.getBoundingClientRect().top + target.clientHeight / 2"), NULL);
    send_mouse("mousePressed", left + from * width, y);
    send_mouse("mouseReleased", left + to * width, y);
    settle();
}

void browser_click(const char *element) {
    browser_drag(element, 0.5, 0.5);
}

void browser_press(const char *key) {
    static const struct {
        const char *key, *text;
        int code; /* which the browser's own controls go by */
    } known[] = {{"Enter", "\r", 13}, {"Tab", "", 9}, {"ArrowDown", "", 40}, {NULL, "", 0}};
    size_t i = 0;
    while (known[i].key && strcmp(known[i].key, key) != 0)
        i++;
    for (int is_up = 0; is_up < 2; is_up++)
        call("Input.dispatchKeyEvent",
             json_pack("{sssssssi}", "type", is_up ? "keyUp" : "keyDown", "key", key, "text",
                       known[i].text, "windowsVirtualKeyCode", known[i].code));
    settle();
}

void browser_type(const char *text) {
    call("Input.insertText", json_pack("{ss}", "text", text));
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
