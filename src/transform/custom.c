// Functions whose derivative the user gives.
//
// The innermost tape of gradients does not see the function's work on its inputs. It gets one entry
// instead, whose rule calls the user's code. Outer tapes see both the function and that code as
// ordinary work, which gives higher derivatives.
#include "transform/taped.h"

#include <stdlib.h>

typedef struct custom_options {
    custom_backward *backward;
    int input_count; // the user's. The function's own outputs follow those
} custom_options;

static tp_status check_result(const tp_array *x, tp_array **result) {
    if (!*result) return TP_OK;
    TRY(check_on("custom_vjp", device_of(x), *result));
    tp_array *g =
        as_dtype_on(device_of(x), *result, (*result)->weak ? dtype_of(x) : dtype_of(*result));
    if (!g) return failure();
    if (!has_shape(g, x->rank, x->shape))
        return FAIL(TP_ERROR_VALUE,
                    "custom_vjp: an input of shape %s cannot have a cotangent of shape %s",
                    shape_text_of(x).chars, shape_text_of(g).chars);
    return made(*result = conjugate(g));
}

// The function's own outputs get the cotangents too, for any followed arrays that it has captured.
static tp_status call_backward(const operation *op, tp_array *const *cotangents,
                               UNUSED uint32_t wanted, tp_array **results) {
    const custom_options *o = op->options;
    tp_array **given = new_handles(op->output_count);
    tp_status status = given ? TP_OK : failure();
    for (int i = 0; i < op->output_count && !status; i++) {
        tp_array *g = results[o->input_count + i] = cotangents[i];
        status = made(given[i] = tp_copy(g ? conjugate(g) : op->outputs[i]));
    }
    if (!status)
        status = o->backward->call(o->backward, op->output_count, given, o->input_count, results);
    for (int i = 0; i < o->input_count && !status; i++)
        status = check_result(op->inputs[i], &results[i]);
    free(given);
    return status;
}

static const rule custom_rule = {.name = "custom_vjp", .pull_back = call_backward};

tape *start_custom(int count, tp_array *const *inputs, tp_array **copies) {
    tape *t = innermost_tape(TAPE_GRADIENT, count, inputs);
    if (!t) return FAIL_NULL(TP_ERROR_VALUE, "custom_vjp: the derivative has been taken already");
    // A batch within that tape would play the function's work again, with no word of the rule.
    loop_in_batches_within(t, count, inputs);
    for (int i = 0; i < count; i++) {
        copies[i] = tp_read_only(copy_hidden_from(t, inputs[i]));
        if (copies[i]) continue;
        tp_release(t);
        return NULL;
    }
    return t;
}

tp_status finish_custom(tape *t, custom_backward *backward, int input_count,
                        tp_array *const *inputs, int output_count, tp_array *const *outputs,
                        tp_array **results) {
    for (int i = 0; i < output_count; i++)
        TRY(made(results[i] = outputs[i] ? copy_hidden_from(t, outputs[i]) : NULL));
    tp_array **both = new_handles(input_count + output_count);
    if (!both) return failure();
    memcpy(both, inputs, sizeof(void *) * (size_t)input_count);
    memcpy(both + input_count, outputs, sizeof(void *) * (size_t)output_count);
    action a = {.kind = ENTRY_RULE,
                .rule = &custom_rule,
                .options = &(custom_options){backward, input_count},
                .options_size = sizeof(custom_options),
                .owner = backward,
                .input_count = input_count + output_count,
                .output_count = output_count};
    tp_status status = note_on(t, &a, both, results);
    free(both);
    return status;
}
