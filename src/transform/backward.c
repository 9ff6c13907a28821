// Reverse-mode differentiation: a walk back along a tape, which turns the cotangents of each
// entry's outputs into those of its inputs. It does so by ordinary operations, so the result fuses
// as any other work does, and an outer tape can differentiate it again.
//
// The library's complex cotangents are dL/dx + i dL/dy, which lets it treat a complex array as its
// reals. JAX's are the conjugates of those, so they are turned on the way in and out.
#include "transform/taped.h"

#include <stdlib.h>

typedef struct walk {
    const tape *tape;
    cotangent *cotangents; // by value
} walk;

static tp_status add_to(walk *w, const taped_view *v, tp_array *reals) {
    if (!is_followed(v)) return TP_OK;
    return add_cotangent(&w->cotangents[v->value], &w->tape->values[v->value], v, reals);
}

static bool has_cotangent(const walk *w, const taped_view *v) {
    return is_followed(v) && w->cotangents[v->value].sum;
}

static tp_array *take_from(walk *w, const taped_view *v) {
    return take_cotangent(&w->cotangents[v->value], &w->tape->values[v->value], v);
}

// The reals of the cotangent of an array that may be real where g is complex, or the reverse.
static tp_array *reals_for(const taped_view *v, tp_array *g) {
    if (!g) return NULL;
    if (!v->paired) return tp_real(g);
    return as_reals(as_dtype(g, complex_of_dtype(v->dtype)));
}

// ---- What is saved ----

static bool saves(const action *a, uint32_t followed, bool is_output, int index) {
    if (a->kind == ENTRY_RULE)
        return index < 32 &&
               (is_output ? a->rule->saved_outputs : a->rule->saved_inputs) >> index & 1;
    if (a->kind != ENTRY_NODE) return false;
    uint32_t needs = 0;
    if (a->node == NODE_GATHER) needs = FIRST;
    if (a->node == NODE_REDUCE && a->fn != FN_add) needs = FIRST | RESULT;
    for (int i = 0; i < a->input_count; i++)
        if (followed >> i & 1) needs |= needs_of_derivative(a, i);
    return needs & (is_output ? RESULT : 1u << index);
}

// ---- Nodes ----

// Whether a window's two parts are the end and the start of one view.
static bool is_roll(const tape_entry *e) {
    const taped_view *end = &e->inputs[0], *start = &e->inputs[1];
    int axis = e->action.axis;
    return e->action.input_count == 2 && end->value == start->value &&
           end->offset == start->offset + start->shape[axis] * start->strides[axis] &&
           !memcmp(end->strides, start->strides, sizeof *end->strides * (size_t)end->rank);
}

static tp_status through_window(walk *w, const tape_entry *e, tp_array *g) {
    int axis = e->action.axis;
    if (is_roll(e)) {
        int64_t shape[TP_MAX_RANK];
        taped_view whole = e->inputs[1];
        whole.shape = memcpy(shape, e->outputs->shape, sizeof *shape * (size_t)whole.rank);
        return add_to(w, &whole, tp_roll(g, -e->inputs->shape[axis], axis));
    }
    int64_t start = 0;
    for (const taped_view *v = e->inputs; v < e->outputs; start += v++->shape[axis])
        TRY(add_to(w, v, tp_slice(g, axis, start, start + v->shape[axis], 1)));
    return TP_OK;
}

static tp_array *with_reduced_axes(const tape_entry *e, tp_array *x) {
    while (x && x->rank < e->inputs->rank) x = tp_expand_dims(x, -1);
    return x;
}

// Elements that tie for a maximum or a minimum share its cotangent.
static tp_status through_reduction(walk *w, const tape_entry *e, tp_array *g) {
    const taped_view *v = e->inputs;
    g = with_reduced_axes(e, g);
    if (e->action.fn == FN_add) return add_to(w, v, g);
    if (e->action.fn != FN_maximum && e->action.fn != FN_minimum)
        return FAIL(TP_ERROR_TYPE, "%s.reduce has no derivative", functions[e->action.fn].name);
    int axes[TP_MAX_RANK], count = v->rank - e->outputs->rank;
    for (int i = 0; i < count; i++) axes[i] = -1 - i;
    tp_array *x = saved_reals(v), *best = with_reduced_axes(e, saved_reals(e->outputs));
    tp_array *wins = tp_logical_or(tp_equal(x, best), tp_isnan(x));
    tp_reduce_options ties = {
        .axes = axes, .count = count, .keepdims = true, .dtype = dtype_wide(v->dtype)};
    return add_to(w, v, tp_where(wins, tp_divide(g, tp_sum(wins, &ties)), tp_int(0)));
}

static tp_status through_node(walk *w, const tape_entry *e) {
    tp_array *g = take_from(w, e->outputs);
    if (!g) return failure();
    if (e->action.node == NODE_WINDOW) return through_window(w, e, g);
    if (e->action.node == NODE_REDUCE) return through_reduction(w, e, g);
    if (e->action.node == NODE_GATHER) {
        int table = e->inputs[1].value;
        return add_cotangent_at(&w->cotangents[table], &w->tape->values[table],
                                saved_reals(e->inputs), g);
    }
    for (int i = 0; i < e->action.input_count; i++) {
        tp_array *term = NULL;
        if (is_followed(&e->inputs[i])) TRY(pull_back_elementwise(e, i, g, &term));
        if (term) TRY(add_to(w, &e->inputs[i], term));
    }
    return TP_OK;
}

// ---- Rules ----

// `arrays` has room for the inputs and the outputs, and then for the cotangents of each.
static tp_status through_rule_with(walk *w, const tape_entry *e, tp_array **arrays) {
    const action *a = &e->action;
    int count = a->input_count + a->output_count;
    tp_array **results = arrays + count, **cotangents = results + a->input_count;
    uint32_t wanted = 0;
    for (int i = 0; i < count; i++) {
        const taped_view *v = &e->inputs[i];
        if (v->device)
            TRY(made(arrays[i] = as_viewed(v, v->saved ? saved_reals(v) : zeros_for(v))));
        if (i < min64(a->input_count, 32)) wanted |= (uint32_t)is_followed(v) << i;
    }
    for (int i = 0; i < a->output_count; i++) {
        const taped_view *v = &e->outputs[i];
        if (has_cotangent(w, v)) TRY(made(cotangents[i] = as_viewed(v, take_from(w, v))));
    }
    operation op = {a->rule,         a->options, a->options_size,        a->input_count,
                    a->output_count, arrays,     arrays + a->input_count};
    TRY(a->rule->pull_back(&op, cotangents, wanted, results));
    for (int i = 0; i < a->input_count; i++)
        if (results[i] && is_followed(&e->inputs[i]))
            TRY(add_to(w, &e->inputs[i], reals_for(&e->inputs[i], results[i])));
    return TP_OK;
}

static tp_status through_rule(walk *w, const tape_entry *e) {
    if (!e->action.rule->pull_back)
        return FAIL(TP_ERROR_TYPE, "%s has no derivative", e->action.rule->name);
    tp_array **arrays = new_handles(2 * (e->action.input_count + e->action.output_count));
    tp_status status = arrays ? through_rule_with(w, e, arrays) : failure();
    free(arrays);
    return status;
}

// ---- The walk ----

static tp_status through_entry(walk *w, const tape_entry *e) {
    bool matters = false;
    for (int i = 0; i < e->action.output_count; i++) matters |= has_cotangent(w, &e->outputs[i]);
    if (!matters) return TP_OK;
    switch (e->action.kind) {
    case ENTRY_NODE: return through_node(w, e);
    case ENTRY_RULE: return through_rule(w, e);
    case ENTRY_OPAQUE:
        return FAIL(TP_ERROR_TYPE,
                    "the kernel `%s` has no derivative; give its caller one with custom_vjp, or "
                    "pass its inputs through stop_gradient",
                    (const char *)e->action.options);
    default: { // what was there before a write has no effect, and before a start it was a constant
        tp_array *g = take_from(w, e->outputs);
        return g ? add_to(w, e->inputs, g) : failure();
    }
    }
}

static tp_status check_like(const char *array, const char *change, const taped_view *v,
                            const tp_array *g) {
    int rank = v->rank - v->paired;
    TRY(check_on(change, v->device, g));
    if (!has_shape(g, rank, v->shape))
        return FAIL(TP_ERROR_VALUE, "%s of shape %s cannot have a %s of shape %s", array,
                    describe_shape(rank, v->shape).chars, change, shape_text_of(g).chars);
    if (g->paired && !v->paired)
        return FAIL(TP_ERROR_TYPE, "%s that is real cannot have a complex %s", array, change);
    return TP_OK;
}

static tp_status seed(walk *w, const taped_view *v, tp_array *g) {
    if (!g || !is_float(v->dtype)) return TP_OK;
    TRY(check_like("an output", "cotangent", v, g));
    g = as_dtype_on(v->device, g, v->paired ? complex_of_dtype(v->dtype) : v->dtype);
    return add_to(w, v, as_reals(conjugate(g)));
}

static tp_array *result_for(walk *w, const taped_view *v) {
    tp_scope scope = tp_scope_open();
    tp_array *g = as_viewed(v, has_cotangent(w, v) ? take_from(w, v) : zeros_for(v));
    return unshared(scope_return(scope, conjugate(g)));
}

static tp_status walk_back(walk *w, tape *spent, tp_array *const *cotangents, tp_array **results) {
    const tape_entry *first = w->tape->first, *e = w->tape->last;
    for (int i = 0; i < e->action.input_count; i++) {
        tp_scope scope = tp_scope_open();
        TRY(scope_finish(scope, seed(w, &e->inputs[i], cotangents[i])));
    }
    while (e != first) {
        tp_scope scope = tp_scope_open();
        TRY(scope_finish(scope, through_entry(w, e)));
        e = e->earlier;
        if (spent) drop_last_entry(spent);
    }
    for (int i = 0; i < first->action.output_count; i++)
        TRY(made(results[i] = result_for(w, &first->outputs[i])));
    return TP_OK;
}

tp_status pull_back(tape *t, bool is_last, tp_array *const *cotangents, tp_array **results) {
    walk w = {t, allocate_zeroed(sizeof(cotangent) * ((size_t)t->value_count + 1))};
    if (!w.cotangents) return failure();
    tp_status status = walk_back(&w, is_last ? t : NULL, cotangents, results);
    for (int i = 0; i < t->value_count; i++) clear_cotangent(&w.cotangents[i]);
    free(w.cotangents);
    return status;
}

// ---- The tape ----

tape *start_gradient(int count, tp_array *const *inputs, tp_array **copies) {
    for (int i = 0; i < count; i++) {
        if (!inputs[i]) return failure_null();
        if (inputs[i]->weak)
            return FAIL_NULL(TP_ERROR_TYPE, "a derivative is with respect to arrays, not numbers");
        if (!is_inexact(dtype_of(inputs[i])))
            return FAIL_NULL(TP_ERROR_TYPE,
                             "a derivative is with respect to floats or complex numbers, not an "
                             "array of %s and shape %s",
                             tp_dtype_name(dtype_of(inputs[i])), shape_text_of(inputs[i]).chars);
    }
    return open_tape(TAPE_GRADIENT, saves, count, inputs, inputs, copies);
}

tp_status finish_gradient(tape *t, int count, tp_array *const *outputs) {
    TRY(close_tape(t, count, outputs));
    return write_arguments_back(t);
}

// `arrays` has room for two cotangents of each output, and one of each input.
static tp_status transpose(tape *t, tp_array **arrays, tp_array *const *tangents,
                           tp_array **results) {
    int count = t->last->action.input_count, input_count = t->first->action.output_count;
    tp_array **followed = arrays + count, **pulled = followed + count;
    for (int i = 0; i < count; i++) {
        const taped_view *v = &t->last->inputs[i];
        tp_dtype dtype = is_float(v->dtype) ? v->dtype : TP_F32;
        TRY(made(arrays[i] = as_viewed(v, tp_ones(v->device, dtype, v->rank, v->shape))));
    }
    tape *linear = start_gradient(count, arrays, followed);
    tp_status status = linear ? pull_back(t, true, followed, pulled) : failure();
    if (!status) status = finish_gradient(linear, input_count, pulled);
    if (!status) status = pull_back(linear, true, tangents, results);
    tp_release(linear);
    return status;
}

// The walk back is linear in its cotangents, so its own walk back is the Jacobian's product. The
// values that it is first given do not matter, and little of that work ever runs.
tp_status push_forward(tape *t, tp_array *const *tangents, tp_array **results) {
    for (int i = 0; i < t->first->action.output_count; i++)
        TRY(check_like("an input", "tangent", &t->first->outputs[i], tangents[i]));
    tp_array **arrays =
        new_handles(2 * t->last->action.input_count + t->first->action.output_count);
    tp_status status = arrays ? transpose(t, arrays, tangents, results) : failure();
    free(arrays);
    return status;
}

tp_status check_scalar_output(const tp_array *x) {
    if (!x) return failure();
    if (!x->rank && is_float(dtype_of(x))) return TP_OK;
    return FAIL(TP_ERROR_TYPE,
                "grad needs a function that gives one real number, but it gave an array of %s and "
                "shape %s; sum it, or use vjp",
                tp_dtype_name(dtype_of(x)), shape_text_of(x).chars);
}

tp_array *tp_stop_gradient(tp_array *x) {
    if (!x || x->weak) return itself(x);
    return copy_without_gradient(x);
}
