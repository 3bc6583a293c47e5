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
#include "events/catalog.h"
#include "events/names.h"
#include "subcommands.h"
#include "usage.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The word at the cursor. */
struct answer {
    const char *word;
    const char *typed;  /* the part of it that is to be completed */
    const char *list;   /* where the items before that part start; NULL outside a list */
    const char *suffix; /* follows each offer; may be NULL */
    size_t matches;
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

/* Leaves out the names in upper case, such as the N of "N|all". */
static void offer_choices(struct answer *answer, char *choices) {
    for (char *choice; (choice = strsep(&choices, ", |"));)
        if (*choice && !isupper((unsigned char)*choice))
            offer(choice, "", answer);
}

static bool is_one_of(const char *word, const char *const *words) {
    for (; *words; words++)
        if (strcmp(word, *words) == 0)
            return true;
    return false;
}

#define IS(word, ...) is_one_of(word, (const char *const[]){__VA_ARGS__, NULL})

static void complete_word_value(struct answer *answer, const char *subcommand,
                                const struct usage_option *option) {
    begin(answer, "words");
    if (IS(option->value, "EVENT")) {
        offer_events(answer);
    } else if (IS(option->value, "PID")) {
        th_each_entry("/proc", offer_process, answer);
    } else if (IS(option->name, "signal")) {
        offer("USR1", "", answer);
        offer("USR2", "", answer);
    } else {
        char *choices =
            strchr(option->value, '|') ? strdup(option->value) : usage_choices(subcommand, option);
        offer_choices(answer, choices);
        free(choices);
    }
}

static void complete_value(struct answer *answer, const char *subcommand,
                           const struct usage_option *option) {
    if (IS(option->value, "FILE", "FOLDER", "PATH")) {
        begin(answer, "files");
    } else if (IS(option->value, "COMMAND", "SHELL")) {
        begin(answer, "programs");
    } else if (IS(option->name, "events")) {
        begin_list(answer);
        offer_events_and_groups(answer);
    } else if (IS(option->value, "GATES")) {
        begin_list(answer);
        answer->suffix = "=";
        offer_events(answer);
    } else if (IS(option->value, "PIDS")) {
        begin_list(answer);
        th_each_entry("/proc", offer_process, answer);
    } else {
        complete_word_value(answer, subcommand, option);
    }
}

static void complete_option(struct answer *answer, const struct usage *usage) {
    begin(answer, "words");
    for (const struct usage_option *at = usage->options; at < usage->options + usage->count; at++) {
        char name[sizeof at->name + 2];
        snprintf(name, sizeof name, "--%s", at->name);
        offer(name, at->meaning, answer);
        if (at->letter && strcmp(answer->typed, (char[]){'-', at->letter, '\0'}) == 0)
            offer(answer->typed, at->meaning, answer);
    }
}

/* The option in a word such as "-ge" or "--format=csv" that takes a value, or NULL. Sets *value to
 * the value, or to NULL if that is the next word. */
static const struct usage_option *option_with_value(const struct usage *usage, const char *word,
                                                    const char **value) {
    const struct usage_option *option = NULL;
    if (word[1] == '-') {
        size_t length = strcspn(word, "=");
        option = usage_find_name(usage, word + 2, length - 2);
        *value = word[length] ? word + length + 1 : NULL;
    } else {
        do
            option = usage_find_letter(usage, *++word);
        while (*word && option && !*option->value);
        *value = *word && word[1] ? word + 1 : NULL;
        option = *word ? option : NULL;
    }
    return option && *option->value && (*value || !option->is_value_optional) ? option : NULL;
}

/* Whether all from the first operand on belongs to another program. */
static bool runs_the_rest(const struct usage *usage) {
    return strstr(usage->synopsis, "[--] ") || strstr(usage->synopsis, " -- ");
}

/* `first` is the number of the first operand's word. */
static void complete_operand(struct answer *answer, const struct usage *usage, int first) {
    if (strstr(usage->synopsis, " COMMAND...")) {
        printf("command %d\n", first);
    } else if (strstr(usage->synopsis, "'COMMAND'")) {
        const char *space = strrchr(answer->word, ' ');
        answer->typed = space ? space + 1 : answer->word;
        begin(answer, space ? "files" : "programs");
    } else if (strstr(usage->synopsis, "[WORD]")) {
        begin(answer, "words");
        offer_events_and_groups(answer);
    } else if (strpbrk(usage->synopsis + strlen("Usage:"), "ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
        begin(answer, "files");
    } else {
        complete_option(answer, usage);
    }
}

static void complete_argument(struct answer *answer, const struct usage *usage, char **words,
                              int last) {
    const struct usage_option *option;
    const char *value;
    for (int i = 1; i < last; i++) {
        bool is_dashes = strcmp(words[i], "--") == 0, is_operand = *words[i] != '-';
        if (is_dashes || (is_operand && runs_the_rest(usage))) {
            complete_operand(answer, usage, i + 1 + is_dashes);
            return;
        }
        option = is_operand ? NULL : option_with_value(usage, words[i], &value);
        if (option && !value && ++i == last) {
            complete_value(answer, words[0], option);
            return;
        }
    }
    if (*answer->word != '-') {
        complete_operand(answer, usage, last + 1);
    } else if ((option = option_with_value(usage, answer->word, &value)) && value) {
        answer->typed = value;
        complete_value(answer, words[0], option);
    } else {
        complete_option(answer, usage);
    }
}

static void complete_subcommand(struct answer *answer) {
    begin(answer, "words");
    for (const struct subcommand *at = subcommands; at->name; at++)
        offer(at->name, at->summary, answer);
}

int complete_main(int count, char **words) {
    if (count == 0) {
        th_complain("--complete needs the words of a command line; the shells' scripts use it");
        return STATUS_ERROR;
    }
    struct answer answer = {.word = words[count - 1], .typed = words[count - 1]};
    struct usage usage;
    if (count == 1) {
        complete_subcommand(&answer);
        offer("help", "show the help of a command", &answer);
        if (*answer.word == '-') {
            offer("--help", "show the commands", &answer);
            offer("--version", "show the version", &answer);
        }
    } else if (count == 2 && strcmp(words[0], "help") == 0) {
        complete_subcommand(&answer);
    } else if (usage_read(&usage, words[0])) {
        complete_argument(&answer, &usage, words, count - 1);
    } else {
        begin(&answer, "words");
    }
    return finish_output(0);
}
