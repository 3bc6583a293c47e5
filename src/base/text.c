#include "base/text.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

char th_fold(char letter) {
    if (letter >= 'A' && letter <= 'Z')
        return (char)(letter - 'A' + 'a');
    return (char)(letter == '_' ? '-' : letter);
}

bool th_starts_with(const char *text, const char *prefix) {
    while (*prefix && th_fold(*text++) == th_fold(*prefix))
        prefix++;
    return !*prefix;
}

bool th_same_name(const char *a, const char *b) {
    return th_starts_with(a, b) && !a[strlen(b)];
}

bool th_ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

char *th_trim(char *text) {
    static const char spaces[] = " \t\r\n";
    text += strspn(text, spaces);
    size_t length = strlen(text);
    while (length > 0 && strchr(spaces, text[length - 1]))
        text[--length] = '\0';
    return text;
}

bool th_parse_number(const char *text, uint64_t *number) {
    if (*text < '0' || *text > '9')
        return false;
    char *end;
    errno = 0;
    *number = strtoull(text, &end, text[0] == '0' && th_fold(text[1]) == 'x' ? 16 : 10);
    return !*end && !errno;
}

/* How many bits the unit shifts a number by, or -1. */
static int shift_of(const char *unit) {
    static const char letters[] = "kmgt";
    const char *letter = *unit ? strchr(letters, th_fold(*unit)) : NULL;
    const char *rest = unit + (letter != NULL);
    if (*rest && !th_same_name(rest, "b") && !(letter && th_same_name(rest, "ib")))
        return -1;
    return letter ? 10 * (int)(letter - letters + 1) : 0;
}

bool th_parse_size(const char *text, uint64_t *bytes) {
    if (th_parse_number(text, bytes))
        return true;
    __uint128_t number = 0, divisor = 1;
    size_t digits = 0;
    for (bool is_fraction = false; digits < 20; text++) {
        if (*text == '.' && !is_fraction) {
            is_fraction = true;
            continue;
        }
        if (*text < '0' || *text > '9')
            break;
        number = number * 10 + (unsigned)(*text - '0');
        divisor *= is_fraction ? 10 : 1;
        digits++;
    }
    int shift = shift_of(text + strspn(text, " "));
    if (digits == 0 || shift < 0 || (number << shift) / divisor > UINT64_MAX)
        return false;
    *bytes = (uint64_t)((number << shift) / divisor);
    return true;
}

/* Edits between two names, where swapping neighbours is one edit. Only their starts count. */
static size_t edit_distance(const char *a, const char *b) {
    enum { LONGEST = 96 };
    size_t rows = strnlen(a, LONGEST), columns = strnlen(b, LONGEST);
    uint8_t edits[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t least = i + j;
            if (i > 0 && j > 0) {
                least = edits[i - 1][j - 1] + (th_fold(a[i - 1]) != th_fold(b[j - 1]));
                least = MIN(least, MIN(edits[i - 1][j], edits[i][j - 1]) + 1U);
            }
            if (i > 1 && j > 1 && th_fold(a[i - 1]) == th_fold(b[j - 2]) &&
                th_fold(a[i - 2]) == th_fold(b[j - 1]))
                least = MIN(least, edits[i - 2][j - 2] + 1U);
            edits[i][j] = (uint8_t)least;
        }
    }
    return edits[rows][columns];
}

void th_nearest_offer(struct th_nearest *nearest, const char *name) {
    bool is_abbreviated = strlen(nearest->typed) >= 3 && th_starts_with(name, nearest->typed);
    size_t distance = is_abbreviated ? 1 : edit_distance(nearest->typed, name);
    if (nearest->best[0] && distance >= nearest->distance)
        return;
    snprintf(nearest->best, sizeof nearest->best, "%s", name);
    nearest->distance = distance;
}

/* A slip in a short word, and one more for each four letters. */
bool th_nearest_is_close(const struct th_nearest *nearest) {
    return nearest->best[0] && 4 * nearest->distance <= strlen(nearest->typed) + 1;
}

int th_choose(const char *what, const char *word, const char *const *choices) {
    char trimmed[64], list[256] = "";
    snprintf(trimmed, sizeof trimmed, "%s", word);
    for (int i = 0; choices[i]; i++) {
        if (th_same_name(th_trim(trimmed), choices[i]))
            return i;
        size_t used = strlen(list);
        const char *joint = choices[i + 1] ? ", " : " or ";
        snprintf(list + used, sizeof list - used, "%s%s", i ? joint : "", choices[i]);
    }
    return FAIL(EINVAL, "%s must be %s, not \"%.64s\"", what, list, word);
}

void th_note_add(char *note, size_t size, const char *format, ...) {
    size_t used = strlen(note);
    if (used > 0 && used + 2 < size)
        used += (size_t)snprintf(note + used, size - used, "; ");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note + used, size - used, format, arguments);
    va_end(arguments);
}

/* The limits on the second byte rule out overlong forms, surrogates and more than U+10FFFF. */
size_t th_utf8_length(const char *text) {
    const unsigned char *at = (const unsigned char *)text;
    if (at[0] < 0x80)
        return 1;
    unsigned least = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    unsigned most = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    if (at[0] < 0xc2 || at[0] > 0xf4 || at[1] < least || at[1] > most)
        return 0;
    size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    for (size_t i = 2; i < length; i++)
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

/* The bytes in the control character at `text`, or 0: C0, DEL, C1, and the line separators and
 * direction overrides of Unicode. */
static size_t control_length(const unsigned char *text) {
    if (text[0] < 0x20 || text[0] == 0x7f)
        return 1;
    if (text[0] == 0xc2 && text[1] >= 0x80 && text[1] <= 0x9f)
        return 2;
    if (text[0] == 0xe2 && text[1] == 0x80 && text[2] >= 0xa8 && text[2] <= 0xae)
        return 3;
    if (text[0] == 0xe2 && text[1] == 0x81 && text[2] >= 0xa6 && text[2] <= 0xa9)
        return 3;
    return 0;
}

char *th_copy_visible(char *to, const char **text) {
    static const char digits[] = "0123456789abcdef";
    const unsigned char *at = (const unsigned char *)*text;
    size_t valid = th_utf8_length(*text), spelled = valid ? control_length(at) : 1;
    *text += valid ?: 1;
    if (spelled == 0)
        return mempcpy(to, at, valid);
    if (*at == '\n' || *at == '\t')
        return mempcpy(to, *at == '\n' ? "\\n" : "\\t", 2);
    for (; spelled--; at++)
        to = mempcpy(to, (char[]){'\\', 'x', digits[*at >> 4], digits[*at & 15]}, 4);
    return to;
}

void th_put_visible(const char *text, FILE *stream) {
    for (char letter[LONGEST_SPELLING]; *text;)
        fwrite(letter, 1, (size_t)(th_copy_visible(letter, &text) - letter), stream);
}

bool th_is_plain(const char *text) {
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

/* Kept for good, since loading it reads a file. NULL where it is not installed. */
static locale_t unicode;

static void load_unicode(void) {
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

size_t th_text_width(const char *text) {
    size_t length = strlen(text);
    if (th_is_plain(text))
        return length;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_unicode);
    if (!unicode)
        return length;
    locale_t before = uselocale(unicode);
    size_t width = 0;
    mbstate_t state = {0};
    for (size_t at = 0, step; at < length; at += step) {
        wchar_t letter = L'?';
        step = mbrtowc(&letter, text + at, length - at, &state);
        if (step > length)
            step = 1;
        width += (size_t)abs(wcwidth(letter));
    }
    uselocale(before);
    return width;
}

void th_complain(const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    /* One write, so that the line stays whole beside the program's own output. */
    char line[4 * sizeof message + 16], *end = stpcpy(line, "tallyho: ");
    for (const char *at = message; *at;)
        end = th_copy_visible(end, &at);
    *end++ = '\n';
    th_output_send(stderr, line, (size_t)(end - line));
}

const char *th_setting(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

locale_t th_c_locale_enter(void) {
    return uselocale(th_needed(newlocale(LC_ALL_MASK, "C", (locale_t)0)));
}

void th_c_locale_leave(locale_t before) {
    locale_t plain = uselocale(before);
    if (plain != before)
        freelocale(plain);
}
