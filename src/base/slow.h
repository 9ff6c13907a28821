// Tells a caller when its call turns out not to be a quick one.
//
// Python keeps its global lock through a call that only records work, since to let go of it would
// take as long as the call. It must let go before anything waits, runs a kernel, or calls back.
#ifndef TP_BASE_SLOW_H
#define TP_BASE_SLOW_H

#include <pthread.h>

typedef struct slow_hook {
    void (*call)(struct slow_hook *self);
} slow_hook;

// Sets the calling thread's hook, or with NULL takes it away.
void set_slow_hook(slow_hook *hook);
// Takes the hook away and calls it, if there is one.
void note_slow_work(void);

// To wait for another thread is slow work.
static inline void lock_noting_wait(pthread_mutex_t *lock) {
    if (!pthread_mutex_trylock(lock)) return;
    note_slow_work();
    pthread_mutex_lock(lock);
}

#endif
