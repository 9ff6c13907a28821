// Launches that wait on the host, so that several can be submitted as one.
//
// The layer above keeps them, and says how to submit them. The runtime sees to it that nothing
// overtakes them: whatever submits, waits or sets a fence flushes them first. If that fails, they
// stay, so no write is lost.
#include "base/interrupt.h"
#include "base/slow.h"
#include "runtime/held.h"
#include "runtime/recorder.h"

// A flush itself submits work.
static _Thread_local bool is_flushing;

tp_status lock_deferred(tp_device *device) {
    TRY(check_usable(device));
    lock_noting_wait(&device->deferred.lock);
    return TP_OK;
}

tp_status flush_deferred_locked(tp_device *device) {
    if (!device->deferred.flush) return TP_OK;
    is_flushing = true;
    mark_busy(true);
    pause_recorder(true); // which has seen each of them already
    tp_status status = device->deferred.flush(device);
    pause_recorder(false);
    mark_busy(false);
    is_flushing = false;
    TRY(status);
    device->deferred.flushes++;
    device->deferred.flush = NULL;
    return TP_OK;
}

tp_status flush_launches(tp_device *device) {
    if (!device->deferred.flush || is_flushing) return TP_OK;
    TRY(lock_deferred(device));
    tp_status status = flush_deferred_locked(device);
    unlock_deferred(device);
    return status;
}

tp_status flush_deferred(tp_device *device) {
    TRY(flush_launches(device));
    return device->held.count ? submit_held(device) : TP_OK;
}
