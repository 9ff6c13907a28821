// C's tokens.
#include "cpp/cpp.h"

typedef struct splitter {
    arena *arena;
    const source *source;
    const char *at;
    int line;
} splitter;

// A backslash at the end of a line joins it to the next, even inside a token.
static const char *past_joins(const char *c) {
    while (*c == '\\') {
        const char *end = c + 1 + strspn(c + 1, " \t");
        end += end[0] == '\r' && end[1] == '\n';
        if (!ends_line(end)) break;
        c = end + 1;
    }
    return c;
}

static inline const char *after(const char *c) { return c[1] == '\\' ? past_joins(c + 1) : c + 1; }

static void move_to(splitter *s, const char *to) {
    for (; s->at < to; s->at++) s->line += ends_line(s->at);
}

static const char *past_comment(const splitter *s, const char *start) {
    const char *c = after(after(start));
    if (*after(start) == '/') {
        while (*c && !ends_line(c)) c = after(c);
        return c;
    }
    for (; *c; c = after(c))
        if (*c == '*' && *after(c) == '/') return after(after(c));
    source_error(s->arena, s->source, start, "this comment is never closed");
}

// Code that is pasted from a web page has them, and Clang takes them as spaces.
static bool is_no_break_space(const char *c) { return !strncmp(c, "\xc2\xa0", 2); }

static void skip_blanks(splitter *s, cpp_token *t) {
    for (const char *c = past_joins(s->at);; t->spaced = true) {
        t->starts_line |= ends_line(c);
        if (*c == ' ' || (*c >= '\t' && *c <= '\r')) {
            c = after(c);
        } else if (is_no_break_space(c)) {
            c = after(c + 1);
        } else if (*c == '/' && (*after(c) == '/' || *after(c) == '*')) {
            c = past_comment(s, c);
        } else {
            move_to(s, c);
            return;
        }
    }
}

static bool continues_name(const char *c) {
    return is_letter(*c) || is_digit(*c) || *c == '$' || (*c & 0x80 && !is_no_break_space(c));
}

static const char *past_number(const char *c) {
    for (char previous = 0;; previous = *c, c = after(c)) {
        bool signs = (*c == '+' || *c == '-') && ((previous | 32) == 'e' || (previous | 32) == 'p');
        if (!signs && *c != '.' && !continues_name(c) && !(*c == '\'' && continues_name(after(c))))
            return c;
    }
}

// If the line ends first, all of it is a mark: no mistake, in text that an #if leaves out.
static const char *past_quotes(const char *start, cpp_kind *kind) {
    const char *c = after(start);
    for (; *c && !ends_line(c); c = after(c)) {
        *kind = *start == '"' ? CPP_STRING : CPP_CHARACTER;
        if (*c == *start) return after(c);
        if (*c == '\\' && *after(c)) c = after(c);
    }
    *kind = CPP_MARK;
    return c;
}

static const char *past_mark(const char *start) {
    static const char marks[][4] = {"<<=", ">>=", "...", "->*", "##", "::", "->", "++", "--",
                                    "<<",  ">>",  "<=",  ">=",  "==", "!=", "&&", "||", "+=",
                                    "-=",  "*=",  "/=",  "%=",  "&=", "|=", "^=", ".*"};
    bool may_go_on = *after(start) && strchr("<>=.#:+-&|*", *after(start));
    for (int i = 0; may_go_on && i < COUNT(marks); i++) {
        const char *c = start, *wanted = marks[i];
        for (; *wanted && *c == *wanted; wanted++) c = after(c);
        if (!*wanted) return c;
    }
    return after(start);
}

static const char *classify(const char *c, cpp_kind *kind) {
    *kind = CPP_END;
    if (!*c) return c;
    *kind = CPP_NUMBER;
    if (is_digit(*c) || (*c == '.' && is_digit(*after(c)))) return past_number(c);
    if (*c == '"' || *c == '\'') return past_quotes(c, kind);
    *kind = continues_name(c) ? CPP_NAME : CPP_MARK;
    if (*kind == CPP_MARK) return past_mark(c);
    while (continues_name(c)) c = after(c);
    return c;
}

void cpp_spend(arena *a, cpp_budget *spent, const cpp_token *at, size_t tokens, size_t bytes) {
    enum { MAX_TOKENS = 1 << 22, MAX_BYTES = 64 << 20 };
    bool many = (spent->tokens += tokens) > MAX_TOKENS;
    if (!many && (spent->bytes += bytes) <= MAX_BYTES) return;
    token_error(a, at,
                format(a,
                       "the source has more than %d %s once its includes and macros are expanded",
                       many ? MAX_TOKENS : MAX_BYTES, many ? "tokens" : "bytes"));
}

cpp_token *cpp_split(arena *a, const source *file, cpp_budget *spent) {
    splitter s = {a, file, source_start(file), 1};
    cpp_token *first = NULL;
    for (cpp_token **link = &first;; link = &(*link)->next) {
        cpp_token *t = *link = ARENA_NEW(a, cpp_token, 1);
        const char *start = s.at;
        t->starts_line = t == first;
        skip_blanks(&s, t);
        const char *end = classify(s.at, &t->kind);
        char *chars = arena_alloc(a, (size_t)(end - s.at) + 1);
        t->text = chars;
        t->source = file;
        t->at = s.at;
        t->line = s.line;
        for (const char *c = s.at; c < end; c = after(c)) *chars++ = *c;
        move_to(&s, end);
        if (spent) cpp_spend(a, spent, t, 1, (size_t)(end - start));
        if (t->kind == CPP_END) return first;
    }
}

int binary_precedence(const cpp_token *t) {
    static const char *const levels[][5] = {{"||"},
                                            {"&&"},
                                            {"|"},
                                            {"^"},
                                            {"&"},
                                            {"==", "!="},
                                            {"<", ">", "<=", ">="},
                                            {"<<", ">>"},
                                            {"+", "-"},
                                            {"*", "/", "%"}};
    for (int level = 0; t->kind == CPP_MARK && level < COUNT(levels); level++)
        for (const char *const *mark = levels[level]; *mark; mark++)
            if (token_is(t, *mark)) return level + 1;
    return 0;
}

uint64_t integer_value(const char *text, const char **suffix) {
    int base = text[0] != '0' ? 10 : (text[1] | 32) == 'x' ? 16 : (text[1] | 32) == 'b' ? 2 : 8;
    uint64_t value = 0;
    for (text += base == 16 || base == 2 ? 2 : 0;; text++) {
        if (*text == '\'') continue;
        int digit = is_digit(*text)    ? *text - '0'
                    : is_letter(*text) ? (*text | 32) - 'a' + 10
                                       : base;
        if (digit >= base) break;
        value = value * (uint64_t)base + (uint64_t)digit;
    }
    *suffix = text;
    return value;
}
