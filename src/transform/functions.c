// The transforms of a C function: each opens a tape, calls the function, and reads the tape.
#include "transform/taped.h"

#include <stdlib.h>

// One call of a transform. Its scope owns the arrays, until `leave` hands some to the user.
typedef struct call {
    const tp_function *f;
    tp_scope scope;
    tp_array **inputs, **outputs;         // the function's own
    tp_array **for_inputs, **for_outputs; // cotangents, or a batch's results
} call;

static tp_status enter(call *c, const tp_function *f, tp_array *const *inputs) {
    *c = (call){.f = f, .scope = tp_scope_open()};
    if (!f || !f->call || f->input_count < 0 || f->output_count < 0 || (f->input_count && !inputs))
        return FAIL(TP_ERROR_VALUE, "a transform needs a function, its counts and its inputs");
    if (!(c->inputs = new_handles(2 * (f->input_count + f->output_count)))) return failure();
    c->outputs = c->inputs + f->input_count;
    c->for_inputs = c->outputs + f->output_count;
    c->for_outputs = c->for_inputs + f->input_count;
    for (int i = 0; i < f->input_count; i++) TRY(made(inputs[i]));
    return TP_OK;
}

static tp_status run(const tp_function *f, tp_array *const *inputs, tp_array **outputs) {
    memset(outputs, 0, sizeof(void *) * (size_t)f->output_count);
    TRY(f->call(f->context, inputs, outputs));
    for (int i = 0; i < f->output_count; i++) TRY(made(outputs[i]));
    return TP_OK;
}

// Arrays that go to the user, if there is a place for them.
typedef struct gift {
    int count;
    tp_array **from, **to;
} gift;

static tp_status give_out(tp_scope scope, tp_status status, gift first, gift second) {
    const gift gifts[] = {first, second}, *end = gifts + COUNT(gifts);
    for (const gift *g = gifts; g < end; g++)
        for (int i = 0; g->to && i < g->count; i++) g->to[i] = status ? NULL : retain(g->from[i]);
    tp_scope_close(scope);
    for (const gift *g = gifts; g < end && !status; g++)
        for (int i = 0; g->to && i < g->count; i++) g->to[i] = scope_adopt(g->to[i]);
    for (const gift *g = gifts; g < end && !status; g++)
        for (int i = 0; g->to && i < g->count && !status; i++) status = made(g->to[i]);
    for (const gift *g = gifts; g < end && status; g++)
        for (int i = 0; g->to && i < g->count; i++) g->to[i] = NULL; // an outer scope has any
    return status;
}

static tp_status leave(call *c, tp_status status, gift first, gift second) {
    status = give_out(c->scope, status, first, second);
    free(c->inputs);
    return status;
}

static gift of_inputs(const call *c, tp_array **from, tp_array **to) {
    return (gift){c->f ? c->f->input_count : 0, from, to};
}

static gift of_outputs(const call *c, tp_array **from, tp_array **to) {
    return (gift){c->f ? c->f->output_count : 0, from, to};
}

// ---- Derivatives ----

// The tape is for the first `count` outputs.
static tape *run_on_tape(call *c, tp_array *const *inputs, int count) {
    tape *t = start_gradient(c->f->input_count, inputs, c->inputs);
    if (t && !run(c->f, c->inputs, c->outputs) && !finish_gradient(t, count, c->outputs)) return t;
    abandon_tape(t);
    tp_release(t);
    return NULL;
}

static tp_status gradient(call *c, tp_array *const *inputs) {
    if (!c->f->output_count) return FAIL(TP_ERROR_VALUE, "grad needs a function with an output");
    tape *t = run_on_tape(c, inputs, 1);
    tp_status status = t ? check_scalar_output(*c->outputs) : failure();
    tp_array *one = status ? NULL : tp_int(1);
    status = one ? pull_back(t, true, &one, c->for_inputs) : failure();
    tp_release(t);
    return status;
}

tp_status tp_value_and_grad(const tp_function *f, tp_array *const *inputs, tp_array **outputs,
                            tp_array **gradients) {
    call c;
    tp_status status = enter(&c, f, inputs);
    if (!status) status = gradient(&c, inputs);
    return leave(&c, status, of_outputs(&c, c.outputs, outputs),
                 of_inputs(&c, c.for_inputs, gradients));
}

tp_tape *tp_vjp(const tp_function *f, tp_array *const *inputs, tp_array **outputs) {
    call c;
    tape *t = enter(&c, f, inputs) ? NULL : run_on_tape(&c, inputs, f->output_count);
    if (!leave(&c, t ? TP_OK : failure(), of_outputs(&c, c.outputs, outputs), (gift){0})) return t;
    tp_release(t);
    return NULL;
}

tp_status tp_pull_back(const tp_tape *t, tp_array *const *cotangents, tp_array **results) {
    if (!t) return failure();
    if (!cotangents || !results)
        return FAIL(TP_ERROR_VALUE, "pull_back needs cotangents, and a place for its results");
    tp_scope scope = tp_scope_open();
    tp_status status = pull_back((tape *)t, false, cotangents, results);
    return give_out(scope, status, (gift){t->first->action.output_count, results, results},
                    (gift){0});
}

static tp_status tangents_of(call *c, tp_array *const *inputs, tp_array *const *tangents) {
    if (c->f->input_count && !tangents) return FAIL(TP_ERROR_VALUE, "jvp needs tangents");
    for (int i = 0; i < c->f->input_count; i++) TRY(made(tangents[i]));
    tape *t = run_on_tape(c, inputs, c->f->output_count);
    tp_status status = t ? push_forward(t, tangents, c->for_outputs) : failure();
    tp_release(t);
    return status;
}

tp_status tp_jvp(const tp_function *f, tp_array *const *inputs, tp_array *const *tangents,
                 tp_array **outputs, tp_array **output_tangents) {
    call c;
    tp_status status = enter(&c, f, inputs);
    if (!status) status = tangents_of(&c, inputs, tangents);
    return leave(&c, status, of_outputs(&c, c.outputs, outputs),
                 of_outputs(&c, c.for_outputs, output_tangents));
}

// ---- A user's own derivative ----

typedef struct backward_function {
    custom_backward base;
    tp_function f;
    int count;
    tp_array *kept[]; // the inputs and the outputs
} backward_function;

static void destroy_backward(void *handle) {
    backward_function *b = handle;
    for (int i = 0; i < b->count; i++) tp_release(b->kept[i]);
    free(b);
}

static tp_status call_backward(custom_backward *self, int output_count, tp_array *const *cotangents,
                               UNUSED int input_count, tp_array **results) {
    const backward_function *b = (const backward_function *)self;
    tp_array **all = new_handles(b->count + output_count);
    if (!all) return failure();
    memcpy(all, b->kept, sizeof(void *) * (size_t)b->count);
    memcpy(all + b->count, cotangents, sizeof(void *) * (size_t)output_count);
    tp_status status = b->f.call(b->f.context, all, results);
    free(all);
    return status;
}

static tp_status run_custom(call *c, tape *t, const tp_function *backward,
                            tp_array *const *inputs) {
    TRY(run(c->f, c->inputs, c->outputs));
    int count = c->f->input_count + c->f->output_count;
    backward_function *b = object_new(sizeof *b + sizeof(void *) * (size_t)count, destroy_backward);
    if (!b) return failure();
    b->base.call = call_backward;
    b->f = *backward;
    for (; b->count < count; b->count++) b->kept[b->count] = retain(c->inputs[b->count]);
    tp_status status = finish_custom(t, &b->base, c->f->input_count, inputs, c->f->output_count,
                                     c->outputs, c->for_outputs);
    tp_release(b);
    return status;
}

static tp_status custom(call *c, const tp_function *backward, tp_array *const *inputs) {
    const tp_function *f = c->f;
    if (!backward || !backward->call || backward->output_count != f->input_count ||
        backward->input_count != f->input_count + 2 * f->output_count)
        return FAIL(TP_ERROR_VALUE, "custom_vjp: `backward` must take %d arrays and give %d",
                    f->input_count + 2 * f->output_count, f->input_count);
    bool is_plain = true;
    for (int i = 0; i < f->input_count; i++) is_plain &= !is_differentiated(inputs[i]);
    if (is_plain) return run(f, inputs, c->for_outputs);
    tape *t = start_custom(f->input_count, inputs, c->inputs);
    tp_status status = t ? run_custom(c, t, backward, inputs) : failure();
    tp_release(t);
    return status;
}

tp_status tp_custom_vjp(const tp_function *f, const tp_function *backward, tp_array *const *inputs,
                        tp_array **outputs) {
    call c;
    tp_status status = enter(&c, f, inputs);
    if (!status) status = custom(&c, backward, inputs);
    return leave(&c, status, of_outputs(&c, c.for_outputs, outputs), (gift){0});
}

// ---- Batches ----

static tp_status run_example(call *c, tp_array *const *inputs, int64_t at) {
    for (int i = 0; i < c->f->input_count; i++)
        TRY(made(c->inputs[i] = tp_select(inputs[i], 0, at)));
    TRY(run(c->f, c->inputs, c->outputs));
    for (int i = 0; i < c->f->output_count; i++)
        TRY(store_example(c->for_outputs[i], at, c->outputs[i]));
    return TP_OK;
}

static tp_status map(call *c, tp_array *const *inputs) {
    tape *t = start_batch(c->f->input_count, inputs, c->inputs);
    bool needs_loop = false;
    tp_status status = t ? run(c->f, c->inputs, c->outputs) : failure();
    if (!status)
        status = finish_batch(t, c->f->output_count, c->outputs, c->for_outputs, &needs_loop);
    abandon_tape(t);
    tp_release(t);
    for (int64_t at = 1; !status && needs_loop && at < inputs[0]->shape[0]; at++) {
        tp_scope scope = tp_scope_open();
        status = scope_finish(scope, run_example(c, inputs, at));
    }
    return status;
}

tp_status tp_vmap(const tp_function *f, tp_array *const *inputs, tp_array **outputs) {
    call c;
    tp_status status = enter(&c, f, inputs);
    if (!status) status = map(&c, inputs);
    return leave(&c, status, of_outputs(&c, c.for_outputs, outputs), (gift){0});
}
