#include "view_options.h"

#include "base/error.h"
#include "base/text.h"

static int parse_by(const char *word, enum th_by *by) {
    static const char *const words[] = {
        [BY_FUNCTION] = "function", [BY_LINE] = "line",   [BY_ADDRESS] = "address",
        [BY_DATA] = "data",         [BY_STACK] = "stack", NULL};
    int choice = th_choose("--by", word, words);
    *by = (enum th_by)MAX(choice, 0);
    return MIN(choice, 0);
}

static int parse_top(const char *text, size_t *top) {
    uint64_t number = ALL_ROWS;
    if (!th_same_name(text, "all") && (!th_parse_number(text, &number) || number == 0))
        return FAIL(EINVAL, "--top must be a whole number from 1 up, or all, not \"%.64s\"", text);
    *top = number;
    return 0;
}

static int parse_annotate(const char *name, const char **annotate) {
    if (*annotate)
        return FAIL(EINVAL, "--annotate may be given only once");
    if (!*name)
        return FAIL(EINVAL, "--annotate needs the name of a function");
    *annotate = name;
    return 0;
}

int view_option_take(struct th_profile_view *view, int option, char *value) {
    value = th_trim(value);
    if (option == OPTION_BY)
        return parse_by(value, &view->by);
    return option == OPTION_TOP ? parse_top(value, &view->top)
                                : parse_annotate(value, &view->annotate);
}
