#include "baseline/file.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "base/text.h"
#include "baseline/figures.h"
#include "count/sources/definitions.h"
#include "result/result.h"

#include <ctype.h>
#include <string.h>
#include <tallyho.h>

enum { LIMIT_MIB = 16, MOST_COMMANDS = 1000 };

#define BOM "\xef\xbb\xbf"
#define FIGURES "figures of "
#define HEADER                                                                                     \
    "# What these commands may cost. `tallyho baseline check` holds them to their limits."

/* ---- A command's section ---- */

/* Blank space and '#' start a comment, but in a command or a variable. */
static char *without_comment(char *text) {
    char *at = text;
    while (*at && !(*at == '#' && at > text && isspace((unsigned char)at[-1])))
        at++;
    *at = '\0';
    return th_trim(text);
}

static int check_name(const char *name) {
    bool is_fit = *name && *name != '-' && strlen(name) <= 100;
    for (const char *at = name; is_fit && *at; at += th_utf8_length(at))
        is_fit = th_utf8_length(at) > 1 || isalnum((unsigned char)*at) || strchr("._-+/:", *at);
    return is_fit ? 0
                  : FAIL(EINVAL,
                         "a command's name is one word of up to 100 letters, digits and ._-+/:, "
                         "not \"%.100s\"",
                         name);
}

static int take_words(struct th_arena *arena, struct th_baseline_command *command,
                      const char *text) {
    if (command->words.count > 0)
        return FAIL(EINVAL, "[%s] has a command already", command->name);
    return th_words_split(arena, &command->words, text, "write it as sh -c '...'");
}

static int check_gate(struct th_baseline_command *command, const struct th_gate *gate) {
    if (gate->place && th_starts_with(gate->place, "inclusive:"))
        return FAIL(EINVAL, "a baseline keeps no inclusive counts; to limit a function with all "
                            "that it calls, make it the `toggle` of a command of its own");
    int status = th_events_add(&command->events, gate->event, false);
    for (size_t i = 0; status == 0 && i < command->events.count; i++)
        if (!th_definition_of(&command->events.each[i]))
            return FAIL(EINVAL,
                        "%s does not repeat; limit an event that translation counts, such as "
                        "instructions or cycles-modelled",
                        command->events.each[i].name);
    return status;
}

/* A bare percentage is of instructions. */
static int take_limits(struct th_arena *arena, struct th_baseline_command *command,
                       const char *text) {
    bool is_bare = isdigit((unsigned char)*text) || *text == '.';
    int status = th_gates_add(&command->gates, "`limit`",
                              is_bare ? th_format(arena, "instructions=%s", text) : text);
    FOR_EACH (gate, command->gates.each)
        status = status ?: check_gate(command, gate);
    return status;
}

static int take_entry(struct th_arena *arena, struct th_baseline_command *command, char *line) {
    enum { COMMAND, LIMIT, FOLDER, ENV };
    static const char *const keys[] = {"command", "limit",       "folder",     "env",  "toggle",
                                       "core",    "cache-model", "repeatable", "date", NULL};
    char *value = strchr(line, '=');
    if (!value || !command)
        return FAIL(EINVAL, "\"%.80s\" is neither a [NAME] nor a KEY = VALUE below one", line);
    *value++ = '\0';
    int key = th_choose("a key", th_trim(line), keys);
    if (key < 0)
        return key;
    value = key == COMMAND || key == ENV ? th_trim(value) : without_comment(value);
    if (key == COMMAND)
        return take_words(arena, command, value);
    if (key == LIMIT)
        return take_limits(arena, command, value);
    if (!*value)
        return FAIL(EINVAL, "`%s` has no value", keys[key]);
    if (key == FOLDER)
        command->folder = th_text(arena, value);
    else
        TH_APPEND(arena, command->options, {keys[key], th_text(arena, value)});
    return 0;
}

/* ---- Reading ---- */

struct parser {
    struct th_baseline *baseline;
    struct th_baseline_command *command; /* whose section this is, or NULL */
    struct th_figures_reader figures;    /* has a summary within a section of figures */
    bool is_in_ours;
    size_t number; /* of the line */
};

static void note_damage(struct parser *parser, const char *what) {
    struct th_baseline *baseline = parser->baseline;
    baseline->damage =
        baseline->damage
            ?: th_format(&baseline->arena, "%s:%zu: %s", baseline->path, parser->number, what);
}

static int start_command(struct parser *parser, const char *name) {
    struct th_baseline *baseline = parser->baseline;
    if (TH_FIND(baseline->commands, name))
        return FAIL(EEXIST, "there is a command named \"%s\" already", name);
    if (baseline->commands.count == MOST_COMMANDS)
        return FAIL(E2BIG, "there are more commands than the limit of %d", MOST_COMMANDS);
    parser->command = TH_ADD(&baseline->arena, baseline->commands);
    parser->command->name = th_text(&baseline->arena, name);
    return check_name(name) ?: th_events_add(&parser->command->events, "instructions", false);
}

static void start_figures(struct parser *parser, const char *name) {
    struct th_baseline *baseline = parser->baseline;
    if (baseline->figures.count == MOST_COMMANDS || TH_FIND(baseline->figures, name)) {
        note_damage(parser, "there are too many sections of figures");
        return;
    }
    struct th_baseline_figures *figures = TH_ADD(&baseline->arena, baseline->figures);
    figures->name = th_text(&baseline->arena, name);
    parser->figures = (struct th_figures_reader){&baseline->arena, .summary = &figures->summary};
}

static int start_section(struct parser *parser, char *line) {
    size_t length = strlen(line = without_comment(line));
    if (line[length - 1] != ']')
        return FAIL(EINVAL, "\"%.80s\" lacks its closing ]", line);
    line[length - 1] = '\0';
    const char *name = th_trim(line + 1);
    parser->figures.summary = NULL;
    if (!(parser->is_in_ours = th_starts_with(name, FIGURES)))
        return start_command(parser, name);
    start_figures(parser, name + strlen(FIGURES));
    return 0;
}

static bool is_conflict_marker(const char *line) {
    return *line && strchr("<=>|", *line) && strspn(line, (char[]){*line, '\0'}) >= 7;
}

static bool is_legend(const char *line) {
    const char *found = strstr("\n" FIGURES_LEGEND "\n", line);
    return *line && found && found[-1] == '\n' && found[strlen(line)] == '\n';
}

static int take_meaning(struct parser *parser, char *line) {
    if (*line == '[')
        return start_section(parser, line);
    if (!*line || *line == '#')
        return 0;
    if (!parser->is_in_ours)
        return is_conflict_marker(line)
                   ? FAIL(EINVAL, "there is a merge conflict; resolve it, and then run `tallyho "
                                  "baseline accept`")
                   : take_entry(&parser->baseline->arena, parser->command, line);
    if (is_conflict_marker(line))
        note_damage(parser, "the figures have a merge conflict");
    else if (!parser->figures.summary || !th_figures_read_row(&parser->figures, line))
        note_damage(parser, "this row of figures is damaged, or from a later release");
    return 0;
}

static void end_paragraph(struct th_baseline *baseline) {
    struct th_texts lines = baseline->users_lines;
    if (lines.count > 0 && *lines.at[lines.count - 1])
        TH_APPEND(&baseline->arena, baseline->users_lines, "");
}

/* A comment among the figures is the user's too. */
static int take_line(struct parser *parser, char *line) {
    struct th_baseline *baseline = parser->baseline;
    const char *typed = th_text(&baseline->arena, line);
    line = th_trim(line);
    if (is_legend(line)) {
        parser->is_in_ours = true;
        return 0;
    }
    bool is_comment = *line == '#';
    int status = take_meaning(parser, line);
    if (is_comment || !parser->is_in_ours)
        TH_APPEND(&baseline->arena, baseline->users_lines, typed);
    return status;
}

static int check_sections(struct th_baseline *baseline) {
    FOR_EACH (command, baseline->commands)
        if (command->words.count == 0 || command->gates.each.count == 0)
            return FAIL(EINVAL, "%s: [%s] needs a line such as `%s`", baseline->path, command->name,
                        command->words.count ? "limit = instructions=0.1%" : "command = ./solver");
    FOR_EACH (figures, baseline->figures)
        if (!baseline->damage && !th_figures_are_whole(&figures->summary))
            baseline->damage = th_format(&baseline->arena, "%s: the figures of %s are incomplete",
                                         baseline->path, figures->name);
    if (baseline->damage)
        baseline->figures.count = 0;
    return th_shortage_check();
}

static int parse(struct th_baseline *baseline, char *text) {
    struct parser parser = {.baseline = baseline};
    for (char *line; (line = strsep(&text, "\n"));) {
        size_t length = strlen(line);
        while (length > 0 && line[length - 1] == '\r')
            line[--length] = '\0';
        parser.number++;
        if (take_line(&parser, line) < 0)
            return FAIL(EINVAL, "%s:%zu: %s", baseline->path, parser.number, tallyho_error());
    }
    return check_sections(baseline);
}

/* The caller frees the text. */
static int load(const char *path, char **text) {
    FILE *stream = fopen(path, "re");
    if (!stream)
        return th_fail_errno("cannot read \"%s\"", path);
    size_t most = (size_t)LIMIT_MIB << 20;
    size_t length = (*text = malloc(most + 2)) ? fread(*text, 1, most + 1, stream) : 0;
    int status = !*text || ferror(stream) ? th_fail_errno("cannot read \"%s\"", path) : 0;
    fclose(stream);
    if (status < 0 || !*text)
        return status;
    (*text)[length] = '\0';
    if (length > most)
        return FAIL(EFBIG, "\"%s\" is over the limit of %d MiB", path, LIMIT_MIB);
    return strlen(*text) < length
               ? FAIL(EILSEQ, "\"%s\" is not text in UTF-8; save it as that", path)
               : 0;
}

int th_baseline_read(struct th_baseline *baseline, const char *path, bool may_be_new) {
    char *text = NULL;
    int status = load(baseline->path = th_text(&baseline->arena, path), &text);
    if (status == -ENOENT && may_be_new) {
        TH_APPEND(&baseline->arena, baseline->users_lines, HEADER);
        status = 0;
    } else if (status == 0 && text) {
        baseline->text = th_text(&baseline->arena, text);
        status = parse(baseline, text + (th_starts_with(text, BOM) ? strlen(BOM) : 0));
    }
    free(text);
    return status;
}

static int add_line(struct parser *parser, const char *line) {
    if (strpbrk(line, "\r\n"))
        return FAIL(EINVAL, "a baseline's commands and options cannot hold line breaks; put them "
                            "in a script");
    char *copy = th_arena_take(&parser->baseline->arena, strlen(line) + 1);
    stpcpy(copy, line);
    return take_line(parser, copy);
}

int th_baseline_add(struct th_baseline *baseline, const char *name, struct th_parameters entries) {
    struct th_arena *arena = &baseline->arena;
    struct parser parser = {.baseline = baseline};
    end_paragraph(baseline);
    int status = check_name(name) ?: add_line(&parser, th_format(arena, "[%s]", name));
    FOR_EACH (entry, entries)
        status =
            status ?: add_line(&parser, th_format(arena, "%s = %s", entry->name, entry->value));
    return status ?: check_sections(baseline);
}

/* ---- Whether figures still suit their command ---- */

static void put_run(const void *subject, FILE *stream) {
    const struct th_baseline_command *command = subject;
    if (command->folder)
        fprintf(stream, "(folder %s) ", command->folder);
    FOR_EACH (option, command->options)
        fprintf(stream, "(%s %s) ", option->name, option->value);
    th_put_words((struct th_texts){(void *)command->words.at, command->words.count, 0}, stream);
}

const char *th_baseline_run(struct th_arena *arena, const struct th_baseline_command *command) {
    return th_printed(arena, put_run, command);
}

const char *th_baseline_staleness(struct th_baseline *baseline,
                                  const struct th_baseline_command *command) {
    struct th_arena *arena = &baseline->arena;
    const struct th_baseline_figures *figures = TH_FIND(baseline->figures, command->name);
    if (!figures)
        return "it has no figures yet";
    const struct th_summary *summary = &figures->summary;
    if (!th_same_text(summary->run, th_baseline_run(arena, command)))
        return th_format(arena, "its figures are of another command or other options: %s",
                         summary->run);
    for (size_t i = 0; i < command->events.count; i++)
        if (!TH_FIND(summary->events, command->events.each[i].name))
            return th_format(arena, "its figures lack %s", command->events.each[i].name);
    FOR_EACH (gate, command->gates.each)
        if (gate->place && !TH_FIND(summary->places, gate->place))
            return th_format(arena, "its figures are from before the limit on %s", gate->place);
    return NULL;
}

/* ---- Writing ---- */

static void put_baseline(const void *subject, FILE *stream) {
    const struct th_baseline *baseline = subject;
    FOR_EACH (line, baseline->users_lines)
        fprintf(stream, "%s\n", *line);
    fputs(FIGURES_LEGEND "\n", stream);
    FOR_EACH (command, baseline->commands) {
        const struct th_baseline_figures *figures = TH_FIND(baseline->figures, command->name);
        if (figures) {
            fprintf(stream, "\n[" FIGURES "%s]\n", command->name);
            th_figures_put(&figures->summary, stream);
        }
    }
}

struct draft {
    const char *text, *like;
};

/* With the line ends and the byte-order mark that the file had. */
static void put_draft(const void *subject, FILE *stream) {
    const struct draft *draft = subject;
    const char *first_end = strchr(draft->like, '\n');
    bool has_returns = first_end && first_end > draft->like && first_end[-1] == '\r';
    fputs(th_starts_with(draft->like, BOM) ? BOM : "", stream);
    for (const char *at = draft->text; *at; at++) {
        if (*at == '\n' && has_returns)
            fputc('\r', stream);
        fputc(*at, stream);
    }
}

int th_baseline_save(struct th_baseline *baseline) {
    char *now = NULL;
    int status = load(baseline->path, &now);
    bool is_unchanged =
        baseline->text ? status == 0 && th_same_text(now, baseline->text) : status == -ENOENT;
    free(now);
    if (!is_unchanged)
        return FAIL(EBUSY,
                    "\"%s\" changed while its commands ran, so it is left as it is; try again",
                    baseline->path);
    end_paragraph(baseline);
    struct draft draft = {th_printed(&baseline->arena, put_baseline, baseline),
                          baseline->text ?: ""};
    if (th_output_measure(put_draft, &draft) > (size_t)LIMIT_MIB << 20)
        return FAIL(EFBIG, "\"%s\" would be over the limit of %d MiB; split it", baseline->path,
                    LIMIT_MIB);
    return th_shortage_check() ?: th_output_print(baseline->path, NULL, put_draft, &draft);
}

void th_baseline_close(struct th_baseline *baseline) {
    FOR_EACH (command, baseline->commands) {
        th_gates_free(&command->gates);
        th_events_free(&command->events);
    }
    th_arena_free(&baseline->arena);
}
