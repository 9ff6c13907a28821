// The expression of an #if.
#include "cpp/preprocessor.h"

typedef struct number {
    uint64_t bits;
    bool is_unsigned;
} number;

typedef struct reader {
    preprocessor *p;
    const cpp_token *at;
    int depth, unused; // `unused` is not 0 where the value cannot matter
} reader;

static bool accept(reader *r, const char *mark) {
    bool found = token_is(r->at, mark);
    if (found) r->at = r->at->next;
    return found;
}

static void expect(reader *r, const char *mark) {
    if (!accept(r, mark)) CPP_ERROR(r->p, r->at, "expected `%s` in this condition", mark);
}

static number choice(reader *r);

// Of the __has_ tests, only that for a file can be true.
static number named(reader *r, const cpp_token *name) {
    if (strncmp(name->text, "__has_", 6) != 0 || !accept(r, "("))
        return (number){token_is(name, "true"), false};
    const char *file;
    bool found = token_is(name, "__has_include") && find_include(r->p, &r->at, &file);
    while (r->at->kind != CPP_END && !token_is(r->at, ")")) r->at = r->at->next;
    expect(r, ")");
    return (number){found, false};
}

static number literal(const reader *r, const cpp_token *t) {
    if (t->kind == CPP_CHARACTER) {
        static const char escapes[] = "n\nt\tr\r0";
        const char *escape = t->text[1] == '\\' ? strchr(escapes, t->text[2]) : NULL;
        return (number){(uint8_t)(escape ? escape[1] : t->text[1 + (t->text[1] == '\\')]), false};
    }
    const char *suffix;
    uint64_t bits = integer_value(t->text, &suffix);
    if (t->kind != CPP_NUMBER || suffix[strspn(suffix, "uUlL")])
        CPP_ERROR(r->p, t, "expected an integer in this condition");
    return (number){bits, strpbrk(suffix, "uU") || bits > INT64_MAX};
}

static number operand(reader *r) {
    const cpp_token *t = r->at;
    if (++r->depth > MAX_NESTING)
        CPP_ERROR(r->p, t, "this condition nests more than %d deep", MAX_NESTING);
    if (t->next) r->at = t->next;
    number n;
    if (token_is(t, "(")) {
        n = choice(r);
        expect(r, ")");
    } else if (t->kind == CPP_MARK && !t->text[1] && strchr("+-~!", t->text[0])) {
        n = operand(r);
        n.bits = t->text[0] == '-' ? -n.bits : t->text[0] == '~' ? ~n.bits : n.bits;
        if (t->text[0] == '!') n = (number){!n.bits, false};
    } else {
        n = t->kind == CPP_NAME ? named(r, t) : literal(r, t);
    }
    r->depth--;
    return n;
}

static number combine(const reader *r, const cpp_token *op, number a, number b) {
    bool shifts = token_is(op, "<<") || token_is(op, ">>");
    bool is_unsigned = a.is_unsigned || (b.is_unsigned && !shifts);
    int128 x = is_unsigned ? (int128)a.bits : (int64_t)a.bits,
           y = is_unsigned ? (int128)b.bits : (int64_t)b.bits, result;
    if (!y && !r->unused && (token_is(op, "/") || token_is(op, "%")))
        CPP_ERROR(r->p, op, "this divides by zero");
    bool is_truth = fold_operator(op->text, x, y, &result);
    return (number){(uint64_t)result, is_unsigned && !is_truth};
}

static number binary(reader *r, int least) {
    number left = operand(r);
    for (int level; (level = binary_precedence(r->at)) >= least;) {
        const cpp_token *op = r->at;
        r->at = op->next;
        bool settled = token_is(op, left.bits ? "||" : "&&");
        r->unused += settled;
        left = combine(r, op, left, binary(r, level + 1));
        r->unused -= settled;
    }
    return left;
}

static number choice(reader *r) {
    number test = binary(r, 1), sides[2];
    if (!accept(r, "?")) return test;
    r->depth++;
    for (int side = 0; side < 2; side++) {
        r->unused += (test.bits != 0) == side;
        sides[side] = choice(r);
        r->unused -= (test.bits != 0) == side;
        if (!side) expect(r, ":");
    }
    r->depth--;
    return (number){sides[!test.bits].bits, sides[0].is_unsigned || sides[1].is_unsigned};
}

int64_t constant_value(arena *a, const cpp_token *tokens) {
    reader r = {.p = &(preprocessor){.arena = a}, .at = tokens};
    return (int64_t)choice(&r).bits;
}

bool evaluate_condition(preprocessor *p, cpp_token *line) {
    p->in_condition = true;
    reader r = {.p = p, .at = expand_list(p, line)};
    p->in_condition = false;
    number result = choice(&r);
    if (r.at->kind != CPP_END) CPP_ERROR(p, r.at, "expected the end of the condition");
    return result.bits;
}

bool fold_operator(const char *op, int128 a, int128 b, int128 *result) {
#define IS(mark, value, is_truth) \
    if (!strcmp(op, mark)) return *result = (value), is_truth;
    IS("+", a + b, false)
    IS("-", a - b, false)
    IS("*", (int128)((uint64_t)a * (uint64_t)b), false)
    IS("/", b ? a / b : 0, false)
    IS("%", b ? a % b : 0, false)
    IS("<<", (int128)((uint64_t)a << (b & 63)), false)
    // GCC 12 miscompiles a masked shift of all 128 bits.
    IS(">>", a < 0 ? (int128)((int64_t)a >> (b & 63)) : (uint64_t)a >> (b & 63), false)
    IS("&", a & b, false)
    IS("|", a | b, false)
    IS("^", a ^ b, false)
    IS("<", a < b, true)
    IS(">", a > b, true)
    IS("<=", a <= b, true)
    IS(">=", a >= b, true)
    IS("==", a == b, true)
    IS("!=", a != b, true)
    IS("&&", a && b, true)
    return *result = a || b, true;
}
