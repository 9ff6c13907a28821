// From the views on a tape to arrays.
#include "transform/taped.h"

tp_array **new_handles(int count) { return allocate_zeroed(sizeof(void *) * ((size_t)count + 1)); }

// An outer tape knows the copy, and may not know the storage that now holds the original's values.
tp_array *saved_reals(const taped_view *v) {
    tp_array *x = is_taped(v->saved) ? v->saved : original_of(v->saved);
    if (!x || x->size == product(v->rank, v->shape)) return x;
    return tp_broadcast_to(x, v->rank, v->shape);
}

tp_array *as_viewed(const taped_view *v, tp_array *reals) {
    if (!reals || !v->paired) return reals;
    bool is_paired = reals->strides[reals->rank - 1] == 1 && reals->offset % 2 == 0;
    for (int axis = 0; axis < reals->rank - 1; axis++) is_paired &= reals->strides[axis] % 2 == 0;
    return as_complex(is_paired ? reals : tp_copy(reals));
}

tp_array *zeros_for(const taped_view *v) {
    tp_array *one = tp_zeros(v->device, v->dtype, v->paired, (int64_t[]){2});
    return tp_broadcast_to(one, v->rank, v->shape);
}

bool is_all_of(const taped_view *v, const tape_value *value) {
    bool same = v->rank == value->rank && !v->offset;
    for (int64_t axis = v->rank - 1, step = 1; same && axis >= 0; step *= v->shape[axis--])
        same = v->shape[axis] == value->shape[axis] &&
               (v->shape[axis] <= 1 || v->strides[axis] == step);
    return same;
}

tp_status write_arguments_back(tape *t) {
    for (struct tape_argument *a = t->arguments; a < t->arguments + t->argument_count; a++) {
        if (a->copy && was_written(a)) TRY(tp_assign(a->source, a->copy));
        tp_release(a->given);
        tp_release(a->source);
        tp_release(a->copy);
        a->given = a->source = a->copy = NULL;
    }
    return TP_OK;
}

void abandon_tape(tape *t) {
    if (!t || !t->is_open) return;
    saved_error cause;
    error_save(&cause);
    stop_tape(t);
    write_arguments_back(t);
    error_restore(&cause);
}

tp_array *unshared(tp_array *x) {
    if (!x) return NULL;
    graph *g = graph_of(device_of(x));
    lock_noting_wait(&g->lock);
    bool is_alone = x->storage->holders == 1 && has_one_reference(&x->object);
    pthread_mutex_unlock(&g->lock);
    return is_alone ? in_own_storage(x) : tp_copy(x);
}
