#include "ops/call/library.h"

#include "embedded.h"
#include "ops/call/call.h"

static struct entry {
    const char *source, *name;
    _Atomic(tp_kernel *) kernel;
} entries[] = {
#define X(file, name) {embedded_##file##_tile, #name, NULL},
    LIBRARY_KERNELS(X)
#undef X
};

tp_kernel *kernel_of_library(library_kernel which) {
    struct entry *e = &entries[which];
    if (!e->kernel) {
        tp_kernel *none = NULL,
                  *made = own_kernel_new(
                      e->source, &(tp_kernel_options){.name = e->name, .file = "<library>"});
        if (!atomic_compare_exchange_strong(&e->kernel, &none, made)) tp_release(made);
    }
    return e->kernel;
}

tp_status call_library(library_kernel which, const tp_arg *args, int count, tp_array **outputs) {
    return call_at_once(kernel_of_library(which), args, count, outputs);
}

tp_array *result_of_library(library_kernel which, const tp_arg *args, int count) {
    tp_array *result = NULL;
    return call_library(which, args, count, &result) ? NULL : result;
}
