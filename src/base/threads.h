// The process's pool of CPU threads. It starts on first use, and again after a fork.
#ifndef TP_BASE_THREADS_H
#define TP_BASE_THREADS_H

#include "base/common.h"

enum { MAX_THREADS = 256 };

// Does items [first, last). `worker` is below settings()->threads, and no two calls that one
// parallel_for has running at once share it.
typedef void parallel_job(void *context, int64_t first, int64_t last, int worker);

// Runs `count` items in pieces of `grain`, and returns when all are done. The caller works too,
// and works alone if the pool is busy or its threads cannot start.
void parallel_for(int64_t count, int64_t grain, parallel_job *job, void *context);

// The same, unless the caller is interrupted, in which case some items are left undone. A job that
// takes long should poll check_interrupt_while_busy, which then fails on every thread.
tp_status parallel_for_interruptibly(int64_t count, int64_t grain, parallel_job *job,
                                     void *context);

// Keeps the workers awake between a run of short tasks. Each call with true needs one with false.
void expect_parallel_work(bool soon);

// memcpy, on several threads when that pays.
void parallel_copy(void *to, const void *from, size_t size);
tp_status parallel_copy_interruptibly(void *to, const void *from, size_t size);

// The cores that this process may use, going by its affinity and its container's quota.
int usable_cores(void);

// The bytes of memory that the machine has.
uint64_t host_memory(void);

// Starts a detached thread that takes no signals, so that the application's handlers run on its
// own.
bool start_thread(void *(*body)(void *), void *context);

// A pause between two polls, which grows with the seconds that have been waited already.
void pause_briefly(double waited);

// Seconds on a clock that never goes back.
double seconds_now(void);

#endif
