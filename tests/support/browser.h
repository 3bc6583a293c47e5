/* A headless browser, driven as a user would drive it. An exception in the page, or a breach of its
 * policy, fails the test. It is Chromium, or Firefox if TALLYHO_TEST_FIREFOX is set. */
#pragma once

#include "support/testing.h"

#include <stdbool.h>

/* Group set-up for cmocka: enter_plain_scratch(), for tests in Firefox. */
int enter_firefox(void **state);

/* Group tear-down for cmocka: closes the browser, and then calls leave_scratch(). */
int leave_browser(void **state);

/* Opens a file in the scratch folder. Skips the test where there is to be no browser. */
void browser_open(const char *path);
void browser_reload(void);

/* Makes page.html from a result in which ' stands for ", and opens it. */
void browser_show(const char *result);
void write_result(const char *path, const char *result);

/* `scheme` is "light" or "dark". */
void browser_set_window(int width, const char *scheme);

/* A JavaScript expression's value as text, which lasts until the next call. It may use:
 *   all(selector), one(selector)   the elements that show, or the first of them
 *   named(selector, text)          the first of them whose text starts so
 *   texts(selector)                their texts, joined by |
 *   column(table, index)           the texts of a column in the table with that label
 *   row(table, name)               the texts of the row whose first cell has that name */
__attribute__((format(printf, 1, 2))) const char *browser_value(const char *format, ...);

#define assert_page(expression, expected)                                                          \
    assert_string_equal(browser_value("%s", expression), expected)

/* These take an expression for an element. A drag is between two shares of its width. */
void browser_click(const char *element);
void browser_drag(const char *element, double from, double to);

/* A key by its name in the DOM, such as "Enter", "+" or "Shift+Tab". */
void browser_press(const char *name);
void browser_type(const char *text);

/* Whether the policy stops an expression, which here fails no test. */
bool browser_was_refused(const char *expression);
