// Running sums and products, and differences. A long axis is cut into runs, whose totals are found
// and scanned first. That reads the input twice, but no program waits for another, and the order
// of the additions never changes.
#include "ops/call/library.h"
#include "ops/ops.h"

// A program may loop along the whole axis if it is no more tiles than this, and others are many.
enum { MOST_TRIPS = 64, MANY_PROGRAMS = 512 };
enum { TILE_BITS = 12, LEAST_RUN_BITS = 4 };

static tp_array *scan_middle(function fn, tp_array *x, tp_dtype dtype);

// A CPU takes one factor after another, as NumPy does, sooner than it keeps a tree in range.
static bool multiplies_in_order(function fn, const tp_array *x, tp_dtype dtype) {
    return fn == FN_multiply && is_float(dtype) && is_cpu(device_of(x));
}

static tp_array *totals_before(function fn, tp_array *x, int64_t length, tp_dtype dtype,
                               tp_dtype work) {
    int64_t runs = (x->shape[1] - 1) / length;
    if (!runs) return tp_empty(device_of(x), work, 3, (int64_t[]){x->shape[0], 0, x->shape[2]});
    tp_array *whole = tp_reshape(tp_slice(x, 1, 0, runs * length, 1), 4,
                                 (int64_t[]){x->shape[0], runs, length, x->shape[2]});
    tp_reduce_options along = {.axes = (int[]){2}, .count = 1, .dtype = work};
    return scan_middle(fn, (fn == FN_add ? tp_sum : tp_prod)(as_dtype(whole, dtype), &along), work);
}

// x has three axes, and some elements.
static tp_array *scan_middle(function fn, tp_array *x, tp_dtype dtype) {
    if (tp_eval(x)) return NULL;
    tp_dtype work = dtype == TP_BOOL ? TP_I64 : dtype_wide(dtype);
    int64_t outer = x->shape[0], n = x->shape[1], inner = x->shape[2];
    int64_t left = tile_bits_on(device_of(x), TILE_BITS - (dtype_bytes(work) == 8));
    int64_t bi = min64(ceil_log2((uint64_t)inner), left - LEAST_RUN_BITS);
    // A GPU compiles one kernel for vectors of every length.
    bool lone = outer == 1 && !is_cpu(device_of(x));
    int64_t bn = lone ? left - bi : min64(ceil_log2((uint64_t)n), left - bi);
    int64_t bo = min64(ceil_log2((uint64_t)outer), left - bi - bn);
    bool has_many = n <= MOST_TRIPS << bn && (outer >> bo) * (inner >> bi) >= MANY_PROGRAMS;
    bool loops = n > 1 << bn && (has_many || multiplies_in_order(fn, x, dtype));
    int64_t length = loops ? n : 1 << bn;
    return RESULT_OF(scan, TENSOR(x), TENSOR(totals_before(fn, x, length, dtype, work)),
                     NAMED(length, length), tp_arg_dtype("U", dtype),
                     NAMED(MULTIPLIES, fn == FN_multiply), NAMED(LOOPS, loops),
                     NAMED(MEETS_NEXT, fn == FN_add && is_float(work) && length < n),
                     NAMED(BO, 1 << bo), NAMED(BN, 1 << bn), NAMED(BI, 1 << bi));
}

static tp_array *scan_real(function fn, tp_array *x, int axis, tp_dtype dtype) {
    if (!x) return NULL;
    int64_t shape[] = {product(axis, x->shape), x->shape[axis],
                       product(x->rank - axis - 1, x->shape + axis + 1)};
    return tp_reshape(scan_middle(fn, tp_reshape(x, 3, shape), dtype), x->rank, x->shape);
}

// Each pass doubles the number of factors that an element has taken in.
static tp_array *complex_products(tp_array *x, int axis) {
    for (int64_t reach = 1; x && reach < x->shape[axis]; reach *= 2) {
        tp_scope scope = tp_scope_open();
        tp_status status = tp_update(tp_slice(x, axis, reach, INT64_MAX, 1), tp_multiply,
                                     tp_slice(x, axis, 0, -reach, 1));
        if (scope_finish(scope, status)) return NULL;
    }
    return x;
}

tp_array *plain_running_product(tp_array *x, int axis) {
    if (!x) return NULL;
    if (x->paired) return complex_products(tp_copy(x), axis);
    return scan_real(FN_multiply, x, axis, dtype_of(x));
}

static tp_array *scan_as(function fn, tp_array *x, int axis, tp_dtype dtype) {
    if (!x->size) return tp_astype(x, dtype);
    if (fn == FN_multiply && is_inexact(dtype) && !multiplies_in_order(fn, x, dtype)) {
        tp_array *wide = as_dtype(as_dtype(x, dtype), dtype_wide(dtype));
        return as_dtype(careful_running_product(wide, axis), dtype);
    }
    if (x->paired) return as_complex(scan_real(fn, as_reals(x), axis, real_of_dtype(dtype)));
    return scan_real(fn, x, axis, dtype);
}

static tp_array *scan(const char *name, function fn, tp_array *x, int axis,
                      const tp_scan_options *options) {
    if (!x || normalise_axis(name, &axis, x->rank)) return failure_null();
    tp_dtype dtype = sum_dtype(dtype_of(x), options ? options->dtype : TP_NO_DTYPE);
    if (check_shape(dtype, x->rank, x->shape)) return NULL;
    if (x->paired || is_complex(dtype)) x = as_dtype(x, dtype);
    if (!x) return NULL;
    tp_array *y = is_taped(x) ? scan_by_rule(fn, x, axis, dtype) : scan_as(fn, x, axis, dtype);
    if (!options || !options->include_initial) return y;
    int64_t before[TP_MAX_RANK] = {0}, after[TP_MAX_RANK] = {0};
    before[axis] = 1;
    return tp_pad(y, before, after, TP_PAD_CONSTANT, tp_bool(fn == FN_multiply));
}

tp_array *tp_cumulative_sum(tp_array *x, int axis, const tp_scan_options *options) {
    RETURN_SCOPED(scan("cumulative_sum", FN_add, x, axis, options));
}

tp_array *tp_cumulative_prod(tp_array *x, int axis, const tp_scan_options *options) {
    RETURN_SCOPED(scan("cumulative_prod", FN_multiply, x, axis, options));
}

tp_array *tp_diff(tp_array *x, int axis, int64_t times) {
    if (!x || normalise_axis("diff", &axis, x->rank)) return failure_null();
    if (times < 0) return FAIL_NULL(TP_ERROR_VALUE, "diff: the order must not be negative");
    tp_scope scope = tp_scope_open();
    function fn = dtype_of(x) == TP_BOOL ? FN_not_equal : FN_subtract;
    for (times = min64(times, x->shape[axis]); x && times; times--)
        x = apply(fn, tp_slice(x, axis, 1, INT64_MAX, 1), tp_slice(x, axis, 0, -1, 1));
    return scope_return(scope, x);
}
