#include "tile/check.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

typedef struct builtin {
    const char *name;
    value (*check)(checker *c, const expr *call, const struct builtin *self);
    const char *usage;
    int least, most; // arguments with no keyword
    function fn;
} builtin;

static int argument(checker *c, const expr *call, int i) {
    return as_typed(c, check_expr(c, call->args[i]));
}

// ---- Making and shaping tiles ----

static void add_axis(checker *c, ir_shape *shape, const expr *size) {
    int64_t n = check_constant(c, size, "a tile's size");
    if (n < 1 || (n & (n - 1))) {
        const char *name = size->kind == EXPR_NAME ? size->name : "this";
        REJECT(c, size->at, "a tile's size must be a power of two, but %s is %" PRId64, name, n);
    }
    if (shape->rank == IR_MAX_RANK)
        REJECT(c, size->at, "a tile may have %d axes at most", IR_MAX_RANK);
    shape->bits[shape->rank++] = (uint8_t)ceil_log2((uint64_t)n);
    check_tile_size(c, size->at, shape_bits(*shape));
}

static ir_shape shape_from(checker *c, const expr *call, int first) {
    ir_shape shape = {0};
    for (int i = first; i < call->count; i++) add_axis(c, &shape, call->args[i]);
    return shape;
}

static value check_wide(checker *c, const expr *call, UNUSED const builtin *self) {
    return (value){.kind = VALUE_TYPE, .id = (int)dtype_wide(check_type(c, call->args[0]))};
}

static value check_program_id(checker *c, const expr *call, const builtin *self) {
    int64_t axis = check_constant(c, call->args[0], "the axis");
    if (axis < 0 || axis >= c->ir->grid_rank)
        REJECT(c, call->args[0]->at, "the grid's axes are 0 to %d", c->ir->grid_rank - 1);
    ir_op op = strcmp(self->name, "program_id") ? IR_PARAM : IR_PROGRAM_ID;
    ir_instr instr = {.op = op, .dtype = TP_I64, .imm = (uint64_t)axis, .nonnegative = true};
    return ir_value(ir_append(c->ir, instr), call->at);
}

static value check_arange(checker *c, const expr *call, UNUSED const builtin *self) {
    return ir_value(ir_iota(c->ir, shape_from(c, call, 0), 0), call->at);
}

static value check_full(checker *c, const expr *call, const builtin *self) {
    tp_dtype dtype = check_type(c, call->args[0]);
    int fill = self->least == 1 ? ir_const(c->ir, dtype, 0)
                                : as_type(c, check_expr(c, call->args[1]), dtype);
    ir_shape shape = shape_from(c, call, self->least);
    return ir_value(ir_broadcast(c->ir, fit_shape(c, fill, shape, call->at), shape), call->at);
}

static value check_reshape(checker *c, const expr *call, UNUSED const builtin *self) {
    int v = argument(c, call, 0);
    ir_shape shape = shape_from(c, call, 1);
    if (shape_bits(shape) != ir_bits(c->ir, v))
        REJECT(c, call->at, "a tile of shape %s cannot become one of shape %s",
               shape_name(c->arena, shape_of(c, v)), shape_name(c->arena, shape));
    return ir_value(ir_reshape(c->ir, v, shape), call->at);
}

static int check_axis(checker *c, const expr *e, int rank) {
    int64_t axis = check_constant(c, e, "an axis");
    if (axis < -rank || axis >= rank)
        REJECT(c, e->at, "a tile of rank %d has no axis %" PRId64, rank, axis);
    return (int)(axis < 0 ? axis + rank : axis);
}

static value check_transpose(checker *c, const expr *call, UNUSED const builtin *self) {
    int v = argument(c, call, 0), rank = shape_of(c, v).rank, axes[IR_MAX_RANK], seen = 0;
    if (call->count != 1 && call->count != rank + 1)
        REJECT(c, call->at, "give all %d axes, or none", rank);
    for (int i = 0; i < rank; i++) {
        axes[i] = call->count == 1 ? rank - 1 - i : check_axis(c, call->args[i + 1], rank);
        if (seen >> axes[i] & 1) REJECT(c, call->args[i + 1]->at, "this axis is given twice");
        seen |= 1 << axes[i];
    }
    return ir_value(ir_transpose(c->ir, v, axes), call->at);
}

// ---- Elementwise functions that the table does not hold ----

static value check_where(checker *c, const expr *call, const builtin *self) {
    int condition = as_type(c, check_expr(c, call->args[0]), TP_BOOL), ids[2];
    value choices[2] = {check_expr(c, call->args[1])};
    choices[1] = check_expr(c, call->args[2]);
    const ir_instr *known = &c->ir->code[condition];
    if (known->op == IR_CONST && choices[0].kind != VALUE_IR && choices[0].kind == choices[1].kind)
        return choices[!known->imm];
    unify(c, self->name, call->at, 2, choices, ids);
    broadcast_shapes(c, call->at, shape_of(c, condition),
                     broadcast_shapes(c, call->at, shape_of(c, ids[0]), shape_of(c, ids[1])));
    return ir_value(ir_select(c->ir, condition, ids[0], ids[1]), call->at);
}

static value check_clip(checker *c, const expr *call, const builtin *self) {
    value args[3] = {check_expr(c, call->args[0])};
    for (int i = 1; i < 3; i++) {
        args[1] = check_expr(c, call->args[i]);
        args[0] = apply_function(c, i == 1 ? FN_maximum : FN_minimum, self->name, call->at, args);
    }
    return args[0];
}

static value check_bitcast(checker *c, const expr *call, UNUSED const builtin *self) {
    tp_dtype dtype = check_type(c, call->args[0]);
    int v = argument(c, call, 1);
    if (dtype == TP_BOOL || dtype_bytes(dtype) != dtype_bytes(type_of(c, v)))
        REJECT(c, call->at, "the bits of %s are not those of %s", tp_dtype_name(type_of(c, v)),
               tp_dtype_name(dtype));
    return ir_value(ir_bitcast(c->ir, dtype, v), call->at);
}

static value check_imag(checker *c, const expr *call, UNUSED const builtin *self) {
    int v = argument(c, call, 0);
    return ir_value(ir_broadcast(c->ir, ir_const(c->ir, type_of(c, v), 0), shape_of(c, v)),
                    call->at);
}

static value check_elementwise(checker *c, const expr *call, const builtin *self) {
    value args[3] = {0};
    for (int i = 0; i < call->count; i++) args[i] = check_expr(c, call->args[i]);
    return apply_function(c, self->fn, self->name, call->at, args);
}

// ---- Reductions and products ----

static void check_combinable(checker *c, const expr *call, const builtin *self, int v) {
    if (is_bitwise(self->fn) && is_float(type_of(c, v)))
        REJECT(c, call->at, "`%s` does not take %s", self->name, tp_dtype_name(type_of(c, v)));
}

static value check_reduction(checker *c, const expr *call, const builtin *self) {
    ir_kernel *k = c->ir;
    int v = argument(c, call, 0), axis = -1;
    ir_shape shape = shape_of(c, v), kept = {0};
    bool keepdims = false, scans = !strncmp(self->name, "cum", 3);
    for (int i = 1; i < call->count; i++) {
        const expr *option = call->args[i];
        if (!strcmp(option->keyword, "axis"))
            axis = check_axis(c, option, shape.rank);
        else if (!strcmp(option->keyword, "keepdims") && !scans)
            keepdims = check_constant(c, option, "keepdims") != 0;
        else
            REJECT(c, option->at, "`%s` has no option `%s`", self->name, option->keyword);
    }
    check_combinable(c, call, self, v);
    if (self->fn == FN_add || self->fn == FN_multiply) v = ir_cast(k, dtype_wide(type_of(c, v)), v);
    if (scans && axis < 0) v = ir_reshape(k, v, (ir_shape){1, {(uint8_t)shape_bits(shape)}});
    if (scans) return ir_value(ir_scan(k, self->fn, v, axis), call->at);
    v = (strncmp(self->name, "arg", 3) ? ir_reduce : ir_arg_reduce)(k, self->fn, v, axis);
    for (int i = 0; i < shape.rank; i++)
        if (axis >= 0 && axis != i) kept.bits[kept.rank++] = shape.bits[i];
    return ir_value(keepdims ? v : ir_reshape(k, v, kept), call->at);
}

value check_dot(checker *c, const expr *call, const value *addend) {
    if (call->count != 2 || call->args[0]->keyword || call->args[1]->keyword)
        REJECT(c, call->at, "expected dot(a, b)");
    int a = argument(c, call, 0), b = as_type(c, check_expr(c, call->args[1]), type_of(c, a));
    ir_shape left = shape_of(c, a), right = shape_of(c, b),
             shape = {2, {left.bits[0], right.bits[1]}};
    if (left.rank != 2 || right.rank != 2 || left.bits[1] != right.bits[0])
        REJECT(c, call->at, "`dot` takes tiles of shapes [M, K] and [K, N], but has %s and %s",
               shape_name(c->arena, left), shape_name(c->arena, right));
    check_tile_size(c, call->at, shape_bits(shape));
    tp_dtype wide = dtype_wide(type_of(c, a));
    bool joins = addend && addend->kind == VALUE_IR && type_of(c, addend->id) == wide &&
                 shape_equal(shape_of(c, addend->id), shape);
    value product =
        ir_value(ir_dot(c->ir, a, b, joins ? addend->id : ir_const(c->ir, wide, 0)), call->at);
    return joins || !addend
               ? product
               : apply_function(c, FN_add, "+", call->at, (value[3]){*addend, product});
}

static value check_plain_dot(checker *c, const expr *call, UNUSED const builtin *self) {
    return check_dot(c, call, NULL);
}

// ---- Memory ----

typedef struct access {
    ir_instr instr;
    int args[1 + IR_MAX_TENSOR_RANK];
} access;

static int check_position(checker *c, const expr *e) {
    int id = as_typed(c, check_expr(c, e));
    if (!is_integer(type_of(c, id)))
        REJECT(c, e->at, "a subscript must be an integer, but this is %s",
               tp_dtype_name(type_of(c, id)));
    return ir_cast(c->ir, TP_I64, id);
}

static void check_subscripts(checker *c, const expr *e, ir_op op, access *a) {
    value tensor = e->kind == EXPR_INDEX ? check_expr(c, e->base) : (value){0};
    if (tensor.kind != VALUE_TENSOR)
        REJECT(c, e->at, "expected a tensor with subscripts, such as x[i] or x[i +: N]");
    const ir_tensor *t = &c->ir->tensors[tensor.id];
    if (e->count != t->rank)
        REJECT(c, e->at, "this tensor has %d axes, but %d subscripts", t->rank, e->count);
    if (op != IR_LOAD && !t->written)
        REJECT(c, e->at, "this tensor is read-only; declare it `out` or `inout`");
    a->instr = (ir_instr){.op = op,
                          .dtype = t->dtype,
                          .imm = (uint64_t)tensor.id,
                          .count = t->rank + 1,
                          .args = a->args};
    ir_shape gathered = {0};
    for (int axis = 0; axis < t->rank; axis++) {
        const expr *subscript = e->args[axis];
        bool is_span = subscript->kind == EXPR_SPAN;
        int id = a->args[axis + 1] = check_position(c, is_span ? subscript->args[0] : subscript);
        gathered = broadcast_shapes(c, subscript->at, gathered, shape_of(c, id));
        if (is_span) add_axis(c, &a->instr.shape, subscript->args[1]);
        a->instr.spans |= (uint32_t)is_span << axis;
        if (a->instr.spans && shape_bits(gathered))
            REJECT(c, subscript->at,
                   "spans and integer tiles do not mix; write the span as start + arange(SIZE)");
    }
    if (!a->instr.spans) a->instr.shape = gathered;
}

// Atomics, and accesses of a single element, have no use for spans.
static void spans_to_positions(checker *c, access *a) {
    for (int axis = 0, at = 0; axis + 1 < a->instr.count; axis++)
        if (a->instr.spans >> axis & 1)
            a->args[axis + 1] =
                IR_APPLY(c->ir, add, a->args[axis + 1], ir_iota(c->ir, a->instr.shape, at++));
    a->instr.spans = 0;
}

static int finish_access(checker *c, access *a) {
    if (!shape_bits(a->instr.shape)) spans_to_positions(c, a);
    for (int i = 1; i < a->instr.count; i++)
        a->args[i] = ir_operand(c->ir, a->args[i], a->instr.shape);
    return ir_append(c->ir, a->instr);
}

static value check_load(checker *c, const expr *call, UNUSED const builtin *self) {
    access a;
    check_subscripts(c, call->args[0], IR_LOAD, &a);
    a.args[0] = call->count > 1 ? as_type(c, check_expr(c, call->args[1]), a.instr.dtype)
                                : ir_const(c->ir, a.instr.dtype, 0);
    if (ir_bits(c->ir, a.args[0])) REJECT(c, call->args[1]->at, "the fill must be a scalar");
    int loaded = finish_access(c, &a);
    // In memory any byte but 0 is true. In a kernel, a bool is 0 or 1.
    if (a.instr.dtype == TP_BOOL)
        loaded = IR_APPLY(c->ir, not_equal, loaded, ir_const(c->ir, TP_BOOL, 0));
    return ir_value(loaded, call->at);
}

static value check_store(checker *c, const expr *call, const builtin *self) {
    access a;
    bool atomic = strcmp(self->name, "store") != 0;
    check_subscripts(c, call->args[0], atomic ? IR_ATOMIC : IR_STORE, &a);
    int v = as_type(c, check_expr(c, call->args[1]), a.instr.dtype);
    if (atomic) {
        if (dtype_bytes(a.instr.dtype) < 4)
            REJECT(c, call->at, "atomics take types of 32 or 64 bits, not %s",
                   tp_dtype_name(a.instr.dtype));
        check_combinable(c, call, self, v);
        spans_to_positions(c, &a);
        a.instr.fn = self->fn;
        a.instr.shape = broadcast_shapes(c, call->at, a.instr.shape, shape_of(c, v));
    }
    a.args[0] = fit_shape(c, v, a.instr.shape, call->args[1]->at);
    finish_access(c, &a);
    return (value){.kind = VALUE_NONE};
}

// It is an atomic that leaves each element as it was.
static value check_prefetch(checker *c, const expr *call, const builtin *self) {
    access a;
    check_subscripts(c, call->args[0], IR_ATOMIC, &a);
    spans_to_positions(c, &a);
    a.instr.fn = self->fn;
    a.args[0] = fit_shape(c, ir_const(c->ir, a.instr.dtype, 0), a.instr.shape, call->at);
    finish_access(c, &a);
    return (value){.kind = VALUE_NONE};
}

static const builtin builtins[] = {
    {"program_id", check_program_id, "axis", 1, 1, 0},
    {"num_programs", check_program_id, "axis", 1, 1, 0},
    {"wide", check_wide, "type", 1, 1, 0},
    {"arange", check_arange, "SIZE", 1, 1, 0},
    {"zeros", check_full, "type, SIZE...", 1, INT_MAX, 0},
    {"full", check_full, "type, value, SIZE...", 2, INT_MAX, 0},
    {"reshape", check_reshape, "tile, SIZE...", 1, INT_MAX, 0},
    {"transpose", check_transpose, "tile, axis...", 1, 1 + IR_MAX_RANK, 0},
    {"where", check_where, "condition, a, b", 3, 3, 0},
    {"bitcast", check_bitcast, "type, value", 2, 2, 0},
    {"clip", check_clip, "value, low, high", 3, 3, 0},
    {"real", check_elementwise, "value", 1, 1, FN_positive},
    {"conj", check_elementwise, "value", 1, 1, FN_positive},
    {"imag", check_imag, "value", 1, 1, 0},
    {"sum", check_reduction, "tile, axis=..., keepdims=...", 1, 1, FN_add},
    {"prod", check_reduction, "tile, axis=..., keepdims=...", 1, 1, FN_multiply},
    {"max", check_reduction, "tile, axis=..., keepdims=...", 1, 1, FN_maximum},
    {"min", check_reduction, "tile, axis=..., keepdims=...", 1, 1, FN_minimum},
    {"reduce_and", check_reduction, "tile, axis=..., keepdims=...", 1, 1, FN_bitwise_and},
    {"reduce_or", check_reduction, "tile, axis=..., keepdims=...", 1, 1, FN_bitwise_or},
    {"reduce_xor", check_reduction, "tile, axis=..., keepdims=...", 1, 1, FN_bitwise_xor},
    {"argmax", check_reduction, "tile, axis=..., keepdims=...", 1, 1, FN_maximum},
    {"argmin", check_reduction, "tile, axis=..., keepdims=...", 1, 1, FN_minimum},
    {"cumsum", check_reduction, "tile, axis=...", 1, 1, FN_add},
    {"cumprod", check_reduction, "tile, axis=...", 1, 1, FN_multiply},
    {"dot", check_plain_dot, "a, b", 2, 2, 0},
    {"load", check_load, "x[...], fill", 1, 2, 0},
    {"store", check_store, "x[...], value", 2, 2, 0},
    {"prefetch", check_prefetch, "x[...]", 1, 1, FN_positive},
    {"atomic_add", check_store, "x[...], value", 2, 2, FN_add},
    {"atomic_mul", check_store, "x[...], value", 2, 2, FN_multiply},
    {"atomic_and", check_store, "x[...], value", 2, 2, FN_bitwise_and},
    {"atomic_or", check_store, "x[...], value", 2, 2, FN_bitwise_or},
    {"atomic_xor", check_store, "x[...], value", 2, 2, FN_bitwise_xor},
    {"atomic_min", check_store, "x[...], value", 2, 2, FN_minimum},
    {"atomic_max", check_store, "x[...], value", 2, 2, FN_maximum},
};

static void check_arguments(checker *c, const expr *call, const builtin *b) {
    int plain = 0, named = 0;
    while (plain < call->count && !call->args[plain]->keyword) plain++;
    for (int i = plain; i < call->count; i++) {
        const char *keyword = call->args[i]->keyword;
        named += keyword && (b->check == check_reduction ||
                             (b->check == check_load && i == 1 && !strcmp(keyword, "fill")));
    }
    if (plain >= b->least && plain <= b->most && plain + named == call->count) return;
    bool extreme = !strcmp(b->name, "max") || !strcmp(b->name, "min");
    REJECT(c, call->at, "expected %s(%s)%s", b->name, b->usage,
           extreme ? format(c->arena, "; to compare two values, use `%s`", functions[b->fn].name)
                   : "");
}

bool check_builtin(checker *c, const expr *call, value *result) {
    static const char *const usages[] = {"", "a", "a, b", "a, b, c"};
    builtin found = {.name = call->base->name, .fn = function_named(call->base->name)};
    if (found.fn < FUNCTION_COUNT) {
        found.least = found.most = functions[found.fn].arity;
        found.usage = usages[found.least];
        found.check = check_elementwise;
    }
    for (int i = 0; i < COUNT(builtins) && !found.check; i++)
        if (!strcmp(builtins[i].name, found.name)) found = builtins[i];
    if (!found.check) return false;
    check_arguments(c, call, &found);
    *result = found.check(c, call, &found);
    return true;
}
