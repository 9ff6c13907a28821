// Completion callbacks. A driver's own may not call it back, so ours run on a thread that polls,
// with no lock held. It lasts while any are waiting.
#include "base/threads.h"
#include "runtime/runtime.h"

#include <stdlib.h>

typedef struct watch {
    struct watch *next;
    tp_event *event;
    tp_callback *callback;
    void *context;
    tp_status status;
} watch;

static struct {
    pthread_mutex_t lock;
    watch *first, **end;
    bool running, exiting;
} watcher = {.lock = PTHREAD_MUTEX_INITIALIZER, .end = &watcher.first};

static watch **find_done_locked(const watch *until) {
    for (watch **link = &watcher.first; *link != until; link = &(*link)->next) {
        bool done = false;
        (*link)->status = tp_event_poll((*link)->event, &done);
        if (done || (*link)->status) return link;
    }
    return NULL;
}

// One that was passed over may have ended since, and must not be overtaken by later work.
static watch *take_done_locked(void) {
    watch **link = find_done_locked(NULL);
    if (!link) return NULL;
    for (watch **earlier; (earlier = find_done_locked(*link));) link = earlier;
    watch *w = *link;
    *link = w->next;
    if (!w->next) watcher.end = link;
    return w;
}

static void *serve(UNUSED void *context) {
    pthread_mutex_lock(&watcher.lock);
    for (double since = seconds_now(); watcher.first && !watcher.exiting;) {
        watch *w = take_done_locked();
        pthread_mutex_unlock(&watcher.lock);
        if (w) {
            w->callback(w->context, w->status);
            tp_release(w->event);
            free(w);
            since = seconds_now();
        } else {
            pause_briefly(seconds_now() - since);
        }
        pthread_mutex_lock(&watcher.lock);
    }
    watcher.running = false;
    pthread_mutex_unlock(&watcher.lock);
    return NULL;
}

// The drivers' own exit handlers run after this one, and nothing may poll them then.
static void stop(void) {
    pthread_mutex_lock(&watcher.lock);
    watcher.exiting = true;
    pthread_mutex_unlock(&watcher.lock);
}

static void forget_parent(void) {
    pthread_mutex_init(&watcher.lock, NULL);
    watcher.first = NULL;
    watcher.end = &watcher.first;
    watcher.running = false;
}

static void set_up(void) {
    atexit(stop);
    pthread_atfork(NULL, NULL, forget_parent);
}

tp_status tp_event_notify(tp_event *event, tp_callback *callback, void *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    watch *w = event && callback ? allocate(sizeof *w) : NULL;
    if (!w) return failure();
    pthread_once(&once, set_up);
    pthread_mutex_lock(&watcher.lock);
    bool running = watcher.running = watcher.running || start_thread(serve, NULL);
    if (running) {
        *w = (watch){.event = retain(event), .callback = callback, .context = context};
        *watcher.end = w;
        watcher.end = &w->next;
    }
    pthread_mutex_unlock(&watcher.lock);
    if (running) return TP_OK;
    free(w);
    return FAIL(TP_ERROR_MEMORY, "the system refused a thread for callbacks");
}
