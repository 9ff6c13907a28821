// The functions of nn.h, a row each.
#include "rows.h"

// An option's entry for each axis of space. Those that are not given are 0.
static int64_t entry(const argument *sizes, int axis) {
    return axis < sizes->count ? sizes->wide.at[axis] : 0;
}

#define EACH_AXIS(n) \
    { entry(a.at + (n), 0), entry(a.at + (n), 1), entry(a.at + (n), 2) }
#define CONV_OPTIONS \
    &(tp_conv_options) { EACH_AXIS(2), EACH_AXIS(3), EACH_AXIS(4), .groups = LONG(5) }
#define POOL_ARGUMENTS \
    X(0), (int64_t[])EACH_AXIS(1), &(tp_pool_options) { EACH_AXIS(2), .padding = EACH_AXIS(3) }
#define ATTENTION_OPTIONS \
    &(tp_attention_options) { .causal = LONG(3), .mask = X(4), .scale = REAL(5), .length = X(6) }
#define ROPE_OPTIONS \
    &(tp_rope_options) { .positions = X(1), .base = REAL(2), .interleaved = LONG(3) }
#define NORM_ARGUMENTS \
    X(0), REAL(3), &(tp_norm_options) { .weight = X(1), .bias = X(2) }

// Its fields, from argument n on.
#define QUANTIZED(n)                                                                     \
    &(tp_quantized) {                                                                    \
        X(n), X((n) + 1), X((n) + 2), LONG((n) + 3), LONG((n) + 4), .bits = INT((n) + 5) \
    }

static tp_status tp_quantize_to_parts(tp_array *w, int bits, int64_t group, tp_array **parts) {
    tp_quantized q;
    tp_status status = tp_quantize(w, bits, group, &q);
    parts[0] = q.codes;
    parts[1] = q.scales;
    parts[2] = q.offsets;
    return status;
}

// clang-format off
#define FUNCTIONS(ROW)                                                                             \
    ROW(conv, VALUE, "aaSSSl", X(0), X(1), CONV_OPTIONS)                                           \
    ROW(max_pool, VALUE, "aSSS", POOL_ARGUMENTS)                                                   \
    ROW(avg_pool, VALUE, "aSSS", POOL_ARGUMENTS)                                                   \
    ROW(attention, VALUE, "aaap?d?", X(0), X(1), X(2), ATTENTION_OPTIONS)                          \
    ROW(rope, VALUE, "a?dp", X(0), ROPE_OPTIONS)                                                   \
    ROW(top_k, SEVERAL, "ali", X(0), LONG(1), INT(2), OUT(0), OUT(1))                              \
    ROW(layer_norm, VALUE, "a??d", NORM_ARGUMENTS)                                                 \
    ROW(rms_norm, VALUE, "a??d", NORM_ARGUMENTS)                                                   \
    ROW(cross_entropy, VALUE, "aai", X(0), X(1), (tp_loss_reduction)INT(2))                        \
    ROW(quantize_to_parts, SEVERAL, "ail", X(0), INT(1), LONG(2), OUT(0))                          \
    ROW(dequantize, ARRAY, "xxxllii", QUANTIZED(0), DTYPE(6))                                      \
    ROW(quantized_matmul, VALUE, "axxxlli", X(0), QUANTIZED(1))                                    \
    ROW(relu, VALUE, "a", X(0))                                                                    \
    ROW(sigmoid, VALUE, "a", X(0))                                                                 \
    ROW(silu, VALUE, "a", X(0))                                                                    \
    ROW(gelu, VALUE, "a", X(0))                                                                    \
    ROW(gelu_tanh, VALUE, "a", X(0))
// clang-format on

FUNCTIONS(DEFINE)

PyMethodDef nn_functions[] = {FUNCTIONS(LISTED){NULL, NULL, 0, NULL}};
