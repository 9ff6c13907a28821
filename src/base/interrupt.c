#include "base/interrupt.h"

#include "base/error.h"
#include "base/slow.h"
#include "base/threads.h"

#include <time.h>

// Seconds between two checks. Python's takes its global lock, which a short wait must not pay for.
static const double INTERVAL = 0.02;

static _Thread_local struct {
    bool (*check)(void *);
    void *context;
    atomic_bool *stopped; // shared with the threads that work on the same task
    int busy, holds, writes;
    bool has_written;
    double asked;
} user;

void tp_interrupt_when(bool (*check)(void *context), void *context) {
    user.check = check;
    user.context = context;
}

bool tp_interrupt_is_idle(void) { return !user.busy; }

bool is_interruptible(void) {
    return (user.check || user.stopped) && !user.holds && !user.has_written;
}

void mark_busy(bool busy) { user.busy += busy ? 1 : -1; }

void hold_interrupts(bool hold) { user.holds += hold ? 1 : -1; }

void keep_write_whole(bool writing) {
    user.writes += writing ? 1 : -1;
    if (!user.writes) user.has_written = false;
}

void note_command(void) { user.has_written = user.writes; }

atomic_bool *share_interruption(atomic_bool *stopped) {
    atomic_bool *before = user.stopped;
    user.stopped = stopped;
    return before;
}

static bool should_stop(void) {
    if (user.stopped && *user.stopped) return true;
    if (!user.check || seconds_now() < user.asked + INTERVAL) return false;
    user.asked = seconds_now();
    note_slow_work();
    if (!user.check(user.context)) return false;
    if (user.stopped) *user.stopped = true;
    return true;
}

tp_status interruption(void) { return FAIL(TP_ERROR_INTERRUPTED, "the call was interrupted"); }

tp_status check_interrupt(double waited) {
    return is_interruptible() && waited >= INTERVAL && should_stop() ? interruption() : TP_OK;
}

tp_status check_interrupt_while_busy(void) {
    user.busy++;
    tp_status status = check_interrupt(INTERVAL);
    user.busy--;
    return status;
}

// Conditions go by the calendar, which can jump, so each wait is short.
tp_status await_signal(pthread_cond_t *condition, pthread_mutex_t *lock, double seconds) {
    double most = is_interruptible() ? INTERVAL : 1;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long nanoseconds = until.tv_nsec + (long)(1e9 * (seconds < most ? seconds : most));
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    if (!pthread_cond_timedwait(condition, lock, &until) || !is_interruptible()) return TP_OK;
    pthread_mutex_unlock(lock);
    tp_status status = check_interrupt(INTERVAL);
    pthread_mutex_lock(lock);
    return status;
}
