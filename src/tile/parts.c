// Cutting tiles up and joining them, and the sort and the batched product that are built from that.
//
// Nearly all of it comes down to HALF, which fixes one bit of an element's index. That is free on a
// GPU if the bit numbers registers, and takes one shuffle if it numbers lanes.
#include "tile/ir.h"

// Up to this many halvings cut out a part. Past it, a reduction does.
enum { MOST_HALVINGS = 2 };
// A batch of products is a broadcast and a sum if its matrices are tiny, and there is room for
// that.
enum { TINY_MATRIX_BITS = 4, MOST_EXPANDED_BITS = 16 };
// It is split if its matrices could use tensor cores, or are too long together to be staged.
enum { CORE_ROW_BITS = 6, LONGEST_BATCH_BITS = 10 };

static tp_dtype type_of(const ir_kernel *k, int v) { return k->code[v].dtype; }
static ir_shape shape_of(const ir_kernel *k, int v) { return k->code[v].shape; }

// The same elements as [above, 2^width, below], where the middle axis starts at index bit `low`.
static int around(ir_kernel *k, int v, int low, int width) {
    ir_shape shape = {3, {(uint8_t)(ir_bits(k, v) - low - width), (uint8_t)width, (uint8_t)low}};
    return ir_reshape(k, v, shape);
}

static int is_at(ir_kernel *k, ir_shape shape, int axis, int64_t index) {
    return IR_APPLY(k, equal, ir_iota(k, shape, axis), ir_integer(k, TP_I64, index));
}

int ir_half(ir_kernel *k, int v, int axis, int which) {
    ir_shape result = shape_of(k, v);
    result.bits[axis]--;
    int low = shape_low(result, axis) + result.bits[axis];
    if (k->code[v].op == IR_BROADCAST && !ir_bits(k, k->code[v].args[0]))
        return ir_broadcast(k, k->code[v].args[0], result);
    if (result.bits[axis]) return ir_reshape(k, ir_half(k, around(k, v, low, 1), 1, which), result);
    return ir_append(k, (ir_instr){.op = IR_HALF,
                                   .dtype = type_of(k, v),
                                   .shape = result,
                                   .low = (uint8_t)low,
                                   .width = 1,
                                   .count = 1,
                                   .args = &v,
                                   .imm = (uint64_t)which});
}

int ir_part(ir_kernel *k, int v, int axis, int bits, int64_t which) {
    static const tp_dtype words[] = {[1] = TP_U8, [2] = TP_U16, [4] = TP_U32, [8] = TP_U64};
    ir_shape result = shape_of(k, v);
    int width = result.bits[axis] - bits;
    if (width <= MOST_HALVINGS) {
        while (width--) v = ir_half(k, v, axis, (int)(which >> width & 1));
        return v;
    }
    result.bits[axis] = (uint8_t)bits;
    tp_dtype dtype = type_of(k, v), word = is_float(dtype) ? words[dtype_bytes(dtype)] : dtype;
    v = around(k, word == dtype ? v : ir_bitcast(k, word, v), shape_low(result, axis) + bits,
               width);
    v = ir_select(k, is_at(k, shape_of(k, v), 1, which), v, ir_const(k, word, 0));
    v = ir_reshape(k, ir_reduce(k, FN_bitwise_or, v, 1), result);
    return word == dtype ? v : ir_bitcast(k, dtype, v);
}

int ir_join(ir_kernel *k, int first, int second, int axis) {
    ir_shape result = shape_of(k, first);
    int low = shape_low(result, axis) + result.bits[axis];
    result.bits[axis]++;
    int is_first = is_at(k, (ir_shape){3, {0, 1, 0}}, 1, 0);
    int both = ir_select(k, is_first, around(k, first, low, 0), around(k, second, low, 0));
    if (k->code[both].op == IR_SELECT && ir_bits(k, both) == shape_bits(result)) {
        k->code[both].is_join = true;
        k->code[both].low = (uint8_t)low;
    }
    return ir_reshape(k, both, result);
}

bool ir_is_below(const ir_kernel *k, int v, int64_t limit) {
    const ir_instr *in = &k->code[v];
    bool keeps =
        in->op == IR_CAST && dtype_bytes(in->dtype) >= 4 && is_integer(type_of(k, in->args[0]));
    if (keeps || ir_is_view(in->op)) return ir_is_below(k, in->args[0], limit);
    if (in->op != IR_MAP || in->fn != FN_bitwise_and || dtype_bytes(in->dtype) < 4) return false;
    const ir_instr *mask = &k->code[in->args[1]];
    return mask->op == IR_CONST && mask->imm < (uint64_t)limit;
}

int ir_take(ir_kernel *k, int v, int indices) {
    ir_shape shape = shape_of(k, indices);
    if (!ir_bits(k, v)) return ir_broadcast(k, ir_reshape(k, v, (ir_shape){0}), shape);
    int last = ir_integer(k, TP_I32, (1 << ir_bits(k, v)) - 1);
    int args[] = {v, ir_cast(k, TP_I32, indices)};
    if (!ir_is_below(k, indices, 1 << ir_bits(k, v)))
        args[1] = IR_APPLY(k, bitwise_and, args[1], last);
    return ir_append(
        k, (ir_instr){
               .op = IR_TAKE, .dtype = type_of(k, v), .shape = shape, .count = 2, .args = args});
}

// ---- Sorting ----

// Integers that are in the order of some values, with NaN last.
static int keys_for(ir_kernel *k, int v) {
    static const tp_dtype integers[] = {[2] = TP_I16, [4] = TP_I32, [8] = TP_I64};
    if (!is_float(type_of(k, v))) return v;
    tp_dtype dtype = integers[dtype_bytes(type_of(k, v))];
    int bits = ir_bitcast(k, dtype, v), most = ir_integer(k, dtype, (int64_t)dtype_max(dtype));
    int is_negative = IR_APPLY(k, less, bits, ir_const(k, dtype, 0));
    int keys = ir_select(k, is_negative, IR_APPLY(k, bitwise_xor, bits, most), bits);
    return ir_select(k, IR_APPLY(k, isnan, v), most, keys);
}

// The largest key is a NaN's bits.
static int values_for(ir_kernel *k, int keys, tp_dtype dtype) {
    if (!is_float(dtype)) return keys;
    tp_dtype own = type_of(k, keys);
    int most = ir_integer(k, own, (int64_t)dtype_max(own));
    int is_negative = IR_APPLY(k, less, keys, ir_const(k, own, 0));
    return ir_bitcast(k, dtype,
                      ir_select(k, is_negative, IR_APPLY(k, bitwise_xor, keys, most), keys));
}

// Orders each pair of elements whose indices differ only in `bit`. `falls` is where the larger one
// goes first; it is given for each run of 2^(bit + 1) elements.
static void exchange_pairs(ir_kernel *k, int *tiles, int count, int bit, int falls) {
    int swaps = -1, is_first = is_at(k, (ir_shape){3, {0, 1, 0}}, 1, 0);
    for (int i = 0; i < count; i++) {
        int v = around(k, tiles[i], bit, 1), a = ir_half(k, v, 1, 0), b = ir_half(k, v, 1, 1);
        if (i == 0) swaps = IR_APPLY(k, not_equal, IR_APPLY(k, greater, a, b), falls);
        tiles[i] = ir_select(k, swaps, ir_select(k, is_first, b, a), v);
    }
}

// Batcher's bitonic network: runs that rise and fall in turn are merged into longer ones.
void ir_sort(ir_kernel *k, int *tiles, int count, int axis, bool descending) {
    ir_shape shape = shape_of(k, tiles[0]);
    tp_dtype dtype = type_of(k, tiles[0]);
    int low = shape_low(shape, axis), end = low + shape.bits[axis];
    tiles[0] = keys_for(k, tiles[0]);
    for (int run = low + 1; run <= end; run++) {
        for (int bit = run - 1; bit >= low; bit--) {
            int falls = ir_const(k, TP_BOOL, descending);
            if (run < end) {
                int above = ir_iota(k, (ir_shape){3, {(uint8_t)(shape_bits(shape) - bit - 1)}}, 0);
                int mask = ir_integer(k, TP_I64, 1 << (run - bit - 1));
                falls = ir_cast(k, TP_BOOL, IR_APPLY(k, bitwise_and, above, mask));
            }
            exchange_pairs(k, tiles, count, bit, falls);
        }
    }
    tiles[0] = values_for(k, tiles[0], dtype);
    for (int i = 0; i < count; i++) tiles[i] = ir_reshape(k, tiles[i], shape);
}

// ---- Products ----

// The operands are [B, M, K] and [B, K, N], and the addend is a scalar or [B, M, N].
static int multiply_batch(ir_kernel *k, int a, int b, int addend) {
    ir_shape left = shape_of(k, a);
    uint8_t batch = left.bits[0], m = left.bits[1], inner = left.bits[2];
    uint8_t n = shape_of(k, b).bits[2];
    ir_shape shape = {3, {batch, m, n}};
    tp_dtype wide = dtype_wide(type_of(k, a));
    if (!batch) {
        a = ir_reshape(k, a, (ir_shape){2, {m, inner}});
        b = ir_reshape(k, b, (ir_shape){2, {inner, n}});
        if (ir_bits(k, addend)) addend = ir_reshape(k, addend, (ir_shape){2, {m, n}});
        return ir_reshape(k, ir_dot(k, a, b, addend), shape);
    }
    bool is_thin = !m || !inner || !n;
    if (is_thin || (m + n <= TINY_MATRIX_BITS && batch + m + inner + n <= MOST_EXPANDED_BITS)) {
        a = ir_reshape(k, ir_cast(k, wide, a), (ir_shape){4, {batch, m, inner, 0}});
        b = ir_reshape(k, ir_cast(k, wide, b), (ir_shape){4, {batch, 0, inner, n}});
        int sums = ir_reduce(k, FN_add, IR_APPLY(k, multiply, a, b), 2);
        return IR_APPLY(k, add, addend, ir_reshape(k, sums, shape));
    }
    bool suits_cores =
        (is_half(type_of(k, a)) || dtype_bytes(type_of(k, a)) == 1) && m >= CORE_ROW_BITS;
    if (!suits_cores && batch + max64(m, n) <= LONGEST_BATCH_BITS) {
        int args[] = {ir_cast(k, wide, a), ir_cast(k, wide, b), ir_operand(k, addend, shape)};
        return ir_append(
            k, (ir_instr){.op = IR_DOT, .dtype = wide, .shape = shape, .count = 3, .args = args});
    }
    int halves[2];
    for (int which = 0; which < 2; which++) {
        int own_a = ir_half(k, a, 0, which), own_b = ir_half(k, b, 0, which);
        int own_addend = ir_bits(k, addend) ? ir_half(k, addend, 0, which) : addend;
        halves[which] = multiply_batch(k, own_a, own_b, own_addend);
    }
    return ir_join(k, halves[0], halves[1], 0);
}

int ir_batched_dot(ir_kernel *k, int a, int b, int addend) {
    ir_shape result = shape_of(k, a);
    int last = result.rank - 1;
    uint8_t inner = result.bits[last];
    result.bits[last] = shape_of(k, b).bits[last];
    a = around(k, a, inner, result.bits[last - 1]);
    b = around(k, b, result.bits[last], inner);
    addend = ir_bits(k, addend) ? around(k, addend, result.bits[last], result.bits[last - 1])
                                : ir_reshape(k, addend, (ir_shape){0});
    return ir_reshape(k, multiply_batch(k, a, b, addend), result);
}
