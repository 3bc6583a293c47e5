#include "recorder/arguments.h"

#include "recorder/call.h"

struct th_arguments th_arguments_of(struct th_blas_name name, bool has_result_argument) {
    const struct th_routine *routine = &th_routines[name.routine];
    return (struct th_arguments){.rest = routine->arguments,
                                 .name = name,
                                 .awaits_layout = name.is_cblas && routine->traits & HAS_LAYOUT,
                                 .words = has_result_argument};
}

/* Each word of `list` is followed by a space, or by * if it is only the start of a name. */
static bool is_among(const char *name, const char *list) {
    for (size_t length; *list; list += length + 1) {
        length = strcspn(list, " *");
        if (strncmp(name, list, length) == 0 && (list[length] == '*' || !name[length]))
            return true;
    }
    return false;
}

static enum th_argument_kind kind_of(const struct th_argument *argument, enum th_type type) {
    if (argument->mark)
        return argument->mark == '=' ? ARGUMENT_REAL : ARGUMENT_INTEGER;
    if (is_among(argument->name, "m n k nrhs ld*inc*"))
        return ARGUMENT_INTEGER;
    if (is_among(argument->name, "layout side uplo diag range trans*job*"))
        return ARGUMENT_OPTION;
    if (is_among(argument->name, "alpha beta factor "))
        return type >= TYPE_COMPLEX ? ARGUMENT_COMPLEX : ARGUMENT_REAL;
    return ARGUMENT_ARRAY;
}

static th_place next_place(struct th_arguments *arguments, enum th_argument_kind kind) {
    size_t offset;
    if (kind == ARGUMENT_REAL && arguments->name.is_cblas)
        offset = offsetof(struct th_call, reals) + sizeof(uint64_t) * arguments->reals++;
    else if (arguments->words < ARGUMENT_REGISTERS)
        offset = offsetof(struct th_call, words) + sizeof(uint64_t) * arguments->words++;
    else
        offset = offsetof(struct th_call, stack) +
                 sizeof(uint64_t) * (arguments->words++ - ARGUMENT_REGISTERS);
    return (th_place)(offset / sizeof(uint64_t) + 1);
}

bool th_arguments_next(struct th_arguments *arguments, struct th_argument *argument) {
    const char *word = arguments->awaits_layout ? "layout" : arguments->rest;
    if (!*word)
        return false;
    *argument = (struct th_argument){0};
    if (strchr("=~+", *word))
        argument->mark = *word++;
    size_t length = strcspn(word, " ");
    memcpy(argument->name, word, MIN(length, sizeof argument->name - 1));
    if (!arguments->awaits_layout)
        arguments->rest = word + length + (word[length] == ' ');
    arguments->awaits_layout = false;
    argument->kind = kind_of(argument, arguments->name.type);
    argument->place = next_place(arguments, argument->kind);
    arguments->options += argument->kind == ARGUMENT_OPTION;
    return true;
}
