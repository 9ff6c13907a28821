// Making instructions: broadcasting, folding, and the operations that are built from others.
#include "tile/ir.h"

#include <string.h>

// A product with a longer side than this is a broadcast and a sum, so that no lowering has to
// stage such a long row. Its other sides are then short.
enum { LONGEST_DOT_BITS = 11 };

static tp_dtype type_of(const ir_kernel *k, int v) { return k->code[v].dtype; }
static ir_shape shape_of(const ir_kernel *k, int v) { return k->code[v].shape; }

int ir_append(ir_kernel *k, ir_instr instr) {
    int *args = ARENA_NEW(k->arena, int, instr.count);
    if (instr.count) memcpy(args, instr.args, sizeof(int) * (size_t)instr.count);
    instr.args = args;
    *ARENA_PUSH(k->arena, ir_instr, k->code, k->count) = instr;
    return k->count - 1;
}

static int unary(ir_kernel *k, ir_instr instr, int v) {
    instr.count = 1;
    instr.args = &v;
    if (!instr.dtype) instr.dtype = type_of(k, v);
    return ir_append(k, instr);
}

int ir_marker(ir_kernel *k, ir_op op, int operand) {
    tp_dtype dtype = op == IR_FOR ? TP_I64 : TP_NO_DTYPE;
    return ir_append(k,
                     (ir_instr){.op = op, .dtype = dtype, .count = operand >= 0, .args = &operand});
}

int ir_const(ir_kernel *k, tp_dtype dtype, uint64_t bits) {
    return ir_append(k, (ir_instr){.op = IR_CONST, .dtype = dtype, .imm = bits});
}

int ir_integer(ir_kernel *k, tp_dtype dtype, int64_t value) {
    return ir_const(k, dtype, cast_bits(dtype, TP_I64, (uint64_t)value));
}

int ir_iota(ir_kernel *k, ir_shape shape, int axis) {
    ir_shape along = {.rank = shape.rank}, flat = {1, {shape.bits[axis]}};
    along.bits[axis] = shape.bits[axis];
    int v = flat.bits[0] ? ir_append(k, (ir_instr){.op = IR_IOTA, .dtype = TP_I64, .shape = flat})
                         : ir_const(k, TP_I64, 0);
    return ir_reshape(k, v, along);
}

// The scalar that a tile repeats, or else the tile.
static int unsplat(const ir_kernel *k, int v) {
    const ir_instr *in = &k->code[v];
    return in->op == IR_BROADCAST && !ir_bits(k, in->args[0]) ? in->args[0] : v;
}

int ir_reshape(ir_kernel *k, int v, ir_shape shape) {
    if (shape_equal(shape_of(k, v), shape)) return v;
    if (unsplat(k, v) != v) return ir_broadcast(k, unsplat(k, v), shape);
    if (k->code[v].op == IR_RESHAPE) return ir_reshape(k, k->code[v].args[0], shape);
    if (k->code[v].op != IR_CONST) return unary(k, (ir_instr){.op = IR_RESHAPE, .shape = shape}, v);
    v = ir_const(k, type_of(k, v), k->code[v].imm);
    k->code[v].shape = shape;
    return v;
}

int ir_broadcast(ir_kernel *k, int v, ir_shape shape) {
    v = unsplat(k, v);
    if (ir_bits(k, v) == shape_bits(shape)) return ir_reshape(k, v, shape);
    ir_shape padded = {.rank = shape.rank};
    if (ir_bits(k, v) && shape_broadcast(padded, shape_of(k, v), &padded))
        v = ir_reshape(k, v, padded);
    return unary(k, (ir_instr){.op = IR_BROADCAST, .shape = shape}, v);
}

int ir_operand(ir_kernel *k, int v, ir_shape shape) {
    v = unsplat(k, v);
    return ir_bits(k, v) ? ir_broadcast(k, v, shape) : v;
}

int ir_transpose(ir_kernel *k, int v, const int *axes) {
    ir_instr instr = {.op = IR_TRANSPOSE, .shape = shape_of(k, v)};
    bool moves = false;
    for (int axis = 0, latest = -1; axis < instr.shape.rank; axis++) {
        instr.shape.bits[axis] = shape_of(k, v).bits[axes[axis]];
        instr.imm |= (uint64_t)axes[axis] << 4 * axis;
        if (!instr.shape.bits[axis]) continue;
        moves |= axes[axis] < latest;
        latest = axes[axis];
    }
    return moves && unsplat(k, v) == v ? unary(k, instr, v) : ir_reshape(k, v, instr.shape);
}

static uint64_t fold(const ir_kernel *k, const ir_instr *in) {
    uint64_t values[3] = {0}, result = 0;
    for (int i = 0; i < in->count; i++) values[i] = k->code[in->args[i]].imm;
    tp_dtype from = type_of(k, in->args[0]);
    if (in->op == IR_CAST) return cast_bits(in->dtype, from, values[0]);
    if (in->op == IR_BITCAST) return values[0];
    if (in->op == IR_SELECT) return values[0] ? values[1] : values[2];
    loop_for(in->fn, from)(1, &result, (const void *[]){values, values + 1, values + 2});
    return result;
}

// The operand that integer arithmetic with 0 or 1 leaves unchanged, or -1.
static int identity(const ir_kernel *k, const ir_instr *in) {
    if (in->op != IR_MAP || !is_integer(in->dtype)) return -1;
    bool scales = in->fn == FN_multiply || in->fn == FN_floor_divide || in->fn == FN_ceil_div;
    if (!scales && in->fn != FN_add && in->fn != FN_subtract) return -1;
    bool commutes = in->fn == FN_add || in->fn == FN_multiply;
    for (int side = 1; side >= !commutes; side--) {
        const ir_instr *other = &k->code[in->args[side]];
        if (other->op == IR_CONST && other->imm == scales) return in->args[!side];
    }
    return -1;
}

// Works on the smallest shape that the operands need, then broadcasts the result.
static int elementwise(ir_kernel *k, ir_instr instr, const int *operands) {
    ir_shape whole = {0};
    int args[3] = {0};
    bool constant = true;
    for (int i = 0; i < instr.count; i++) {
        shape_broadcast(whole, shape_of(k, operands[i]), &whole);
        args[i] = unsplat(k, operands[i]);
        if (ir_bits(k, args[i])) shape_broadcast(instr.shape, shape_of(k, args[i]), &instr.shape);
        constant &= k->code[args[i]].op == IR_CONST;
    }
    for (int i = 0; i < instr.count; i++) args[i] = ir_operand(k, args[i], instr.shape);
    instr.args = args;
    int v = constant ? ir_const(k, instr.dtype, fold(k, &instr)) : identity(k, &instr);
    return ir_broadcast(k, v >= 0 ? v : ir_append(k, instr), whole);
}

int ir_cast(ir_kernel *k, tp_dtype dtype, int v) {
    if (type_of(k, v) == dtype) return v;
    const ir_instr *in = &k->code[v];
    if (is_integer(dtype) && in->op == IR_MAP && in->fn == FN_trunc) v = in->args[0];
    return elementwise(k, (ir_instr){.op = IR_CAST, .dtype = dtype, .count = 1}, &v);
}

int ir_bitcast(ir_kernel *k, tp_dtype dtype, int v) {
    return elementwise(k, (ir_instr){.op = IR_BITCAST, .dtype = dtype, .count = 1}, &v);
}

int ir_select(ir_kernel *k, int condition, int yes, int no) {
    ir_instr instr = {.op = IR_SELECT, .dtype = type_of(k, yes), .count = 3};
    return elementwise(k, instr, (int[]){condition, yes, no});
}

// A step to the next f32 would round back to the same small float, so step the bits.
static int next_small_float(ir_kernel *k, int a, int b) {
    tp_dtype dtype = type_of(k, a), word = is_float8(dtype) ? TP_I8 : TP_I16;
    int zero = ir_const(k, dtype, 0);
    int outwards = IR_APPLY(k, equal, IR_APPLY(k, less, a, b), IR_APPLY(k, greater, a, zero));
    int step = ir_select(k, outwards, ir_integer(k, word, 1), ir_integer(k, word, -1));
    int next = ir_bitcast(k, dtype, IR_APPLY(k, add, ir_bitcast(k, word, a), step));
    int least = IR_APPLY(k, copysign, ir_const(k, dtype, 1), b);
    next = ir_select(k, IR_APPLY(k, equal, a, zero), least, next);
    next = ir_select(k, IR_APPLY(k, equal, a, b), b, next);
    int larger = IR_APPLY(k, maximum, a, b);
    return ir_select(k, IR_APPLY(k, isnan, larger), larger, next);
}

// Large floats are whole, so to round a number changes nothing of `abs(round(x)) < large`. This
// gives the x of such a test, or -1.
static int needlessly_rounded(const ir_kernel *k, function fn, const int *args) {
    if (fn != FN_less) return -1;
    const ir_instr *size = &k->code[args[0]], *bound = &k->code[args[1]];
    if (size->op != IR_MAP || size->fn != FN_abs || size->dtype != TP_F64 || bound->op != IR_CONST)
        return -1;
    const ir_instr *whole = &k->code[size->args[0]];
    bool rounds = whole->op == IR_MAP && whole->fn >= FN_floor && whole->fn <= FN_round;
    return rounds && (int64_t)bound->imm >= (int64_t)bits_of_double(TP_F64, 0x1p53) ? whole->args[0]
                                                                                    : -1;
}

int ir_map(ir_kernel *k, function fn, const int *args) {
    int unrounded = needlessly_rounded(k, fn, args);
    if (unrounded >= 0) return IR_APPLY(k, less, IR_APPLY(k, abs, unrounded), args[1]);
    tp_dtype dtype = type_of(k, args[0]), work = is_small_float(dtype) ? TP_F32 : dtype;
    if (fn == FN_positive) return args[0];
    if (fn == FN_nextafter && is_small_float(dtype)) return next_small_float(k, args[0], args[1]);
    const function_info *info = &functions[fn];
    int operands[3] = {0};
    for (int i = 0; i < info->arity; i++) operands[i] = ir_cast(k, work, args[i]);
    ir_instr instr = {.op = IR_MAP, .fn = fn, .count = info->arity};
    instr.dtype = info->gives_bool ? TP_BOOL : work;
    int v = elementwise(k, instr, operands);
    return info->gives_bool ? v : ir_cast(k, dtype, v);
}

static ir_instr along(const ir_kernel *k, ir_op op, function fn, int v, int axis) {
    ir_shape shape = shape_of(k, v);
    return (ir_instr){.op = op,
                      .fn = fn,
                      .shape = shape,
                      .low = (uint8_t)(axis < 0 ? 0 : shape_low(shape, axis)),
                      .width = (uint8_t)(axis < 0 ? shape_bits(shape) : shape.bits[axis])};
}

int ir_reduce(ir_kernel *k, function fn, int v, int axis) {
    ir_instr instr = along(k, IR_REDUCE, fn, v, axis);
    if (!instr.width) return v;
    for (int i = 0; i < instr.shape.rank; i++)
        if (axis < 0 || axis == i) instr.shape.bits[i] = 0;
    tp_dtype dtype = type_of(k, v);
    return ir_cast(k, dtype,
                   unary(k, instr, ir_cast(k, is_small_float(dtype) ? TP_F32 : dtype, v)));
}

int ir_arg_reduce(ir_kernel *k, function fn, int v, int axis) {
    ir_shape shape = shape_of(k, v), flat = {1, {(uint8_t)shape_bits(shape)}};
    int hit = IR_APPLY(k, equal, v, ir_reduce(k, fn, v, axis));
    if (is_float(type_of(k, v))) hit = IR_APPLY(k, logical_or, hit, IR_APPLY(k, isnan, v));
    int place = axis < 0 ? ir_reshape(k, ir_iota(k, flat, 0), shape) : ir_iota(k, shape, axis);
    place = ir_select(k, hit, ir_cast(k, TP_I32, place), ir_integer(k, TP_I32, INT32_MAX));
    return ir_cast(k, TP_I64, ir_reduce(k, FN_minimum, place, axis));
}

int ir_scan(ir_kernel *k, function fn, int v, int axis) {
    ir_instr instr = along(k, IR_SCAN, fn, v, axis);
    return instr.width ? unary(k, instr, v) : v;
}

int ir_dot(ir_kernel *k, int a, int b, int addend) {
    tp_dtype wide = dtype_wide(type_of(k, a));
    uint8_t m = shape_of(k, a).bits[0], inner = shape_of(k, a).bits[1], n = shape_of(k, b).bits[1];
    ir_shape shape = {2, {m, n}};
    if (m && n && inner && m <= LONGEST_DOT_BITS && n <= LONGEST_DOT_BITS) {
        int args[] = {ir_cast(k, wide, a), ir_cast(k, wide, b), ir_operand(k, addend, shape)};
        return ir_append(
            k, (ir_instr){.op = IR_DOT, .dtype = wide, .shape = shape, .count = 3, .args = args});
    }
    a = ir_reshape(k, ir_cast(k, wide, a), (ir_shape){3, {m, inner, 0}});
    int sums = ir_reduce(k, FN_add, IR_APPLY(k, multiply, a, ir_cast(k, wide, b)), 1);
    return IR_APPLY(k, add, addend, ir_reshape(k, sums, shape));
}

int ir_variable(ir_kernel *k, tp_dtype dtype, ir_shape shape) {
    return ir_append(k, (ir_instr){.op = IR_VAR, .dtype = dtype, .shape = shape});
}

int ir_get(ir_kernel *k, int variable) {
    return unary(k, (ir_instr){.op = IR_GET, .shape = shape_of(k, variable)}, variable);
}

void ir_set(ir_kernel *k, int variable, int v) {
    ir_shape shape = shape_of(k, variable);
    int args[] = {variable, ir_operand(k, v, shape)};
    ir_append(
        k,
        (ir_instr){.op = IR_SET, .dtype = type_of(k, v), .shape = shape, .count = 2, .args = args});
}
