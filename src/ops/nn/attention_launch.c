// Choosing attention's tiles, and launching kernels/attention.tile.
#include "ops/call/library.h"
#include "ops/nn/attention.h"

#include <float.h>

// The arrays of a launch, with one leading axis, and what its kernels are compiled for.
typedef struct problem {
    tp_array *at[BACKWARD_INPUTS];
    attending options;
    int64_t batch, queries, heads, keys;
    int64_t key_side, value_side; // that cover d, and the values' d
} problem;

// An axis that is broadcast stays so, even if the leading axes must be copied.
static tp_array *with_one_leading_axis(tp_array *x, int leading) {
    tp_array view = view_of(x);
    int64_t shape[TP_MAX_RANK + 1] = {product(leading, x->shape)}, least[TP_MAX_RANK + 1];
    int rank = 1;
    least[0] = shape[0];
    for (int axis = leading; axis < x->rank; axis++, rank++) {
        if (!x->strides[axis]) view.shape[axis] = min64(x->shape[axis], 1);
        shape[rank] = x->shape[axis];
        least[rank] = view.shape[axis];
    }
    return tp_broadcast_to(tp_reshape(finish_view(&view), rank, least), rank, shape);
}

static tp_status describe(problem *p, const operation *op) {
    *p = (problem){.options = *(const attending *)op->options};
    int leading = op->inputs[QUERIES]->rank - 3;
    for (int i = 0; i < BACKWARD_INPUTS; i++) {
        if (i > VALUES && (i >= op->input_count || !op->inputs[i])) continue;
        p->at[i] = leading == 1 ? op->inputs[i] : with_one_leading_axis(op->inputs[i], leading);
        if (!p->at[i]) return failure();
    }
    const tp_array *q = p->at[QUERIES];
    int64_t least = suits_tensor_cores(q) ? 16 : 1;
    p->batch = q->shape[0];
    p->queries = q->shape[1];
    p->heads = q->shape[2];
    p->keys = p->at[KEYS]->shape[1];
    p->key_side = next_pow2(max64(q->shape[3], least));
    p->value_side = next_pow2(max64(p->at[VALUES]->shape[3], least));
    return TP_OK;
}

// ---- Tiles ----

// A program keeps some rows, of queries or of keys, and takes trips through the other kind.
typedef struct tiles {
    int64_t kept, trip;
} tiles;

// Wide heads get fewer rows.
static int64_t fitting_rows(const problem *p, int64_t rows, int64_t elements) {
    return max64(min64(rows, elements / max64(p->key_side, p->value_side)), 2);
}

static bool takes_tensor_cores(const problem *p) {
    enum { WIDEST = 256 };
    return suits_tensor_cores(p->at[QUERIES]) && max64(p->key_side, p->value_side) <= WIDEST;
}

// On Hopper, 128 rows are shared by two warpgroups, which take turns with the cores.
static bool suits_two_warpgroups(const problem *p) {
    return takes_tensor_cores(p) && has_warpgroups(device_of(p->at[QUERIES])) && p->queries > 64 &&
           max64(p->key_side, p->value_side) <= 128;
}

// These were the fastest of those timed on an H200.
static tiles tiles_for_tensor_cores(const problem *p) {
    if (suits_two_warpgroups(p)) return (tiles){128, 64};
    return (tiles){64, fitting_rows(p, 64, 1 << 13)};
}

static tiles choose_tiles(const problem *p) {
    const tp_array *q = p->at[QUERIES];
    if (device_of(q)->facts.is_software) return (tiles){8, 8};
    if (is_cpu(device_of(q)))
        return (tiles){fitting_rows(p, side_for(p->queries, 16, 128), 1 << 15),
                       fitting_rows(p, 64, 1 << 15)};
    if (takes_tensor_cores(p)) return tiles_for_tensor_cores(p);
    int64_t elements = dtype_of(q) == TP_F64 ? 1 << 11 : 1 << 12;
    return (tiles){fitting_rows(p, 64, elements), fitting_rows(p, 32, elements / 2)};
}

static tiles choose_forward_tiles(const problem *p) {
    enum { FEW_QUERIES = 4 };
    tiles t = choose_tiles(p);
    // A mask's tile would not fit in the registers beside more scores.
    if (suits_two_warpgroups(p) && !p->at[MASK] && p->keys > t.trip) t.trip *= 2;
    if (p->queries > (takes_tensor_cores(p) ? 1 : FEW_QUERIES)) return t;
    bool is_software = device_of(p->at[QUERIES])->facts.is_software;
    return (tiles){1, is_software ? t.trip : fitting_rows(p, 128, 1 << 13)};
}

// Few queries would leave most of a device idle, so programs then share out the keys.
static int64_t count_parts(const problem *p, tiles t) {
    enum { CPU_PROGRAMS = 8, FEW_KEYS = 1024, KEYS_IN_A_PART = 256 };
    const tp_device *device = device_of(p->at[QUERIES]);
    int64_t programs = p->batch * p->heads * ceil_div64(p->queries, t.kept);
    int64_t wanted = is_cpu(device) ? CPU_PROGRAMS : 4 * device->facts.info.compute_units;
    if (p->keys <= FEW_KEYS || !programs) return 1;
    return max64(min64(wanted / programs, p->keys / KEYS_IN_A_PART), 1);
}

// ---- Launches ----

// A tensor that the kernel does not read is given as a view of the queries.
static tp_status launch(library_kernel kernel, const problem *p, int64_t queries, int64_t keys,
                        const tp_arg *own, int count) {
    enum { MOST_OWN = 5 };
    tp_array *q = p->at[QUERIES], *mask = p->at[MASK], *length = p->at[LENGTH], idle = view_of(q);
    idle.rank = 1;
    idle.shape[0] = min64(q->size, 1);
    const tp_arg shared[] = {TENSOR(q),
                             TENSOR(p->at[KEYS]),
                             TENSOR(p->at[VALUES]),
                             TENSOR(mask ? mask : q),
                             TENSOR(length ? length : finish_view(&idle)),
                             tp_arg_float("scale", p->options.scale),
                             NAMED(causal, p->options.causal),
                             NAMED(BQ, queries),
                             NAMED(BK, keys),
                             NAMED(D, p->key_side),
                             NAMED(E, p->value_side),
                             NAMED(MASKED, mask != NULL),
                             NAMED(LIMITED, length != NULL)};
    tp_arg all[COUNT(shared) + MOST_OWN];
    memcpy(all, shared, sizeof shared);
    memcpy(all + COUNT(shared), own, sizeof *own * (size_t)count);
    return call_library(kernel, all, COUNT(shared) + count, NULL);
}

// Splits an axis of heads into the shared heads and the `run` that each serves. The run takes the
// place of the lone query's axis.
static tp_array *run_as_queries(tp_array *x, int query_axis, int head_axis, int64_t run) {
    if (!x) return NULL;
    tp_array view = view_of(x);
    view.shape[query_axis] = run;
    view.strides[query_axis] = x->strides[head_axis];
    view.shape[head_axis] /= run;
    view.strides[head_axis] *= run;
    return finish_view(&view);
}

// Each part's result counts for as much as its total.
static void join_parts(tp_array **result, tp_array **log_totals) {
    tp_array *top = tp_max(*log_totals, TP_AXIS(0));
    tp_array *weights = tp_exp(tp_subtract(*log_totals, top)), *total = tp_sum(weights, TP_AXIS(0));
    tp_array *shares = tp_expand_dims(tp_matrix_transpose(tp_divide(weights, total)), -1);
    *result = tp_sum(tp_multiply(*result, shares), TP_AXIS(0));
    *log_totals = tp_add(top, tp_log(total));
}

tp_status launch_attention(const operation *op) {
    problem p;
    TRY(describe(&p, op));
    const tp_array *q = op->inputs[QUERIES], *v = p.at[VALUES];
    int64_t n = p.queries, heads = p.heads, run = n == 1 ? heads / v->shape[2] : 1;
    if (run > 1) { // the heads that share keys then read them once
        p.at[QUERIES] = run_as_queries(p.at[QUERIES], 1, 2, run);
        p.at[MASK] = run_as_queries(p.at[MASK], 2, 1, run);
        if (!p.at[QUERIES] || (op->inputs[MASK] && !p.at[MASK])) return failure();
        p.queries = run;
        p.heads /= run;
        p.options.causal = false;
    }
    tiles t = choose_forward_tiles(&p);
    int64_t parts = count_parts(&p, t);
    tp_dtype wide = dtype_wide(dtype_of(q));
    tp_array *result = tp_empty(device_of(q), parts > 1 ? wide : dtype_of(q), 5,
                                (int64_t[]){parts, p.batch, n, heads, v->shape[3]});
    tp_array *log_totals = tp_empty(device_of(q), wide, 4, (int64_t[]){parts, p.batch, heads, n});
    tp_array *o = run > 1 ? run_as_queries(result, 2, 3, run) : result;
    tp_array *logs = run > 1 ? run_as_queries(log_totals, 3, 2, run) : log_totals;
    bool adds_mask = p.at[MASK] && dtype_of(p.at[MASK]) != TP_BOOL;
    bool is_late = p.options.scale >= FLT_MIN && !adds_mask;
    TRY(launch(
        KERNEL_attend, &p, t.kept, t.trip,
        ARGUMENTS(tp_arg_array("o", o), tp_arg_array("log_totals", logs), NAMED(LATE, is_late))));
    if (parts > 1) join_parts(&result, &log_totals);

    tp_array shape = view_of(q);
    shape.shape[q->rank - 1] = v->shape[3];
    op->outputs[0] = tp_reshape(as_dtype(result, dtype_of(q)), q->rank, shape.shape);
    shape.shape[q->rank - 3] = heads;
    shape.shape[q->rank - 2] = n;
    op->outputs[1] = tp_reshape(log_totals, q->rank - 1, shape.shape);
    return op->outputs[0] && op->outputs[1] ? TP_OK : failure();
}

tp_status launch_attention_backward(const operation *op) {
    problem p;
    TRY(describe(&p, op));
    tp_array *gradients[VALUES + 1];
    for (int i = QUERIES; i <= VALUES; i++) {
        const tp_array *x = op->inputs[i];
        op->outputs[i] = tp_empty(device_of(x), dtype_of(x), x->rank, x->shape);
        gradients[i] = tp_reshape(op->outputs[i], 4, p.at[i]->shape);
    }
    tiles t = choose_tiles(&p);
    tp_arg slopes = tp_arg_array("dy", p.at[SLOPES]);
    tp_arg log_totals = tp_arg_array("log_totals", p.at[LOG_TOTALS]);
    tp_arg offsets = tp_arg_array("offsets", p.at[OFFSETS]);
    TRY(launch(KERNEL_attend_to_queries, &p, t.kept, t.trip,
               ARGUMENTS(slopes, log_totals, offsets, tp_arg_array("dq", gradients[QUERIES]))));
    return launch(KERNEL_attend_to_keys, &p, t.trip, t.kept,
                  ARGUMENTS(slopes, log_totals, offsets, tp_arg_array("dk", gradients[KEYS]),
                            tp_arg_array("dv", gradients[VALUES])));
}
