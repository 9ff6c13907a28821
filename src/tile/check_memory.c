// Subscripts, and the built-ins that reach tensors.
//
// An access keeps its spans if all of its other subscripts are scalars. Otherwise, or if it is an
// atomic or a masked store, each span becomes a tile of positions.
#include "tile/check.h"

#include <string.h>

// ---- Subscripts ----

static int check_position(checker *c, const expr *e) {
    int id = as_typed(c, check_expr(c, e));
    if (!is_integer(type_of(c, id)))
        REJECT(c, e->at, "a subscript must be an integer, but this is %s",
               tp_dtype_name(type_of(c, id)));
    return ir_cast(c->ir, TP_I64, id);
}

// It returns the bits of a span's size, or -1 for any other subscript.
static int check_subscript(checker *c, const expr *e, int axis, const ir_shape *whole, int *start) {
    const expr *subscript = axis < e->count ? e->args[axis] : NULL;
    if (!subscript || subscript->kind == EXPR_WHOLE) {
        if (!whole) REJECT(c, subscript ? subscript->at : e->at, "write a span as `start +: SIZE`");
        *start = ir_const(c->ir, TP_I64, 0);
        return whole->bits[axis];
    }
    bool is_span = subscript->kind == EXPR_SPAN;
    *start = check_position(c, is_span ? subscript->args[0] : subscript);
    if (!is_span) return -1;
    if (ir_bits(c->ir, *start)) REJECT(c, subscript->at, "a span must start at a scalar");
    *start = ir_reshape(c->ir, *start, (ir_shape){0});
    return check_size_bits(c, subscript->args[1]);
}

// The integer tiles broadcast together, and their axes stand where the first of them does.
void check_selection(checker *c, const expr *e, const ir_shape *whole, selection *s) {
    *s = (selection){.rank = whole ? whole->rank : e->count};
    int bits[IR_MAX_TENSOR_RANK] = {0}, after = 0;
    ir_shape gathered = {0};
    for (int axis = 0; axis < s->rank; axis++) {
        bits[axis] = check_subscript(c, e, axis, whole, &s->starts[axis]);
        const char *at = axis < e->count ? e->args[axis]->at : e->at;
        gathered = broadcast_shapes(c, at, gathered, shape_of(c, s->starts[axis]));
    }
    s->gathers = shape_bits(gathered);
    for (int axis = 0; axis < s->rank; axis++) {
        const char *at = axis < e->count ? e->args[axis]->at : e->at;
        s->axes[axis] = bits[axis] < 0 ? -1 : s->shape.rank;
        if (bits[axis] >= 0) add_axis(c, &s->shape, bits[axis], at);
        if (after || !shape_of(c, s->starts[axis]).rank) continue;
        for (int i = 0; i < gathered.rank; i++) add_axis(c, &s->shape, gathered.bits[i], at);
        after = s->shape.rank;
    }
    for (int axis = 0; axis < s->rank; axis++) {
        ir_shape padded = shape_of(c, s->starts[axis]);
        if (!shape_bits(padded)) continue;
        for (int i = after; i < s->shape.rank; i++) padded.bits[padded.rank++] = 0;
        s->starts[axis] = ir_reshape(c->ir, s->starts[axis], padded);
    }
}

int position_on(checker *c, const selection *s, int axis) {
    if (s->axes[axis] < 0) return s->starts[axis];
    return IR_APPLY(c->ir, add, s->starts[axis], ir_iota(c->ir, s->shape, s->axes[axis]));
}

// ---- Accesses ----

typedef struct access {
    const expr *call;
    selection selected;
    ir_instr instr;
    ir_shape shape;     // of what it moves
    int expected, mask; // or -1
} access;

value check_is_given(checker *c, const expr *call, UNUSED const builtin *self) {
    value tensor = check_expr(c, call->args[0]);
    if (tensor.kind != VALUE_TENSOR) REJECT(c, tensor.at, "expected a tensor");
    return ir_value(ir_const(c->ir, TP_BOOL, !c->ir->tensors[tensor.id].traits.absent), call->at);
}

// Under vmap, a program works on one example of each tensor.
static void select_example(checker *c, selection *s) {
    const routine *r = c->binding->kernel;
    for (int axis = r->grid->count - r->batch_axes; axis < r->grid->count; axis++) {
        memmove(s->starts + 1, s->starts, sizeof *s->starts * (size_t)s->rank);
        memmove(s->axes + 1, s->axes, sizeof *s->axes * (size_t)s->rank);
        ir_instr id = {.op = IR_PROGRAM_ID, .dtype = TP_I64, .imm = (uint64_t)axis};
        s->starts[0] = ir_append(c->ir, id);
        s->axes[0] = -1;
        s->rank++;
    }
}

static void open_access(checker *c, const expr *call, ir_op op, access *a) {
    const expr *e = call->args[0];
    value tensor = e->kind == EXPR_INDEX ? check_expr(c, e->base) : (value){0};
    if (tensor.kind != VALUE_TENSOR)
        REJECT(c, e->at, "expected a tensor with subscripts, such as x[i] or x[i +: N]");
    const ir_tensor *t = &c->ir->tensors[tensor.id];
    if (t->traits.absent)
        REJECT(c, e->at, "the call has left this tensor out; use it within `if given(...)`");
    int rank = t->rank - c->binding->kernel->batch_axes;
    if (e->count != rank)
        REJECT(c, e->at, "this tensor has %d axes, but %d subscripts", rank, e->count);
    if (op != IR_LOAD && !t->written)
        REJECT(c, e->at, "this tensor is read-only; declare it `out` or `inout`");
    *a = (access){.call = call,
                  .instr = {.op = op, .dtype = t->dtype, .imm = (uint64_t)tensor.id},
                  .expected = -1,
                  .mask = -1};
    check_selection(c, e, NULL, &a->selected);
    select_example(c, &a->selected);
    a->shape = a->selected.shape;
}

// An atomic does all that its operands broadcast to. The others' shape is that of their subscripts.
static int check_operand(checker *c, access *a, const expr *e, tp_dtype dtype) {
    int v = as_type(c, check_expr(c, e), dtype);
    if (a->instr.op != IR_ATOMIC) return fit_shape(c, v, a->shape, e->at);
    a->shape = broadcast_shapes(c, e->at, a->shape, shape_of(c, v));
    return v;
}

static void check_mask(checker *c, access *a) {
    const expr *mask = find_option(a->call, "mask");
    if (!mask) return;
    a->mask = check_operand(c, a, mask, TP_BOOL);
    const ir_instr *known = &c->ir->code[a->mask];
    if (known->op == IR_CONST && known->imm) a->mask = -1;
}

// A span at the tensor's far edge is the usual way to finish an axis, so it needs to be asked for.
static void check_bounds(checker *c, const access *a) {
    ir_kernel *k = c->ir;
    bounds_checks level = c->frame->routine->file->bounds;
    const selection *s = &a->selected;
    int batch_axes = c->binding->kernel->batch_axes;
    for (int axis = batch_axes; level && axis < s->rank; axis++) {
        ir_instr size = {.op = IR_PARAM, .dtype = TP_I64, .nonnegative = true};
        size.imm = (uint64_t)k->tensors[a->instr.imm].extents[axis];
        size.nonnegative = (int)size.imm != k->tensors[a->instr.imm].slot + axis; // a dimension
        int extent = ir_append(k, size);
        int position = level == BOUNDS_ALL ? position_on(c, s, axis) : s->starts[axis];
        int holds = IR_APPLY(k, less, ir_cast(k, TP_U64, position), ir_cast(k, TP_U64, extent));
        if (a->mask >= 0) holds = IR_APPLY(k, logical_or, holds, IR_APPLY(k, logical_not, a->mask));
        assert_inside(c, a->call, holds, position, axis - batch_axes, extent);
    }
}

static bool has_plain_spans(const access *a) {
    return !a->selected.gathers && shape_bits(a->selected.shape);
}

static int append_access(checker *c, ir_instr instr, const int *args, int count) {
    instr.args = (int *)args; // which are copied
    instr.count = count;
    return ir_append(c->ir, instr);
}

static int append_spans(checker *c, access *a, int first) {
    const selection *s = &a->selected;
    int args[1 + IR_MAX_TENSOR_RANK];
    for (int axis = 0; axis < s->rank; axis++) {
        args[1 + axis] = s->starts[axis];
        if (s->axes[axis] < 0) continue;
        a->instr.spans |= 1u << axis;
        a->instr.shape.bits[a->instr.shape.rank++] = s->shape.bits[s->axes[axis]];
    }
    args[0] = ir_bits(c->ir, first) ? ir_reshape(c->ir, first, a->instr.shape) : first;
    return append_access(c, a->instr, args, 1 + s->rank);
}

static int append_positions(checker *c, access *a, int first) {
    int args[3 + IR_MAX_TENSOR_RANK] = {first}, count = 1;
    for (int axis = 0; axis < a->selected.rank; axis++)
        args[count++] = position_on(c, &a->selected, axis);
    if (a->expected >= 0) args[count++] = a->expected;
    if (a->mask >= 0) args[count++] = a->mask;
    for (int i = 0; i < count; i++) args[i] = ir_operand(c->ir, args[i], a->shape);
    a->instr.shape = a->shape;
    a->instr.is_masked = a->mask >= 0;
    return append_access(c, a->instr, args, count);
}

value check_load(checker *c, const expr *call, UNUSED const builtin *self) {
    ir_kernel *k = c->ir;
    access a;
    open_access(c, call, IR_LOAD, &a);
    const expr *given = find_option(call, "fill");
    if (given && count_plain(call) > 1) REJECT(c, given->at, "`fill` is given twice");
    if (count_plain(call) > 1) given = call->args[1];
    int fill =
        given ? as_type(c, check_expr(c, given), a.instr.dtype) : ir_const(k, a.instr.dtype, 0);
    if (given && ir_bits(k, fill)) REJECT(c, given->at, "the fill must be a scalar");
    check_mask(c, &a);
    if (!given) check_bounds(c, &a);
    int loaded;
    if (has_plain_spans(&a)) {
        loaded = ir_reshape(k, append_spans(c, &a, fill), a.shape);
        if (a.mask >= 0) loaded = ir_reshape(k, ir_select(k, a.mask, loaded, fill), a.shape);
    } else {
        loaded = append_positions(c, &a, fill);
    }
    // In memory any byte but 0 is true. In a kernel, a bool is 0 or 1.
    if (a.instr.dtype == TP_BOOL) loaded = IR_APPLY(k, not_equal, loaded, ir_const(k, TP_BOOL, 0));
    return ir_value(loaded, call->at);
}

value check_store(checker *c, const expr *call, UNUSED const builtin *self) {
    access a;
    open_access(c, call, IR_STORE, &a);
    int v = check_operand(c, &a, call->args[1], a.instr.dtype);
    check_mask(c, &a);
    check_bounds(c, &a);
    bool is_masked = a.mask >= 0;
    if (!has_plain_spans(&a) || (is_masked && ir_bits(c->ir, a.mask))) {
        append_positions(c, &a, v);
        return (value){.kind = VALUE_NONE};
    }
    if (is_masked) ir_marker(c->ir, IR_IF, a.mask);
    append_spans(c, &a, v);
    if (is_masked) ir_marker(c->ir, IR_END, -1);
    return (value){.kind = VALUE_NONE};
}

value check_atomic(checker *c, const expr *call, const builtin *self) {
    access a;
    open_access(c, call, IR_ATOMIC, &a);
    tp_dtype dtype = a.instr.dtype;
    a.instr.atomic = (uint8_t)self->variant;
    a.instr.fn = self->fn;
    if (ir_is_prefetch(&a.instr)) {
        append_positions(c, &a, ir_const(c->ir, dtype, 0));
        return (value){.kind = VALUE_NONE};
    }
    if (dtype_bytes(dtype) < 4 && !is_half(dtype))
        REJECT(c, call->at, "atomics take f16, bf16, and types of 32 or 64 bits, not %s",
               tp_dtype_name(dtype));
    check_combinable(c, call, self, dtype);
    if (self->variant == ATOMIC_COMPARE_EXCHANGE)
        a.expected = check_operand(c, &a, call->args[1], dtype);
    int v = check_operand(c, &a, call->args[self->most - 1], dtype);
    check_mask(c, &a);
    check_bounds(c, &a);
    return ir_value(append_positions(c, &a, v), call->at);
}
