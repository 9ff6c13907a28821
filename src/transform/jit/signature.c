// Two calls are alike if their inputs have the same types, shapes and strides, and share storage in
// the same way. The views of some storage may all have moved along it, by the same *shift*.
#include "transform/jit/recording.h"

// No kernel or library relies on more alignment than this.
enum { WIDEST_ALIGNMENT = 32 };

static size_t bytes_of_storage(const storage *s) {
    return s->buffer ? s->buffer->size : node_bytes(s);
}

pattern pattern_of(const tp_array *x, int slot) {
    pattern p = {*x, device_of(x), dtype_of(x), slot};
    p.view.storage = NULL;
    return p;
}

// ---- Describing ----

static void widen_slot(slot *own, const tp_array *x) {
    int64_t first, end;
    find_reach(x, &first, &end);
    own->is_pinned |= !x->size;
    if (!x->size) return;
    if (own->size) {
        first = min64(first, (int64_t)own->start);
        end = max64(end, (int64_t)(own->start + own->size));
    }
    own->start = (size_t)first;
    own->size = (size_t)(end - first);
}

static bool add_storage(recording *r, storage *s, int first) {
    input_storage *added = LIST_ADD(&r->storages, 1);
    s->note = add_slot(script_of(r), (slot){.role = SLOT_INPUT, .varies = true});
    if (!added || s->note == NO_SLOT) return false;
    *added = (input_storage){first, s->exposed, bytes_of_storage(s), NO_SLOT, 0, false};
    r->has_exposed_input |= added->is_exposed;
    return true;
}

// Storage on another device is not under this lock, and the call will not be replayed.
bool describe_inputs(recording *r, const jit_call *call) {
    script *own = script_of(r);
    uint64_t walk = ++graph_of(own->device)->clock;
    if (!LIST_ADD(&r->inputs, (size_t)call->count)) return false;
    for (int i = 0; i < call->count; i++) {
        const tp_array *x = call->inputs[i];
        storage *s = x->storage;
        r->inputs.at[i] = pattern_of(x, NO_SLOT);
        if (x->weak || s->device != own->device) continue;
        if (s->visit != walk && !add_storage(r, s, i)) return false;
        s->visit = walk;
        r->inputs.at[i].slot = s->note;
        widen_slot(&own->slots.at[s->note], x);
    }
    return true;
}

// ---- Comparing ----

static bool has_pattern(const tp_array *x, const pattern *p) {
    const tp_array *view = &p->view;
    if (x->rank != view->rank || dtype_of(x) != p->dtype || device_of(x) != p->device ||
        x->read_only != view->read_only || x->weak != view->weak)
        return false;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->shape[axis] != view->shape[axis] || x->strides[axis] != view->strides[axis])
            return false;
    return !x->weak || (x->bits == view->bits && x->imaginary == view->imaginary);
}

static int64_t shift_of_input(const recording *r, const jit_call *call, int i) {
    const pattern *p = &r->inputs.at[i];
    return (call->inputs[i]->offset - p->view.offset) * dtype_bytes(p->dtype);
}

int64_t shift_of(const recording *r, const jit_call *call, int number) {
    return shift_of_input(r, call, r->storages.at[number].first);
}

static bool suits_slot(const recording *r, const jit_call *call, int number) {
    const input_storage *known = &r->storages.at[number];
    const storage *s = call->inputs[known->first]->storage;
    if ((s->exposed != 0) != known->is_exposed) return false;
    if (r->recorder.problem) return true;
    const slot *own = &r->recorder.script.slots.at[number];
    int64_t shift = shift_of(r, call, number);
    if (own->is_pinned) return !shift && bytes_of_storage(s) == known->buffer_size;
    return !own->needs_alignment || shift % WIDEST_ALIGNMENT == 0;
}

int find_other_input(const recording *r, const jit_call *call) {
    if ((size_t)call->count != r->inputs.count) return 0;
    uint64_t walk = ++graph_of(r->recorder.script.device)->clock;
    for (int i = 0; i < call->count; i++) {
        const pattern *p = &r->inputs.at[i];
        if (!has_pattern(call->inputs[i], p)) return i;
        if (p->slot == NO_SLOT) continue;
        storage *s = call->inputs[i]->storage;
        int first = r->storages.at[p->slot].first;
        if (first == i && (s->visit == walk || !suits_slot(r, call, p->slot))) return i;
        if (s != call->inputs[first]->storage) return i;
        if (first != i && shift_of_input(r, call, i) != shift_of_input(r, call, first)) return i;
        s->visit = walk;
    }
    return -1;
}

// ---- Borrowed memory ----

static bool share_memory(const tp_buffer *a, const tp_buffer *b) {
    uintptr_t x = (uintptr_t)a->memory.handle, y = (uintptr_t)b->memory.handle;
    if (!a->device->backend->handles_are_addresses) return x == y;
    return a == b || (x < y + b->size && y < x + a->size);
}

bool borrows_twice(const recording *r, const jit_call *call, bool any) {
    const input_storage *all = r->storages.at;
    for (size_t i = 0; r->has_exposed_input && i < r->storages.count; i++) {
        if (!all[i].is_exposed || !(any || r->recorder.script.slots.at[i].is_written)) continue;
        const tp_buffer *own = call->inputs[all[i].first]->storage->buffer;
        for (size_t j = 0; j < r->storages.count; j++)
            if (j != i && all[j].is_exposed &&
                share_memory(own, call->inputs[all[j].first]->storage->buffer))
                return true;
    }
    return false;
}
