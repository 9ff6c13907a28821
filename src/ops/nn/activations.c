// Activations. Each is a rule over plain operations, so it fuses, and yet its gradient keeps only
// one array, of the input's own type.
#include "ops/nn/nn.h"

#include <tinplate/special.h>

static const double ROOT_OF_HALF = 0.7071067811865476, NORMAL_PEAK = 0.3989422804014327;
// The fit for GELU is x * sigmoid(x * (LINEAR + CUBIC * x^2)).
static const double LINEAR = 1.5957691216057308, CUBIC = 1.5957691216057308 * 0.044715;

static tp_array *one_plus(tp_array *x) { return tp_add(x, tp_int(1)); }
static tp_array *logistic_slope(tp_array *y) { return tp_multiply(y, tp_subtract(tp_int(1), y)); }

// The work on 16-bit floats is in float32. They keep too few of its digits to show the difference.
static tp_array *logistic(tp_array *x, bool is_for_halves) {
    if (is_for_halves) return apply(FN_fast_sigmoid, x, NULL);
    return tp_reciprocal(one_plus(tp_exp(tp_negative(x))));
}

static tp_array *normal_below(tp_array *x, UNUSED bool is_for_halves) {
    return scaled(one_plus(tp_erf(scaled(x, ROOT_OF_HALF))), 0.5);
}

static tp_array *fitted_below(tp_array *x, bool is_for_halves) {
    tp_array *inner = tp_add(scaled(tp_square(x), CUBIC), tp_float(LINEAR));
    return logistic(tp_multiply(x, inner), is_for_halves);
}

// ---- Those that are x times a gate. These give the slope of the gate. ----

static tp_array *silu_slope(UNUSED tp_array *x, tp_array *gate) { return logistic_slope(gate); }

static tp_array *gelu_slope(tp_array *x, UNUSED tp_array *gate) {
    return scaled(tp_exp(scaled(tp_square(x), -0.5)), NORMAL_PEAK);
}

static tp_array *fitted_slope(tp_array *x, tp_array *gate) {
    tp_array *inner = tp_add(scaled(tp_square(x), 3 * CUBIC), tp_float(LINEAR));
    return tp_multiply(logistic_slope(gate), inner);
}

typedef struct gated {
    rule rule; // first, so that an operation's rule leads here
    tp_array *(*gate)(tp_array *x, bool is_for_halves);
    tp_array *(*slope)(tp_array *x, tp_array *gate);
} gated;

static tp_array *gate_of(const operation *op, tp_array *x) {
    return ((const gated *)op->rule)->gate(x, is_half(dtype_of(op->inputs[0])));
}

static tp_status run_gated(const operation *op) {
    tp_array *x = widened(op->inputs[0]), *gate = gate_of(op, x);
    op->outputs[0] = as_dtype(tp_multiply(x, gate), dtype_of(op->inputs[0]));
    return made(op->outputs[0]);
}

static tp_status pull_back_gated(const operation *op, tp_array *const *cotangents,
                                 UNUSED uint32_t wanted, tp_array **results) {
    if (!cotangents[0]) return TP_OK;
    tp_array *x = widened(op->inputs[0]), *gate = gate_of(op, x);
    tp_array *slope = tp_add(gate, tp_multiply(x, ((const gated *)op->rule)->slope(x, gate)));
    results[0] = as_dtype(tp_multiply(cotangents[0], slope), dtype_of(op->inputs[0]));
    return made(results[0]);
}

// ---- ReLU. Its gradient keeps the output, as the next layer's does. ----

static tp_status run_relu(const operation *op) {
    op->outputs[0] = tp_maximum(op->inputs[0], tp_int(0));
    return made(op->outputs[0]);
}

static tp_status pull_back_relu(const operation *op, tp_array *const *cotangents,
                                UNUSED uint32_t wanted, tp_array **results) {
    if (!cotangents[0]) return TP_OK;
    results[0] = tp_where(tp_less_equal(op->outputs[0], tp_int(0)), tp_int(0), cotangents[0]);
    return made(results[0]);
}

static tp_array *activate(const rule *how, tp_array *x) {
    return cast_to_floats(how->name, 1, &x) ? NULL : result_of_rule(how, NULL, 0, 1, &x);
}

tp_array *tp_relu(tp_array *x) {
    static const rule relu = {"relu", run_relu, pull_back_relu, .saved_outputs = 1,
                              .takes_batch = true};
    RETURN_SCOPED(activate(&relu, x));
}

#define DEFINE_GATED(name, gate, slope)                                                  \
    tp_array *tp_##name(tp_array *x) {                                                   \
        static const gated how = {                                                       \
            {#name, run_gated, pull_back_gated, .saved_inputs = 1, .takes_batch = true}, \
            gate,                                                                        \
            slope};                                                                      \
        RETURN_SCOPED(activate(&how.rule, x));                                           \
    }
DEFINE_GATED(silu, logistic, silu_slope)
DEFINE_GATED(gelu, normal_below, gelu_slope)
DEFINE_GATED(gelu_tanh, fitted_below, fitted_slope)

tp_array *tp_sigmoid(tp_array *x) { return tp_expit(x); }
