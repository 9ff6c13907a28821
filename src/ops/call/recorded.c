// A recorded launch keeps its arguments. To change some is to record it again with the rest, so a
// new array may have any shape or strides that the kernel allows.
#include "ops/call/call.h"

#include <stdlib.h>

// The bytes of its values follow the arguments.
typedef struct recipe {
    object object;
    tp_kernel *kernel; // or else the next two
    tp_native_kernel *native;
    tp_launch_options grid;
    int count;
    int exposed; // the arguments, from the first, that have been through expose_arrays
    tp_arg args[];
} recipe;

static void *handle_in(const tp_arg *arg) {
    if (arg->kind == TP_ARG_ARRAY) return arg->as.array;
    return arg->kind == TP_ARG_BUFFER ? arg->as.buffer : NULL;
}

static void destroy(void *handle) {
    recipe *r = handle;
    for (int i = 0; i < r->exposed; i++)
        if (r->args[i].kind == TP_ARG_ARRAY) end_exposure(r->args[i].as.array);
    for (int i = 0; i < r->count; i++) drop_kept(handle_in(&r->args[i]));
    tp_release(r->kernel);
    tp_release(r->native);
    free(r);
}

static recipe *recipe_new(const tp_arg *const *args, int count) {
    size_t size = sizeof(recipe) + sizeof(tp_arg) * (size_t)count, used = size;
    for (int i = 0; i < count; i++)
        if (args[i] && args[i]->kind == TP_ARG_BYTES) size += args[i]->size;
    recipe *r = object_new(size, destroy);
    for (; r && r->count < count; r->count++) {
        if (!args[r->count]) continue;
        tp_arg *arg = &r->args[r->count];
        *arg = *args[r->count];
        arg->name = NULL;
        keep_handle(handle_in(arg));
        if (arg->kind != TP_ARG_BYTES) continue;
        arg->as.bytes = memcpy((char *)r + used, arg->as.bytes, arg->size);
        used += arg->size;
    }
    return r;
}

// A recorded launch may run at any time, so its arrays can change unseen for as long as it exists.
static tp_status expose_arrays(recipe *r) {
    for (; r->exposed < r->count; r->exposed++)
        if (r->args[r->exposed].kind == TP_ARG_ARRAY) TRY(expose(r->args[r->exposed].as.array));
    return TP_OK;
}

static tp_status adopt(tp_commands *list, int index, tp_commands *single, recipe *r) {
    TRY(expose_arrays(r));
    return commands_adopt(list, index, single, r);
}

tp_status keep_call(tp_commands *list, int index, tp_commands *single, tp_kernel *kernel,
                    const tp_arg *const *by_symbol, tp_array *const *tensors) {
    recipe *r = recipe_new(by_symbol, kernel->routine->symbol_count);
    if (!r) return failure();
    r->kernel = retain(kernel);
    for (int i = 0; i < r->count; i++) {
        const symbol *s = &kernel->routine->symbols[i];
        if (is_tensor(s) && !by_symbol[i] && !s->is_optional)
            r->args[i] = tp_arg_array(NULL, keep_handle(tensors[s->tensor]));
    }
    tp_status status = adopt(list, index, single, r);
    tp_release(r);
    return status;
}

tp_status record_launch(tp_native_kernel *kernel, const tp_arg *const *args, int count,
                        const tp_launch_options *options, int index) {
    tp_launch_options alone = *options;
    alone.commands = tp_commands_new(commands_device(options->commands));
    recipe *r = alone.commands && !launch_ordered(kernel, args, count, &alone)
                    ? recipe_new(args, count)
                    : NULL;
    if (r) {
        r->native = retain(kernel);
        r->grid = *options;
    }
    tp_status status = r ? adopt(options->commands, index, alone.commands, r) : failure();
    tp_release(r);
    tp_release(alone.commands);
    return status;
}

static tp_status update(const recipe *r, tp_commands *list, int index, const tp_arg *args,
                        int count) {
    const tp_arg *ordered[MAX_SYMBOLS];
    _Static_assert((int)MAX_SYMBOLS >= (int)MAX_BINDINGS,
                   "one list holds either kind of arguments");
    int given = r->count;
    TRY(r->kernel ? match_arguments(r->kernel, args, count, ordered)
                  : order_native_arguments(r->native, args, count, ordered, &given));
    for (int i = 0; i < r->count; i++)
        if (i >= given || !ordered[i] || ordered[i]->kind == TP_ARG_NONE)
            ordered[i] = r->kernel && r->args[i].kind == TP_ARG_NONE ? NULL : &r->args[i];
    return r->kernel
               ? call_again(r->kernel, ordered, list, index)
               : record_launch(r->native, ordered, (int)max64(given, r->count), &r->grid, index);
}

tp_status tp_commands_update(tp_commands *commands, int index, const tp_arg *args, int count) {
    recipe *r = commands ? commands_recipe(commands, index) : NULL;
    tp_status status = r ? update(r, commands, index, args, count) : failure();
    tp_release(r);
    return status;
}
