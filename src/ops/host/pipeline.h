// Work on host arrays whose rows are independent, a band of rows at a time, so that a GPU's
// uploads, kernels and downloads overlap.
#ifndef TP_OPS_HOST_PIPELINE_H
#define TP_OPS_HOST_PIPELINE_H

#include "ops/ops.h"

// result[rows, result_width] = operation(a[rows, width], b), all float32.
typedef struct pipeline {
    tp_device *device;
    tp_array *(*operation)(tp_array *a, tp_array *b);
    int64_t rows, width, result_width;
    const float *a, *b; // b is like a, or NULL
    tp_array *whole_b;  // in its place, for every band
    float *result;
} pipeline;

// Whether it has enough bands to gain. The result must also overlap neither a nor b.
bool pipeline_pays(const pipeline *p);
tp_status run_pipeline(const pipeline *p);

#endif
