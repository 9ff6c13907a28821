// Records the work of a function's call, and does it again for later calls without the function.
//
// A replay gives the results and makes the writes that the function would. It needs inputs of the
// same types, shapes and strides, which share storage in the same way; other inputs are recorded
// anew. A function that cannot be replayed is simply called: one that reads a value to the host,
// keeps an array that it has made, or uses one that is not among its inputs.
//
// The library cannot see the rest of what a C function does. So its work must follow from its
// inputs alone, with any context that does not change, and it must have no effect but on its
// arrays.
#ifndef TINPLATE_JIT_H
#define TINPLATE_JIT_H

#include <tinplate/random.h>
#include <tinplate/transform.h>

TP_BEGIN_C

// Release it with tp_release. Threads may share it.
typedef struct tp_jit tp_jit;

typedef struct tp_jit_options {
    tp_generator *const *generators; // all that the function draws from; they outlive the handle
    int generator_count;
    tp_device *device; // on which it works if no input has one; default: the best
    uint64_t reserved[6];
} tp_jit_options;

// It keeps a copy of `f`, whose context must hold no array that the function uses.
TP_API tp_jit *tp_jit_new(const tp_function *f, const tp_jit_options *options);
// `outputs` receives new references, or NULLs after a failure.
TP_API tp_status tp_jit_call(tp_jit *jit, tp_array *const *inputs, tp_array **outputs);
// How many calls have been replays.
TP_API int64_t tp_jit_replays(const tp_jit *jit);
// What the latest call did, and if that was no replay, why.
TP_API tp_text *tp_jit_explain(tp_jit *jit);

TP_END_C

#endif
