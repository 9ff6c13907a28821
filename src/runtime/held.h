// Compiling kernels side by side.
//
// A call that is recorded for the first time may need dozens of kernels, one after another. So the
// library's own are built on other threads, and the call goes on meanwhile. A launch whose kernel
// is not ready has no function yet. It is *held* on the host, with all the work that follows it,
// and they are submitted in order as their kernels come.
//
// Nothing overtakes held work, since flush_deferred submits it too. If that fails, it stays. So
// only work that has no answer to give, and that the device has no cause to refuse, may be held.
#ifndef TP_RUNTIME_HELD_H
#define TP_RUNTIME_HELD_H

#include "runtime/runtime.h"

// Whether the calling thread's work on a device may be held.
bool holds_work_on(const tp_device *device);
// Holds some work, or else submits all that is held, so that this can follow.
tp_status hold_if_need_be(tp_queue *queue, const work *w, bool *is_held);
tp_status submit_held(tp_device *device);

// ---- program.c. The owner is that of a launch of a tile kernel. ----

static inline bool lacks_function(const command *c) {
    return c->kind == COMMAND_LAUNCH && !c->function;
}
bool is_being_built(const void *owner);
// Gives a command any function that it lacks, once that has been built.
tp_status await_function(command *c, void *owner);

// ---- commands.c ----

// A list that is never submitted, and whose launches may lack their functions.
tp_commands *draft_commands_new(tp_device *device);
bool is_draft(const tp_commands *list);

#endif
