#include "base/threads.h"

#include "base/error.h"
#include "base/interrupt.h"
#include "base/settings.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Waking a sleeping thread takes about as long as this, so a worker first watches for more work.
static const double SPIN_SECONDS = 100e-6, PATIENT_SECONDS = 2e-3;
// As much as a main thread has, which drivers' compilers count on. macOS would give 512 KiB.
enum { STACK_BYTES = 8 << 20 };
// A copy goes in pieces, and looks for an interruption after each stretch.
enum { COPY_PIECE = 1 << 17, COPY_STRETCH = 64 << 20 };

// Each thread starts on its own share of the items, which its cache may still hold from the last
// task, and then helps with the others.
typedef struct share {
    _Alignas(CACHE_LINE) atomic_llong next;
    int64_t end;
} share;

typedef struct task {
    parallel_job *job;
    void *context;
    int64_t grain;
    atomic_bool *stopped; // or NULL, if it cannot be interrupted
    int share_count;
    atomic_ullong cores[16]; // a bit for each that one of its threads is on
} task;

// Threads that are awake meet through the atomics alone. The lock is for sleeping.
static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake, finished;
    _Atomic(task *) open; // the task that workers may still join
    atomic_uint generation;
    atomic_int numbered, working, asleep, expected;
    atomic_bool busy, caller_sleeps;
    bool started;
    share shares[MAX_THREADS]; // of the open task
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .wake = PTHREAD_COND_INITIALIZER,
          .finished = PTHREAD_COND_INITIALIZER};

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int usable_cores(void) {
    int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    char line[64], *rest;
    if (file && fgets(line, sizeof line, file)) {
        int64_t quota = strtoll(line, &rest, 10), period = strtoll(rest, NULL, 10);
        if (quota > 0 && period > 0) cores = min64(cores, ceil_div64(quota, period));
    }
    if (file) fclose(file);
#endif
    return (int)max64(cores, 1);
}

// While another library's threads spin, no core looks idle, and the system may wake a worker on
// the core of the thread that woke it. The two would then take turns, so the worker moves.
static void take_own_core(UNUSED task *t) {
#ifdef __linux__
    int core = sched_getcpu(), most = 64 * COUNT(t->cores);
    if (core < 0 || core >= most ||
        !(atomic_fetch_or(&t->cores[core / 64], 1ull << core % 64) >> core % 64 & 1))
        return;
    cpu_set_t allowed, unused;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return;
    unused = allowed;
    for (core = 0; core < most; core++)
        if (t->cores[core / 64] >> core % 64 & 1) CPU_CLR(core, &unused);
    if (CPU_COUNT(&unused) && !sched_setaffinity(0, sizeof unused, &unused))
        sched_setaffinity(0, sizeof allowed, &allowed);
#endif
}

static void work_on(task *t, int worker) {
    for (int i = 0; i < t->share_count; i++) {
        share *s = &pool.shares[(worker + i) % t->share_count];
        for (int64_t first;
             s->next < s->end && (first = atomic_fetch_add(&s->next, t->grain)) < s->end;) {
            if (t->stopped && *t->stopped) return;
            t->job(t->context, first, min64(first + t->grain, s->end), worker);
        }
    }
}

static void share_out(task *t, int64_t count) {
    int64_t pieces = ceil_div64(count, t->grain), first = 0;
    t->share_count = (int)min64(settings()->threads, pieces);
    for (int i = 0; i < t->share_count; i++) {
        int64_t own = pieces / t->share_count + (i < pieces % t->share_count);
        atomic_store_explicit(&pool.shares[i].next, first, memory_order_relaxed);
        first = pool.shares[i].end = first + min64(own * t->grain, count - first);
    }
}

// Says whether it has had to sleep.
static bool await_offer(unsigned seen) {
    double until = seconds_now() + SPIN_SECONDS;
    while (pool.generation == seen && seconds_now() < until + (pool.expected ? PATIENT_SECONDS : 0))
        continue;
    if (pool.generation != seen) return false;
    pthread_mutex_lock(&pool.lock);
    pool.asleep++;
    while (pool.generation == seen) pthread_cond_wait(&pool.wake, &pool.lock);
    pool.asleep--;
    pthread_mutex_unlock(&pool.lock);
    return true;
}

static void wake(pthread_cond_t *condition) {
    pthread_mutex_lock(&pool.lock);
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(condition);
}

static void *serve(void *unused) {
    int worker = ++pool.numbered;
    for (unsigned seen = 0;;) {
        bool slept = await_offer(seen);
        seen = pool.generation;
        pool.working++;
        task *t = pool.open;
        if (t && slept) take_own_core(t);
        share_interruption(t ? t->stopped : NULL);
        if (t) work_on(t, worker);
        if (!--pool.working && pool.caller_sleeps) wake(&pool.finished);
    }
    return unused;
}

static void forget_workers(void) {
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
    pthread_cond_init(&pool.finished, NULL);
    pool.open = NULL;
    pool.numbered = pool.working = pool.asleep = pool.expected = 0;
    pool.busy = pool.caller_sleeps = pool.started = false;
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_workers); }

bool start_thread(void *(*body)(void *), void *context) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    bool started = !pthread_create(&thread, &attributes, body, context);
    pthread_attr_destroy(&attributes);
    if (started) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static void start_workers(void) {
    for (int i = 1; i < settings()->threads && start_thread(serve, NULL); i++) continue;
    pool.started = true;
}

// A worker that is late may have lost its core. Sleeping frees this one for it.
static void await_workers(const task *t) {
    double until = seconds_now() + (pool.expected ? PATIENT_SECONDS : SPIN_SECONDS / 2);
    while (pool.working && seconds_now() < until) continue;
    if (!pool.working) return;
    pthread_mutex_lock(&pool.lock);
    pool.caller_sleeps = true;
    mark_busy(true);
    while (pool.working && t->stopped && !*t->stopped) await_signal(&pool.finished, &pool.lock, 1);
    mark_busy(false);
    while (pool.working) pthread_cond_wait(&pool.finished, &pool.lock);
    pool.caller_sleeps = false;
    pthread_mutex_unlock(&pool.lock);
}

static bool claim_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return settings()->threads > 1 && !atomic_exchange(&pool.busy, true);
}

static void run_task(int64_t count, int64_t grain, parallel_job *job, void *context,
                     atomic_bool *stopped) {
    if (count <= grain || !claim_pool()) {
        job(context, 0, count, 0);
        return;
    }
    if (!pool.started) start_workers();
    task t = {.job = job, .context = context, .grain = grain, .stopped = stopped};
    share_out(&t, count);
    take_own_core(&t);
    pool.open = &t;
    pool.generation++;
    if (pool.asleep) wake(&pool.wake);
    work_on(&t, 0);
    pool.open = NULL;
    await_workers(&t);
    pool.busy = false;
}

void parallel_for(int64_t count, int64_t grain, parallel_job *job, void *context) {
    run_task(count, grain, job, context, NULL);
}

tp_status parallel_for_interruptibly(int64_t count, int64_t grain, parallel_job *job,
                                     void *context) {
    atomic_bool stopped = false;
    atomic_bool *shared = is_interruptible() ? &stopped : NULL;
    atomic_bool *outer = share_interruption(shared);
    run_task(count, grain, job, context, shared);
    share_interruption(outer);
    return stopped ? interruption() : TP_OK;
}

void expect_parallel_work(bool soon) { pool.expected += soon ? 1 : -1; }

typedef struct copy {
    char *to;
    const char *from;
} copy;

static void copy_piece(void *context, int64_t first, int64_t last, int worker) {
    (void)worker;
    const copy *c = context;
    memcpy(c->to + first, c->from + first, (size_t)(last - first));
}

void parallel_copy(void *to, const void *from, size_t size) {
    if (size) parallel_for((int64_t)size, COPY_PIECE, copy_piece, &(copy){to, from});
}

tp_status parallel_copy_interruptibly(void *to, const void *from, size_t size) {
    for (size_t done = 0; done < size; done += COPY_STRETCH) {
        if (done) TRY(check_interrupt_while_busy());
        parallel_copy((char *)to + done, (const char *)from + done,
                      (size_t)min64((int64_t)(size - done), COPY_STRETCH));
    }
    return TP_OK;
}

void pause_briefly(double waited) {
    if (waited < 2e-3)
        sched_yield();
    else
        nanosleep(
            &(struct timespec){.tv_nsec = waited < 64e-3 ? (long)(waited * 1e9 / 64) : 1000000},
            NULL);
}

uint64_t host_memory(void) {
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}
