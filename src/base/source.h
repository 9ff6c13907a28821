// A source file's text, and errors that point into it.
#ifndef TP_BASE_SOURCE_H
#define TP_BASE_SOURCE_H

#include "base/text.h"

enum { MAX_SOURCE_BYTES = 4 << 20 };

typedef struct source {
    const char *file, *text;
} source;

// Refuses a text of `size` bytes that is too long, or is UTF-16. With no text, the size alone
// counts.
tp_status check_source(const char *file, const char *text, size_t size);

// Records a compile error with the file, line, column, the line itself and a caret under `at`,
// and ends the arena's job.
_Noreturn void source_error(arena *a, const source *s, const char *at, const char *message);
// The line that holds `at`, with a caret under that; and the numbers of its line and column.
const char *source_excerpt(arena *a, const source *s, const char *at, int *line, int *column);

// Where tokens start: after any byte-order mark.
const char *source_start(const source *s);

// The name of a kernel's entry in generated code, which vendors' profilers show: the prefix, then
// the start of the user's name with all but letters and digits replaced. No other name there may
// have that prefix.
const char *entry_symbol(arena *a, const char *prefix, const char *name);

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_letter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }
static inline bool continues_character(char c) { return (c & 0xc0) == 0x80; }
static inline bool ends_line(const char *c) { return *c == '\n' || (*c == '\r' && c[1] != '\n'); }

#endif
