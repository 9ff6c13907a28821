// Gives meaning to the names in a kernel's signature, and lays out its launch.
#include "tile/bind.h"

#include <math.h>
#include <string.h>

typedef struct resolver {
    arena *arena;
    routine *kernel;
    int before; // a default may use only the types and consts that come before this symbol
} resolver;

int find_symbol(const routine *r, const char *name) {
    for (int i = 0; i < r->symbol_count; i++)
        if (!strcmp(r->symbols[i].info.name, name)) return i;
    return -1;
}

static _Noreturn void fail_at(const resolver *r, const char *at, const char *message) {
    tile_error(r->arena, &r->kernel->file->source, at, message, "");
}

static const symbol *resolve_name(const resolver *r, expr *e) {
    e->symbol = find_symbol(r->kernel, e->name);
    if (e->symbol < 0) fail_at(r, e->at, format(r->arena, "unknown name `%s`", e->name));
    const symbol *s = &r->kernel->symbols[e->symbol];
    if (is_static(s) && e->symbol >= r->before)
        fail_at(r, e->at,
                format(r->arena, "`%s` must be declared before it is used here", e->name));
    return s;
}

static bool calls(const expr *e, const char *name) {
    return e->kind == EXPR_CALL && e->base->kind == EXPR_NAME && !strcmp(e->base->name, name);
}

static void resolve_type(const resolver *r, expr *e) {
    if (calls(e, "wide") && e->count == 1) {
        resolve_type(r, e->args[0]);
        return;
    }
    if (e->kind == EXPR_NAME && (e->integer = dtype_named(e->name))) return;
    if (e->kind != EXPR_NAME || resolve_name(r, e)->info.kind != TP_PARAM_TYPE)
        fail_at(r, e->at, "expected a type, such as f32, T or wide(T)");
}

static bool is_named(const expr *e, const char *name) {
    return e->kind == EXPR_NAME && !strcmp(e->name, name);
}

static bool is_truth(const expr *e) { return is_named(e, "true") || is_named(e, "false"); }

// A call becomes an operator. `where` is the only one with three operands.
static void resolve_integer(const resolver *r, expr *e) {
    int128 unused;
    if (is_truth(e)) {
        e->kind = EXPR_INT;
        e->integer = is_named(e, "true");
    }
    if (e->kind == EXPR_INT) return;
    if (e->kind == EXPR_NAME) {
        const symbol *s = resolve_name(r, e);
        if (!is_tensor(s) && s->info.kind != TP_PARAM_TYPE && s->holds != TP_F64) return;
        fail_at(r, e->at, format(r->arena, "`%s` is not an integer", e->name));
    }
    if (e->kind == EXPR_CALL && e->base->kind == EXPR_NAME) {
        e->fn = function_named(e->base->name);
        if (e->fn < FUNCTION_COUNT && e->count == functions[e->fn].arity) e->kind = EXPR_OPERATOR;
        if (calls(e, "min") || calls(e, "max"))
            fail_at(r, e->at, "for two values, use `minimum` or `maximum`");
    }
    if (e->kind == EXPR_OPERATOR && e->fn == FN_divide) e->fn = FN_floor_divide;
    bool foldable = e->kind == EXPR_OPERATOR && fold_integers(e->fn, 1, 1, &unused) != NOT_FOLDABLE;
    if (!foldable && !(calls(e, "where") && e->count == 3))
        fail_at(r, e->at,
                "a signature can hold only integer arithmetic on dimensions, consts and scalars");
    for (int i = 0; i < e->count; i++) resolve_integer(r, e->args[i]);
}

static const expr *without_sign(const expr *e) {
    return e->kind == EXPR_OPERATOR && e->fn == FN_negative ? e->args[0] : e;
}

static bool is_real(const expr *e) {
    e = without_sign(e);
    return e->kind == EXPR_FLOAT || is_named(e, "inf") || is_named(e, "nan");
}

// It becomes a literal.
static void resolve_real(const resolver *r, expr *e) {
    const expr *size = without_sign(e);
    if (!is_real(e) && size->kind != EXPR_INT)
        fail_at(r, e->at, "the value of a float const must be a plain number");
    double real = size->kind == EXPR_INT ? (double)size->integer : size->real;
    if (size->kind == EXPR_NAME) real = is_named(size, "inf") ? INFINITY : NAN;
    *e = (expr){.kind = EXPR_FLOAT, .at = e->at, .real = size == e ? real : -real, .symbol = -1};
}

// A const is a float or a bool if its type says so, or else if any value that it is given does.
static void resolve_const(const resolver *r, symbol *s) {
    expr **values = s->value ? &s->value : s->candidates;
    int count = s->value ? 1 : s->candidate_count;
    tp_dtype dtype = TP_I64;
    for (int i = 0; i < count; i++) {
        if (is_truth(values[i])) dtype = TP_BOOL;
        if (is_real(values[i])) dtype = TP_F64;
    }
    if (s->type) dtype = s->type->kind == EXPR_NAME ? dtype_named(s->type->name) : TP_NO_DTYPE;
    if (!dtype) fail_at(r, s->at, "the type of a const must be a fixed one, such as f32 or bool");
    s->holds = is_float(dtype) ? TP_F64 : dtype;
    if (is_integer(dtype)) s->holds = TP_I64;
    for (int i = 0; i < count; i++)
        (is_float(dtype) ? resolve_real : resolve_integer)(r, values[i]);
}

// A name in a tensor's size that means nothing else is a dimension.
static void declare_dimensions(const resolver *r, const expr *e) {
    routine *k = r->kernel;
    if (e->kind == EXPR_NAME && k->symbol_count <= MAX_SYMBOLS && find_symbol(k, e->name) < 0)
        *ARENA_PUSH(r->arena, symbol, k->symbols, k->symbol_count) =
            (symbol){.info = {e->name, TP_PARAM_DIMENSION}, .at = e->at};
    for (int i = 0; i < e->count; i++) declare_dimensions(r, e->args[i]);
}

static void lay_out(const resolver *r) {
    routine *k = r->kernel;
    k->word_count = IR_GRID_WORDS;
    for (symbol *s = k->symbols; s < k->symbols + k->symbol_count; s++) {
        s->slot = is_static(s) ? k->static_count++ : k->word_count;
        s->tensor = is_tensor(s) ? k->tensor_count++ : -1;
        if (!is_static(s)) k->word_count += is_tensor(s) ? 2 * s->rank : 1;
        if (k->static_count > MAX_STATICS || k->tensor_count > MAX_TENSORS ||
            k->word_count > MAX_WORDS)
            fail_at(
                r, s->at,
                format(r->arena,
                       "too many parameters: a kernel may have %d types and consts, %d tensors, "
                       "and %d scalars and dimensions, less two for each tensor's axis",
                       MAX_STATICS, MAX_TENSORS, MAX_WORDS - IR_GRID_WORDS));
    }
}

void resolve_signature(arena *a, routine *kernel) {
    resolver r = {a, kernel, 0};
    for (int i = 0; i < kernel->symbol_count; i++) {
        if (kernel->symbols[i].rank > IR_MAX_TENSOR_RANK)
            fail_at(&r, kernel->symbols[i].at, "a tensor may have 32 axes at most");
        for (int axis = 0; axis < kernel->symbols[i].rank; axis++)
            declare_dimensions(&r, kernel->symbols[i].dims[axis]);
    }
    lay_out(&r);
    for (; r.before < kernel->symbol_count; r.before++) {
        symbol *s = &kernel->symbols[r.before];
        if (dtype_named(s->info.name))
            fail_at(&r, s->at, format(a, "`%s` is the name of a type", s->info.name));
        if (s->type) resolve_type(&r, s->type);
        if (s->info.kind == TP_PARAM_TYPE && s->value) resolve_type(&r, s->value);
        if (s->info.kind == TP_PARAM_CONST) resolve_const(&r, s);
        for (int axis = 0; axis < s->rank; axis++) resolve_integer(&r, s->dims[axis]);
    }
    const expr *grid = kernel->grid;
    if (!calls(grid, "grid") || grid->count < 1 || grid->count > IR_GRID_WORDS)
        fail_at(&r, grid->at, "a grid has one, two or three axes");
    for (int axis = 0; axis < grid->count; axis++) resolve_integer(&r, grid->args[axis]);
}
