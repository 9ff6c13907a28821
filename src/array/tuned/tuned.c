#include "array/tuned/tuned.h"

#include "array/graph.h"

#include <limits.h>

// docs/performance.md has the measurements that earn each its place.
static const gemm_library *const gemm_libraries[] = {&cublas_gemm, &blas_gemm};

// A BLAS needs one axis to run along memory, and rows that do not overlap.
static bool describe(const tp_array *x, struct gemm_operand *o) {
    bool transposed = x->strides[2] != 1 && x->shape[2] > 1;
    int along = transposed ? 1 : 2, across = 3 - along;
    int64_t row_step = x->shape[across] > 1 ? x->strides[across] : x->shape[along];
    *o = (struct gemm_operand){transposed, (int)row_step, x->strides[0]};
    return (x->strides[along] == 1 || x->shape[along] == 1) && row_step >= x->shape[along] &&
           row_step <= INT_MAX && x->strides[0] >= 0;
}

static tp_array *in_blas_layout(tp_array *x, struct gemm_operand *o) {
    if (describe(x, o)) return x;
    x = tp_copy(x);
    if (x) describe(x, o);
    return x;
}

static tp_status run_gemm(const gemm_library *library, tp_array *a, tp_array *b, tp_array *c,
                          bool tf32) {
    tp_device *device = device_of(c);
    gemm g = {.dtype = dtype_of(c),
              .tf32 = tf32,
              .device = device->index,
              .batch = (int)c->shape[0],
              .m = (int)c->shape[1],
              .n = (int)c->shape[2],
              .k = (int)a->shape[2]};
    tp_array *arrays[] = {in_blas_layout(a, &g.a), in_blas_layout(b, &g.b), c};
    if (!arrays[0] || !arrays[1]) return failure();
    guard held;
    TRY(graph_enter(&held, device, 2, arrays));
    use uses[3];
    tp_status status = TP_OK;
    for (int i = 0; i < 3 && !status; i++) {
        status = evaluate_surely(arrays[i]->storage);
        uses[i] = (use){arrays[i]->storage->buffer,
                        (size_t)arrays[i]->offset * tp_dtype_size(g.dtype), i == 2};
    }
    work w = {
        {.kind = COMMAND_CALL, .call = library->multiply, .scalars = &g, .scalar_size = sizeof g},
        uses,
        3,
        NULL};
    return graph_leave(&held, status ? status : submit_work(device->queue, &w));
}

tp_status tuned_matmul(tp_array *a, tp_array *b, tp_array *c, tp_precision precision, bool *done) {
    if (precision == TP_PRECISION_DEFAULT) TRY(split_matmul(a, b, c, done));
    if (*done) return TP_OK;
    int64_t k = a->shape[2],
            longest = max64(max64(c->shape[0], k), max64(c->shape[1], c->shape[2]));
    for (int i = 0; i < COUNT(gemm_libraries) && longest <= INT_MAX; i++) {
        const gemm_library *library = gemm_libraries[i];
        *done = library->backend == device_of(c)->backend && library->dtypes >> dtype_of(c) & 1 &&
                c->shape[1] * c->shape[2] >= library->least_work / k && library->load();
        if (*done) return run_gemm(library, a, b, c, precision == TP_PRECISION_TF32);
    }
    return TP_OK;
}
