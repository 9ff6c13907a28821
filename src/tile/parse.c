// Tokens to a syntax tree, by recursive descent.
#include "tile/bind.h"

#include <string.h>

enum { MAX_CANDIDATES = 400 };

typedef struct parser {
    arena *arena;
    const source *source;
    token token;
    const char *previous_end;
    origin origin; // of the latest call
    int depth;
} parser;

// Python's precedence, loosest first.
enum { OR = 1, AND, NOT, COMPARE, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, SIGN, POWER };

typedef struct notation {
    const char *mark;
    int precedence;
    function fn;
} notation;

static const notation binary_operators[] = {
    {"||", OR, FN_logical_or},
    {"&&", AND, FN_logical_and},
    {"==", COMPARE, FN_equal},
    {"!=", COMPARE, FN_not_equal},
    {"<", COMPARE, FN_less},
    {"<=", COMPARE, FN_less_equal},
    {">", COMPARE, FN_greater},
    {">=", COMPARE, FN_greater_equal},
    {"|", BIT_OR, FN_bitwise_or},
    {"^", BIT_XOR, FN_bitwise_xor},
    {"&", BIT_AND, FN_bitwise_and},
    {"<<", SHIFT, FN_bitwise_left_shift},
    {">>", SHIFT, FN_bitwise_right_shift},
    {"+", SUM, FN_add},
    {"-", SUM, FN_subtract},
    {"*", PRODUCT, FN_multiply},
    {"/", PRODUCT, FN_divide},
    {"%", PRODUCT, FN_remainder},
    {"**", POWER, FN_pow},
};

static const notation unary_operators[] = {{"!", NOT, FN_logical_not},
                                           {"-", SIGN, FN_negative},
                                           {"+", SIGN, FN_positive},
                                           {"~", SIGN, FN_bitwise_invert}};

static const char *const reserved[] = {"kernel", "fn",   "const", "let",   "var",
                                       "for",    "in",   "while", "if",    "else",
                                       "return", "true", "false", "break", "continue"};

static _Noreturn void fail_at(parser *p, const char *at, const char *message) {
    tile_error(p->arena, p->source, at, message, "");
}

static _Noreturn void expected(parser *p, const char *what) {
    token t = p->token;
    const char *found =
        t.length ? format(p->arena, "`%.*s`", (int)min64(t.length, 64), t.at) : "the end";
    bool missing_end = !strcmp(what, "`;`") || t.kind == TOKEN_END;
    fail_at(p, missing_end ? p->previous_end : t.at,
            format(p->arena, "expected %s, but found %s", what, found));
}

static token peek(parser *p) {
    return next_token(p->arena, p->source, p->token.at + p->token.length);
}

static void advance(parser *p) {
    p->previous_end = p->token.at + p->token.length;
    p->token = peek(p);
}

static bool spells(token t, const char *word) {
    return (size_t)t.length == strlen(word) && !memcmp(t.at, word, (size_t)t.length);
}

static bool accept(parser *p, const char *word) {
    if (!spells(p->token, word)) return false;
    advance(p);
    return true;
}

static void expect(parser *p, const char *word) {
    if (!accept(p, word)) expected(p, format(p->arena, "`%s`", word));
}

// For lists with commas, and a last one allowed: says whether another item follows.
static bool more_items(parser *p, int so_far, const char *closer) {
    if (so_far && !spells(p->token, closer) && !accept(p, ","))
        expected(p, format(p->arena, "`,` or `%s`", closer));
    return !accept(p, closer);
}

static const char *take_word(parser *p) {
    const char *word = arena_string(p->arena, p->token.at, (size_t)p->token.length);
    advance(p);
    return word;
}

static bool at_name(parser *p) {
    for (int i = 0; i < COUNT(reserved); i++)
        if (spells(p->token, reserved[i])) return false;
    return p->token.kind == TOKEN_NAME;
}

static const char *parse_name(parser *p) {
    if (!at_name(p)) expected(p, "a name");
    return take_word(p);
}

static void check_nesting(parser *p, int depth) {
    if (depth > MAX_NESTING)
        fail_at(p, p->token.at,
                format(p->arena, "this nests more than %d deep; name its parts with `let`",
                       MAX_NESTING));
}

// ---- Expressions ----

static expr *new_expr(parser *p, expr_kind kind, const char *at) {
    expr *e = ARENA_NEW(p->arena, expr, 1);
    *e = (expr){.kind = kind, .at = at, .symbol = -1};
    return e;
}

static expr *adopt(parser *p, expr *parent, expr *child) {
    parent->height = (int)max64(parent->height, child->height + 1);
    check_nesting(p, parent->height);
    return child;
}

static void add_arg(parser *p, expr *parent, expr *arg) {
    *ARENA_PUSH(p->arena, expr *, parent->args, parent->count) = adopt(p, parent, arg);
}

static expr *new_operation(parser *p, const notation *op, const char *at, expr *left, expr *right) {
    expr *e = new_expr(p, EXPR_OPERATOR, at);
    e->fn = op->fn;
    e->name = op->mark;
    add_arg(p, e, left);
    if (right) add_arg(p, e, right);
    return e;
}

static expr *parse_above(parser *p, int precedence);
static expr *parse_expr(parser *p) { return parse_above(p, OR); }

// One item, or a list of several with commas between them.
static expr *parse_list(parser *p, expr *(*parse_item)(parser *)) {
    expr *first = parse_item(p);
    if (!spells(p->token, ",")) return first;
    expr *list = new_expr(p, EXPR_LIST, first->at);
    add_arg(p, list, first);
    while (accept(p, ",")) add_arg(p, list, parse_item(p));
    return list;
}

static expr *parse_target(parser *p) {
    expr *e = new_expr(p, EXPR_NAME, p->token.at);
    e->name = parse_name(p);
    return e;
}

static expr *parse_primary(parser *p) {
    token t = p->token;
    if (accept(p, "(")) {
        expr *inner = parse_list(p, parse_expr);
        expect(p, ")");
        return inner;
    }
    if (at_name(p) || spells(t, "true") || spells(t, "false")) {
        expr *e = new_expr(p, EXPR_NAME, t.at);
        e->name = take_word(p);
        return e;
    }
    if (t.kind == TOKEN_STRING) {
        expr *e = new_expr(p, EXPR_STRING, t.at);
        e->name = string_value(p->arena, t);
        advance(p);
        return e;
    }
    if (t.kind != TOKEN_INT && t.kind != TOKEN_FLOAT) expected(p, "a value");
    expr *e = new_expr(p, t.kind == TOKEN_INT ? EXPR_INT : EXPR_FLOAT, t.at);
    e->integer = t.integer;
    e->real = t.real;
    advance(p);
    return e;
}

static expr *parse_argument(parser *p) {
    const char *keyword = NULL;
    if (at_name(p) && spells(peek(p), "=")) {
        keyword = take_word(p);
        advance(p);
    }
    expr *e = parse_expr(p);
    e->keyword = keyword;
    return e;
}

static expr *parse_subscript(parser *p) {
    if (spells(p->token, ":") && (spells(peek(p), ",") || spells(peek(p), "]"))) {
        expr *whole = new_expr(p, EXPR_WHOLE, p->token.at);
        advance(p);
        return whole;
    }
    expr *start = spells(p->token, ":") ? NULL : parse_expr(p);
    if (!start || spells(p->token, ":")) fail_at(p, p->token.at, "write a span as `start +: SIZE`");
    if (!accept(p, "+:")) return start;
    expr *span = new_expr(p, EXPR_SPAN, start->at);
    add_arg(p, span, start);
    add_arg(p, span, parse_expr(p));
    return span;
}

static expr *parse_postfix(parser *p) {
    expr *e = parse_primary(p);
    for (bool call; (call = accept(p, "(")) || accept(p, "[");) {
        expr *outer = new_expr(p, call ? EXPR_CALL : EXPR_INDEX, e->at);
        outer->base = adopt(p, outer, e);
        if (call) {
            advance_origin(&p->origin, p->previous_end);
            origin *from = ARENA_NEW(p->arena, origin, 1);
            *from = p->origin;
            outer->from = from;
        }
        while (more_items(p, outer->count, call ? ")" : "]"))
            add_arg(p, outer, call ? parse_argument(p) : parse_subscript(p));
        e = outer;
    }
    return e;
}

static const notation *find_operator(token t, const notation *table, int count) {
    for (int i = 0; i < count; i++)
        if (spells(t, table[i].mark)) return &table[i];
    return NULL;
}

static expr *parse_above(parser *p, int precedence) {
    check_nesting(p, ++p->depth);
    const char *at = p->token.at;
    const notation *op = find_operator(p->token, unary_operators, COUNT(unary_operators));
    if (op) advance(p);
    expr *e =
        op ? new_operation(p, op, at, parse_above(p, op->precedence), NULL) : parse_postfix(p);
    for (bool compared = false;
         (op = find_operator(p->token, binary_operators, COUNT(binary_operators))) &&
         op->precedence >= precedence;) {
        at = p->token.at;
        if (compared && op->precedence == COMPARE)
            fail_at(p, at, "comparisons cannot be chained; join them with `&&`");
        compared = op->precedence == COMPARE;
        advance(p);
        e = new_operation(p, op, at, e,
                          parse_above(p, op->precedence == POWER ? SIGN : op->precedence + 1));
    }
    p->depth--;
    return e;
}

// ---- Statements ----

static stmt *parse_statement(parser *p);

static stmt *parse_block(parser *p) {
    expect(p, "{");
    stmt *first = NULL;
    for (stmt **link = &first; !accept(p, "}"); link = &(*link)->next) {
        if (p->token.kind == TOKEN_END) expected(p, "`}`");
        *link = parse_statement(p);
    }
    return first;
}

static void set_targets(parser *p, stmt *s, expr *names) {
    if (names->kind == EXPR_LIST) {
        s->targets = names->args;
        s->target_count = names->count;
    } else {
        *ARENA_PUSH(p->arena, expr *, s->targets, s->target_count) = names;
    }
}

static void parse_assignment_or_call(parser *p, stmt *s) {
    s->kind = STMT_EXPR;
    s->value = parse_list(p, parse_expr);
    token t = p->token;
    if (t.kind != TOKEN_MARK || t.at[t.length - 1] != '=') return;
    expr *target = s->value;
    set_targets(p, s, target);
    for (int i = 0; i < s->target_count; i++)
        if (s->targets[i]->kind != EXPR_NAME)
            fail_at(p, s->at,
                    "only a `var` can be assigned; write a tensor with store(x[...], value)");
    advance(p);
    t.length--;
    const notation *op = find_operator(t, binary_operators, COUNT(binary_operators));
    s->kind = STMT_ASSIGN;
    s->value = op ? new_operation(p, op, t.at, target, parse_expr(p)) : parse_list(p, parse_expr);
}

static void parse_simple_statement(parser *p, stmt *s) {
    bool constant = accept(p, "let");
    if (constant || accept(p, "var")) {
        s->kind = constant ? STMT_LET : STMT_VAR;
        set_targets(p, s, parse_list(p, parse_target));
        if (accept(p, ":")) s->type = parse_list(p, parse_postfix);
        expect(p, "=");
        s->value = parse_list(p, parse_expr);
    } else if (accept(p, "return")) {
        s->kind = STMT_RETURN;
        if (!spells(p->token, ";")) s->value = parse_list(p, parse_expr);
    } else if (accept(p, "break")) {
        s->kind = STMT_BREAK;
    } else if (accept(p, "continue")) {
        s->kind = STMT_CONTINUE;
    } else {
        parse_assignment_or_call(p, s);
    }
    expect(p, ";");
}

static stmt *parse_statement(parser *p) {
    check_nesting(p, ++p->depth);
    stmt *s = ARENA_NEW(p->arena, stmt, 1);
    s->at = p->token.at;
    s->kind = accept(p, "for")     ? STMT_FOR
              : accept(p, "while") ? STMT_WHILE
              : accept(p, "if")    ? STMT_IF
                                   : STMT_BLOCK;
    if (s->kind == STMT_FOR) {
        set_targets(p, s, parse_target(p));
        expect(p, "in");
    }
    if (s->kind != STMT_BLOCK) s->value = parse_expr(p);
    if (s->kind != STMT_BLOCK || spells(p->token, "{"))
        s->body = parse_block(p);
    else
        parse_simple_statement(p, s);
    if (s->kind == STMT_IF && accept(p, "else"))
        s->otherwise = spells(p->token, "if") ? parse_statement(p) : parse_block(p);
    p->depth--;
    return s;
}

// ---- Kernels and fns ----

static symbol *declare(parser *p, routine *r, tp_param_kind kind) {
    const char *at = p->token.at, *name = parse_name(p);
    if (find_symbol(r, name) >= 0) fail_at(p, at, format(p->arena, "`%s` is declared twice", name));
    if (r->symbol_count == MAX_SYMBOLS)
        fail_at(p, at,
                format(p->arena, "too many parameters: there are more than %d", MAX_SYMBOLS));
    symbol *s = ARENA_PUSH(p->arena, symbol, r->symbols, r->symbol_count);
    *s = (symbol){.info = {name, kind}, .at = at};
    return s;
}

static void parse_generic(parser *p, routine *r) {
    bool constant = r->is_kernel && accept(p, "const");
    symbol *s = declare(p, r, constant ? TP_PARAM_CONST : TP_PARAM_TYPE);
    if (constant && accept(p, ":")) s->type = parse_postfix(p);
    if (r->is_kernel && accept(p, "=")) {
        s->value = parse_above(p, BIT_OR);
    } else if (constant && accept(p, "in")) {
        expect(p, "(");
        do {
            if (s->candidate_count == MAX_CANDIDATES)
                fail_at(p, p->token.at,
                        format(p->arena, "a const may have %d candidates", MAX_CANDIDATES));
            expr *candidate = parse_expr(p);
            *ARENA_PUSH(p->arena, expr *, s->candidates, s->candidate_count) = candidate;
        } while (more_items(p, 1, ")"));
    }
}

static void parse_parameter(parser *p, routine *r) {
    tp_param_kind kind = TP_PARAM_IN;
    if (peek(p).kind == TOKEN_NAME)
        kind = accept(p, "out") ? TP_PARAM_OUT : accept(p, "inout") ? TP_PARAM_INOUT : kind;
    symbol *s = declare(p, r, kind);
    if (r->is_kernel || spells(p->token, ":")) {
        expect(p, ":");
        s->type = parse_postfix(p);
    }
    if (s->type && s->type->kind == EXPR_INDEX) {
        s->dims = s->type->args;
        s->rank = s->type->count;
        s->type = s->type->base;
    } else if (kind == TP_PARAM_IN) {
        s->info.kind = TP_PARAM_SCALAR;
    } else {
        fail_at(p, s->at, "only a tensor can be written; for one value, give it no axes: f32[]");
    }
    if (!r->is_kernel || !accept(p, "=")) return;
    if (!is_tensor(s) || kind == TP_PARAM_OUT || !accept(p, "none"))
        fail_at(p, s->at, "only an input or an `inout` tensor can have a default, which is `none`");
    s->is_optional = true;
}

static void parse_routine(parser *p, routine *r) {
    r->is_kernel = accept(p, "kernel");
    if (!r->is_kernel && !accept(p, "fn")) expected(p, "`kernel` or `fn`");
    r->at = p->token.at;
    r->name = parse_name(p);
    if (accept(p, "<"))
        for (int i = 0; more_items(p, i, ">"); i++) parse_generic(p, r);
    expect(p, "(");
    for (int i = 0; more_items(p, i, ")"); i++) parse_parameter(p, r);
    if (r->is_kernel) {
        if (!spells(p->token, "grid") || !spells(peek(p), "(")) expected(p, "`grid(...)`");
        r->grid = parse_postfix(p);
    } else if (accept(p, "->")) {
        r->result = parse_list(p, parse_postfix);
    }
    r->body = parse_block(p);
    if (r->is_kernel) resolve_signature(p->arena, r);
}

static bool has_candidates(const routine *r) {
    for (int i = 0; i < r->symbol_count; i++)
        if (r->symbols[i].candidate_count) return true;
    return false;
}

tile_file *tile_parse(arena *a, const char *text, const char *name) {
    size_t length = strlen(text);
    if (check_source(name, text, length)) arena_escape(a);
    tile_file *file = ARENA_NEW(a, tile_file, 1);
    file->source = (source){format(a, "%s", name), arena_string(a, text, length)};
    file->length = length;
    file->routines = ARENA_NEW(a, routine, 0);
    parser p = {.arena = a, .source = &file->source, .token.at = source_start(&file->source)};
    p.origin = first_origin(p.source);
    for (advance(&p); p.token.kind != TOKEN_END;) {
        routine *r = ARENA_PUSH(a, routine, file->routines, file->count);
        r->file = file;
        r->symbols = ARENA_NEW(a, symbol, 0);
        parse_routine(&p, r);
    }
    for (routine *r = file->routines; r < file->routines + file->count; r++) {
        if (table_get(&file->by_name, r->name))
            fail_at(&p, r->at, format(a, "`%s` is defined twice", r->name));
        table_set(a, &file->by_name, r->name, r);
    }
    for (routine *r = file->routines; r < file->routines + file->count; r++)
        if (has_candidates(r)) find_sizing_scalars(a, r);
    return file;
}
