// Surviving the loss of a device.
//
// Most of wgpu-native's functions report a lost device through a callback. Those that submit and
// poll panic instead, and since they are what finds the loss, no check beforehand can prevent it.
// The panic comes after wgpu's core has returned its error and let go of its locks, and it ends in
// abort(). So SIGABRT within one of those calls jumps back here. The device is never used again.
#include "backends/webgpu/device.h"

#include <setjmp.h>
#include <signal.h>

static _Thread_local sigjmp_buf *escape;
static atomic_int guarded_calls;
static struct sigaction before;

// Any other abort goes to the handler that the program had.
static void catch_abort(int number) {
    if (guarded_calls && escape) siglongjmp(*escape, 1);
    struct sigaction own;
    sigaction(number, &before, &own);
    raise(number);
    sigaction(number, &own, NULL);
}

static void install_handler(void) {
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = catch_abort, .sa_flags = SA_NODEFER},
              &before);
}

// With no commands, it polls.
static void call_guarded(webgpu_device *d, WGPUCommandBuffer commands) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    if (d->lost) return;
    sigjmp_buf here;
    escape = &here;
    guarded_calls++;
    if (sigsetjmp(here, false))
        d->lost = true;
    else if (commands)
        wgpu.QueueSubmit(d->queue, 1, &commands);
    else
        wgpu.DevicePoll(d->device, false, NULL);
    guarded_calls--;
    escape = NULL;
}

void submit_safely_locked(webgpu_device *d, WGPUCommandBuffer commands) {
    call_guarded(d, commands);
}

void poll_safely_locked(webgpu_device *d) { call_guarded(d, NULL); }
