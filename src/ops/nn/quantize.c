// Floats to codes and back. A group's codes number the points of an even grid, which starts at its
// least weight and reaches its greatest.
//
// The distance between those two may overflow, so the arithmetic is on halves of it.
#include "ops/call/library.h"
#include "ops/nn/quantized.h"

#include <inttypes.h>
#include <math.h>

enum { DEFAULT_BITS = 4, DEFAULT_GROUP = 64, LARGEST_GROUP = 1 << 30 };

static tp_status check_format(const char *name, int bits, int64_t group) {
    if (bits != 4 && bits != 8)
        return FAIL(TP_ERROR_VALUE, "%s: a code has 4 or 8 bits, not %d", name, bits);
    if (group < 2 || group > LARGEST_GROUP || group % 2)
        return FAIL(TP_ERROR_VALUE,
                    "%s: the size of a group must be even, and from 2 to 2^30, not %" PRId64, name,
                    group);
    return TP_OK;
}

// Groups and pairs of codes each take an axis of their own for a while.
static tp_status check_rank(const char *name, const tp_array *x) {
    if (x->rank >= 1 && x->rank <= TP_MAX_RANK - 2) return TP_OK;
    return FAIL(TP_ERROR_VALUE, "%s: weights have from 1 to %d axes, not %d", name, TP_MAX_RANK - 2,
                x->rank);
}

tp_status check_quantized(const char *name, const tp_quantized *q) {
    if (!q || !q->codes || !q->scales || !q->offsets) return failure();
    TRY(check_format(name, q->bits, q->group));
    TRY(check_rank(name, q->codes));
    TRY(check_on(name, device_of(q->codes), q->scales));
    TRY(check_on(name, device_of(q->codes), q->offsets));
    tp_dtype dtype = dtype_of(q->scales);
    if (dtype_of(q->codes) != TP_U8 || !is_float(dtype) || is_float8(dtype) ||
        dtype_of(q->offsets) != dtype)
        return FAIL(TP_ERROR_TYPE,
                    "%s: the codes must be u8, and the scales and offsets one float of 16 bits or "
                    "more, but they are %s, %s and %s",
                    name, tp_dtype_name(dtype_of(q->codes)), tp_dtype_name(dtype),
                    tp_dtype_name(dtype_of(q->offsets)));
    tp_array grids = view_of(q->codes);
    int64_t bytes = grids.shape[grids.rank - 1], group_bytes = q->group * q->bits / 8;
    int64_t groups = grids.shape[grids.rank - 1] = bytes / group_bytes;
    bool holds_columns =
        q->columns >= 0 && q->columns / q->group + (q->columns % q->group > 0) == groups;
    if (holds_columns && bytes % group_bytes == 0 &&
        has_shape(q->scales, grids.rank, grids.shape) &&
        has_shape(q->offsets, grids.rank, grids.shape))
        return TP_OK;
    return FAIL(TP_ERROR_VALUE,
                "%s: codes, scales and offsets of shapes %s, %s and %s are not those of %" PRId64
                " columns, at %d bits in groups of %" PRId64,
                name, shape_text_of(q->codes).chars, shape_text_of(q->scales).chars,
                shape_text_of(q->offsets).chars, q->columns, q->bits, q->group);
}

tp_array *in_whole_groups(tp_array *x, int64_t group, tp_pad_mode mode) {
    if (!x || x->shape[x->rank - 1] % group == 0) return x;
    int64_t before[TP_MAX_RANK] = {0}, after[TP_MAX_RANK] = {0};
    after[x->rank - 1] = group - x->shape[x->rank - 1] % group;
    return tp_pad(x, before, after, mode, tp_int(0));
}

// The last axis becomes two, of which the second has this size; and the reverse.
static tp_array *in_runs_of(tp_array *x, int64_t size) {
    if (!x) return NULL;
    tp_array y = view_of(x);
    y.shape[x->rank - 1] /= size;
    y.shape[x->rank] = size;
    return tp_reshape(x, x->rank + 1, y.shape);
}

static tp_array *with_runs_joined(tp_array *x) {
    if (!x) return NULL;
    tp_array y = view_of(x);
    y.shape[x->rank - 2] *= y.shape[x->rank - 1];
    return tp_reshape(x, x->rank - 1, y.shape);
}

static tp_array *halved(tp_array *x) { return scaled(widened(x), 0.5); }

// It is rounded up, so that the grid is long enough.
static tp_array *scale_between(tp_array *least, tp_array *most, int steps) {
    tp_array *exact = scaled(tp_subtract(halved(most), halved(least)), 2.0 / steps);
    tp_array *scale = as_dtype(exact, tp_array_dtype(least));
    scale =
        tp_where(tp_less(widened(scale), exact), tp_nextafter(scale, tp_float(INFINITY)), scale);
    return tp_where(tp_isfinite(exact), scale, tp_float(NAN));
}

static tp_status quantize(tp_array *w, tp_quantized *q) {
    TRY(check_format("quantize", q->bits, q->group));
    TRY(cast_to_floats("quantize", 1, &w));
    TRY(check_rank("quantize", w));
    q->columns = w->shape[w->rank - 1];
    int steps = (1 << q->bits) - 1;
    tp_array *groups = in_runs_of(in_whole_groups(w, q->group, TP_PAD_EDGE), q->group);
    q->offsets = tp_min(groups, TP_AXIS(-1));
    q->scales = scale_between(q->offsets, tp_max(groups, TP_AXIS(-1)), steps);
    TRY(tp_eval(q->scales));
    TRY(tp_eval(q->offsets));
    tp_array *half_scale = halved(tp_expand_dims(q->scales, -1));
    tp_array *rise = tp_subtract(halved(groups), halved(tp_expand_dims(q->offsets, -1)));
    tp_array *nearest = tp_minimum(tp_round(tp_divide(rise, half_scale)), tp_int(steps));
    nearest = tp_where(tp_greater(half_scale, tp_int(0)), nearest, tp_int(0));
    q->codes = with_runs_joined(tp_astype(nearest, TP_U8));
    if (q->bits == 4) {
        tp_array *high = tp_bitwise_left_shift(tp_slice(q->codes, -1, 1, INT64_MAX, 2), tp_int(4));
        q->codes = tp_bitwise_or(tp_slice(q->codes, -1, 0, INT64_MAX, 2), high);
    }
    return tp_eval(q->codes);
}

tp_status tp_quantize(tp_array *w, int bits, int64_t group, tp_quantized *q) {
    if (!q) return FAIL(TP_ERROR_VALUE, "quantize: the place for the result is NULL");
    tp_quantized found = {.bits = bits ? bits : DEFAULT_BITS,
                          .group = group ? group : DEFAULT_GROUP};
    *q = (tp_quantized){0};
    tp_scope scope = tp_scope_open();
    if (quantize(w, &found)) return scope_finish(scope, failure());
    tp_array *parts[] = {found.codes, found.scales, found.offsets};
    for (int i = 0; i < COUNT(parts); i++) retain(parts[i]);
    tp_scope_close(scope);
    bool has_all = true;
    for (int i = 0; i < COUNT(parts); i++) has_all &= (parts[i] = scope_adopt(parts[i])) != NULL;
    for (int i = 0; i < COUNT(parts) && !has_all; i++) tp_release(parts[i]);
    if (!has_all) return failure();
    *q = found;
    return TP_OK;
}

// The greatest finite value of a float that has an infinity.
static double largest_of(tp_dtype dtype) {
    uint64_t bits = cast_bits(TP_F64, dtype, bits_of_double(dtype, INFINITY) - 1);
    double largest;
    memcpy(&largest, &bits, sizeof largest);
    return largest;
}

bool suits_kernels(const tp_quantized *q) {
    enum { LONGEST_GROUP = 256 };
    return q->codes->size && dtype_of(q->scales) != TP_F64 && q->group == next_pow2(q->group) &&
           q->group * q->bits >= WORD_BITS && q->group <= LONGEST_GROUP;
}

tp_array *in_aligned_rows(tp_array *x) {
    if (!x) return NULL;
    bool is_aligned = x->offset * dtype_bytes(dtype_of(x)) % 16 == 0;
    return is_aligned && is_row_major(x) ? x : tp_copy(x);
}

// These fuse with a lookup of rows, and have derivatives. A scale that was rounded up may take the
// last code past the type's range.
static tp_array *weights_by_nodes(const tp_quantized *q) {
    tp_array *codes = tp_expand_dims(in_runs_of(q->codes, q->group * q->bits / 8), -1);
    if (q->bits == 4) {
        tp_array *shifts = tp_multiply(tp_arange(device_of(q->codes), TP_U8, 2), tp_int(4));
        codes = tp_bitwise_and(tp_bitwise_right_shift(codes, shifts), tp_int(15));
    }
    tp_array *scales = tp_expand_dims(tp_expand_dims(q->scales, -1), -1);
    tp_array *offsets = tp_expand_dims(tp_expand_dims(q->offsets, -1), -1);
    tp_array *half_rise = tp_multiply(codes, halved(scales));
    tp_array *weights = tp_add(tp_add(widened(offsets), half_rise), half_rise);
    return tp_minimum(weights, tp_float(largest_of(dtype_of(q->scales))));
}

// It gives the same bits, and reads whole words.
static tp_array *weights_by_kernel(const tp_quantized *q, tp_dtype dtype) {
    int64_t bytes = q->group * q->bits / 8,
            tile = (int64_t)1 << tile_bits_on(device_of(q->codes), 12);
    tp_array *codes = tp_reshape(in_aligned_rows(q->codes), 2, (int64_t[]){-1, bytes});
    return RESULT_OF(
        dequantize, WORDS(codes), TENSOR(flattened(q->scales)), TENSOR(flattened(q->offsets)),
        tp_arg_float(NULL, largest_of(dtype_of(q->scales))), tp_arg_dtype("Y", dtype),
        NAMED(BITS, q->bits), NAMED(W, bytes * 8 / WORD_BITS), NAMED(R, max64(tile / q->group, 1)));
}

tp_array *padded_weights(const tp_quantized *q, tp_dtype dtype) {
    enum { FEW_CODES = 1 << 14 };
    bool is_followed = is_taped(q->codes) || is_taped(q->scales) || is_taped(q->offsets);
    tp_array *weights = suits_kernels(q) && q->codes->size > FEW_CODES && !is_followed
                            ? weights_by_kernel(q, dtype)
                            : as_dtype(weights_by_nodes(q), dtype);
    tp_array rows = view_of(q->codes);
    rows.shape[rows.rank - 1] *= 8 / q->bits;
    return tp_reshape(weights, rows.rank, rows.shape);
}

static tp_array *dequantize(const tp_quantized *q, tp_dtype dtype) {
    if (check_quantized("dequantize", q)) return NULL;
    if (dtype && !is_float(dtype))
        return FAIL_NULL(TP_ERROR_TYPE, "dequantize: the result must be of floats");
    tp_array *weights = padded_weights(q, dtype ? dtype : dtype_of(q->scales));
    return tp_ascontiguousarray(tp_slice(weights, -1, 0, q->columns, 1));
}

tp_array *tp_dequantize(const tp_quantized *q, tp_dtype dtype) {
    RETURN_SCOPED(dequantize(q, dtype));
}
