#include "base/text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

static char *reserve(text *t, size_t more) {
    if (t->length + more >= t->capacity) {
        t->capacity = 2 * (t->length + more) + 64;
        t->chars = memcpy(arena_alloc(t->arena, t->capacity), text_chars(t), t->length);
    }
    return t->chars + t->length;
}

void text_append(text *t, const char *chars, size_t length) {
    memcpy(reserve(t, length), chars, length);
    t->length += length;
}

// Measures, then writes. Each pass reads its own list, since allocation can leave by longjmp.
#define ADD_FORMATTED(t, pattern)                                    \
    do {                                                             \
        va_list values;                                              \
        va_start(values, pattern);                                   \
        size_t length = (size_t)vsnprintf(NULL, 0, pattern, values); \
        va_end(values);                                              \
        char *place = reserve(t, length);                            \
        va_start(values, pattern);                                   \
        vsnprintf(place, length + 1, pattern, values);               \
        va_end(values);                                              \
        (t)->length += length;                                       \
    } while (0)

void text_add(text *t, const char *pattern, ...) { ADD_FORMATTED(t, pattern); }

void text_line(text *t, const char *pattern, ...) {
    if (pattern[0] == '}') t->depth--;
    for (int i = 0; i < t->depth; i++) text_append(t, "    ", 4);
    ADD_FORMATTED(t, pattern);
    if (t->length && t->chars[t->length - 1] == '{') t->depth++;
    text_append(t, "\n", 1);
}

char *format(arena *a, const char *pattern, ...) {
    text t = {.arena = a};
    ADD_FORMATTED(&t, pattern);
    return t.chars;
}

// Gives this thread the "C" locale, and returns the one that it had.
static locale_t enter_plain_locale(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

static void leave_plain_locale(locale_t users) {
    if (users) freelocale(uselocale(users));
}

double parse_double(const char *chars, char **end) {
    locale_t users = enter_plain_locale();
    double value = strtod(chars, end);
    leave_plain_locale(users);
    return value;
}

void text_add_double(text *t, double value, int digits) {
    char chars[32];
    locale_t users = enter_plain_locale();
    snprintf(chars, sizeof chars, "%.*g", digits, value);
    leave_plain_locale(users);
    text_add(t, "%s", chars);
}

shape_text describe_shape(int rank, const int64_t *shape) {
    shape_text t = {"("};
    size_t at = 1;
    int axis = 0;
    for (; axis < rank && at + 32 < sizeof t.chars; axis++)
        at += (size_t)snprintf(t.chars + at, 24, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    snprintf(t.chars + at, 8, "%s)", axis < rank ? ", ..." : rank == 1 ? "," : "");
    return t;
}
