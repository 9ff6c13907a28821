// Memory that another library lends while it goes on using it, on a queue of its own.
//
// A launch on nothing but one lender's memory goes straight to that queue. It then needs no fence,
// and a graph that the lender is capturing takes it in. Any other command runs on a queue of ours,
// which first waits for each lender's, and for which those then wait. No point is ever on a
// lender's queue, since that may be destroyed at any time.
#include "runtime/reports.h"

void *sole_lender(const work *w) {
    if (w->command.kind != COMMAND_LAUNCH || !w->use_count || !w->uses->buffer) return NULL;
    void *lender = w->uses->buffer->lender;
    for (const use *u = w->uses; lender && u < w->uses + w->use_count; u++)
        if (u->buffer && u->buffer->lender != lender && u->buffer != u->buffer->device->reports.log)
            return NULL;
    return lender;
}

// We cannot tell when the lender has finished with the kernel, so that is never unloaded.
static tp_status keep_loaded(tp_device *device, void *program) {
    int count = device->lent_program_count;
    for (int i = count; i--;)
        if (device->lent_programs[i] == program) return TP_OK;
    void **more = reallocate(device->lent_programs, sizeof *more * (size_t)(count + 1));
    if (!more) return failure();
    more[device->lent_program_count++] = tp_retain(program);
    device->lent_programs = more;
    return TP_OK;
}

tp_status submit_to_lender(tp_device *device, void *lender, const work *w) {
    TRY(keep_loaded(device, w->owner));
    binding_place bindings[MAX_BINDINGS];
    command c = bound_command(w, bindings);
    TRY(device->backend->submit(device->native, lender, &c));
    if (uses_log(device, w)) device->reports.lenders_may_report = true;
    counters.launches++;
    return TP_OK;
}

// A use's lender, unless an earlier use has the same, or the driver keeps the two queues in order.
static void *lender_to_meet(const tp_queue *queue, const use *uses, int index) {
    void *lender = uses[index].buffer ? uses[index].buffer->lender : NULL;
    if (!lender || lender == queue->native) return NULL;
    if (lender == queue->device->backend->default_queue && !queue->borrowed) return NULL;
    for (int i = 0; i < index; i++)
        if (uses[i].buffer && uses[i].buffer->lender == lender) return NULL;
    return lender;
}

tp_status follow_lenders(const tp_queue *queue, const use *uses, int count) {
    for (int i = 0; i < count; i++) {
        void *lender = lender_to_meet(queue, uses, i);
        if (lender) TRY(order_queues(queue->device, lender, queue->native));
    }
    return TP_OK;
}

tp_status lead_lenders(const tp_queue *queue, const use *uses, int count) {
    for (int i = 0; i < count; i++) {
        void *lender = lender_to_meet(queue, uses, i);
        if (lender) TRY(order_queues(queue->device, queue->native, lender));
    }
    return TP_OK;
}
