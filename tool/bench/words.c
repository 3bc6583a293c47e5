#include "bench/words.h"

#include "base/error.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Words ---- */

#define BLANKS " \t\r\n"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

void th_words_add(struct th_arena *arena, struct th_words *words, const char *word) {
    if (!TH_RESERVE(arena, *words, (size_t)words->count + 2))
        return;
    words->at[words->count++] = (char *)(uintptr_t)th_text(arena, word);
    words->at[words->count] = NULL;
}

void th_words_add_all(struct th_arena *arena, struct th_words *words, char *const *more) {
    for (; *more; more++)
        th_words_add(arena, words, *more);
}

/* A command as it was typed. */
struct typed {
    const char *text;
    const char *remedy; /* for what only a shell understands */
    bool is_plain;      /* wildcards and the like are only text */
};

static int fail_syntax(struct typed typed, const char *what, const char *other_remedy) {
    return FAIL(EINVAL, "commands start without a shell, and \"%.200s\" has %s; %s%s", typed.text,
                what, typed.remedy, other_remedy);
}

static bool is_one_of(char letter, const char *letters) {
    return letter && strchr(letters, letter);
}

/* What a shell would make of the character at `at`, or NULL if it would leave it as it is. */
static const char *syntax_at(const char *at, char quote, bool starts_word) {
    if (quote == '\'')
        return NULL;
    if (*at == '`' || (*at == '$' && is_one_of(at[1], NAME_LETTERS "{(?$!#@*-")))
        return "a variable or a substitution";
    if (quote)
        return NULL;
    if (*at == '|')
        return "a pipe";
    if (is_one_of(*at, "<>"))
        return "a redirection";
    if (is_one_of(*at, ";&()"))
        return "a list of commands";
    if (is_one_of(*at, "*?"))
        return "a wildcard";
    if (*at == '~' && starts_word)
        return "a ~ for the home folder";
    return *at == '#' && starts_word ? "a comment" : NULL;
}

/* The bytes of a backslash that joins two lines, or 0. */
static size_t continuation_length(const char *at) {
    return strncmp(at, "\\\n", 2) == 0 ? 2 : strncmp(at, "\\\r\n", 3) == 0 ? 3 : 0;
}

/* Copies the word at *rest, and moves past it. Even as plain text, a word that starts with an
 * operator is taken for a mistake. */
static int take_word(struct typed typed, const char **rest, char *word) {
    const char *at = *rest, *syntax;
    char quote = 0;
    bool is_plain = typed.is_plain && !is_one_of(*at, "|<>;&");
    for (; *at && (quote || !is_one_of(*at, BLANKS)); at++) {
        if (*at == quote)
            quote = 0;
        else if (!quote && is_one_of(*at, "'\""))
            quote = *at;
        else if (quote != '\'' && continuation_length(at))
            at += continuation_length(at) - 1;
        else if (*at == '\\' && (quote ? quote == '"' && is_one_of(at[1], "$`\"\\") : at[1] != 0))
            *word++ = *++at;
        else if (!is_plain && (syntax = syntax_at(at, quote, at == *rest)))
            return fail_syntax(typed, syntax, ", or put plain text in single quotes");
        else
            *word++ = *at;
    }
    *word = '\0';
    *rest = at;
    return quote ? FAIL(EINVAL, "the command \"%.200s\" lacks a closing %c", typed.text, quote) : 0;
}

static const char *skip_blanks(const char *at, bool *ends_line) {
    for (;; at += continuation_length(at) ?: 1) {
        if (!is_one_of(*at, BLANKS) && !continuation_length(at))
            return at;
        *ends_line |= *at == '\n';
    }
}

static int split(struct th_arena *arena, struct th_words *words, struct typed typed) {
    bool ends_line = false;
    const char *at = skip_blanks(typed.text, &ends_line);
    size_t name_length = strspn(at, NAME_LETTERS);
    if (!*at)
        return FAIL(EINVAL, "a command is empty");
    if (name_length > 0 && at[name_length] == '=')
        return fail_syntax(typed, "the setting of a variable", ", or put `env` before it");
    char *word = th_arena_take(arena, strlen(at) + 1);
    if (!word)
        return FAIL_MEMORY();
    for (ends_line = false; *at; at = skip_blanks(at, &ends_line)) {
        int status =
            ends_line ? fail_syntax(typed, "several lines", "") : take_word(typed, &at, word);
        if (status < 0)
            return status;
        th_words_add(arena, words, word);
    }
    return 0;
}

int th_words_split(struct th_arena *arena, struct th_words *words, const char *text,
                   const char *remedy) {
    return split(arena, words, (struct typed){text, remedy, false});
}

bool th_word_is_shell(const char *word) {
    static const char *const shells[] = {"sh", "ash", "bash", "dash", "ksh", "zsh"};
    for (size_t i = 0; i < LENGTH(shells) && !strpbrk(word, BLANKS); i++)
        if (strcmp(basename(word), shells[i]) == 0)
            return true;
    return false;
}

/* ---- Parameters ---- */

size_t th_sweep_points(const struct th_sweep *sweep) {
    size_t points = 1;
    for (size_t i = 0; i < sweep->count; i++)
        points *= sweep->each[i].values.count;
    return points;
}

const char *th_sweep_value(const struct th_sweep *sweep, size_t point, size_t parameter) {
    for (size_t i = 0; i < sweep->count; i++)
        if (sweep->each[0].is_spliced ? i < parameter : i > parameter)
            point /= sweep->each[i].values.count;
    const struct th_texts *values = &sweep->each[parameter].values;
    return values->at[point % values->count];
}

static int add_value(struct th_sweep *sweep, const char *value) {
    const char **place = TH_ADD(&sweep->arena, sweep->each[sweep->count - 1].values);
    if (!place)
        return FAIL_MEMORY();
    *place = th_text(&sweep->arena, value);
    if (th_sweep_points(sweep) > MAX_POINTS)
        return FAIL(E2BIG, "the parameters have more than %d combinations of values", MAX_POINTS);
    return 0;
}

typedef int value_reader(struct th_sweep *sweep, char *values);

static int add_parameter(struct th_sweep *sweep, const char *name, bool is_spliced,
                         const char *text, value_reader *add_values) {
    if (sweep->count == MAX_PARAMETERS)
        return FAIL(E2BIG, "there are more than %d parameters", MAX_PARAMETERS);
    struct th_swept *added = &sweep->each[sweep->count];
    if (!*name || name[strspn(name, NAME_LETTERS "-.")] || strlen(name) >= sizeof added->name)
        return FAIL(EINVAL, "\"%.200s\" cannot name a parameter; use a short word", name);
    for (size_t i = 0; i < sweep->count; i++)
        if (strcmp(sweep->each[i].name, name) == 0)
            return FAIL(EINVAL, "the parameter %s is given twice", name);
    snprintf(added->name, sizeof added->name, "%s", name);
    added->is_spliced = is_spliced;
    sweep->count++;
    char *values = strdup(text);
    int status = values ? add_values(sweep, values) : FAIL_MEMORY();
    free(values);
    return status;
}

static int add_assignment(struct th_sweep *sweep, const char *text, const char *example,
                          value_reader *add_values) {
    char name[64];
    int used = 0;
    sscanf(text, " %63[A-Za-z0-9_-] = %n", name, &used);
    if (!used || !text[used])
        return FAIL(EINVAL, "\"%.200s\" is not a name with its values, such as %s", text, example);
    return add_parameter(sweep, name, false, text + used, add_values);
}

static int add_listed(struct th_sweep *sweep, char *list) {
    bool is_spliced = sweep->each[sweep->count - 1].is_spliced;
    int status = 0;
    for (bool has_more = true; has_more && status == 0; list++) {
        char *value = list, *end = list;
        for (; *list && *list != ','; list++) {
            list += list[0] == '\\' && (list[1] == ',' || (is_spliced && list[1] == '\\'));
            *end++ = *list;
        }
        has_more = *list;
        *end = '\0';
        status = add_value(sweep, is_spliced ? value : th_trim(value));
    }
    return status;
}

int th_sweep_add_list(struct th_sweep *sweep, const char *text) {
    return add_assignment(sweep, text, "threads=1,2,4", add_listed);
}

int th_sweep_splice_list(struct th_sweep *sweep, const char *name, const char *list) {
    return add_parameter(sweep, name, true, list, add_listed);
}

/* Raises *decimals to the number of its digits after the point. */
static bool parse_decimal(char *text, double *number, int *decimals) {
    char *end;
    text = th_trim(text);
    *number = strtod(text, &end);
    const char *point = strchr(text, '.');
    *decimals = MAX(*decimals, point ? (int)strlen(point + 1) : 0);
    return end > text && !*end && !text[strspn(text, "+-.0123456789")] && strlen(text) <= 15;
}

static int add_stepped(struct th_sweep *sweep, char *range) {
    char *dots = strstr(range, ".."), *step_text = dots ? strchr(dots, ':') : NULL;
    if (step_text) {
        *step_text = '\0';
        step_text = th_trim(step_text + 1);
    }
    if (dots)
        *dots = '\0';
    bool multiplies = step_text && th_fold(*step_text) == 'x';
    double first, last, step = 1;
    int decimals = 0, status = 0;
    if (!dots || !parse_decimal(range, &first, &decimals) ||
        !parse_decimal(dots + 2, &last, &decimals) ||
        (step_text && !parse_decimal(step_text + multiplies, &step, &decimals)))
        return FAIL(EINVAL, "a range is two numbers and perhaps a step, as in n=1..8, "
                            "n=0..1:0.25 or n=1..64:x2");
    if (last < first || step <= multiplies || (multiplies && first <= 0))
        return FAIL(EINVAL, "the range of %s does not rise from %g to %g",
                    sweep->each[sweep->count - 1].name, first, last);
    double scale = pow(10, decimals); /* in whole numbers, 0.1 + 0.2 reaches 0.3 */
    for (int i = 0; status == 0; i++) {
        double value = round(scale * (multiplies ? first * pow(step, i) : first + step * i));
        if (value > round(scale * last))
            break;
        char text[48];
        snprintf(text, sizeof text, "%.*f", decimals, value == 0 ? 0 : value / scale);
        status = add_value(sweep, text);
    }
    return status;
}

int th_sweep_add_range(struct th_sweep *sweep, const char *text) {
    return add_assignment(sweep, text, "threads=1..8", add_stepped);
}

/* hyperfine leaves the first value as it was typed, which matters where values name files. */
int th_sweep_splice_range(struct th_sweep *sweep, const char *name, const char *first,
                          const char *last, const char *step) {
    const char *parts[] = {first, last, step ?: "1"};
    char texts[LENGTH(parts)][32], range[128];
    for (size_t i = 0; i < LENGTH(parts); i++) {
        snprintf(texts[i], sizeof texts[i], "%s", parts[i]);
        if (!parse_decimal(texts[i], &(double){0}, &(int){0}))
            return FAIL(EINVAL, "the scan of %.64s needs numbers, not \"%.200s\"", name, parts[i]);
    }
    snprintf(range, sizeof range, "%s ..%s:%s", texts[0], texts[1], texts[2]);
    int status = add_parameter(sweep, name, true, range, add_stepped);
    if (status == 0)
        sweep->each[sweep->count - 1].values.at[0] = th_text(&sweep->arena, th_trim(texts[0]));
    return status;
}

/* The parameter whose {NAME} starts at `at`, or else the number of parameters. */
static size_t parameter_at(const struct th_sweep *sweep, const char *at) {
    for (size_t i = 0; *at == '{' && i < sweep->count; i++) {
        size_t length = strlen(sweep->each[i].name);
        if (strncmp(at + 1, sweep->each[i].name, length) == 0 && at[length + 1] == '}')
            return i;
    }
    return sweep->count;
}

bool th_sweep_is_used(const struct th_sweep *sweep, size_t parameter, const char *text) {
    for (; text && *text; text++)
        if (parameter_at(sweep, text) == parameter)
            return true;
    return false;
}

struct pattern {
    const struct th_sweep *sweep;
    size_t point;
    const char *text;
    enum { FILL_ALL, FILL_SPLICED, FILL_UNSPLICED } fills;
};

static size_t filled_at(const struct pattern *pattern, const char *at) {
    const struct th_sweep *sweep = pattern->sweep;
    size_t parameter = parameter_at(sweep, at);
    bool stays = parameter < sweep->count && pattern->fills != FILL_ALL &&
                 sweep->each[parameter].is_spliced != (pattern->fills == FILL_SPLICED);
    return stays ? sweep->count : parameter;
}

static void put_plain(const void *subject, FILE *stream) {
    const struct pattern *pattern = subject;
    for (const char *at = pattern->text; *at; at++) {
        size_t parameter = filled_at(pattern, at);
        if (parameter == pattern->sweep->count) {
            fputc(*at, stream);
        } else {
            fputs(th_sweep_value(pattern->sweep, pattern->point, parameter), stream);
            at = strchr(at, '}');
        }
    }
}

static void put_assignment(size_t parameter, const char *value, FILE *stream) {
    fprintf(stream, "tallyho_%zu='", parameter);
    for (; *value; value++)
        fprintf(stream, *value == '\'' ? "%c\\''" : "%c", *value);
    fputs("'; ", stream);
}

/* Where a shell would be in a script. Within $( ) its quotes start afresh. */
struct quoting {
    char quote;
    uint64_t outer; /* a bit for each open bracket: whether double quotes are around it */
};

static void follow_quotes(struct quoting *state, char before, char letter) {
    if (letter == state->quote) {
        state->quote = 0;
    } else if (!state->quote && (letter == '\'' || letter == '"')) {
        state->quote = letter;
    } else if (letter == '(' && (!state->quote || (state->quote == '"' && before == '$'))) {
        *state = (struct quoting){0, state->outer << 1 | (state->quote == '"')};
    } else if (letter == ')' && !state->quote) {
        *state = (struct quoting){state->outer & 1 ? '"' : 0, state->outer >> 1};
    }
}

/* ${v+"$v"} is one word both inside double quotes and outside them. */
static void put_script(const void *subject, FILE *stream) {
    const struct pattern *pattern = subject;
    const struct th_sweep *sweep = pattern->sweep;
    const char *text = pattern->text;
    for (size_t i = 0; i < sweep->count; i++)
        if (!sweep->each[i].is_spliced && th_sweep_is_used(sweep, i, text))
            put_assignment(i, th_sweep_value(sweep, pattern->point, i), stream);
    struct quoting state = {0};
    for (char before = 0; *text; before = *text++) {
        size_t parameter = filled_at(pattern, text);
        const char *gap = state.quote == '\'' ? "'" : "";
        if (parameter < sweep->count && (before != '$' || *gap)) {
            fprintf(stream, "%s${tallyho_%zu+\"$tallyho_%zu\"}%s", gap, parameter, parameter, gap);
            text = strchr(text, '}');
            continue;
        }
        fputc(*text, stream);
        if (*text == '\\' && text[1] && !*gap)
            fputc(*++text, stream);
        else
            follow_quotes(&state, before, *text);
    }
}

const char *th_sweep_fill(struct th_arena *arena, const struct th_sweep *sweep, size_t point,
                          const char *text) {
    return th_printed(arena, put_plain, &(struct pattern){sweep, point, text, FILL_ALL});
}

/* As in `sh -c SCRIPT` or `env A=1 bash -ec SCRIPT`. */
static bool is_script(const struct th_words *words, size_t index) {
    const char *option = index > 0 ? words->at[index - 1] : "";
    if (!th_starts_with(option, "-") || th_starts_with(option, "--") || !strchr(option, 'c'))
        return false;
    for (size_t i = 0; i < index; i++)
        if (th_word_is_shell(words->at[i]))
            return true;
    return false;
}

bool th_sweep_has_script(const struct th_words *words) {
    for (size_t i = 0; i < words->count; i++)
        if (is_script(words, i) && th_starts_with(words->at[i], "tallyho_"))
            return true;
    return false;
}

int th_sweep_command(struct th_arena *arena, const struct th_sweep *sweep, size_t point,
                     const char *shell, const char *text, struct th_words *words) {
    struct th_words typed = {0};
    bool is_plain = th_same_text(shell, NO_SHELL);
    shell = is_plain ? NULL : shell;
    text = th_printed(arena, put_plain, &(struct pattern){sweep, point, text, FILL_SPLICED});
    if (shell)
        shell = th_printed(arena, put_plain, &(struct pattern){sweep, point, shell, FILL_SPLICED});
    int status = split(arena, &typed, (struct typed){shell ?: text, "add --shell", is_plain});
    if (status < 0)
        return status;
    if (shell) {
        th_words_add(arena, &typed, "-c");
        th_words_add(arena, &typed, text);
    }
    for (size_t i = 0; i < typed.count; i++) {
        bool is_for_shell = (shell && i + 1 == typed.count) || is_script(&typed, i);
        th_words_add(arena, words,
                     th_printed(arena, is_for_shell ? put_script : put_plain,
                                &(struct pattern){sweep, point, typed.at[i], FILL_UNSPLICED}));
    }
    return 0;
}
