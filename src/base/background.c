#include "base/background.h"

#include "base/error.h"
#include "base/interrupt.h"
#include "base/object.h"
#include "base/settings.h"
#include "base/threads.h"

#include <stdlib.h>

typedef struct task {
    object object;
    tp_status (*job)(void *context);
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool has_ended;
    tp_status status;
    saved_error error;
} task;

static atomic_int running;

static void destroy(void *handle) {
    task *t = handle;
    tp_release(t->context);
    pthread_mutex_destroy(&t->lock);
    pthread_cond_destroy(&t->ended);
    free(t);
}

static void *serve(void *handle) {
    task *t = handle;
    t->status = t->job(t->context);
    error_save(&t->error);
    pthread_mutex_lock(&t->lock);
    t->has_ended = true;
    pthread_mutex_unlock(&t->lock);
    pthread_cond_signal(&t->ended);
    tp_release(t);
    running--;
    return NULL;
}

// A compiler that is still at work crashes when exit destroys its library's static objects.
static void await_all(UNUSED void *context) {
    while (running) pause_briefly(1);
}

// The compiler may add exit handlers after ours, and the newest run first. The destructors of a
// thread's own variables run before all of them, so this is made one of those.
#ifdef __APPLE__
void _tlv_atexit(void (*destructor)(void *), void *object); // NOLINT
static void await_all_at_exit(void) { _tlv_atexit(await_all, NULL); }
#elif defined(__GLIBC__)
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library); // NOLINT
static void await_all_at_exit(void) { __cxa_thread_atexit_impl(await_all, NULL, &running); }
#else
static void await_all_now(void) { await_all(NULL); }
static void await_all_at_exit(void) { atexit(await_all_now); }
#endif

static void forget_all(void) { running = 0; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_all); }

static tp_status await(task *t) {
    tp_status status = TP_OK;
    mark_busy(true);
    pthread_mutex_lock(&t->lock);
    while (!t->has_ended && !status) status = await_signal(&t->ended, &t->lock, 1);
    pthread_mutex_unlock(&t->lock);
    mark_busy(false);
    if (status) return status;
    if (t->status) error_restore(&t->error);
    return t->status;
}

static task *new_task(tp_status (*job)(void *context), void *context) {
    task *t = object_new(sizeof *t, destroy);
    if (!t) return NULL;
    t->job = job;
    t->context = retain(context);
    pthread_mutex_init(&t->lock, NULL);
    pthread_cond_init(&t->ended, NULL);
    return t;
}

static bool start(task *t) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    static _Thread_local bool will_wait;
    if (!will_wait) await_all_at_exit();
    will_wait = true;
    running++;
    if (start_thread(serve, retain(t))) return true;
    running--;
    tp_release(t);
    return false;
}

tp_status run_in_background(tp_status (*job)(void *context), void *context) {
    if (!is_interruptible()) return job(context);
    task *t = new_task(job, context);
    if (!t) return failure();
    tp_status status = start(t) ? await(t) : job(context);
    tp_release(t);
    return status;
}

bool leave_to_background(tp_status (*job)(void *context), void *context) {
    task *t = running + 1 < settings()->threads ? new_task(job, context) : NULL;
    bool has_started = t && start(t);
    tp_release(t);
    return has_started;
}
