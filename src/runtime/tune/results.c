// Holding a trial's results against the defaults'. Another size of tile adds in another order, so
// floats need only be near.
#include "runtime/tune/tune.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void free_results(results *r) {
    for (int i = 0; r && i < MAX_TENSORS; i++) free(r->bytes[i]);
    free(r);
}

results *read_results(tp_buffer *const *buffers, const tp_dtype *dtypes, int count) {
    results *r = allocate_zeroed(sizeof *r);
    for (int i = 0; r && i < count; i++) {
        if (!buffers[i] || !buffers[i]->size) continue;
        r->dtypes[i] = dtypes[i];
        r->sizes[i] = buffers[i]->size;
        r->bytes[i] = allocate(r->sizes[i]);
        if (r->bytes[i] && !download(buffers[i], 0, r->bytes[i], r->sizes[i])) continue;
        free_results(r);
        return NULL;
    }
    return r;
}

static size_t count_elements(const results *r, int tensor) {
    return r->sizes[tensor] / (size_t)dtype_bytes(r->dtypes[tensor]);
}

static double element(const results *r, int tensor, size_t at) {
    size_t size = (size_t)dtype_bytes(r->dtypes[tensor]);
    uint64_t bits = 0;
    memcpy(&bits, r->bytes[tensor] + at * size, size);
    bits = cast_bits(TP_F64, r->dtypes[tensor], bits);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

bool are_blank(const results *r) {
    for (int tensor = 0; tensor < MAX_TENSORS; tensor++)
        for (size_t at = 0; at < count_elements(r, tensor); at++)
            if (fabs(element(r, tensor, at)) > 0) return false;
    return true;
}

// A sum's error goes with the size of its terms, for which a typical element stands in. That is a
// geometric mean, since a few huge elements must not excuse all of the others.
static double typical_size(const results *r, int tensor) {
    enum { SAMPLES = 4096 };
    size_t count = count_elements(r, tensor);
    double logs = 0, taken = 0;
    for (size_t at = 0; at < count; at += count / SAMPLES | 1) {
        double size = fabs(element(r, tensor, at));
        if (!(size > 0) || isinf(size)) continue;
        logs += log(size);
        taken++;
    }
    return taken > 0 ? exp(logs / taken) : 0;
}

static bool are_near(const results *expected, const results *got, int tensor) {
    static const double tolerances[DTYPE_COUNT] = {
        [TP_F8E4M3] = 0x1p-3, [TP_F8E5M2] = 0x1p-2, [TP_F16] = 0x1p-7,
        [TP_BF16] = 0x1p-4,   [TP_F32] = 0x1p-11,   [TP_F64] = 0x1p-26};
    double typical = typical_size(expected, tensor);
    double tolerance = tolerances[expected->dtypes[tensor]];
    for (size_t at = 0; at < count_elements(expected, tensor); at++) {
        double a = element(expected, tensor, at), b = element(got, tensor, at);
        if (a == b || (isnan(a) && isnan(b))) continue;
        if (isinf(a) || !(fabs(a - b) <= tolerance * (fabs(a) + typical))) return false;
    }
    return true;
}

int find_difference(const results *expected, const results *got) {
    for (int tensor = 0; tensor < MAX_TENSORS; tensor++) {
        size_t size = expected->sizes[tensor];
        if (size != got->sizes[tensor]) return tensor;
        if (!size || !memcmp(expected->bytes[tensor], got->bytes[tensor], size)) continue;
        if (!is_float(expected->dtypes[tensor]) || !are_near(expected, got, tensor)) return tensor;
    }
    return -1;
}
