#include "tile/token.h"

#include <math.h>
#include <string.h>

enum { LONGEST_NAME = 255 };

static const char *skip_blanks(arena *a, const source *s, const char *c) {
    for (;;) {
        c += strspn(c, " \t\r\n\f\v");
        if (c[0] != '/' || (c[1] != '/' && c[1] != '*')) return c;
        const char *end = c[1] == '/' ? c + strcspn(c, "\r\n") : strstr(c + 2, "*/");
        if (!end) source_error(a, s, c, "this comment is never closed");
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
    if (too_large) source_error(a, s, at, "this number is too large for any type");
    if (*c == '.' && c[-1] == '.')
        source_error(a, s, c - 1,
                     "there is no `..`; a loop takes range(start, stop), and a subscript "
                     "`start +: SIZE`");
    if (*c == '.') source_error(a, s, c, "a number cannot have a point here");
    if (is_letter(*c))
        source_error(a, s, c, "a number takes no suffix; to give it a type, write f32(1.5)");
    t.length = (int)(c - at);
    return t;
}

token next_token(arena *a, const source *s, const char *from) {
    static const char *const marks[] = {
        "<<=", ">>=", "**=", "+:", "+=", "-=", "*=", "/=", "%=", "&=", "|=",
        "^=",  "<<",  ">>",  "<=", ">=", "==", "!=", "&&", "||", "**", "->"};
    const char *at = skip_blanks(a, s, from), *end = at;
    if (!*at) return (token){.kind = TOKEN_END, .at = at};
    if (is_digit(*at) || (*at == '.' && is_digit(at[1]))) return number(a, s, at);
    while (is_letter(*end) || is_digit(*end)) end++;
    if (end - at > LONGEST_NAME)
        source_error(a, s, at, format(a, "a name may have %d characters", LONGEST_NAME));
    if (end > at) return (token){.kind = TOKEN_NAME, .at = at, .length = (int)(end - at)};
    for (int i = 0; i < COUNT(marks); i++)
        if (!strncmp(at, marks[i], strlen(marks[i])))
            return (token){.kind = TOKEN_MARK, .at = at, .length = (int)strlen(marks[i])};
    if (strchr("()[]{}<>,;:=+-*/%&|^~!", *at))
        return (token){.kind = TOKEN_MARK, .at = at, .length = 1};
    source_error(a, s, at,
                 *at & 0x80 ? "characters outside ASCII may appear only in comments"
                            : "this character is not part of the language");
}
