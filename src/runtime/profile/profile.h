// How the runtime tells profiles what it does. Nothing here makes a program fail: what cannot be
// recorded is counted as missed.
#ifndef TP_RUNTIME_PROFILE_PROFILE_H
#define TP_RUNTIME_PROFILE_PROFILE_H

#include "runtime/runtime.h"

#include <tinplate/profile.h>

extern atomic_int open_profiles;

static inline bool is_profiling(void) {
    return atomic_load_explicit(&open_profiles, memory_order_relaxed);
}

// Hides what this thread does, where that is part of one larger activity, as the pieces of an
// upload are. Each call with true needs a later one with false.
void mute_profiles(bool mute);

// What an activity is. The strings are copied, and may be NULL.
typedef struct subject {
    tp_activity_kind kind;
    tp_device *device;
    const char *name, *cause, *source;
} subject;

// A span is work on the host. The first gives its start, or 0 if it is not to be recorded, in which
// case the second does nothing. Both may be called with any lock held.
double begin_span(void);
void end_span(double start, subject what, uint64_t bytes);

// Gives a command to the back end, as submit_locked would, and has it timed.
tp_status submit_timed_locked(tp_queue *queue, const work *w, const command *c);

// The bytes that a launch of a tile kernel reads and writes.
uint64_t count_tile_bytes(const ir_kernel *k, const work *w);

// Takes or lets go the profiles' lock, around a fork. It comes after the devices' locks.
void hold_profiles(bool hold);

#endif
