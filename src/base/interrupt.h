// Waits and work that the calling thread's user may cut short, with tp_interrupt_when.
//
// Nothing is stopped from outside. Whatever may take long polls one of the check functions, and
// passes TP_ERROR_INTERRUPTED up like any other failure.
#ifndef TP_BASE_INTERRUPT_H
#define TP_BASE_INTERRUPT_H

#include "base/common.h"

#include <pthread.h>
#include <stdatomic.h>

// If so, this thread must poll where it would otherwise block.
bool is_interruptible(void);

// Asks the user, if the wait has been long enough. The user's check may call the library, unless
// the thread is marked as busy.
tp_status check_interrupt(double waited);
// The same for a thread that is at work, and so may hold any lock.
tp_status check_interrupt_while_busy(void);
// Records the error that those give.
tp_status interruption(void);

// ---- Each call with true needs a later one with false. ----

// The thread holds a lock, so the user's check is told not to call the library.
void mark_busy(bool busy);
// Nothing is interrupted, and no code of the user's is called. That is for work that cannot fail.
void hold_interrupts(bool hold);
// An array is about to be written in place. That can be interrupted until the first command is
// submitted, as while its kernel compiles, and from then on it runs to its end.
void keep_write_whole(bool writing);

// Called as each command starts.
void note_command(void);

// Threads that work on one task share a flag, which the one with a user sets for all. This returns
// the thread's earlier flag, to be put back afterwards.
atomic_bool *share_interruption(atomic_bool *stopped);

// Waits for a condition for up to so many seconds, and may return sooner. The lock is held on
// return.
tp_status await_signal(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds);

#endif
