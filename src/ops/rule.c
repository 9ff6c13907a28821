#include "ops/rule.h"

#include "ops/ops.h"

#include <stdlib.h>

static bool is_whole(const tp_array *x) {
    tp_array all;
    view_all(&all, x->storage);
    return !x->offset && is_row_major(x) && x->size << x->paired == all.size;
}

tp_array *in_own_storage(tp_array *x) {
    if (!x) return NULL;
    return is_whole(x) && !x->read_only && !x->storage->exposed ? x : tp_copy(x);
}

// A saved value or an argument of a transform is a pending copy, which a kernel need not wait for.
static tp_status run_on_originals(const operation *op) {
    tp_array **inputs = allocate(sizeof(void *) * (size_t)op->input_count);
    if (!inputs) return failure();
    tp_status status = TP_OK;
    for (int i = 0; i < op->input_count && !status; i++) {
        inputs[i] = op->inputs[i] ? original_of(op->inputs[i]) : NULL;
        if (op->inputs[i] && !inputs[i]) status = failure();
    }
    operation plain = *op;
    plain.inputs = inputs;
    if (!status) status = op->rule->run(&plain);
    for (int i = 0; i < op->output_count && !status; i++) {
        tp_array *y = op->outputs[i];
        for (int j = 0; y && j < op->input_count; j++)
            if (tp_same_storage(y, inputs[j])) y = tp_copy(y);
        y = in_own_storage(y);
        if (op->outputs[i] && !y) status = failure();
        op->outputs[i] = y;
    }
    free(inputs);
    return status;
}

tp_status run_rule(const operation *op) {
    bool is_followed = false;
    for (int i = 0; i < op->input_count; i++) is_followed |= is_taped(op->inputs[i]);
    if (!is_followed) return op->rule->run(op);
    uint64_t paused = pause_tapes();
    tp_status status = run_on_originals(op);
    resume_tapes(paused);
    action a = {.kind = ENTRY_RULE,
                .rule = op->rule,
                .options = op->options,
                .options_size = op->options_size,
                .input_count = op->input_count,
                .output_count = op->output_count};
    return status ? status : note_action(&a, op->inputs, op->outputs);
}

tp_array *result_of_rule(const rule *r, const void *options, size_t options_size, int count,
                         tp_array *const *inputs) {
    tp_array *result = NULL;
    for (int i = 0; i < count; i++)
        if (!inputs[i]) return failure_null();
    operation op = {r, options, options_size, count, 1, inputs, &result};
    if (run_rule(&op)) return NULL;
    return result ? result : failure_null();
}
