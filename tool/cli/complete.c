/* tallyho --complete WORD...
 *
 * For the scripts in completions/. The words are those after "tallyho", up to the cursor. The first
 * line of the answer is a kind, a space, and the start of the last word that is to stay as it is:
 *
 *     words LEAD      one of the lines that follow, each a word, a tab and its meaning
 *     list LEAD       the same, with no space after it
 *     files LEAD      a file
 *     programs LEAD   a program
 *     command N       another command line, which starts at word N, counting from 1
 */
#include "base/files.h"
#include "cli.h"
#include "count/events/catalog.h"
#include "count/events/count.h"

#include <ctype.h>
#include <string.h>

/* The word at the cursor. */
struct answer {
    const char *word;
    const char *typed;  /* the part of it that is to be completed */
    const char *list;   /* where the items before that part start; NULL outside a list */
    const char *suffix; /* follows each offer; may be NULL */
    size_t matches;
    bool lacks_subcommand; /* as for tallyho-valgrind, which has one word fewer */
};

static void begin(const struct answer *answer, const char *kind) {
    printf("%s %.*s\n", kind, (int)(answer->typed - answer->word), answer->word);
}

static void begin_list(struct answer *answer) {
    const char *comma = strrchr(answer->typed, ',');
    answer->list = answer->typed;
    if (comma)
        answer->typed = comma + 1 + strspn(comma + 1, " ");
    begin(answer, "list");
}

static bool is_listed(const struct answer *answer, const char *name) {
    for (const char *item = answer->list; item && item < answer->typed;) {
        size_t length = strcspn(item, ", ");
        if (length == strlen(name) && th_starts_with(item, name))
            return true;
        item += length + 1;
    }
    return false;
}

static void offer(const char *name, const char *meaning, void *context) {
    struct answer *answer = context;
    if (!th_starts_with(name, answer->typed))
        return;
    answer->matches++;
    if (is_listed(answer, name))
        return;
    printf("%s%s\t", name, answer->suffix ?: "");
    th_put_visible(meaning, stdout);
    putchar('\n');
}

/* The thousands of other names would bury the portable ones, so they come only when none fits. */
static void offer_events(struct answer *answer) {
    for (const struct th_portable *event = th_portables; event->name; event++)
        offer(event->name, event->meaning, answer);
    if (answer->matches > 0 || *answer->typed == '@')
        return;
    for (const struct th_alias *alias = th_aliases; alias->name; alias++)
        offer(alias->name, alias->portable, answer);
    th_perf_names_each(offer, answer);
    if (answer->matches == 0)
        th_libpfm_each(offer, answer);
}

static void offer_events_and_groups(struct answer *answer) {
    offer_events(answer);
    for (const struct th_group *group = th_groups; group->name; group++)
        offer(group->name, group->question, answer);
}

static bool offer_process(const char *pid, void *answer) {
    char name[64];
    if (isdigit((unsigned char)*pid) && th_read_text(name, sizeof name, "/proc/%s/comm", pid))
        offer(pid, name, answer);
    return true;
}

static void offer_words(struct answer *answer, enum value_kind kind) {
    for (const struct th_metric *metric = th_metrics; kind == VALUE_COLUMN && metric->name;
         metric++)
        offer(metric->name, metric->meaning, answer);
    if (kind == VALUE_COLUMN || kind == VALUE_GATES)
        offer_events(answer);
    else if (kind == VALUE_EVENT_OR_GROUP || kind == VALUE_EVENTS)
        offer_events_and_groups(answer);
    else if (kind == VALUE_PROCESS || kind == VALUE_PROCESSES)
        th_each_entry("/proc", offer_process, answer);
}

static void complete_kind(struct answer *answer, enum value_kind kind) {
    if (kind == VALUE_QUOTED_COMMAND) {
        const char *space = strrchr(answer->typed, ' ');
        answer->typed = space ? space + 1 : answer->typed;
        kind = space ? VALUE_FILE : VALUE_PROGRAM;
    }
    if (kind == VALUE_EVENTS || kind == VALUE_GATES || kind == VALUE_PROCESSES)
        begin_list(answer);
    else
        begin(answer, kind == VALUE_FILE ? "files" : kind == VALUE_PROGRAM ? "programs" : "words");
    answer->suffix = kind == VALUE_GATES ? "=" : NULL;
    offer_words(answer, kind);
}

static void complete_value(struct answer *answer, const struct cli_option *option) {
    complete_kind(answer, option->kind);
    for (size_t i = 0; option_choice(option, i); i++)
        offer(option_choice(option, i), "", answer);
}

static int first_clause_length(const char *text) {
    const char *at = text;
    while (*at && !(strchr(";:.", *at) && isspace((unsigned char)at[1])))
        at++;
    return (int)(at - text);
}

static void complete_option(struct answer *answer, const struct option_list *list) {
    begin(answer, "words");
    for (const struct cli_option *at = list->each; at < list->each + list->count; at++) {
        char name[64], meaning[160];
        if (at->is_hidden)
            continue;
        snprintf(name, sizeof name, "--%s", at->name);
        snprintf(meaning, sizeof meaning, "%.*s", first_clause_length(at->help), at->help);
        offer(name, meaning, answer);
        if (at->letter && strcmp(answer->typed, (char[]){'-', at->letter, '\0'}) == 0)
            offer(answer->typed, meaning, answer);
    }
}

/* The option in a word such as "-ge" or "--format=csv" that takes a value, or NULL. Sets *value to
 * the value, or to NULL if that is the next word. */
static const struct cli_option *option_with_value(const struct option_list *list, const char *word,
                                                  const char **value) {
    const struct cli_option *option = NULL;
    if (word[1] == '-') {
        size_t length = strcspn(word, "=");
        option = options_find_name(list, word + 2, length - 2);
        *value = word[length] ? word + length + 1 : NULL;
        if (option && option->is_value_optional && !*value)
            return NULL;
    } else {
        do
            option = options_find_letter(list, *++word);
        while (option && !option->value);
        *value = option && word[1] ? word + 1 : NULL;
    }
    return option && option->value ? option : NULL;
}

/* `first` is the number of the first operand's word. */
static void complete_operand(struct answer *answer, const struct subcommand *subcommand,
                             const struct option_list *list, int first) {
    if (subcommand->operands == VALUE_COMMAND)
        printf("command %d\n", first - answer->lacks_subcommand);
    else if (subcommand->operands)
        complete_kind(answer, subcommand->operands);
    else
        complete_option(answer, list);
}

static void complete_argument(struct answer *answer, const struct subcommand *subcommand,
                              char **words, int last) {
    struct option_list list;
    const struct cli_option *option;
    const char *value;
    options_list(&list, subcommand);
    if (subcommand->actions && last == 1 && *answer->word != '-') {
        begin(answer, "words");
        for (const char *const *action = subcommand->actions; *action; action++)
            offer(*action, "", answer);
        return;
    }
    for (int i = 1; i < last; i++) {
        bool is_dashes = strcmp(words[i], "--") == 0, is_operand = *words[i] != '-';
        if (is_dashes || (is_operand && subcommand->ends_at_operand)) {
            complete_operand(answer, subcommand, &list, i + 1 + is_dashes);
            return;
        }
        option = is_operand ? NULL : option_with_value(&list, words[i], &value);
        if (option && !value && ++i == last) {
            complete_value(answer, option);
            return;
        }
        if (option && (i += option_extra_words(option)) >= last) {
            begin(answer, "words");
            return;
        }
    }
    if (*answer->word != '-' && subcommand->actions) { /* only "--" leads to its operands' kind */
        begin(answer, "words");
    } else if (*answer->word != '-') {
        complete_operand(answer, subcommand, &list, last + 1);
    } else if ((option = option_with_value(&list, answer->word, &value)) && value) {
        answer->typed = value;
        complete_value(answer, option);
    } else {
        complete_option(answer, &list);
    }
}

static void complete_subcommand(struct answer *answer) {
    begin(answer, "words");
    for (const struct subcommand *const *at = subcommands; *at; at++)
        offer((*at)->name, (*at)->summary, answer);
}

int complete_main(int count, char **words, const struct subcommand *implied) {
    if (count == 0) {
        th_complain("--complete needs the words of a command line; the shells' scripts use it");
        return STATUS_ERROR;
    }
    struct answer answer = {.word = words[count - 1], .typed = words[count - 1]};
    const struct subcommand *subcommand = subcommand_find(words[0]);
    if ((answer.lacks_subcommand = implied)) {
        complete_argument(&answer, implied, words - 1, count);
    } else if (count == 1) {
        complete_subcommand(&answer);
        offer("help", "show the help of a command", &answer);
        if (*answer.word == '-') {
            offer("--help", "show the commands", &answer);
            offer("--version", "show the version", &answer);
        }
    } else if (count == 2 && strcmp(words[0], "help") == 0) {
        complete_subcommand(&answer);
    } else if (subcommand) {
        complete_argument(&answer, subcommand, words, count - 1);
    } else {
        begin(&answer, "words");
    }
    return finish_output(0);
}
