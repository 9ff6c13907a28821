// Multiplies a chain in strips of rows. Each strip's work is recorded anew, and is ordinary pending
// work: it fuses, and its product is written straight into the result.
#include "ops/chained.h"

#include "ops/tuned/tuned.h"

// A strip has this share of the rows. It must keep a device busy for far longer than its launches
// take, which needs so many bytes, and it gains little from over a few times that.
enum { STRIP_SHARE = 8, CPU_STRIP_BYTES = 8 << 20, GPU_STRIP_BYTES = 64 << 20, MOST_TIMES = 4 };
enum { TESTED_STRIP_BYTES = 16 << 10 };
// Each strip reads all of the right operands, so it has this many rows at least, or a multiple.
enum { LEAST_ROWS = 64 };
// The left operand is this many times the right one and the result, and has this many elements.
enum { LEAST_GROWTH = 4, LEAST_ELEMENTS = 1 << 21 };

static int64_t least_strip_bytes(const tp_device *device) {
    if (!treats_small_work_apart()) return TESTED_STRIP_BYTES;
    int64_t usual = is_cpu(device) || device->facts.is_software ? CPU_STRIP_BYTES : GPU_STRIP_BYTES;
    return min64(usual, (int64_t)(memory_limit_of(device) / 16 / MOST_TIMES));
}

// ---- Recording a strip ----

row_strip all_rows_of(const chain *c) {
    row_strip s = {.chain = c};
    memcpy(s.count, c->rows, sizeof s.count);
    return s;
}

// The strip's part of a view whose first `rank` axes are rows.
static tp_array part_of(const row_strip *s, const tp_array *whole, int rank) {
    tp_array part = view_of(whole);
    for (int axis = 0; axis < rank; axis++) {
        if (whole->shape[axis] == 1) continue;
        part.offset += s->first[axis] * part.strides[axis];
        part.shape[axis] = s->count[axis];
    }
    return part;
}

static tp_array *link_on(row_strip *s, int number);

tp_array *input_on(row_strip *s, const link_input *input) {
    tp_array part = part_of(s, &input->view, s->chain->rank);
    for (int axis = 0; axis < part.rank; axis++)
        if (!part.strides[axis]) part.shape[axis] = 1;
    if (input->link == NO_LINK) return finish_view(&part);
    return tp_reshape(link_on(s, input->link), part.rank, part.shape);
}

static tp_array *with_factor(tp_array *x, const chain_link *product, int which) {
    tp_dtype dtype = product->recipe.dtype;
    uint64_t bits = product->recipe.bits[which];
    if (bits == cast_bits(dtype, TP_BOOL, 1)) return x;
    return tp_multiply(x, weak_number(TP_F64, cast_bits(TP_F64, dtype, bits)));
}

// Both inputs are [rows..., n, d].
tp_status operands_on(row_strip *s, const chain_link *product, tp_array **a, tp_array **b) {
    int rank = s->chain->rank;
    tp_array whole = part_of(s, &product->inputs[0].view, rank);
    tp_array *left = with_factor(input_on(s, &product->inputs[0]), product, 0);
    tp_array *right = with_factor(input_on(s, &product->inputs[1]), product, 1);
    *a = tp_select(tp_broadcast_to(left, whole.rank, whole.shape), rank, 0);
    *b = tp_matrix_transpose(
        tp_select(tp_broadcast_to(right, whole.rank, whole.shape), rank - 1, 0));
    return *a && *b ? TP_OK : failure();
}

static tp_array *product_on(row_strip *s, const chain_link *l) {
    tp_array *a, *b;
    if (operands_on(s, l, &a, &b)) return NULL;
    bool is_split = l->recipe.method == &split_product;
    tp_matmul_options options = {.precision =
                                     is_split ? TP_PRECISION_DEFAULT : TP_PRECISION_FLOAT32};
    return tp_matmul_with(a, b, &options);
}

static tp_array *node_on(row_strip *s, const chain_link *l) {
    node_recipe r = l->recipe;
    const tp_array *whole = &l->view;
    for (int i = 0; i < r.count; i++) {
        if (!l->inputs[i].view.storage) continue;
        whole = &l->inputs[i].view;
        r.operands[i] = input_on(s, &l->inputs[i]);
        if (!r.operands[i]) return NULL;
    }
    tp_array part = part_of(s, whole, s->chain->rank);
    r.rank = part.rank;
    r.kept = l->view.rank;
    r.shape = part.shape;
    return record_node(s->chain->device, &r);
}

static tp_array *link_on(row_strip *s, int number) {
    const chain_link *l = &s->chain->links[number];
    if (!s->made[number])
        s->made[number] = l->recipe.kind == NODE_PRODUCT ? product_on(s, l) : node_on(s, l);
    return s->made[number];
}

// Only the result keeps a name, so that the rest can fuse.
static tp_array *chain_on(row_strip s) {
    tp_array part = part_of(&s, &s.chain->x.view, s.chain->rank);
    RETURN_SCOPED(tp_broadcast_to(input_on(&s, &s.chain->x), part.rank, part.shape));
}

// ---- All the strips ----

// The widest row of any link.
static size_t row_bytes(const chain *c) {
    size_t most = 1;
    for (const chain_link *l = c->links; l < c->links + c->count; l++) {
        size_t own = bytes_in(l->recipe.dtype, l->view.rank - c->rank, l->view.shape + c->rank);
        if (own > most) most = own;
    }
    return most;
}

// The shape of a strip with about so many rows. It has all of the later axes, a part of one, and a
// single position on the earlier ones.
static void choose_strips(const chain *c, int64_t rows, int64_t *steps) {
    for (int axis = c->rank - 1; axis >= 0; axis--) {
        int64_t parts = ceil_div64(c->rows[axis], max64(rows, 1));
        size_t unit = axis == c->rank - 1 ? LEAST_ROWS : 1;
        steps[axis] = (int64_t)round_up((size_t)ceil_div64(c->rows[axis], parts), unit);
        rows /= c->rows[axis];
    }
}

// It returns false after the last.
static bool move_on(row_strip *s, const int64_t *steps) {
    for (int axis = s->chain->rank - 1; axis >= 0; axis--) {
        s->first[axis] += steps[axis];
        if (s->first[axis] < s->chain->rows[axis]) return true;
        s->first[axis] = 0;
    }
    return false;
}

static tp_status multiply_strip(const row_strip *s, const tp_array *b, tp_precision precision,
                                const tp_array *result) {
    int rank = s->chain->rank;
    tp_array right = part_of(s, b, rank - 1), place = part_of(s, result, rank);
    tp_array *left = chain_on(*s);
    TRY(tp_eval(left)); // or it would be taken for a chain again
    tp_array *own =
        tp_matmul_with(left, finish_view(&right), &(tp_matmul_options){.precision = precision});
    return tp_assign(finish_view(&place), own);
}

static tp_status multiply_in_strips(const chain *c, tp_array *b, tp_precision precision,
                                    tp_array **result) {
    int64_t all = product(c->rank, c->rows);
    int64_t least = least_strip_bytes(c->device) / (int64_t)row_bytes(c);
    int64_t rows = max64(min64(all / STRIP_SHARE, least * MOST_TIMES), max64(least, LEAST_ROWS));
    if (all <= 2 * rows) return TP_OK;
    int64_t steps[MOST_ROW_AXES] = {0}, shape[MOST_ROW_AXES + 1];
    choose_strips(c, rows, steps);
    memcpy(shape, c->rows, sizeof c->rows);
    shape[c->rank] = b->shape[b->rank - 1];
    TRY(made(*result = tp_empty(device_of(b), dtype_of(b), c->rank + 1, shape)));
    TRY(tp_eval(b));
    excuse_products(c->device);
    row_strip s = {.chain = c};
    do {
        for (int axis = 0; axis < c->rank; axis++)
            s.count[axis] = min64(steps[axis], c->rows[axis] - s.first[axis]);
        tp_scope scope = tp_scope_open();
        TRY(scope_finish(scope, multiply_strip(&s, b, precision, *result)));
    } while (move_on(&s, steps));
    return TP_OK;
}

// ---- Products ----

// b as a batch with all of the chain's row axes but the last; or NULL if it varies along that one.
static tp_status line_up(const chain *c, tp_array *b, const tp_array *a, tp_array **matrices) {
    TRY(made(b));
    tp_array each = view_of(b), split;
    TRY(insert_axis(&each, b->rank - 2, 1, 0));
    int64_t shape[TP_MAX_RANK];
    memcpy(shape, a->shape, sizeof *shape * (size_t)a->rank);
    shape[a->rank] = b->shape[b->rank - 1];
    tp_array *for_rows = tp_broadcast_to(finish_view(&each), a->rank + 1, shape);
    TRY(made(for_rows));
    split_rows(c, for_rows, a->rank - 1, &split);
    if (split.strides[c->rank - 1]) return TP_OK;
    drop_axis(&split, c->rank - 1);
    return made(*matrices = finish_view(&split));
}

static tp_status multiply_found(tp_array *a, tp_array *b, tp_dtype dtype, tp_precision precision,
                                tp_array **result) {
    chain *c;
    tp_array *matrices = NULL;
    TRY(find_chain(a, (size_t)least_strip_bytes(device_of(a)), &c));
    if (c && c->rows[c->rank - 1] >= LEAST_ROWS) TRY(line_up(c, as_dtype(b, dtype), a, &matrices));
    if (!matrices) return TP_OK;
    TRY(attend_to_chain(c, matrices, result));
    if (!*result) return multiply_in_strips(c, matrices, precision, result);
    excuse_products(c->device);
    return TP_OK;
}

// No tape follows the operands, but one may follow what they were copied from.
tp_status multiply_chain(tp_array *a, tp_array *b, tp_dtype dtype, tp_precision precision,
                         int batch_rank, const int64_t *shape, tp_array **result) {
    *result = NULL;
    int64_t k = a->shape[a->rank - 1], n = b->shape[b->rank - 1], rows = a->size / k;
    if (a->size < LEAST_ELEMENTS && treats_small_work_apart()) return TP_OK;
    if (rows != product(batch_rank, shape) * a->shape[a->rank - 2] || a->rank != batch_rank + 2 ||
        n > k / LEAST_GROWTH || b->size + rows * n > a->size / LEAST_GROWTH)
        return TP_OK;
    uint64_t paused = pause_tapes();
    tp_status status = multiply_found(a, b, dtype, precision, result);
    resume_tapes(paused);
    return status;
}
