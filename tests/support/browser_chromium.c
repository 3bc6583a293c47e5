/* Chromium, through its DevTools pipe. */
#include "support/browser_driver.h"
#include "support/shell.h"
#include "support/testing.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static struct {
    FILE *pipe;
    int last_id;
    char session[64];
    json_t *reply;
} chromium;

/* The caller owns the message. */
static json_t *receive(void) {
    char *text = NULL;
    size_t room = 0;
    json_t *message =
        getdelim(&text, &room, '\0', chromium.pipe) > 0 ? json_loads(text, 0, NULL) : NULL;
    free(text);
    if (!message)
        fail_msg("Chromium does not answer:\n%s", shell("tail chromium.log").out);
    return message;
}

/* Takes over `parameters`. */
static void send_command(const char *method, json_t *parameters) {
    json_auto_t *command =
        json_pack("{sissso*ss*}", "id", ++chromium.last_id, "method", method, "params", parameters,
                  "sessionId", *chromium.session ? chromium.session : NULL);
    char *text = json_dumps(command, 0);
    assert_non_null(text);
    send(fileno(chromium.pipe), text, strlen(text) + 1,
         MSG_NOSIGNAL); /* receive() sees a failure */
    free(text);
}

/* Returns the reply, which lasts until the next call. Waits for `event` too, unless it is NULL. */
static json_t *call_awaiting(const char *method, json_t *parameters, const char *event) {
    send_command(method, parameters);
    json_decref(chromium.reply);
    for (chromium.reply = NULL; !chromium.reply || event;) {
        json_auto_t *message = receive();
        if (json_integer_value(at(message, "id")) == chromium.last_id)
            chromium.reply = json_incref(message);
        else if (event && strcmp(json_string_value(at(message, "method")) ?: "", event) == 0)
            event = NULL;
        if (at(message, "error"))
            fail_msg("%s: %s", method, text_at(message, "error/message"));
    }
    return chromium.reply;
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
    browser_spawn(line, channel);
    free(line);
}

static void start(const char *helpers) {
    int ends[2];
    struct timeval patience = {.tv_sec = BROWSER_PATIENCE_SECONDS};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    spawn(ends[1]);
    close(ends[1]);
    chromium.pipe = fdopen(ends[0], "r");
    json_t *reply = call("Target.createTarget", json_pack("{ss}", "url", "about:blank"));
    reply = call("Target.attachToTarget",
                 json_pack("{sssb}", "targetId", text_at(reply, "result/targetId"), "flatten", 1));
    snprintf(chromium.session, sizeof chromium.session, "%s", text_at(reply, "result/sessionId"));
    call("Page.enable", NULL);
    call("Page.addScriptToEvaluateOnNewDocument", json_pack("{ss}", "source", helpers));
    call("Emulation.setFocusEmulationEnabled", json_pack("{sb}", "enabled", 1));
}

static void quit(void) {
    fclose(chromium.pipe);
    json_decref(chromium.reply);
}

static void load(const char *url) {
    call_awaiting(url ? "Page.navigate" : "Page.reload", json_pack("{ss*}", "url", url),
                  "Page.loadEventFired");
}

static const char *evaluate(const char *expression) {
    json_t *reply =
        call("Runtime.evaluate", json_pack("{ss++sb}", "expression", "(async () => String(await (",
                                           expression, ")))()", "awaitPromise", 1));
    if (at(reply, "result/exceptionDetails"))
        fail_msg("%s: %s", expression, text_at(reply, "result/result/description"));
    return text_at(reply, "result/result/value");
}

static void set_window(int width, const char *scheme) {
    call("Emulation.setDeviceMetricsOverride",
         json_pack("{sisisisb}", "width", width, "height", BROWSER_HEIGHT, "deviceScaleFactor", 1,
                   "mobile", 0));
    call("Emulation.setEmulatedMedia",
         json_pack("{s[{ssss}]}", "features", "name", "prefers-color-scheme", "value", scheme));
}

static void send_mouse(const char *type, double x, double y) {
    call("Input.dispatchMouseEvent", json_pack("{sssfsfsssi}", "type", type, "x", x, "y", y,
                                               "button", "left", "clickCount", 1));
}

static void drag(double from_x, double to_x, double y) {
    send_mouse("mousePressed", from_x, y);
    send_mouse("mouseMoved", to_x, y);
    send_mouse("mouseReleased", to_x, y);
}

static void press(struct browser_key key, bool with_shift) {
    enum { SHIFT = 8 };
    for (int is_up = 0; is_up < 2; is_up++)
        call("Input.dispatchKeyEvent",
             json_pack("{sssssssisi}", "type", is_up ? "keyUp" : "keyDown", "key", key.name, "text",
                       key.text, "windowsVirtualKeyCode", key.code, "modifiers",
                       with_shift ? SHIFT : 0));
}

static void type(const char *text) {
    call("Input.insertText", json_pack("{ss}", "text", text));
}

const struct browser_driver chromium_driver = {"chromium", true,       start, quit,  load,
                                               evaluate,   set_window, drag,  press, type};
