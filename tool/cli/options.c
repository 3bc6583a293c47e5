#include "options.h"

#include "base/error.h"
#include "base/process.h"
#include "cli.h"
#include "suggest.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

const struct subcommand *subcommand_find(const char *name) {
    const struct subcommand *const *at = subcommands;
    while (*at && strcmp((*at)->name, name) != 0)
        at++;
    return *at;
}

int subcommand_failure_status(const struct subcommand *subcommand) {
    return subcommand->runs_a_program ? STATUS_OWN_FAILURE : STATUS_ERROR;
}

/* ---- The list */

static void reword(struct cli_option *option, const struct cli_option *row) {
    option->heading = row->heading ?: option->heading;
    option->is_hidden = row->is_hidden;
    if (row->help) {
        option->help = row->help;
        option->details = row->details;
    }
}

static void add_row(struct option_list *list, const struct cli_option *row) {
    struct cli_option option = *(row->like ?: row);
    option.to = row->to;
    reword(&option, row);
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->each[i].name, option.name) == 0) {
            reword(&list->each[i], row);
            return;
        }
    }
    assert(list->count < MAX_OPTIONS && option.help);
    assert(!option.letter || !options_find_letter(list, option.letter));
    list->each[list->count++] = option;
}

static void add_rows(struct option_list *list, const struct cli_option *rows) {
    for (; rows && (rows->name || rows->like); rows++)
        add_row(list, rows);
}

void options_list(struct option_list *list, const struct subcommand *subcommand) {
    list->count = 0;
    add_rows(list, subcommand->base ? subcommand->base->options : NULL);
    add_rows(list, subcommand->options);
    add_row(list, &(struct cli_option){"help", 'h', .help = "show this help"});
}

/* Its name or alias, whichever starts in that way; or NULL. */
static const char *name_starting(const struct cli_option *option, const char *start,
                                 size_t length) {
    if (strncmp(option->name, start, length) == 0)
        return option->name;
    return option->alias && strncmp(option->alias, start, length) == 0 ? option->alias : NULL;
}

const struct cli_option *options_find_name(const struct option_list *list, const char *name,
                                           size_t length) {
    const struct cli_option *found = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < list->count; i++) {
        const char *whole = name_starting(&list->each[i], name, length);
        if (!whole)
            continue;
        found = &list->each[i];
        if (strlen(whole) == length)
            return found;
        matches++;
    }
    return matches == 1 ? found : NULL;
}

const struct cli_option *options_find_letter(const struct option_list *list, char letter) {
    for (size_t i = 0; letter && i < list->count; i++)
        if (list->each[i].letter == letter)
            return &list->each[i];
    return NULL;
}

/* ---- Values */

int option_extra_words(const struct cli_option *option) {
    int count = 0;
    for (const char *at = option->value; option->take_words && *at; at++)
        count += *at == ' ';
    return count;
}

const char *option_choice(const struct cli_option *option, size_t index) {
    size_t stride = option->choice_stride ? option->choice_stride / sizeof *option->choices : 1;
    return option->choices ? option->choices[index * stride] : NULL;
}

int option_choose(const struct cli_option *option, const char *value) {
    const char *choices[32] = {NULL};
    char flag[64];
    for (size_t i = 0; (choices[i] = option_choice(option, i)); i++)
        assert(i + 1 < LENGTH(choices));
    snprintf(flag, sizeof flag, "--%s", option->name);
    return th_choose(flag, value, choices);
}

int take_choice(const struct cli_option *option, char *value) {
    int choice = option_choose(option, value);
    *(int *)option->to = MAX(choice, 0);
    return MIN(choice, 0);
}

int take_flag(const struct cli_option *option, char *value) {
    (void)value;
    *(bool *)option->to = true;
    return 0;
}

int take_text(const struct cli_option *option, char *value) {
    *(const char **)option->to = value;
    return 0;
}

/* ---- Help */

enum { HELP_COLUMN = 24, HELP_WIDTH = 100 };

/* A newline in `text` is kept, with the spaces after it. */
static void print_wrapped(const char *text) {
    for (int column = HELP_COLUMN; *text;) {
        int gap = (int)strspn(text, " "), length = gap + (int)strcspn(text + gap, " \n");
        if (*text == '\n' || (column > HELP_COLUMN && column + length > HELP_WIDTH)) {
            text += *text == '\n' ? 1 : gap;
            printf("\n%*s", HELP_COLUMN, "");
            column = HELP_COLUMN;
        } else {
            printf("%.*s", length, text);
            column += length;
            text += length;
        }
    }
    putchar('\n');
}

static void print_option(const struct cli_option *option) {
    char term[80];
    if (option->heading)
        printf("%s:\n", option->heading);
    int length = snprintf(
        term, sizeof term, option->is_value_optional ? "%s--%s[=%s]" : "%s--%s %s",
        option->letter ? (char[]){' ', ' ', '-', option->letter, ',', ' ', '\0'} : "      ",
        option->name, option->value ?: "");
    if (length < HELP_COLUMN)
        printf("%-*s", HELP_COLUMN, term);
    else
        printf("%s\n%*s", term, HELP_COLUMN, "");
    print_wrapped(option->help);
}

/* Sets *length to that of the form at `form`, and returns the next, or NULL. */
static const char *next_form(const char *form, int *length) {
    *length = (int)strcspn(form, "\n");
    return form[*length] ? form + *length + 1 : NULL;
}

static void print_help(const struct subcommand *subcommand, const struct option_list *list) {
    int length;
    for (const char *form = subcommand->usage, *next; form; form = next) {
        next = next_form(form, &length);
        printf("%6s tallyho %s%s%.*s\n", form == subcommand->usage ? "Usage:" : "",
               subcommand->name, length ? " " : "", length, form);
    }
    printf("\n%s\n", subcommand->about);
    for (size_t i = 0; i < list->count; i++)
        if (!list->each[i].is_hidden)
            print_option(&list->each[i]);
    printf("\n%s", subcommand->epilogue);
}

/* ---- Parsing */

enum { FIRST_LONG = UCHAR_MAX + 1 }; /* what getopt_long() gives for the first long option */

struct getopt_tables {
    char letters[2 + 2 * MAX_OPTIONS + 1];
    struct option names[2 * MAX_OPTIONS + 1];
};

static void fill_tables(struct getopt_tables *tables, const struct option_list *list,
                        bool ends_at_operand) {
    char *end = stpcpy(tables->letters, ends_at_operand ? "+:" : ":");
    struct option *name = tables->names;
    for (size_t i = 0; i < list->count; i++) {
        const struct cli_option *option = &list->each[i];
        int argument = option->value ? required_argument : no_argument;
        argument = option->is_value_optional ? optional_argument : argument;
        *name++ = (struct option){option->name, argument, NULL, FIRST_LONG + (int)i};
        if (option->alias)
            *name++ = (struct option){option->alias, argument, NULL, FIRST_LONG + (int)i};
        if (option->letter) {
            *end++ = option->letter;
            end = stpcpy(end, option->value ? ":" : "");
        }
    }
}

static void complain_of_option(const char *subcommand, const char *word,
                               const struct option_list *list) {
    char flag[64] = {'-', (char)optopt};
    const char *fits[MAX_OPTIONS];
    size_t count = 0;
    if (th_starts_with(word, "--"))
        snprintf(flag, sizeof flag, "%.*s", (int)strcspn(word, "="), word);
    for (size_t i = 0; flag[1] == '-' && flag[2] && i < list->count; i++)
        if (name_starting(&list->each[i], flag + 2, strlen(flag + 2)))
            fits[count++] = name_starting(&list->each[i], flag + 2, strlen(flag + 2));
    if (optopt >= FIRST_LONG)
        th_complain("the option --%s takes no value", list->each[optopt - FIRST_LONG].name);
    else if (count > 1)
        th_complain("%s could be --%s or --%s; write more of it", flag, fits[0], fits[1]);
    else
        complain_of_unknown_option(subcommand, flag, list);
}

/* getopt_long() has taken the first word. It leaves the others where they are if we step over them.
 */
static int take_words(const struct cli_option *option, int argc, char **argv) {
    char *words[4] = {optarg};
    int extra = option_extra_words(option);
    assert(extra < (int)LENGTH(words));
    if (argc - optind < extra)
        return FAIL(EINVAL, "the option --%s needs %s", option->name, option->value);
    for (int i = 1; i <= extra; i++)
        words[i] = argv[optind++];
    return option->take_words(option, words);
}

int options_settle(const struct option_list *list) {
    int status = 0;
    for (size_t i = 0; i < list->count && status == 0; i++)
        status = list->each[i].settle ? list->each[i].settle(&list->each[i]) : 0;
    return status;
}

int options_parse(const struct subcommand *subcommand, int argc, char **argv) {
    struct option_list list;
    struct getopt_tables tables = {0};
    int failure = subcommand_failure_status(subcommand);
    options_list(&list, subcommand);
    fill_tables(&tables, &list, subcommand->ends_at_operand);
    for (;;) {
        int before = optind; /* it stays put in the middle of a word such as -xa */
        int code = getopt_long(argc, argv, tables.letters, tables.names, NULL);
        if (code == -1)
            return options_settle(&list) < 0 ? complain(failure) : CARRY_ON;
        if (code == ':') {
            th_complain("the option %s needs a value; see `tallyho %s --help`", argv[optind - 1],
                        subcommand->name);
            return failure;
        }
        if (code == '?') {
            complain_of_option(subcommand->name, optind > before ? argv[optind - 1] : "", &list);
            return failure;
        }
        const struct cli_option *option = code >= FIRST_LONG
                                              ? &list.each[code - FIRST_LONG]
                                              : options_find_letter(&list, (char)code);
        if (option->letter == 'h') {
            print_help(subcommand, &list);
            return finish_output(0);
        }
        if ((option->take ? option->take(option, optarg) : take_words(option, argc, argv)) < 0)
            return complain(failure);
    }
}

/* ---- The manual page, in mdoc */

#define BEGIN_MARK ".\\\" generated: "
#define END_MARK ".\\\" end\n"

/* mdoc wants each sentence on a line of its own. */
static void put_sentences(const char *text, FILE *page) {
    bool is_bold = false;
    for (const char *at = text; *at; at++) {
        if (*at == '`') {
            is_bold = !is_bold;
            fputs(is_bold ? "\\fB" : "\\fR", page);
        } else if (*at == '\n') {
            fputs("\n.br\n", page);
            at += strspn(at + 1, " ");
        } else if (*at == '\'' && (at == text || at[-1] == ' ')) { /* it may start a line */
            fputs("\\&'", page);
        } else if (*at == '-' && is_bold) {
            fputs("\\-", page);
        } else if (*at == ' ' && at > text && at[-1] == '.') {
            fputc('\n', page);
        } else {
            fputc(at == text ? toupper((unsigned char)*at) : *at, page);
        }
    }
    fputs(text[strlen(text) - 1] == '.' ? "\n" : ".\n", page);
}

static void put_option(const struct cli_option *option, FILE *page) {
    fputs(".It ", page);
    if (option->letter)
        fprintf(page, "Fl %c , ", option->letter);
    if (option->alias)
        fprintf(page, "Fl -%s , ", option->alias);
    fprintf(page, "Fl -%s", option->name);
    if (option->value)
        fprintf(page, option->is_value_optional ? " Ns Op = Ns Ar %s" : " Ar %s", option->value);
    fputc('\n', page);
    put_sentences(option->help, page);
    if (option->details)
        put_sentences(option->details, page);
}

/* The first subcommand that has the option in the same words, which describes it for the others. */
static const struct subcommand *first_with(const struct cli_option *option) {
    for (const struct subcommand *const *at = subcommands;; at++) {
        struct option_list list;
        assert(*at);
        options_list(&list, *at);
        const struct cli_option *same =
            options_find_name(&list, option->name, strlen(option->name));
        if (same && strcmp(same->help, option->help) == 0)
            return *at;
    }
}

static void put_options(const struct subcommand *subcommand, FILE *page) {
    struct option_list list;
    const struct subcommand *owners[MAX_OPTIONS];
    options_list(&list, subcommand);
    size_t count = list.count - 1; /* the page has --help once, for all */
    fputs(".Bl -tag -width Ds\n", page);
    for (size_t i = 0; i < count; i++) {
        owners[i] = list.each[i].is_hidden ? NULL : first_with(&list.each[i]);
        if (owners[i] == subcommand)
            put_option(&list.each[i], page);
    }
    fputs(".El\n", page);
    for (const struct subcommand *const *owner = subcommands; *owner != subcommand; owner++) {
        bool has_any = false;
        for (size_t i = 0; i < count; i++) {
            if (owners[i] != *owner)
                continue;
            if (!has_any)
                fprintf(page, ".Pp\nAs for\n.Cm %s :\n.Fl", (*owner)->name);
            fprintf(page, "%s -%s", has_any ? " ," : "", list.each[i].name);
            has_any = true;
        }
        fputs(has_any ? " .\n" : "", page);
    }
}

static void put_synopsis(FILE *page) {
    int length;
    for (const struct subcommand *const *at = subcommands; *at; at++) {
        for (const char *form = (*at)->usage, *next; form; form = next) {
            next = next_form(form, &length);
            fprintf(page, ".Nm\n.Cm %s\n", (*at)->name);
            if (length)
                fprintf(page, "%.*s\n", length, form);
        }
    }
}

static int put_part(const char *name, FILE *page) {
    const struct subcommand *subcommand = subcommand_find(name);
    if (subcommand)
        put_options(subcommand, page);
    else if (strcmp(name, "synopsis") == 0)
        put_synopsis(page);
    else
        return FAIL(EINVAL,
                    "the manual page asks for the options of \"%s\", which is no subcommand", name);
    return 0;
}

int options_refresh_manual(FILE *from, FILE *to) {
    char *line = NULL;
    size_t size = 0;
    bool is_generated = false;
    int status = 0;
    while (status == 0 && getline(&line, &size, from) > 0) {
        if (is_generated && strcmp(line, END_MARK) != 0)
            continue;
        fputs(line, to);
        is_generated = th_starts_with(line, BEGIN_MARK);
        if (is_generated)
            status = put_part(th_trim(line + strlen(BEGIN_MARK)), to);
    }
    free(line);
    return status
               ?: is_generated ? FAIL(EINVAL, "a generated part of the manual page has no end")
                               : 0;
}
