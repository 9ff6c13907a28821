// Calls of users' kernels as nodes. Only a call that does nothing but fill new arrays can wait.
//
// Its launch is built and recorded at once, with no buffers, so every mistake has shown by then.
// Each output is a node, whose operands are the storage that the inputs view. The first of them to
// be needed runs the launch, and the others' buffers wait in the call until they are needed too.
#ifndef TP_FUSE_CALLS_H
#define TP_FUSE_CALLS_H

#include "fuse/evaluate.h"

// The binding is complete, and `tensors` has the inputs, and NULL for each output. It fills those
// in, for the open scope, unless the call has to run at once: then it leaves `is_deferred` false.
tp_status defer_call(tp_device *device, const tp_kernel *kernel, binding *b, tp_array **tensors,
                     bool *is_deferred);
// It needs the graph's lock.
tp_status run_call(storage *node);

#endif
