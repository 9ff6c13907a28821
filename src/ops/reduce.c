// Reductions of arrays.
#include "ops/ops.h"

#include <math.h>

typedef struct reduction {
    node_kind kind;
    function fn;
    tp_dtype work, dtype;
} reduction;

tp_status start_reducing(reducing *r, const char *name, tp_array *x,
                         const tp_reduce_options *options) {
    *r = (reducing){.name = name, .x = x, .length = 1};
    if (!x) return failure();
    if (options) r->options = *options;
    TRY(check_given(r->options.where));
    TRY(axis_mask(name, x->rank, r->options.count, r->options.axes, &r->axes));
    if (r->options.dtype) TRY(check_shape(r->options.dtype, 0, NULL));
    for (int axis = 0; axis < x->rank; axis++)
        if (r->axes >> axis & 1) r->length *= x->shape[axis];
    if (r->options.where) {
        TRY(check_on(name, device_of(x), r->options.where));
        r->counted = tp_broadcast_to(as_dtype_on(device_of(x), r->options.where, TP_BOOL), x->rank,
                                     x->shape);
        if (!r->counted) return failure();
    }
    if (!r->options.skip_nan || !is_inexact(dtype_of(x))) return TP_OK;
    tp_array *numbers = tp_equal(x, x);
    r->counted = r->counted ? tp_logical_and(r->counted, numbers) : numbers;
    return r->counted ? TP_OK : failure();
}

tp_array *counted_or(const reducing *r, tp_array *x, tp_array *fill) {
    return r->counted ? tp_where(r->counted, x, fill) : x;
}

// Puts the kept axes first, and returns how many they are.
static int sort_axes(const tp_array *x, uint32_t axes, tp_array *moved) {
    *moved = (tp_array){.storage = x->storage, .offset = x->offset, .paired = x->paired};
    int kept = 0;
    for (uint32_t reduced = 0; reduced < 2; reduced++) {
        kept = moved->rank;
        for (int axis = 0; axis < x->rank; axis++) {
            if ((axes >> axis & 1) != reduced) continue;
            moved->shape[moved->rank] = x->shape[axis];
            moved->strides[moved->rank++] = x->strides[axis];
        }
    }
    return kept;
}

tp_array *reduced_last(const reducing *r, tp_array *x) {
    if (!x) return NULL;
    tp_array moved;
    int kept = sort_axes(x, r->axes, &moved);
    int64_t shape[TP_MAX_RANK + 1];
    memcpy(shape, moved.shape, sizeof moved.shape);
    shape[kept] = r->length;
    return tp_reshape(finish_view(&moved), kept + 1, shape);
}

static tp_array *with_kept_axes(const reducing *r, tp_array *result) {
    int64_t shape[TP_MAX_RANK];
    for (int axis = 0; axis < r->x->rank; axis++)
        shape[axis] = r->axes >> axis & 1 ? 1 : r->x->shape[axis];
    return tp_reshape(result, r->x->rank, shape);
}

tp_array *finish_reducing(const reducing *r, tp_array *result) {
    return r->options.keepdims ? with_kept_axes(r, result) : result;
}

// Over nothing, it gives 1 for a product or a minimum, and otherwise 0.
static tp_array *record(const reducing *r, reduction how, tp_array *x) {
    if (!x) return NULL;
    tp_array moved;
    int kept = sort_axes(x, r->axes, &moved);
    if (r->length == 0)
        return constant_array(
            device_of(x), how.dtype, kept, moved.shape,
            cast_bits(how.dtype, TP_BOOL, how.fn == FN_multiply || how.fn == FN_minimum));
    if (r->length == 1 && how.kind == NODE_ARG_REDUCE)
        return tp_zeros(device_of(x), TP_I64, kept, moved.shape);
    bool adds_zero = r->length == 1 && starts_from_zero(how.fn, how.work);
    if (r->length == 1) {
        moved.rank = kept;
        how.kind = NODE_MAP;
        how.fn = adds_zero ? FN_add : FN_positive;
    }
    return record_node(device_of(x), &(node_recipe){.kind = how.kind,
                                                    .fn = how.fn,
                                                    .work = how.work,
                                                    .dtype = how.dtype,
                                                    .count = 1 + adds_zero,
                                                    .operands = {&moved},
                                                    .rank = moved.rank,
                                                    .kept = kept,
                                                    .shape = moved.shape});
}

// ---- Sums and products ----

tp_dtype sum_dtype(tp_dtype dtype, tp_dtype asked) {
    return asked ? asked : is_inexact(dtype) ? dtype : is_unsigned(dtype) ? TP_U64 : TP_I64;
}

// Complex products fold in halves.
static tp_array *multiply_out(tp_array *rows) {
    if (!rows->shape[rows->rank - 1])
        return tp_ones(device_of(rows), dtype_of(rows), rows->rank - 1, rows->shape);
    for (int64_t n; rows && (n = rows->shape[rows->rank - 1]) > 1;) {
        tp_array *parts[] = {
            tp_multiply(tp_slice(rows, -1, 0, n / 2, 1), tp_slice(rows, -1, n - n / 2, n, 1)),
            tp_slice(rows, -1, n / 2, n - n / 2, 1)};
        rows = tp_concat(2, parts, -1);
    }
    return tp_copy(tp_select(rows, -1, 0));
}

tp_array *plain_product(tp_array *rows) {
    if (!rows) return NULL;
    if (rows->paired) return multiply_out(rows);
    reducing r = {.axes = 1u << (rows->rank - 1), .length = rows->shape[rows->rank - 1]};
    return record(&r, (reduction){NODE_REDUCE, FN_multiply, dtype_of(rows), dtype_of(rows)}, rows);
}

static tp_array *accumulate(const reducing *r, function fn, tp_array *x, tp_dtype dtype) {
    if (!x) return NULL;
    if (is_inexact(dtype) && fn == FN_multiply) {
        tp_array *rows = reduced_last(r, as_dtype(as_dtype(x, dtype), dtype_wide(dtype)));
        return as_dtype(is_taped(rows) ? product_by_rule(rows) : careful_product(rows), dtype);
    }
    if (is_complex(dtype))
        return as_complex(accumulate(r, fn, as_reals(as_dtype(x, dtype)), real_of_dtype(dtype)));
    reduction how = {NODE_REDUCE, fn, dtype_wide(dtype), dtype};
    if (dtype == TP_BOOL)
        how = (reduction){NODE_REDUCE, fn == FN_add ? FN_maximum : FN_minimum, dtype, dtype};
    return record(r, how, how.work == dtype && !x->paired ? x : as_dtype(x, dtype));
}

tp_array *sum_of(const reducing *r, tp_array *x, tp_dtype dtype, bool keepdims) {
    tp_array *sum = accumulate(r, FN_add, counted_or(r, x, tp_bool(false)), dtype);
    return keepdims ? with_kept_axes(r, sum) : sum;
}

tp_array *count_of(const reducing *r, tp_dtype dtype, bool keepdims) {
    if (!r->counted) return tp_int(r->length);
    tp_array *count = as_dtype(accumulate(r, FN_add, r->counted, TP_I64), dtype);
    return keepdims ? with_kept_axes(r, count) : count;
}

// `dtype` is TP_NO_DTYPE for the usual one.
static tp_array *total(const char *name, function fn, tp_dtype dtype, tp_array *x,
                       const tp_reduce_options *options) {
    reducing r;
    if (start_reducing(&r, name, x, options)) return NULL;
    if (r.counted) x = counted_or(&r, x, tp_bool(fn == FN_multiply));
    if (!dtype) dtype = sum_dtype(dtype_of(r.x), r.options.dtype);
    return finish_reducing(&r, accumulate(&r, fn, x, dtype));
}

tp_array *tp_sum(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(total("sum", FN_add, TP_NO_DTYPE, x, options));
}
tp_array *tp_prod(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(total("prod", FN_multiply, TP_NO_DTYPE, x, options));
}
tp_array *tp_any(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(total("any", FN_add, TP_BOOL, x, options));
}
tp_array *tp_all(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(total("all", FN_multiply, TP_BOOL, x, options));
}
tp_array *tp_count_nonzero(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(total("count_nonzero", FN_add, TP_I64, as_dtype(x, TP_BOOL), options));
}

// ---- Bits ----

static tp_array *combine_bits(const char *name, function fn, tp_array *x,
                              const tp_reduce_options *options) {
    reducing r;
    if (start_reducing(&r, name, x, options)) return NULL;
    tp_dtype dtype = r.options.dtype ? r.options.dtype : dtype_of(x);
    if (is_inexact(dtype))
        return FAIL_NULL(TP_ERROR_TYPE, "%s does not take %s", name, tp_dtype_name(dtype));
    tp_array *identity =
        constant_array(device_of(x), dtype, 0, NULL,
                       cast_bits(dtype, TP_I64, fn == FN_bitwise_and ? UINT64_MAX : 0));
    x = counted_or(&r, as_dtype(x, dtype), identity);
    tp_array *result = record(&r, (reduction){NODE_REDUCE, fn, dtype, dtype}, x);
    return finish_reducing(&r, r.length ? result : tp_bitwise_or(result, identity));
}

tp_array *tp_reduce_and(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(combine_bits("reduce_and", FN_bitwise_and, x, options));
}
tp_array *tp_reduce_or(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(combine_bits("reduce_or", FN_bitwise_or, x, options));
}
tp_array *tp_reduce_xor(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(combine_bits("reduce_xor", FN_bitwise_xor, x, options));
}

// ---- Extremes ----

// The value that loses to every other.
static tp_array *loser(function fn, const tp_array *x) {
    tp_dtype dtype = dtype_of(x);
    double top = is_float(dtype) ? dtype_top(dtype) : INFINITY;
    uint64_t bits = bits_of_double(dtype, fn == FN_minimum ? top : -top);
    if (dtype == TP_BOOL) bits = fn == FN_minimum;
    return constant_array(device_of(x), dtype, 0, NULL, bits);
}

// A search among NaNs alone, or under a mask that leaves nothing, has no answer. Finding that out
// waits for the device.
static tp_status check_some_number(const reducing *r) {
    bool each_has_one;
    TRY(read_flag(tp_all(accumulate(r, FN_add, r->counted, TP_BOOL), NULL), &each_has_one));
    if (each_has_one) return TP_OK;
    if (r->options.where)
        return FAIL(TP_ERROR_VALUE, "%s: the mask leaves nothing to choose from", r->name);
    return FAIL(TP_ERROR_VALUE, "%s: All-NaN slice encountered, so it has no position", r->name);
}

// The elements that a mask leaves out could tie with the winner, so a second pass finds it.
static tp_array *search_under_mask(const reducing *r, function fn) {
    if (check_some_number(r)) return NULL;
    tp_array *x = r->x;
    reduction how = {NODE_REDUCE, fn, is_small_float(dtype_of(x)) ? TP_F32 : dtype_of(x),
                     dtype_of(x)};
    tp_array *best = with_kept_axes(r, record(r, how, counted_or(r, x, loser(fn, x))));
    tp_array *wins = tp_logical_and(r->counted, tp_logical_or(tp_equal(x, best), tp_isnan(x)));
    return record(r, (reduction){NODE_ARG_REDUCE, FN_maximum, TP_BOOL, TP_I64}, wins);
}

// A key of 32 bits that is greatest for the f32 that wins. The two zeros have the same one.
static tp_array *key_of_part(tp_array *part, function fn) {
    tp_array *bits = with_bits_as(part, TP_U32), *sign = tp_uint(1u << 31);
    tp_array *size = tp_bitwise_and(bits, tp_uint(INT32_MAX));
    tp_array *is_high = apply(fn == FN_maximum ? FN_less : FN_greater_equal, bits, sign);
    return as_dtype(tp_where(is_high, tp_add(sign, size), tp_subtract(sign, size)), TP_U64);
}

// Integers that are greatest at the complex numbers that win. Two f32 fit one key, in one pass.
static tp_array *ranks_by_keys(const reducing *r, function fn) {
    tp_array *high = key_of_part(tp_real(r->x), fn), *low = key_of_part(tp_imag(r->x), fn);
    return tp_bitwise_or(tp_bitwise_left_shift(high, tp_int(32)), low);
}

static tp_array *ranks_by_passes(const reducing *r, function fn) {
    tp_array *wins = r->counted ? r->counted : tp_bool(true);
    for (int i = 0; i < 2; i++) {
        tp_array *part = i ? tp_imag(r->x) : tp_real(r->x);
        if (!part) return NULL;
        tp_array *rivals = tp_where(wins, part, loser(fn, part));
        tp_array *best = record(r, (reduction){NODE_REDUCE, fn, TP_F64, TP_F64}, rivals);
        wins = tp_logical_and(wins, tp_equal(part, with_kept_axes(r, best)));
    }
    return as_dtype(wins, TP_U64);
}

// Complex numbers go by their real parts first. The first with a NaN in either part wins.
static tp_array *complex_extreme(const reducing *r, node_kind kind, function fn) {
    tp_array *x = r->x;
    if (kind == NODE_ARG_REDUCE && r->counted && check_some_number(r)) return NULL;
    tp_array *ranks = dtype_of(x) == TP_C64 ? ranks_by_keys(r, fn) : ranks_by_passes(r, fn);
    ranks = counted_or(r, tp_where(tp_isnan(x), tp_uint(UINT64_MAX), ranks), tp_int(0));
    tp_array *at = record(r, (reduction){NODE_ARG_REDUCE, FN_maximum, TP_U64, TP_I64}, ranks);
    if (kind == NODE_ARG_REDUCE) return at;
    tp_array *none = tp_float(r->options.skip_nan ? NAN : fn == FN_minimum ? INFINITY : -INFINITY);
    tp_array *rows = reduced_last(r, counted_or(r, x, none));
    return tp_copy(tp_select(take_within(rows, tp_expand_dims(at, -1), -1), -1, 0));
}

static tp_array *extreme(const char *name, node_kind kind, function fn, tp_array *x,
                         const tp_reduce_options *options) {
    reducing r;
    if (start_reducing(&r, name, x, options)) return NULL;
    tp_dtype own = dtype_of(x);
    if (!r.length)
        return FAIL_NULL(TP_ERROR_VALUE,
                         "%s: there is nothing to choose from along an empty axis of the shape %s",
                         name, shape_text_of(x).chars);
    if (x->paired) return finish_reducing(&r, complex_extreme(&r, kind, fn));
    if (kind == NODE_ARG_REDUCE && r.options.where)
        return finish_reducing(&r, search_under_mask(&r, fn));
    if (kind == NODE_ARG_REDUCE && r.options.skip_nan && is_float(own) && check_some_number(&r))
        return NULL;
    reduction how = {kind, fn, is_small_float(own) ? TP_F32 : own,
                     kind == NODE_REDUCE ? own : TP_I64};
    tp_array *result = record(&r, how, r.counted ? counted_or(&r, x, loser(fn, x)) : x);
    if (r.options.skip_nan && is_float(how.dtype))
        result = tp_where(accumulate(&r, FN_add, r.counted, TP_BOOL), result, tp_float(NAN));
    return finish_reducing(&r, result);
}

tp_array *tp_max(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(extreme("max", NODE_REDUCE, FN_maximum, x, options));
}
tp_array *tp_min(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(extreme("min", NODE_REDUCE, FN_minimum, x, options));
}
tp_array *tp_argmax(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(extreme("argmax", NODE_ARG_REDUCE, FN_maximum, x, options));
}
tp_array *tp_argmin(tp_array *x, const tp_reduce_options *options) {
    RETURN_SCOPED(extreme("argmin", NODE_ARG_REDUCE, FN_minimum, x, options));
}
