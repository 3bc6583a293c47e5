#include "usage.h"

#include "cli.h"
#include "subcommands.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

/* All that a subcommand prints for one option and --help, which stops it before it does anything.
 * `option` may be NULL. The caller frees the text, which is NULL after a failure. */
static char *answer_to(const char *subcommand, char *option) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        char help[] = "--help", *words[] = {(char *)subcommand, option ?: help, help, NULL};
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        _exit(run_subcommand(3, words));
    }
    close(ends[1]);
    char *text = NULL;
    size_t size = 0;
    FILE *stream = fdopen(ends[0], "r");
    if (stream && getdelim(&text, &size, '\0', stream) < 0) {
        free(text);
        text = NULL;
    }
    stream ? fclose(stream) : close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
    return text;
}

/* Copies what fits of `length` characters, and returns their end. */
static const char *take(char *copy, size_t size, const char *text, size_t length) {
    snprintf(copy, size, "%.*s", (int)length, text);
    return text + length;
}

static bool is_continuation(const char *line) {
    return strspn(line, " ") > strlen("  -o, ");
}

static bool ends_clause(const char *at) {
    return strchr(";:.", at[0]) && isspace((unsigned char)at[1]);
}

static void read_meaning(char *meaning, size_t size, const char *at) {
    size_t length = 0;
    for (; *at && !ends_clause(at) && length + 1 < size; at++) {
        if (*at == '\n' && !is_continuation(at + 1))
            break;
        if (!isspace((unsigned char)*at))
            meaning[length++] = *at;
        else if (length > 0 && meaning[length - 1] != ' ')
            meaning[length++] = ' ';
    }
    meaning[length] = '\0';
}

/* A meaning starts in lower case, and a value's name does not, unless it lists choices. */
static bool is_value_name(const char *word) {
    return isupper((unsigned char)*word) || word[strcspn(word, "| \n")] == '|';
}

static bool read_option(struct usage_option *option, const char *line) {
    *option = (struct usage_option){0};
    if (strncmp(line, "  -", 3) == 0 && line[3] && strncmp(line + 4, ", --", 4) == 0)
        option->letter = line[3];
    else if (strncmp(line, "      --", 8) != 0)
        return false;
    const char *at = line + strlen("  -o, --");
    at = take(option->name, sizeof option->name, at, strspn(at, NAME_CHARACTERS));
    option->is_value_optional = strncmp(at, "[=", 2) == 0;
    if (option->is_value_optional) {
        take(option->value, sizeof option->value, at + 2, strcspn(at + 2, "]\n"));
        at += strcspn(at, " \n");
    } else if (*at == ' ' && is_value_name(at + 1)) {
        at = take(option->value, sizeof option->value, at + 1, strcspn(at + 1, " \n"));
    }
    read_meaning(option->meaning, sizeof option->meaning, at);
    return true;
}

static void read_own_options(struct usage *usage, const char *help) {
    take(usage->synopsis, sizeof usage->synopsis, help, strcspn(help, "\n"));
    usage->count = 0;
    for (const char *at = help; (at = strchr(at, '\n')) && usage->count < MAX_USAGE_OPTIONS;)
        usage->count += read_option(&usage->options[usage->count], ++at);
}

static void borrow_options(struct usage *usage, const char *help) {
    char lender[32];
    int length = 0;
    const char *at = strstr(help, "as in `tallyho ");
    if (!at || sscanf(at, "as in `tallyho %31[a-z] --help`:%n", lender, &length) != 1 || !length)
        return;
    char *lenders_help = answer_to(lender, NULL);
    struct usage lent;
    read_own_options(&lent, lenders_help ?: "");
    free(lenders_help);
    for (at += length; strncmp(at += strspn(at, ", \n"), "--", 2) == 0;) {
        size_t span = strspn(at, NAME_CHARACTERS);
        const struct usage_option *option = usage_find_name(&lent, at + 2, span - 2);
        if (option && usage->count < MAX_USAGE_OPTIONS)
            usage->options[usage->count++] = *option;
        at += span;
    }
}

bool usage_read(struct usage *usage, const char *subcommand) {
    char *help = answer_to(subcommand, NULL);
    bool is_help = help && th_starts_with(help, "Usage: ");
    if (is_help) {
        read_own_options(usage, help);
        borrow_options(usage, help);
    }
    free(help);
    return is_help;
}

const struct usage_option *usage_find_name(const struct usage *usage, const char *name,
                                           size_t length) {
    const struct usage_option *found = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < usage->count; i++) {
        if (strncmp(usage->options[i].name, name, length) != 0)
            continue;
        found = &usage->options[i];
        if (strlen(found->name) == length)
            return found;
        matches++;
    }
    return matches == 1 ? found : NULL;
}

const struct usage_option *usage_find_letter(const struct usage *usage, char letter) {
    for (size_t i = 0; i < usage->count; i++)
        if (usage->options[i].letter == letter)
            return &usage->options[i];
    return NULL;
}

/* The refusal of a wrong word names the right ones. */
char *usage_choices(const char *subcommand, const struct usage_option *option) {
    char wrong[sizeof option->name + 8];
    snprintf(wrong, sizeof wrong, "--%s=?", option->name);
    char *refusal = answer_to(subcommand, wrong), *choices = NULL;
    char *start = refusal ? strstr(refusal, " must be ") : NULL;
    char *end = start ? strstr(start, ", not \"?\"") : NULL;
    char *last = end ? memmem(start, (size_t)(end - start), " or ", 4) : NULL;
    if (last) {
        start += strlen(" must be ");
        *last = *end = '\0';
        if (asprintf(&choices, "%s, %s", start, last + strlen(" or ")) < 0)
            choices = NULL;
    }
    free(refusal);
    /* In a sentence such as "a number from 1 up, or all", a space has no comma before it. */
    for (char *space = choices; space && (space = strchr(space, ' ')); space++) {
        if (space == choices || space[-1] != ',') {
            free(choices);
            return NULL;
        }
    }
    return choices;
}
