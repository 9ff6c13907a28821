// Calls of tile kernels under `vmap`. A tape keeps the kernel, and all of the arguments that are no
// tensors, with the consts as they were chosen. The call is then made again for the whole batch.
#include "ops/call/call.h"

// Only a loop shows each example's prints once, and in order.
static bool may_print(const routine *r) {
    for (const char *at = r->file->source.text; (at = strstr(at, "print"));) {
        at += strlen("print");
        if (at[strspn(at, " \t\r\n")] == '(') return true;
    }
    return false;
}

static tp_arg argument_for(const binding *b, int index, const tp_arg *given) {
    const symbol *s = &b->kernel->symbols[index];
    if (s->info.kind == TP_PARAM_CONST) return const_argument(b, index);
    if (s->info.kind == TP_PARAM_TYPE) return tp_arg_dtype(NULL, (tp_dtype)b->statics[s->slot]);
    if (!given || is_tensor(s)) return (tp_arg){0};
    return (tp_arg){.kind = given->kind, .as = given->as};
}

tp_status note_tile_call(tp_kernel *kernel, const binding *b, const tp_arg *const *by_symbol,
                         const touched *t) {
    const routine *r = b->kernel;
    tp_arg args[MAX_SYMBOLS];
    tp_array *inputs[MAX_TENSORS], *outputs[MAX_TENSORS];
    bool needs_loop = may_print(r);
    for (int i = 0; i < r->symbol_count; i++) {
        const symbol *s = &r->symbols[i];
        args[i] = argument_for(b, i, by_symbol[i]);
        if (!is_tensor(s)) continue;
        tp_array *x = t->arrays[s->tensor];
        bool is_absent = !by_symbol[i] && s->info.kind != TP_PARAM_OUT;
        inputs[s->tensor] = by_symbol[i] ? x : NULL;
        outputs[s->tensor] = t->written[s->tensor] && !is_absent ? x : NULL;
        needs_loop |= by_symbol[i] && t->written[s->tensor] && !x->size;
    }
    if (needs_loop) note_effect();
    action call = {.kind = ENTRY_CALL,
                   .options = args,
                   .options_size = sizeof *args * (size_t)r->symbol_count,
                   .owner = kernel,
                   .input_count = t->count,
                   .output_count = t->count};
    return note_call(r->name, &call, inputs, outputs);
}

static tp_status call_on(tp_kernel *kernel, const action *call, tp_array *const *tensors) {
    const routine *r = kernel->routine;
    int kept = (int)(call->options_size / sizeof(tp_arg));
    tp_arg arrays[MAX_TENSORS];
    const tp_arg *by_symbol[MAX_SYMBOLS];
    for (int i = 0; i < r->symbol_count; i++) {
        const symbol *s = &r->symbols[i];
        const tp_arg *arg = i < kept ? (const tp_arg *)call->options + i : NULL;
        if (is_tensor(s) && tensors[s->tensor]) {
            arrays[s->tensor] = tp_arg_array(NULL, tensors[s->tensor]);
            arg = &arrays[s->tensor];
        }
        by_symbol[i] = arg && arg->kind ? arg : NULL;
    }
    return call_again(kernel, by_symbol, NULL, -1);
}

static tp_status call_on_example(const action *call, tp_array *const *tensors, int64_t at) {
    tp_array *examples[MAX_TENSORS] = {NULL};
    for (int i = 0; i < call->input_count; i++)
        if (tensors[i]) TRY(made(examples[i] = tp_select(tensors[i], 0, at)));
    return call_on(call->owner, call, examples);
}

tp_status call_on_batch(const action *call, int64_t batch, tp_array *const *tensors) {
    if (can_be_batched(call->owner)) {
        tp_kernel *kernel = batched_kernel(call->owner);
        return kernel ? call_on(kernel, call, tensors) : failure();
    }
    for (int64_t at = 0; at < batch; at++) {
        tp_scope scope = tp_scope_open();
        TRY(scope_finish(scope, call_on_example(call, tensors, at)));
    }
    return TP_OK;
}
