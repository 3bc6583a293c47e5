/* What browser.c needs of each browser. A call that fails, fails the test. */
#pragma once

#include <stdbool.h>

enum { BROWSER_PATIENCE_SECONDS = 120, BROWSER_HEIGHT = 900 };

struct browser_key {
    const char *name; /* in the DOM */
    const char *text;
    int code;              /* Windows's, which Chromium's own controls go by */
    const char *webdriver; /* its character in that protocol */
};

struct browser_driver {
    const char *command;
    bool has_schemes;
    /* It calls browser_spawn(). Each page gets `helpers` before any evaluate(). */
    void (*start)(const char *helpers);
    void (*quit)(void);
    void (*load)(const char *url); /* NULL reloads */
    const char *(*evaluate)(const char *expression);
    void (*set_window)(int width, const char *scheme);
    void (*drag)(double from_x, double to_x, double y);
    void (*press)(struct browser_key key, bool with_shift);
    void (*type)(const char *text);
};

extern const struct browser_driver chromium_driver, firefox_driver;

/* Runs a line of shell in a process group of its own. */
void browser_spawn(const char *line, int input);
