// The rules of products, scans, sorts and scatters. Their axes count from the end, so that each
// takes a batch.
#include "ops/ops.h"

// ---- Matrix products ----

static bool is_one_matrix(const tp_array *x) { return product(x->rank - 2, x->shape) == 1; }

static tp_array *matmul_as(const operation *op, tp_array *a, tp_array *b) {
    return tp_matmul_with(a, b,
                          &(tp_matmul_options){.precision = *(const tp_precision *)op->options});
}

static tp_array *transposed_matmul(const operation *op, tp_array *a, tp_array *b) {
    return tp_matrix_transpose(matmul_as(op, tp_matrix_transpose(b), tp_matrix_transpose(a)));
}

// A matrix times a batch of columns is one product, if the batch comes first.
static tp_status run_matmul(const operation *op) {
    tp_array *a = op->inputs[0], *b = op->inputs[1];
    drop_repeated_matrices(&a, &b);
    if (!a || !b) return failure();
    bool turns = is_one_matrix(a) && !is_one_matrix(b) && b->shape[b->rank - 1] == 1;
    return made(*op->outputs = turns ? transposed_matmul(op, a, b) : matmul_as(op, a, b));
}

static tp_array *as_rows(tp_array *x) {
    if (!x) return NULL;
    return tp_reshape(x, 2, (int64_t[]){product(x->rank - 1, x->shape), x->shape[x->rank - 1]});
}

// The cotangent of x, which is the product of two arrays. Where x is one matrix for a whole batch,
// the sum over that is part of the product. The result lies in memory as x does.
static tp_array *product_for(const operation *op, const tp_array *x, tp_array *a, tp_array *b) {
    if (is_one_matrix(x)) {
        a = tp_matrix_transpose(as_rows(tp_matrix_transpose(a)));
        b = as_rows(b);
    }
    bool is_transposed = x->strides[x->rank - 2] == 1 && x->strides[x->rank - 1] > 1;
    return is_transposed ? transposed_matmul(op, a, b) : matmul_as(op, a, b);
}

static tp_status matmul_back(const operation *op, tp_array *const *g, uint32_t wanted,
                             tp_array **results) {
    tp_array *a = op->inputs[0], *b = op->inputs[1];
    // In a network the first is the layer's input. Its product is last, to wait for an epilogue.
    if (wanted & 2)
        TRY(made(results[1] = product_for(op, b, conjugate(tp_matrix_transpose(a)), *g)));
    if (wanted & 1)
        TRY(made(results[0] = product_for(op, a, *g, conjugate(tp_matrix_transpose(b)))));
    return TP_OK;
}

tp_array *matmul_by_rule(tp_array *a, tp_array *b, tp_precision precision) {
    static const rule r = {"matmul", run_matmul, matmul_back, .saved_inputs = 3,
                           .takes_batch = true};
    return by_rule_of_matrices(&r, &precision, sizeof precision, a, b);
}

// ---- Scans and products. No derivative divides, so zeros among the factors do no harm. ----

typedef struct scanning {
    int axis;
    tp_dtype dtype;
} scanning;

static tp_status run_sums(const operation *op) {
    const scanning *s = op->options;
    return made(*op->outputs =
                    tp_cumulative_sum(*op->inputs, s->axis, &(tp_scan_options){.dtype = s->dtype}));
}

static tp_status run_products(const operation *op) {
    const scanning *s = op->options;
    return made(*op->outputs = tp_cumulative_prod(*op->inputs, s->axis,
                                                  &(tp_scan_options){.dtype = s->dtype}));
}

static tp_array *flipped(tp_array *x, int axis) { return tp_flip(x, 1, &axis); }

static tp_status sums_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                           tp_array **results) {
    int axis = ((const scanning *)op->options)->axis;
    return made(*results = flipped(tp_cumulative_sum(flipped(*g, axis), axis, NULL), axis));
}

static tp_array *products_before(tp_array *x, int axis) {
    tp_array *all = tp_cumulative_prod(x, axis, &(tp_scan_options){.include_initial = true});
    return tp_slice(all, axis, 0, -1, 1);
}

// Each element takes the place of the one so far before it, and zeros follow.
static tp_array *shifted_back(tp_array *x, int axis, int64_t distance) {
    int64_t before[TP_MAX_RANK] = {0}, after[TP_MAX_RANK] = {0};
    if (!x) return NULL;
    after[x->rank + axis] = distance;
    return tp_pad(tp_slice(x, axis, distance, INT64_MAX, 1), before, after, TP_PAD_CONSTANT,
                  tp_int(0));
}

// It solves s[k] = g[k] + x[k + 1] s[k + 1] in passes, each of which doubles a sum's reach.
static tp_status products_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                               tp_array **results) {
    int axis = ((const scanning *)op->options)->axis;
    tp_array *x = conjugate(as_dtype(*op->inputs, dtype_of(*g))), *sums = *g;
    if (!x || !x->size) return made(*results = x);
    tp_array *factors = shifted_back(x, axis, 1);
    for (int64_t reach = 1; reach < x->shape[x->rank + axis]; reach *= 2) {
        sums = tp_add(sums, tp_multiply(factors, shifted_back(sums, axis, reach)));
        factors = tp_multiply(factors, shifted_back(factors, axis, reach));
    }
    return made(*results = tp_multiply(products_before(x, axis), sums));
}

tp_array *scan_by_rule(function fn, tp_array *x, int axis, tp_dtype dtype) {
    static const rule sums = {"cumsum", run_sums, sums_back, .takes_batch = true};
    static const rule products = {"cumprod", run_products, products_back, .saved_inputs = 1,
                                  .takes_batch = true};
    scanning s = {axis - x->rank, dtype};
    return BY_RULE(*(fn == FN_add ? &sums : &products), s, x);
}

static tp_status run_product(const operation *op) {
    return made(*op->outputs = careful_product(*op->inputs));
}

static tp_status product_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                              tp_array **results) {
    tp_array *x = conjugate(*op->inputs);
    tp_array *others =
        tp_multiply(products_before(x, -1), flipped(products_before(flipped(x, -1), -1), -1));
    return made(*results = tp_multiply(tp_expand_dims(*g, -1), others));
}

tp_array *product_by_rule(tp_array *rows) {
    static const rule r = {"prod", run_product, product_back, .saved_inputs = 1,
                           .takes_batch = true};
    return result_of_rule(&r, NULL, 0, 1, &rows);
}

// ---- Sorts. The values are gathered in this order, which has no derivative to give. ----

typedef struct sorting {
    int axis, descending;
} sorting;

static tp_status run_argsort(const operation *op) {
    const sorting *s = op->options;
    return made(*op->outputs = tp_argsort(*op->inputs, s->axis, s->descending));
}

tp_array *argsort_by_rule(tp_array *x, int axis, bool descending) {
    static const rule r = {"argsort", run_argsort, .takes_batch = true};
    sorting s = {axis - x->rank, descending};
    return BY_RULE(r, s, x);
}

// ---- Scatters, as functions: from old elements, offsets and values to new elements ----

enum { OLD, OFFSETS, VALUES };

// Each of the three has its elements along its last axis.
static tp_array *scattered(tp_array *old, tp_array *offsets, tp_array *values, scattering how) {
    tp_array *y = tp_copy(old);
    if (!y || !offsets) return NULL;
    tp_array starts = view_of(y), first = {.storage = y->storage};
    starts.shape[y->rank - 1] = 1;
    offsets = tp_add(offsets, affine_array(device_of(y), y->rank, starts.shape, y->strides, 0));
    return scatter(&first, 0, 1, &(pick){offsets, y->size, 1}, values, how) ? NULL : y;
}

static tp_status run_scatter(const operation *op) {
    tp_array *const *x = op->inputs;
    return made(*op->outputs =
                    scattered(x[OLD], x[OFFSETS], x[VALUES], *(const scattering *)op->options));
}

// Of the values that go to one place, only the last has any effect.
static tp_array *last_at_each_place(const tp_array *old, tp_array *offsets) {
    tp_device *device = device_of(old);
    tp_array *own = positions_along(device, 1, 0, offsets->shape[offsets->rank - 1], 0);
    tp_array *last =
        scattered(tp_zeros(device, TP_I64, old->rank, old->shape), offsets, own, SET_LAST);
    return tp_equal(take_within(last, offsets, -1), own);
}

// An old element and the values that tie for its place share the cotangent there.
static tp_status extremes_back(const operation *op, tp_array *const *cotangents,
                               UNUSED uint32_t wanted, tp_array **results) {
    tp_array *const *x = op->inputs, *best = *op->outputs, *g = *cotangents;
    tp_array *stays = tp_equal(x[OLD], best);
    tp_array *wins = tp_equal(x[VALUES], take_within(best, x[OFFSETS], -1));
    g = tp_divide(g,
                  scattered(as_dtype(stays, dtype_wide(dtype_of(g))), x[OFFSETS], wins, ADD_ALL));
    TRY(made(results[OLD] = tp_where(stays, g, tp_int(0))));
    return made(results[VALUES] = tp_where(wins, take_within(g, x[OFFSETS], -1), tp_int(0)));
}

static tp_status scatter_back(const operation *op, tp_array *const *g, uint32_t wanted,
                              tp_array **results) {
    scattering how = *(const scattering *)op->options;
    tp_array *offsets = op->inputs[OFFSETS], *taken = take_within(*g, offsets, -1);
    if (how > ADD_ALL) return FAIL(TP_ERROR_TYPE, "this ufunc's `at` has no derivative");
    if (how == SET_LAST && wanted >> VALUES & 1)
        taken = tp_where(last_at_each_place(*g, offsets), taken, tp_int(0));
    TRY(made(results[VALUES] = taken));
    if (!(wanted >> OLD & 1)) return TP_OK;
    return made(results[OLD] =
                    how == ADD_ALL ? *g : scattered(*g, offsets, tp_int(0), SET_DISTINCT));
}

tp_status scatter_by_rule(const tp_array *target, tp_array *offsets, tp_array *values,
                          scattering how) {
    static const rule plain = {"scatter", run_scatter, scatter_back, .saved_inputs = 1 << OFFSETS,
                               .takes_batch = true};
    static const rule extremes = {"scatter",         run_scatter,        extremes_back,
                                  .saved_inputs = 7, .saved_outputs = 1, .takes_batch = true};
    tp_array whole;
    view_all(&whole, target->storage);
    tp_array *all = flattened(finish_view(&whole));
    const rule *r = how == KEEP_GREATEST || how == KEEP_LEAST ? &extremes : &plain;
    return store(all, BY_RULE(*r, how, all, flattened(offsets), flattened(values)));
}
