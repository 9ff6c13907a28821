#include "tile/token.h"

#include <math.h>
#include <string.h>

enum { LONGEST_NAME = 255, LONGEST_STRING = 1024, MOST_LINE_DIGITS = 9 };

static bool is_control(char c) { return (unsigned char)c < ' '; }

// ---- Places ----

// Reads `#line N "file"`, where the file is optional. It gives the end of the line, or else NULL.
static const char *read_directive(const char *c, origin *o) {
    if (strncmp(c, "#line ", strlen("#line ")) != 0) return NULL;
    c += strlen("#line ");
    origin next = {o->at, o->file, o->file_length, 0};
    size_t digits = strspn(c, "0123456789");
    if (!digits || digits > MOST_LINE_DIGITS) return NULL;
    while (digits--) next.line = 10 * next.line + (*c++ - '0');
    next.line--; // this line's own end is still to be counted
    c += strspn(c, " \t");
    if (*c == '"') {
        const char *last = NULL;
        for (next.file = ++c; !is_control(*c); c++)
            if (*c == '"') last = c;
        if (!last || last - next.file > LONGEST_STRING) return NULL;
        next.file_length = (int)(last - next.file);
        c = last + 1 + strspn(last + 1, " \t");
    }
    if (*c && *c != '\r' && *c != '\n') return NULL;
    *o = next;
    return c;
}

static bool starts_line(const source *s, const char *c) {
    const char *start = source_start(s);
    while (c > start && (c[-1] == ' ' || c[-1] == '\t')) c--;
    return c == start || c[-1] == '\n' || c[-1] == '\r';
}

origin first_origin(const source *s) {
    origin o = {source_start(s), s->file, (int)strlen(s->file), 1};
    read_directive(o.at + strspn(o.at, " \t"), &o);
    return o;
}

void advance_origin(origin *o, const char *to) {
    for (; o->at < to; o->at++) {
        if (!ends_line(o->at)) continue;
        o->line++;
        const char *first = o->at + 1 + strspn(o->at + 1, " \t");
        if (*first == '#') read_directive(first, o);
    }
}

const char *describe_place(arena *a, const source *s, const char *at) {
    origin o = first_origin(s);
    advance_origin(&o, at);
    if (o.file != s->file) return format(a, "%.*s:%d", o.file_length, o.file, o.line);
    int line, column;
    source_excerpt(a, s, at, &line, &column);
    return format(a, "%s:%d:%d", s->file, o.line, column);
}

void tile_error(arena *a, const source *s, const char *at, const char *message, const char *notes) {
    int line, column;
    const char *excerpt = source_excerpt(a, s, at, &line, &column);
    set_error(TP_ERROR_COMPILE, "%s: %s\n%s%s", describe_place(a, s, at), message, excerpt, notes);
    arena_escape(a);
}

// ---- Tokens ----

static _Noreturn void fail_at(arena *a, const source *s, const char *at, const char *message) {
    tile_error(a, s, at, message, "");
}

static const char *skip_blanks(arena *a, const source *s, const char *c) {
    for (;;) {
        c += strspn(c, " \t\r\n\f\v");
        if (*c == '#') {
            const char *end = starts_line(s, c) ? read_directive(c, &(origin){0}) : NULL;
            if (!end) fail_at(a, s, c, "expected `#line NUMBER \"file\"`, on a line of its own");
            c = end;
            continue;
        }
        if (c[0] != '/' || (c[1] != '/' && c[1] != '*')) return c;
        const char *end = c[1] == '/' ? c + strcspn(c, "\r\n") : strstr(c + 2, "*/");
        if (!end) fail_at(a, s, c, "this comment is never closed");
        c = c[1] == '/' ? end : end + 2;
    }
}

static int digit_value(char c) {
    return is_digit(c) ? c - '0' : (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : 99;
}

static token number(arena *a, const source *s, const char *at) {
    token t = {.kind = TOKEN_INT, .at = at};
    int base = at[0] == '0' && (at[1] | 32) == 'x' && digit_value(at[2]) < 16 ? 16 : 10;
    const char *c = at + (base == 16 ? 2 : 0);
    bool too_large = false;
    for (; digit_value(*c) < base; c++)
        too_large |= __builtin_mul_overflow(t.integer, base, &t.integer) ||
                     __builtin_add_overflow(t.integer, digit_value(*c), &t.integer);
    if (base == 10 && (*c == '.' || (*c | 32) == 'e')) {
        char *end;
        t.kind = TOKEN_FLOAT;
        t.real = parse_double(at, &end);
        too_large = isinf(t.real);
        c = end;
    }
    if (too_large) fail_at(a, s, at, "this number is too large for any type");
    if (*c == '.' && c[-1] == '.')
        fail_at(a, s, c - 1,
                "there is no `..`; a loop takes range(start, stop), and a subscript "
                "`start +: SIZE`");
    if (*c == '.') fail_at(a, s, c, "a number cannot have a point here");
    if (is_letter(*c))
        fail_at(a, s, c, "a number takes no suffix; to give it a type, write f32(1.5)");
    t.length = (int)(c - at);
    return t;
}

static token string(arena *a, const source *s, const char *at) {
    const char *c = at + 1;
    for (; *c != '"'; c++) {
        if (is_control(*c) && *c != '\t')
            fail_at(a, s, at, "this string is not closed on its line");
        if (c - at > LONGEST_STRING)
            fail_at(a, s, at, format(a, "a string may have %d bytes", LONGEST_STRING));
        if (*c == '\\' && (!*++c || !strchr("nt\"\\", *c)))
            fail_at(a, s, c - 1, "the escapes are \\n, \\t, \\\" and \\\\");
    }
    return (token){.kind = TOKEN_STRING, .at = at, .length = (int)(c + 1 - at)};
}

const char *string_value(arena *a, token t) {
    char *chars = arena_alloc(a, (size_t)t.length), *out = chars;
    for (const char *c = t.at + 1; *c != '"'; c++, out++) {
        bool is_escape = *c == '\\';
        c += is_escape;
        *out = *c;
        if (is_escape && *c == 'n') *out = '\n';
        if (is_escape && *c == 't') *out = '\t';
    }
    return chars;
}

token next_token(arena *a, const source *s, const char *from) {
    static const char *const marks[] = {
        "<<=", ">>=", "**=", "+:", "+=", "-=", "*=", "/=", "%=", "&=", "|=",
        "^=",  "<<",  ">>",  "<=", ">=", "==", "!=", "&&", "||", "**", "->"};
    const char *at = skip_blanks(a, s, from), *end = at;
    if (!*at) return (token){.kind = TOKEN_END, .at = at};
    if (is_digit(*at) || (*at == '.' && is_digit(at[1]))) return number(a, s, at);
    if (*at == '"') return string(a, s, at);
    while (is_letter(*end) || is_digit(*end)) end++;
    if (end - at > LONGEST_NAME)
        fail_at(a, s, at, format(a, "a name may have %d characters", LONGEST_NAME));
    if (end > at) return (token){.kind = TOKEN_NAME, .at = at, .length = (int)(end - at)};
    for (int i = 0; i < COUNT(marks); i++)
        if (!strncmp(at, marks[i], strlen(marks[i])))
            return (token){.kind = TOKEN_MARK, .at = at, .length = (int)strlen(marks[i])};
    if (strchr("()[]{}<>,;:=+-*/%&|^~!", *at))
        return (token){.kind = TOKEN_MARK, .at = at, .length = 1};
    fail_at(a, s, at,
            *at & 0x80 ? "characters outside ASCII may appear only in comments"
                       : "this character is not part of the language");
}
