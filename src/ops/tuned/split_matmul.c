// Float32 products on tensor cores. kernels/split_matmul.tile explains the method.
#include "ops/call/library.h"
#include "ops/tuned/tuned.h"

enum { SPLIT_TILE = 4096, LONGEST_WHOLE_ROW = 16384, LARGE_SIDE = 128 };
// Rows that run across memory are taken whole only from a matrix that stays in the cache. Their
// short reads then cost less than the two launches that would measure them.
enum { LONGEST_WHOLE_COLUMN = 2048, CACHED_ELEMENTS = 1 << 22, COLUMNS_TOGETHER = 4 };

// Gives the high part, the low part and the facts of x[batch, rows, k].
static tp_status split(tp_array *x, tp_array *parts[3]) {
    if (!x) return failure();
    bool along = x->strides[2] == 1;
    bool whole = along ? x->shape[2] <= LONGEST_WHOLE_ROW
                       : x->shape[2] <= LONGEST_WHOLE_COLUMN && x->size <= CACHED_ELEMENTS;
    int64_t columns = whole ? (int64_t)1 << ceil_log2((uint64_t)x->shape[2]) : 64;
    tp_array *facts = parts[2] = (whole ? tp_empty : tp_zeros)(
        device_of(x), TP_U32, 3, (int64_t[]){x->shape[0], 2, x->shape[1]});
    if (!whole) TRY(LAUNCH(measure, NULL, TENSOR(x), TENSOR(facts)));
    return LAUNCH(split, parts, TENSOR(x), TENSOR(tp_select(facts, 1, 0)),
                  TENSOR(tp_select(facts, 1, 1)), NAMED(WHOLE, whole),
                  NAMED(R, max64(SPLIT_TILE / columns, along ? 1 : COLUMNS_TOGETHER)),
                  NAMED(C, columns));
}

static tp_status multiply(tp_array *a, tp_array *b, tp_array *c) {
    tp_array *x[3], *y[3], *results[2];
    // Large tiles are faster, unless they would leave half of the card idle.
    int64_t tiles =
        c->shape[0] * ceil_div64(c->shape[1], LARGE_SIDE) * ceil_div64(c->shape[2], LARGE_SIDE);
    int64_t side = 2 * tiles > device_of(c)->facts.info.compute_units ? LARGE_SIDE : LARGE_SIDE / 2;
    TRY(split(a, x));
    TRY(split(tp_matrix_transpose(b), y));
    TRY(LAUNCH(multiply, results, TENSOR(x[0]), TENSOR(x[1]), TENSOR(x[2]), TENSOR(y[0]),
               TENSOR(y[1]), TENSOR(y[2]), TENSOR(c), NAMED(B, side)));
    return LAUNCH(repair, NULL, TENSOR(a), TENSOR(b), TENSOR(results[1]), TENSOR(c),
                  NAMED(B, side));
}

// The costs are in cuBLAS's multiply-adds, fitted on an H100: for each element of the padded
// operands, for each of the result, and for the launches. A smaller result would idle the card.
static bool pays(const tp_array *a, const tp_array *c) {
    double m = (double)c->shape[1], n = (double)c->shape[2], k = (double)a->shape[2];
    double padded = (double)ceil_div64(a->shape[2], 64) * 64;
    double saved = m * n * k - 180 * (m + n) * padded - 96 * m * n;
    return (double)c->shape[0] * saved >= 1.5e8 && c->size >= 3 << 17;
}

// The parts take as much memory as the operands. Where that cannot be had, it declines.
tp_status split_matmul(tp_array *a, tp_array *b, tp_array *c, bool *done) {
    if (dtype_of(c) != TP_F32 || device_of(c)->facts.target.cores != CORES_FOR_TEAMS || !pays(a, c))
        return TP_OK;
    tp_scope scope = tp_scope_open();
    tp_status status = scope_finish(scope, multiply(a, b, c));
    *done = !status;
    return status == TP_ERROR_MEMORY ? TP_OK : status;
}
