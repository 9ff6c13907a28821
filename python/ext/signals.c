// Makes Ctrl-C work while Python's main thread is in the library.
//
// During a wait, Python's signal handlers simply run. While the library is at work they cannot: it
// holds locks, which a handler or a thread with the GIL could be waiting for. So a hook in front of
// Python's own C handler notes SIGINT. If all that Python will do is raise KeyboardInterrupt, the
// work is given up, and Python's handler runs on the way out. Any other runs when the work ends.
#include "ext.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

// ---- During a wait ----

// What a handler has raised, until the call that was cut short returns.
static PyObject *kind, *value, *trace;

bool raise_interruption(void) {
    if (!kind) return PyErr_CheckSignals();
    PyErr_Restore(kind, value, trace);
    kind = value = trace = NULL;
    return true;
}

// The library may go on after a failure, in which case the exception must not be lost.
static int raise_if_left(UNUSED void *context) { return raise_interruption() ? -1 : 0; }

static bool run_handlers(void) {
    PyGILState_STATE state = PyGILState_Ensure();
    if (!kind && PyErr_CheckSignals()) {
        PyErr_Fetch(&kind, &value, &trace);
        Py_AddPendingCall(raise_if_left, NULL);
    }
    bool has_raised = kind;
    PyGILState_Release(state);
    return has_raised;
}

// ---- During work ----

atomic_bool ctrl_c_is_noted;
static struct sigaction hooked;
static pthread_t main_thread;
static _Atomic enum { UNASKED, ASKED, RAISES, HANDLES } answer;

static void hook(int number, siginfo_t *details, void *context) {
    ctrl_c_is_noted = true;
    if (hooked.sa_flags & SA_SIGINFO)
        hooked.sa_sigaction(number, details, context);
    else
        hooked.sa_handler(number);
}

static void put_hook_before(struct sigaction now) {
    if (now.sa_handler == SIG_DFL || now.sa_handler == SIG_IGN || now.sa_sigaction == hook) return;
    hooked = now;
    now.sa_sigaction = hook;
    now.sa_flags |= SA_SIGINFO;
    sigaction(SIGINT, &now, NULL);
}

static const void *binary_of(void (*function)(void)) {
    Dl_info facts;
    return dladdr((void *)function, &facts) ? facts.dli_fbase : NULL;
}

// Each call of signal.signal takes the hook away, and Jupyter makes one for each cell. A handler
// that is not Python's is left alone: compilers set their own for a while, and then put ours back.
static void keep_hooked(void) {
    struct sigaction now;
    if (sigaction(SIGINT, NULL, &now) || now.sa_sigaction == hook) return;
    if (binary_of((void (*)(void))now.sa_handler) == binary_of((void (*)(void))PyErr_SetInterrupt))
        put_hook_before(now);
}

// It has a thread of its own, which holds no lock and so can wait for the GIL.
static void *find_answer(void *unused) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule("_signal");
    PyObject *usual = module ? PyObject_GetAttrString(module, "default_int_handler") : NULL;
    PyObject *handler = usual ? PyObject_CallMethod(module, "getsignal", "i", SIGINT) : NULL;
    if (answer == ASKED) answer = handler && handler == usual ? RAISES : HANDLES;
    Py_XDECREF(handler);
    Py_XDECREF(usual);
    Py_XDECREF(module);
    PyErr_Clear();
    PyGILState_Release(state);
    return unused;
}

// The answer comes in time for one of the next checks.
static bool will_raise(void) {
    keep_hooked();
    if (ctrl_c_is_noted && answer == UNASKED) {
        pthread_t thread;
        answer = ASKED;
        if (!pthread_create(&thread, NULL, find_answer, NULL)) pthread_detach(thread);
    }
    return answer == RAISES;
}

void forget_ctrl_c(void) {
    if (!pthread_equal(pthread_self(), main_thread)) return;
    ctrl_c_is_noted = false;
    answer = UNASKED;
}

// ---- Setting up ----

static bool check(UNUSED void *context) {
    return tp_interrupt_is_idle() ? run_handlers() : will_raise();
}

static int install(UNUSED void *context) {
    main_thread = pthread_self();
    struct sigaction now;
    if (!sigaction(SIGINT, NULL, &now)) put_hook_before(now);
    tp_interrupt_when(check, NULL);
    return 0;
}

// Whichever thread imports the package, the main one runs a pending call.
void watch_signals(void) { Py_AddPendingCall(install, NULL); }
