#include "base/source.h"

#include <string.h>

enum { SHOWN_BYTES = 160 }; // of a line, on each side of the caret

tp_status check_source(const char *file, const char *text, size_t size) {
    if (size > MAX_SOURCE_BYTES)
        return FAIL(TP_ERROR_COMPILE, "%s: a kernel file may have %d bytes, but this has %zu", file,
                    MAX_SOURCE_BYTES, size);
    // UTF-8 has neither of the bytes of UTF-16's mark.
    if (text && ((uint8_t)*text >= 0xfe || memchr(text, 0, size)))
        return FAIL(TP_ERROR_COMPILE, "%s is UTF-16, or is not text; save it as UTF-8", file);
    return TP_OK;
}

const char *source_start(const source *s) {
    return s->text + (strncmp(s->text, "\xef\xbb\xbf", 3) ? 0 : 3);
}

const char *source_excerpt(arena *a, const source *s, const char *at, int *line, int *column) {
    *line = *column = 1;
    const char *start = source_start(s);
    for (const char *c = start; c < at; c++) {
        *column += !continues_character(*c);
        if (!ends_line(c)) continue;
        ++*line;
        *column = 1;
        start = c + 1;
    }
    const char *end = at + min64((int64_t)strcspn(at, "\r\n"), SHOWN_BYTES);
    if (at - start > SHOWN_BYTES) start = at - SHOWN_BYTES;
    while (start < at && continues_character(*start)) start++;
    while (end > at && continues_character(*end)) end--;
    text caret = {.arena = a};
    for (const char *c = start; c < at; c++)
        if (!continues_character(*c)) text_append(&caret, *c == '\t' ? c : " ", 1);
    return format(a, "%.*s\n%s^", (int)(end - start), start, text_chars(&caret));
}

void source_error(arena *a, const source *s, const char *at, const char *message) {
    int line, column;
    const char *excerpt = source_excerpt(a, s, at, &line, &column);
    set_error(TP_ERROR_COMPILE, "%s:%d:%d: %s\n%s", s->file, line, column, message, excerpt);
    arena_escape(a);
}

// Drivers name files after kernels, so a symbol must be short.
const char *entry_symbol(arena *a, const char *prefix, const char *name) {
    char *symbol = format(a, "%s%.96s", prefix, name);
    for (char *c = symbol; *c; c++)
        if (!is_letter(*c) && !is_digit(*c)) *c = '_';
    return symbol;
}
