// Layer and RMS norms. Forwards and backwards they are plain operations, which fuse into a pass
// over each row. As a rule, the gradient keeps only x and two numbers for each row.
//
// With `unit` for the normalised row, and g for the cotangent times the weight:
//
//     dx = factor * (g - mean(g) - unit * mean(g * unit))
//
// An RMS norm has no centre, and so no mean(g).
#include "ops/nn/nn.h"

enum { INPUT, WEIGHT, BIAS, INPUTS };
// The last is only a layer norm's.
enum { RESULT, FACTOR, CENTRE, OUTPUTS };
enum { WORTH_STORING = 1 << 20 };

static tp_array *row_mean(tp_array *x) { return tp_mean(x, TP_KEEP_AXIS(-1)); }

static bool is_centred(const operation *op) { return op->output_count > CENTRE; }

static tp_status run_norm(const operation *op) {
    const double *epsilon = op->options;
    tp_array *x = widened(op->inputs[INPUT]), *weight = op->inputs[WEIGHT],
             *bias = op->inputs[BIAS];
    if (is_centred(op)) {
        op->outputs[CENTRE] = row_mean(x);
        x = tp_subtract(x, op->outputs[CENTRE]);
    }
    op->outputs[FACTOR] =
        tp_reciprocal(tp_sqrt(tp_add(row_mean(tp_square(x)), tp_float(*epsilon))));
    tp_array *y = tp_multiply(x, op->outputs[FACTOR]);
    if (weight) y = tp_multiply(y, weight);
    if (bias) y = tp_add(y, bias);
    op->outputs[RESULT] = as_dtype(y, dtype_of(op->inputs[INPUT]));
    return made(op->outputs[RESULT]);
}

// Each gradient makes its own, since kernels that shared one would store it.
static tp_array *unit_rows(const operation *op) {
    tp_array *x = widened(op->inputs[INPUT]);
    return tp_multiply(is_centred(op) ? tp_subtract(x, op->outputs[CENTRE]) : x,
                       op->outputs[FACTOR]);
}

// The factor and the centre have cotangents only in a second derivative.
static tp_array *input_gradient(const operation *op, tp_array *const *cotangents) {
    tp_array *x = op->inputs[INPUT], *factor = op->outputs[FACTOR], *unit = unit_rows(op);
    double share = 1 / (double)x->shape[x->rank - 1];
    tp_array *g = cotangents[RESULT] ? widened(cotangents[RESULT])
                                     : tp_zeros(device_of(x), dtype_of(factor), x->rank, x->shape);
    if (op->inputs[WEIGHT]) g = tp_multiply(g, op->inputs[WEIGHT]);
    tp_array *along = row_mean(tp_multiply(g, unit));
    if (cotangents[FACTOR])
        along = tp_add(along, scaled(tp_multiply(cotangents[FACTOR], factor), share));
    if (is_centred(op)) g = tp_subtract(g, row_mean(g));
    tp_array *dx = tp_multiply(tp_subtract(g, tp_multiply(unit, along)), factor);
    if (is_centred(op) && cotangents[CENTRE]) dx = tp_add(dx, scaled(cotangents[CENTRE], share));
    return as_dtype(dx, dtype_of(x));
}

static tp_status pull_back_norm(const operation *op, tp_array *const *cotangents, uint32_t wanted,
                                tp_array **results) {
    tp_array *dy = cotangents[RESULT];
    if (is_wanted(wanted, INPUT)) {
        tp_scope scope = tp_scope_open();
        TRY(made(results[INPUT] = scope_return(scope, input_gradient(op, cotangents))));
        // A residual stream's cotangent is a running sum of these. If they were left pending, each
        // kernel that reads the sum would compute the latest few again.
        if (results[INPUT]->size >= WORTH_STORING) TRY(tp_eval(results[INPUT]));
    }
    for (int i = WEIGHT; dy && i <= BIAS; i++) {
        if (!is_wanted(wanted, i)) continue;
        tp_array *terms = i == WEIGHT ? tp_multiply(widened(dy), unit_rows(op)) : widened(dy);
        results[i] = summed_like(terms, op->inputs[i]);
        if (!results[i]) return failure();
    }
    return TP_OK;
}

// Gives a weight or a bias x's rank, and the type in which x is worked on.
static tp_status admit(const char *name, const char *what, const tp_array *x, tp_array **given) {
    TRY(check_given(*given));
    if (!*given) return TP_OK;
    TRY(check_on(name, device_of(x), *given));
    TRY(check_broadcast(name, what, *given, x->rank, x->shape));
    if ((*given)->paired) return FAIL(TP_ERROR_TYPE, "%s does not take complex numbers", name);
    *given = as_dtype_on(device_of(x), *given, dtype_wide(dtype_of(x)));
    while (*given && (*given)->rank < x->rank) *given = tp_expand_dims(*given, 0);
    return made(*given);
}

static tp_array *normalise(const rule *how, int output_count, tp_array *x, double epsilon,
                           const tp_norm_options *options) {
    if (cast_to_floats(how->name, 1, &x)) return NULL;
    if (!x->rank) return FAIL_NULL(TP_ERROR_VALUE, "%s: x has shape (), with no axis", how->name);
    if (!(epsilon >= 0))
        return FAIL_NULL(TP_ERROR_VALUE, "%s: epsilon must not be negative, but is %g", how->name,
                         epsilon);
    tp_array *inputs[INPUTS] = {x, options ? options->weight : NULL,
                                options ? options->bias : NULL};
    if (admit(how->name, "weight", x, &inputs[WEIGHT]) ||
        admit(how->name, "bias", x, &inputs[BIAS]))
        return NULL;
    tp_array *outputs[OUTPUTS] = {0};
    operation op = {how, &epsilon, sizeof epsilon, INPUTS, output_count, inputs, outputs};
    return run_rule(&op) ? NULL : outputs[RESULT];
}

#define NORM_RULE(name)                                                             \
    {                                                                               \
        name, run_norm, pull_back_norm, .saved_inputs = 1 << INPUT | 1 << WEIGHT,   \
                                        .saved_outputs = 1 << FACTOR | 1 << CENTRE, \
                                        .takes_batch = true                         \
    }

tp_array *tp_layer_norm(tp_array *x, double epsilon, const tp_norm_options *options) {
    static const rule how = NORM_RULE("layer_norm");
    RETURN_SCOPED(normalise(&how, OUTPUTS, x, epsilon, options));
}

tp_array *tp_rms_norm(tp_array *x, double epsilon, const tp_norm_options *options) {
    static const rule how = NORM_RULE("rms_norm");
    RETURN_SCOPED(normalise(&how, OUTPUTS - 1, x, epsilon, options));
}
