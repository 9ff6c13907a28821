// Launching users' kernels (call.c), and keeping the arguments of recorded ones (recorded.c).
// Arguments are in order: by symbol for a tile kernel, and by parameter for a native one. An index
// is the command to replace, or -1 for a new one.
#ifndef TP_OPS_CALL_CALL_H
#define TP_OPS_CALL_CALL_H

#include "ops/ops.h"

tp_status record_call_again(tp_kernel *kernel, const tp_arg *const *by_symbol, tp_commands *list,
                            int index);
tp_status launch_ordered(tp_native_kernel *kernel, const tp_arg *const *args, int count,
                         const tp_launch_options *options);

// Moves a call that has been recorded in `single` to the list. `tensors` includes its outputs.
tp_status keep_call(tp_commands *list, int index, tp_commands *single, tp_kernel *kernel,
                    const tp_arg *const *by_symbol, tp_array *const *tensors);
tp_status record_launch(tp_native_kernel *kernel, const tp_arg *const *args, int count,
                        const tp_launch_options *options, int index);

#endif
