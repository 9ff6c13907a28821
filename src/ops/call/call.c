// Launching users' kernels on arrays. A launch is a write, so pending readers run before it.
#include "ops/call/call.h"

#include "ops/ops.h"

// The arrays that one launch touches.
typedef struct touched {
    tp_device *device;
    tp_array *arrays[MAX_BINDINGS];
    bool written[MAX_BINDINGS];
    int count;
} touched;

static tp_status admit(touched *t, const char *kernel, const tp_array *x, bool written) {
    if (t->device && t->device != device_of(x))
        return FAIL(TP_ERROR_VALUE, "%s: the launch is on %s, but an array is on %s", kernel,
                    t->device->id, device_of(x)->id);
    t->device = device_of(x);
    return written ? check_writable(x) : TP_OK;
}

static tp_status note_launch(const char *kernel, const touched *t) {
    for (int i = 0; open_tape_count && i < t->count; i++)
        if (t->written[i]) TRY(note_opaque(kernel, t->count, t->arrays, t->arrays[i]));
    return TP_OK;
}

static tp_status prepare(const touched *t) {
    for (int i = 0; i < t->count; i++) {
        storage *s = t->arrays[i]->storage;
        TRY(evaluate_surely(s));
        if (t->written[i]) TRY(prepare_write(s));
    }
    return TP_OK;
}

// ---- Tile kernels ----

static tp_status bind_all(binding *b, touched *t, const tp_arg *const *by_symbol) {
    const routine *r = b->kernel;
    for (int i = 0; i < r->symbol_count; i++) {
        const symbol *s = &r->symbols[i];
        if (!is_tensor(s)) continue;
        tp_array *x = t->arrays[s->tensor] =
            by_symbol[i] && by_symbol[i]->kind == TP_ARG_ARRAY ? by_symbol[i]->as.array : NULL;
        t->written[s->tensor] = s->info.kind != TP_PARAM_IN;
        if (!x) continue;
        if (x->paired)
            return FAIL(TP_ERROR_TYPE, "%s: `%s` is complex; pass its real and imaginary parts",
                        r->name, s->info.name);
        TRY(admit(t, r->name, x, t->written[s->tensor]));
        TRY(bind_tensor(b, i, dtype_of(x), x->rank, x->shape));
    }
    t->count = r->tensor_count;
    return bind_values(b, by_symbol);
}

static const char *tensor_name(const routine *r, int tensor) {
    const symbol *s = r->symbols;
    while (s->tensor != tensor) s++;
    return s->info.name;
}

static tp_status separate(const routine *r, touched *t, bool recording) {
    for (int w = 0; w < t->count; w++) {
        for (int other = 0; t->written[w] && other < t->count; other++) {
            if (other == w || !arrays_overlap(t->arrays[w], t->arrays[other])) continue;
            if (t->written[other] || recording)
                return FAIL(TP_ERROR_VALUE, "%s: `%s` and `%s` overlap, and %s", r->name,
                            tensor_name(r, w), tensor_name(r, other),
                            t->written[other] ? "both are written"
                                              : "a recorded launch cannot copy its input");
            t->arrays[other] = tp_copy(t->arrays[other]);
            if (!t->arrays[other]) return failure();
        }
    }
    return TP_OK;
}

static tp_status allocate_outputs(const binding *b, touched *t, bool returned) {
    const routine *r = b->kernel;
    for (const symbol *s = r->symbols; s < r->symbols + r->symbol_count; s++) {
        if (!is_tensor(s) || t->arrays[s->tensor]) continue;
        if (!returned && !s->is_optional)
            return FAIL(TP_ERROR_VALUE, "%s: pass `%s`, or a place for the outputs", r->name,
                        s->info.name);
        t->arrays[s->tensor] =
            tp_empty(t->device, b->dtypes[s->tensor], s->rank, &b->words[s->slot]);
        if (!t->arrays[s->tensor]) return failure();
    }
    return TP_OK;
}

static tp_status choose_consts(const tp_kernel *kernel, binding *b, const touched *t) {
    if (!needs_tuning(b) || recall_tuning(t->device, kernel, b)) return TP_OK;
    guard g;
    TRY(graph_enter(&g, t->device, t->count, t->arrays));
    placement places[MAX_TENSORS] = {{0}};
    tp_status status = TP_OK;
    for (int i = 0; i < t->count && !status; i++) {
        if (!t->arrays[i]) continue;
        status = evaluate(t->arrays[i]->storage);
        places[i] = place_of(t->arrays[i]);
    }
    return graph_leave(&g, status ? status : tune(t->device, kernel, b, places));
}

static tp_status call(const tp_kernel *kernel, const tp_arg *const *by_symbol, touched *t,
                      tp_commands *commands, bool returned) {
    binding b;
    bind_start(&b, kernel->routine);
    TRY(bind_all(&b, t, by_symbol));
    if (!t->device) t->device = commands ? commands_device(commands) : tp_device_open(NULL);
    if (!t->device) return failure();
    TRY(choose_consts(kernel, &b, t));
    TRY(bind_rest(&b));
    TRY(allocate_outputs(&b, t, returned));
    TRY(separate(kernel->routine, t, commands));
    TRY(note_launch(kernel->routine->name, t));
    guard g;
    TRY(graph_enter(&g, t->device, t->count, t->arrays));
    tp_status status = prepare(t);
    placement places[MAX_TENSORS];
    for (int i = 0; i < t->count; i++) places[i] = place_of(t->arrays[i]);
    return graph_leave(&g, status ? status : launch_tile(t->device, commands, kernel, &b, places));
}

static tp_status call_and_record(tp_kernel *kernel, const tp_arg *const *by_symbol, touched *t,
                                 tp_commands *list, int index, bool returned) {
    tp_commands *single = tp_commands_new(commands_device(list));
    tp_status status = single ? call(kernel, by_symbol, t, single, returned) : failure();
    if (!status) status = keep_call(list, index, single, kernel, by_symbol, t->arrays);
    tp_release(single);
    return status;
}

tp_status record_call_again(tp_kernel *kernel, const tp_arg *const *by_symbol, tp_commands *list,
                            int index) {
    touched t = {0};
    tp_scope scope = tp_scope_open();
    tp_status status = call_and_record(kernel, by_symbol, &t, list, index, false);
    tp_scope_close(scope);
    return status;
}

tp_status tp_call(tp_kernel *kernel, const tp_arg *args, int count, tp_array **outputs,
                  const tp_call_options *options) {
    if (!kernel || (options && (check_given(options->device) || check_given(options->commands))))
        return failure();
    const tp_arg *by_symbol[MAX_SYMBOLS];
    tp_commands *list = options ? options->commands : NULL;
    touched t = {.device = options ? options->device : NULL};
    tp_scope scope = tp_scope_open();
    tp_status status = match_arguments(kernel, args, count, by_symbol);
    if (!status)
        status = list ? call_and_record(kernel, by_symbol, &t, list, -1, outputs)
                      : call(kernel, by_symbol, &t, NULL, outputs);
    const routine *r = kernel->routine;
    int returned = 0;
    for (const symbol *s = r->symbols; outputs && s < r->symbols + r->symbol_count; s++)
        if (s->info.kind == TP_PARAM_OUT)
            outputs[returned++] = status ? NULL : retain(t.arrays[s->tensor]);
    tp_scope_close(scope);
    for (int i = 0; i < returned && outputs[i]; i++) {
        outputs[i] = scope_adopt(outputs[i]);
        if (outputs[i]) continue;
        status = failure();
        for (int rest = i + 1; rest < returned; rest++) {
            tp_release(outputs[rest]);
            outputs[rest] = NULL;
        }
    }
    return status;
}

// ---- Native kernels ----

static tp_status gather_arrays(const tp_native_kernel *kernel, const tp_arg *const *args, int count,
                               touched *t, tp_buffer **buffers) {
    for (int i = 0; i < count; i++) {
        buffers[i] = args[i]->kind == TP_ARG_BUFFER ? args[i]->as.buffer : NULL;
        if (buffers[i] && buffers[i]->device != t->device)
            return FAIL(TP_ERROR_VALUE, "the kernel is on %s, but argument %d is on %s",
                        t->device->id, i, buffers[i]->device->id);
        if (args[i]->kind != TP_ARG_ARRAY) continue;
        tp_array *x = t->arrays[t->count] = args[i]->as.array;
        if (!x) return failure();
        if (!is_row_major(x))
            return FAIL(TP_ERROR_TYPE,
                        "argument %d is strided, but a native kernel takes row-major arrays", i);
        TRY(check_array_type(kernel, i, tp_array_dtype(x)));
        t->written[t->count] = kernel->parameters[i].kind == WRITTEN_POINTER;
        TRY(admit(t, kernel->name, x, t->written[t->count++]));
    }
    return TP_OK;
}

static tp_status launch_on_buffers(tp_native_kernel *kernel, const tp_arg *const *args, int count,
                                   const touched *t, const tp_launch_options *options) {
    guard g;
    TRY(graph_enter(&g, t->device, t->count, t->arrays));
    tp_status status = prepare(t);
    tp_arg plain[MAX_BINDINGS];
    for (int i = 0; i < count; i++) {
        const tp_array *x = args[i]->kind == TP_ARG_ARRAY ? args[i]->as.array : NULL;
        plain[i] = x ? tp_arg_buffer(NULL, x->storage->buffer,
                                     x->size ? (size_t)x->offset * tp_dtype_size(dtype_of(x)) : 0)
                     : *args[i];
    }
    return graph_leave(&g, status ? status : launch_native(kernel, plain, count, options));
}

tp_status launch_ordered(tp_native_kernel *kernel, const tp_arg *const *args, int count,
                         const tp_launch_options *options) {
    touched t = {.device = kernel->device};
    tp_buffer *buffers[MAX_BINDINGS];
    TRY(gather_arrays(kernel, args, count, &t, buffers));
    TRY(note_launch(kernel->name, &t));
    TRY(claim_buffers(t.device, buffers, count));
    tp_status status = launch_on_buffers(kernel, args, count, &t, options);
    give_up_buffers(t.device, buffers, count);
    return status;
}

tp_status tp_launch(tp_native_kernel *kernel, const tp_arg *args, int count,
                    const tp_launch_options *options) {
    if (!kernel) return failure();
    if (!options)
        return FAIL(TP_ERROR_VALUE, "a launch needs options that give its threads or groups");
    TRY(check_given(options->commands));
    const tp_arg *ordered[MAX_BINDINGS];
    TRY(order_native_arguments(kernel, args, count, ordered, &count));
    TRY(check_none_missing(kernel, ordered));
    return options->commands ? record_launch(kernel, ordered, count, options, -1)
                             : launch_ordered(kernel, ordered, count, options);
}
