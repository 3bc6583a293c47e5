/* Firefox, through its Marionette protocol: a length, a colon, and JSON. */
#include "support/browser_driver.h"
#include "support/shell.h"
#include "support/testing.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static const char preferences[] =
    "user_pref('marionette.port', 0);"
    "user_pref('network.dns.disabled', true);"
    "user_pref('network.process.enabled', false);"
    "user_pref('dom.ipc.processPrelaunch.enabled', false);"
    "user_pref('toolkit.legacyUserProfileCustomizations.stylesheets', true);"
    "user_pref('layout.css.prefers-color-scheme.content-override', 1);"
    "user_pref('fission.autostart', false);"
    "user_pref('extensions.webextensions.remote', false);"
    "user_pref('browser.newtab.preload', false);"
    "user_pref('toolkit.shutdown.fastShutdownStage', 1);"
    "user_pref('general.smoothScroll', false);";

/* Its own controls would keep a window wider than a phone. */
static const char style[] =
    ":root { min-width: 0 !important } #navigator-toolbox { display: none }";

static struct {
    FILE *socket;
    const char *helpers;
    int last_id;
    json_t *reply;
} firefox;

/* The message lasts until the next. */
static json_t *receive(void) {
    size_t length = 0;
    char *text = fscanf(firefox.socket, "%zu:", &length) == 1 ? malloc(length) : NULL;
    json_decref(firefox.reply);
    firefox.reply = text && fread(text, 1, length, firefox.socket) == length
                        ? json_loadb(text, length, 0, NULL)
                        : NULL;
    free(text);
    if (!firefox.reply)
        fail_msg("Firefox does not answer:\n%s", shell("tail firefox.log").out);
    return firefox.reply;
}

/* Takes over `parameters`, which may be NULL. */
static json_t *call(const char *command, json_t *parameters) {
    json_auto_t *message =
        json_pack("[iiso]", 0, ++firefox.last_id, command, parameters ?: json_object());
    char *text = json_dumps(message, 0), *framed;
    assert_non_null(text);
    int length = asprintf(&framed, "%zu:%s", strlen(text), text);
    assert_true(length > 0);
    send(fileno(firefox.socket), framed, (size_t)length,
         MSG_NOSIGNAL); /* receive() sees a failure */
    json_t *reply = receive();
    if (at(reply, "2/message"))
        fail_msg("%s: %s", text, text_at(reply, "2/message"));
    free(text);
    free(framed);
    return at(reply, "3");
}

/* It finds no host by name, and keeps its files in the scratch folder. */
static void start(const char *helpers) {
    shell_expecting(0,
                    "mkdir -p firefox/chrome && echo \"%s\" > firefox/user.js && echo '%s' > "
                    "firefox/chrome/userChrome.css",
                    preferences, style);
    browser_spawn("HOME=$PWD XDG_CONFIG_HOME=$PWD XDG_CACHE_HOME=$PWD exec firefox-esr "
                  "--headless --no-remote --marionette --profile firefox about:blank "
                  "</dev/null >firefox.log 2>&1",
                  STDIN_FILENO);
    const char *port =
        shell_expecting(
            0, AWAIT("[ -s firefox/MarionetteActivePort ]") "cat firefox/MarionetteActivePort")
            .out;
    struct sockaddr_in address = {AF_INET, htons((uint16_t)strtol(port, NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct timeval patience = {.tv_sec = BROWSER_PATIENCE_SECONDS};
    int channel = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(channel, (struct sockaddr *)&address, sizeof address), 0);
    setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    firefox.socket = fdopen(channel, "r");
    firefox.helpers = helpers;
    receive(); /* its greeting */
    call("WebDriver:NewSession", NULL);
}

static void quit(void) {
    call("Marionette:Quit", NULL);
    fclose(firefox.socket);
    json_decref(firefox.reply);
}

static const char *evaluate(const char *expression) {
    return text_at(call("WebDriver:ExecuteScript",
                        json_pack("{ss++s[]}", "script", "return (async () => String(await (",
                                  expression, ")))()", "args")),
                   "value");
}

static void load(const char *url) {
    if (url)
        call("WebDriver:Navigate", json_pack("{ss}", "url", url));
    else
        call("WebDriver:Refresh", NULL);
    call("WebDriver:ExecuteScript", json_pack("{sss[]}", "script", firefox.helpers, "args"));
}

static void set_window(int width, const char *scheme) {
    (void)scheme;
    call("WebDriver:SetWindowRect", json_pack("{sisi}", "width", width, "height", BROWSER_HEIGHT));
}

/* Takes over `actions`. */
static void perform(const char *type, json_t *actions) {
    call("WebDriver:PerformActions",
         json_pack("{s[{ssssso}]}", "actions", "type", type, "id", type, "actions", actions));
}

static json_t *move_to(double x, double y) {
    return json_pack("{sssisi}", "type", "pointerMove", "x", (int)x, "y", (int)y);
}

static void drag(double from_x, double to_x, double y) {
    perform("pointer", json_pack("[o{sssi}o{sssi}]", move_to(from_x, y), "type", "pointerDown",
                                 "button", 0, move_to(to_x, y), "type", "pointerUp", "button", 0));
}

static json_t *key_action(const char *type, const char *letter) {
    return json_pack("{ssss}", "type", type, "value", letter);
}

static void press(struct browser_key key, bool with_shift) {
    static const char shift[] = "\uE008";
    json_t *actions =
        json_pack("[oo]", key_action("keyDown", key.webdriver), key_action("keyUp", key.webdriver));
    if (with_shift) {
        json_array_insert_new(actions, 0, key_action("keyDown", shift));
        json_array_append_new(actions, key_action("keyUp", shift));
    }
    perform("key", actions);
}

static void type(const char *text) {
    for (; *text; text++)
        press((struct browser_key){.webdriver = (char[]){*text, '\0'}}, false);
}

const struct browser_driver firefox_driver = {"firefox-esr", false,      start, quit,  load,
                                              evaluate,      set_window, drag,  press, type};
