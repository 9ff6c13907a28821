// Building text in an arena, and reading numbers whatever the locale.
#ifndef TP_BASE_TEXT_H
#define TP_BASE_TEXT_H

#include "base/arena.h"

typedef struct text {
    arena *arena;
    char *chars; // ends in a NUL, once anything has been added
    size_t length, capacity;
    int depth; // of indentation, for text_line
} text;

void text_append(text *t, const char *chars, size_t length);
void text_add(text *t, const char *format, ...) PRINTF_LIKE(2, 3);
// Adds a line of code, indented by the braces that earlier lines have opened.
void text_line(text *t, const char *format, ...) PRINTF_LIKE(2, 3);
static inline const char *text_chars(const text *t) { return t->chars ? t->chars : ""; }

char *format(arena *a, const char *format, ...) PRINTF_LIKE(2, 3);

// strtod, with a full stop as the decimal point.
double parse_double(const char *chars, char **end);
// Adds a number as %g would with so many digits, and with a full stop as the decimal point.
void text_add_double(text *t, double value, int digits);

// A shape as NumPy prints it, for messages: "(2, 3)".
typedef struct shape_text {
    char chars[256];
} shape_text;
shape_text describe_shape(int rank, const int64_t *shape);

#endif
