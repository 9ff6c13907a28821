// NumPy's indexing. Integers and slices make a view. Arrays then give offsets into its storage,
// which are pending work like any other, so a gather fuses with what comes before and after it.
#include "ops/ops.h"

// What some keys select.
typedef struct selection {
    tp_array view; // without the axes that arrays pick from
    int pick_count;
    pick picks[TP_MAX_RANK];
    int place; // among the view's axes, where the picks' common shape goes
    bool is_element, may_repeat;
} selection;

static bool is_mask(const tp_key *key) {
    return key->kind == TP_KEY_ARRAY && dtype_of(key->array) == TP_BOOL;
}

static tp_status check_indices(const char *name, const tp_array *x, const tp_array *indices) {
    TRY(check_on(name, device_of(x), indices));
    if (is_integer(dtype_of(indices))) return TP_OK;
    return FAIL(TP_ERROR_INDEX, "%s: an array of indices must hold integers, not %s", name,
                tp_dtype_name(dtype_of(indices)));
}

// Whether they are pending remainders by a number that is no more than the size.
static bool are_surely_inside(const tp_array *indices, int64_t size) {
    guard g;
    if (indices->weak || graph_enter(&g, device_of(indices), 0, NULL)) return false;
    const storage *s = indices->storage;
    bool divides = s->kind == NODE_MAP && s->fn == FN_remainder && is_integer(s->work) &&
                   s->work == s->dtype && !s->operands[1].storage;
    int64_t divisor = divides ? (int64_t)cast_bits(TP_I64, s->work, s->operands[1].bits) : 0;
    graph_leave(&g, TP_OK);
    return divisor > 0 && divisor <= size;
}

tp_array *checked_indices(tp_device *device, tp_array *indices, int64_t size) {
    if (!size && indices->size)
        return FAIL_NULL(TP_ERROR_INDEX, "an index is out of bounds for an axis of size 0");
    if (are_surely_inside(indices, size)) return tp_astype(indices, TP_I64);
    indices = as_dtype_on(device, indices, dtype_of(indices));
    if (tp_array_dtype(indices) == TP_U64) indices = tp_minimum(indices, tp_int(INT64_MAX));
    return record_elementwise("index", (node_recipe){.kind = NODE_CHECK,
                                                     .work = TP_I64,
                                                     .dtype = TP_I64,
                                                     .count = 2,
                                                     .operands = {indices, tp_int(size)}});
}

static tp_array *part_offsets(tp_array *offsets, int part) {
    return tp_add(tp_multiply(offsets, tp_int(2)), tp_int(part));
}

tp_array *gather(tp_array *x, tp_array *offsets) {
    if (!x || !offsets) return NULL;
    if (!offsets->size) return tp_zeros(device_of(x), dtype_of(x), offsets->rank, offsets->shape);
    if (x->paired)
        return tp_make_complex(gather(tp_real(x), part_offsets(offsets, 0)),
                               gather(tp_real(x), part_offsets(offsets, 1)));
    tp_array table = {.storage = x->storage};
    return record_node(device_of(x), &(node_recipe){.kind = NODE_GATHER,
                                                    .work = TP_I64,
                                                    .dtype = dtype_of(x),
                                                    .count = 2,
                                                    .operands = {offsets, &table},
                                                    .rank = offsets->rank,
                                                    .kept = offsets->rank,
                                                    .shape = offsets->shape});
}

// ---- Reading keys ----

// Gives the number of axes that an ellipsis stands for.
static tp_status check_keys(const tp_array *x, int count, const tp_key *keys, int *spare) {
    if (count < 0 || (count && !keys)) return FAIL(TP_ERROR_VALUE, "the keys are NULL");
    int64_t used = 0, ellipses = 0;
    for (const tp_key *key = keys; key < keys + count; key++) {
        if (key->kind < TP_KEY_SLICE || key->kind > TP_KEY_ELLIPSIS)
            return FAIL(TP_ERROR_VALUE, "%d is no kind of key", key->kind);
        ellipses += key->kind == TP_KEY_ELLIPSIS;
        if (key->kind != TP_KEY_ARRAY) {
            used += key->kind < TP_KEY_ARRAY;
            continue;
        }
        TRY(check_on("index", device_of(x), key->array));
        if (!is_mask(key)) TRY(check_indices("index", x, key->array));
        used += is_mask(key) ? key->array->rank : 1;
    }
    if (ellipses > 1) return FAIL(TP_ERROR_INDEX, "an index can have only one ellipsis");
    if (used > x->rank)
        return FAIL(TP_ERROR_INDEX, "too many indices: %d for an array of shape %s", (int)used,
                    shape_text_of(x).chars);
    *spare = x->rank - (int)used;
    return TP_OK;
}

// An empty axis of a mask matches any.
static tp_status check_mask(const tp_array *view, int axis, const tp_array *mask) {
    bool fits = true;
    for (int i = 0; i < mask->rank; i++)
        fits &= !mask->shape[i] || mask->shape[i] == view->shape[axis + i];
    if (fits) return TP_OK;
    return FAIL(TP_ERROR_INDEX, "a mask of shape %s does not match axes of shape %s",
                shape_text_of(mask).chars, describe_shape(mask->rank, view->shape + axis).chars);
}

static tp_status add_pick(selection *s, int axis, tp_array *positions) {
    if (!positions) return failure();
    if (s->pick_count == TP_MAX_RANK) return FAIL(TP_ERROR_INDEX, "too many arrays in an index");
    s->picks[s->pick_count++] = (pick){positions, s->view.shape[axis], s->view.strides[axis]};
    drop_axis(&s->view, axis);
    return TP_OK;
}

// Makes some axes of a view one, if they lie end to end.
static bool join_axes(tp_array *view, int first, int count) {
    int64_t size, stride;
    if (!as_one_axis(view, first, first + count, &size, &stride)) return false;
    for (; count > 1; count--) drop_axis(view, first);
    view->shape[first] = size;
    view->strides[first] = stride;
    return true;
}

// A mask of rank 0 masks a new axis of size 1.
static tp_status add_mask(selection *s, int axis, tp_array *mask) {
    if (!mask->rank) {
        TRY(insert_axis(&s->view, axis, 1, 0));
        mask = flattened(as_dtype_on(device_of(&s->view), mask, TP_BOOL));
    }
    TRY(mask ? check_mask(&s->view, axis, mask) : failure());
    if (mask->size && join_axes(&s->view, axis, mask->rank)) mask = flattened(mask);
    tp_array *positions = tp_nonzero(mask);
    if (!positions) return failure();
    for (int i = 0; i < mask->rank; i++) TRY(add_pick(s, axis, tp_select(positions, 0, i)));
    return TP_OK;
}

static tp_status add_key(selection *s, int *axis, const tp_key *key, int spare) {
    switch (key->kind) {
    case TP_KEY_SLICE: return slice_view(&s->view, (*axis)++, key->start, key->stop, key->step);
    case TP_KEY_INTEGER: return select_view(&s->view, *axis, key->start);
    case TP_KEY_NEW_AXIS: return insert_axis(&s->view, (*axis)++, 1, 0);
    case TP_KEY_ELLIPSIS: *axis += spare; return TP_OK;
    case TP_KEY_ARRAY: break;
    }
    if (is_mask(key)) return add_mask(s, *axis, key->array);
    s->may_repeat |= key->array->size > 1;
    return add_pick(s, *axis,
                    checked_indices(device_of(&s->view), key->array, s->view.shape[*axis]));
}

// The picks' axes go where the first array or integer is, unless other keys come between those.
static tp_status select_keys(selection *s, tp_array *x, int count, const tp_key *keys) {
    int spare, axis = 0, runs = 0;
    TRY(check_keys(x, count, keys, &spare));
    copy_view(&s->view, x);
    s->pick_count = s->place = 0;
    s->may_repeat = false;
    s->is_element = count && !spare;
    for (int i = 0, picking = false; i < count; i++) {
        bool picks = keys[i].kind == TP_KEY_INTEGER || keys[i].kind == TP_KEY_ARRAY;
        if (picks && !picking) s->place = runs++ ? 0 : axis;
        picking = picks;
        s->is_element &= picks;
        TRY(add_key(s, &axis, &keys[i], spare));
    }
    return TP_OK;
}

tp_status shape_of_picks(int count, const pick *picks, tp_array *common) {
    common->rank = 0;
    for (const pick *p = picks + count; p-- > picks;) {
        if (!p->positions) return failure();
        if (!broadcast_shapes_into(&common->rank, common->shape, p->positions->rank,
                                   p->positions->shape))
            return FAIL(TP_ERROR_INDEX,
                        "indices of shape %s do not broadcast with the other indices",
                        shape_text_of(p->positions).chars);
    }
    return TP_OK;
}

// ---- Empty results. No kernel would check the indices that they come from, so that is done now.
// ----

enum { MOST_SEARCHED = 1 << 10 };

// It needs the lock. After so many nodes it gives up, and says yes.
static bool may_have_bad_index(const storage *s, int *nodes_left) {
    if (s->buffer) return s->doubts.count;
    if (s->kind == NODE_CHECK || --*nodes_left < 0) return true;
    for (const operand *o = s->operands; o < s->operands + s->count; o++)
        if (o->storage && may_have_bad_index(o->storage, nodes_left)) return true;
    return false;
}

static tp_status check_before_dropping(tp_array *x) {
    if (!x->size) return TP_OK;
    guard g;
    TRY(graph_enter(&g, device_of(x), 0, NULL));
    bool may_fail = may_have_bad_index(x->storage, &(int){MOST_SEARCHED});
    TRY(graph_leave(&g, TP_OK));
    return may_fail ? make_sure(x) : TP_OK;
}

static tp_status check_if_empty(tp_array *x, const selection *s) {
    bool picks_any = true;
    for (int i = 0; i < s->pick_count; i++) picks_any &= s->picks[i].positions->size > 0;
    if (picks_any && product(s->view.rank, s->view.shape)) return TP_OK;
    for (int i = 0; picks_any && i < s->pick_count; i++)
        TRY(check_before_dropping(s->picks[i].positions));
    return check_before_dropping(x);
}

// ---- Getting and setting ----

static tp_array *offsets_of(selection *s) {
    tp_device *device = device_of(&s->view);
    tp_array *sum = NULL, common;
    if (shape_of_picks(s->pick_count, s->picks, &common)) return NULL;
    for (const pick *p = s->picks + s->pick_count; p-- > s->picks;) {
        tp_array *term = strided(p->positions, p->stride);
        sum = sum ? tp_add(term, sum) : term;
        if (!sum) return NULL;
    }
    for (int later = s->place; later < s->view.rank; later++) sum = tp_expand_dims(sum, -1);
    for (int i = 0; i < common.rank; i++)
        if (insert_axis(&s->view, s->place + i, common.shape[i], 0)) return NULL;
    return tp_add(
        affine_array(device, s->view.rank, s->view.shape, s->view.strides, s->view.offset), sum);
}

static bool is_lone_mask(const tp_array *x, int count, const tp_key *key) {
    return count == 1 && key && key->kind == TP_KEY_ARRAY && key->array && is_mask(key) &&
           key->array->rank && key->array->rank <= x->rank && device_of(key->array) == device_of(x);
}

static tp_array *get(tp_array *x, int count, const tp_key *keys) {
    if (!x) return failure_null();
    if (is_lone_mask(x, count, keys) && keys->array->rank == x->rank && !x->paired) {
        tp_array *all = check_mask(x, 0, keys->array) ? NULL : flattened(x);
        return all ? compress(flattened(keys->array), all) : NULL;
    }
    selection s;
    if (select_keys(&s, x, count, keys) || check_if_empty(x, &s)) return NULL;
    if (s.pick_count) return gather(x, offsets_of(&s));
    return s.is_element ? tp_copy(settle_view(&s.view)) : finish_view(&s.view);
}

// Other keys make no array but the result, so they need no scope.
static bool has_arrays(int count, const tp_key *keys) {
    for (int i = 0; keys && i < count; i++)
        if (keys[i].kind == TP_KEY_ARRAY) return true;
    return false;
}

tp_array *tp_get(tp_array *x, int count, const tp_key *keys) {
    if (!has_arrays(count, keys)) return get(x, count, keys);
    RETURN_SCOPED(get(x, count, keys));
}

// One value under a mask needs no positions, and so no wait.
static tp_status fill_masked(tp_array *x, tp_array *mask, tp_array *value) {
    TRY(check_mask(x, 0, mask));
    for (int axis = mask->rank; axis < x->rank; axis++) mask = tp_expand_dims(mask, -1);
    value = as_dtype(value_for(x, value, 0, NULL), dtype_of(x));
    return store(x, tp_where(mask, value, x));
}

static tp_status set(tp_array *x, int count, const tp_key *keys, tp_array *value) {
    if (!x || !value) return failure();
    TRY(check_writable(x));
    if (value->size == 1 && is_lone_mask(x, count, keys) && keys->array->size)
        return fill_masked(x, keys->array, value);
    selection s;
    TRY(select_keys(&s, x, count, keys));
    scattering how = s.may_repeat ? SET_LAST : SET_DISTINCT;
    if (s.pick_count) return scatter(&s.view, s.place, s.pick_count, s.picks, value, how);
    return store(settle_view(&s.view), value);
}

tp_status tp_set(tp_array *x, int count, const tp_key *keys, tp_array *value) {
    tp_scope scope = tp_scope_open();
    return scope_finish(scope, set(x, count, keys, value));
}

static tp_status update_at(const char *name, scattering how,
                           tp_array *(*operation)(tp_array *, tp_array *), tp_array *x, int count,
                           const tp_key *keys, tp_array *value) {
    if (!x || !value) return failure();
    TRY(check_writable(x));
    bool takes_x = x->paired ? how == ADD_ALL : how < AND_ALL || !is_float(dtype_of(x));
    if (!takes_x || (is_inexact(dtype_of(value)) && !is_inexact(dtype_of(x))))
        return FAIL(TP_ERROR_TYPE, "%s: values of type %s cannot update an array of %s in place",
                    name, tp_dtype_name(dtype_of(value)), tp_dtype_name(dtype_of(x)));
    selection s;
    TRY(select_keys(&s, x, count, keys));
    if (s.pick_count) return scatter(&s.view, s.place, s.pick_count, s.picks, value, how);
    return tp_update(finish_view(&s.view), operation, value);
}

#define DEFINE_UPDATE(name, how)                                                                   \
    tp_status tp_##name##_at(tp_array *x, int count, const tp_key *keys, tp_array *value) {        \
        tp_scope scope = tp_scope_open();                                                          \
        return scope_finish(scope, update_at(#name "_at", how, tp_##name, x, count, keys, value)); \
    }
DEFINE_UPDATE(add, ADD_ALL)
DEFINE_UPDATE(maximum, KEEP_GREATEST)
DEFINE_UPDATE(minimum, KEEP_LEAST)
DEFINE_UPDATE(multiply, MULTIPLY_ALL)
DEFINE_UPDATE(bitwise_and, AND_ALL)
DEFINE_UPDATE(bitwise_or, OR_ALL)
DEFINE_UPDATE(bitwise_xor, XOR_ALL)

// ---- Along one axis ----

tp_array *tp_take(tp_array *x, tp_array *indices, int axis) {
    if (!x || normalise_axis("take", &axis, x->rank) || check_indices("take", x, indices))
        return failure_null();
    tp_key keys[TP_MAX_RANK];
    for (int i = 0; i < axis; i++) keys[i] = (tp_key)TP_ALL;
    keys[axis] = (tp_key)TP_BY(indices);
    return tp_get(x, axis + 1, keys);
}

static tp_array *offsets_along(const tp_array *x, tp_array *positions, int axis) {
    tp_array view = view_of(x);
    view.shape[axis] = 1;
    return tp_add(affine_array(device_of(x), x->rank, view.shape, view.strides, x->offset),
                  strided(positions, x->strides[axis]));
}

tp_array *take_within(tp_array *x, tp_array *positions, int axis) {
    return x ? gather(x, offsets_along(x, positions, axis < 0 ? axis + x->rank : axis)) : NULL;
}

// It makes the axis count from 0.
static tp_array *checked_along(const char *name, tp_array *x, tp_array *indices, int *axis) {
    if (!x || normalise_axis(name, axis, x->rank) || check_indices(name, x, indices))
        return failure_null();
    if (indices->rank != x->rank)
        return FAIL_NULL(TP_ERROR_VALUE, "%s: indices of shape %s do not have the rank of %s", name,
                         shape_text_of(indices).chars, shape_text_of(x).chars);
    return checked_indices(device_of(x), indices, x->shape[*axis]);
}

tp_array *tp_take_along_axis(tp_array *x, tp_array *indices, int axis) {
    tp_scope scope = tp_scope_open();
    tp_array *positions = checked_along("take_along_axis", x, indices, &axis);
    return scope_return(scope, positions ? take_within(x, positions, axis) : NULL);
}

static tp_status put_along_axis(tp_array *x, tp_array *indices, tp_array *value, int axis) {
    tp_array *positions = checked_along("put_along_axis", x, indices, &axis);
    if (!positions) return failure();
    pick picks[TP_MAX_RANK];
    for (int i = 0; i < x->rank; i++) {
        tp_array *each = positions_along(device_of(x), x->rank, i, x->shape[i], 0);
        picks[i] = (pick){i == axis ? positions : each, x->shape[i], x->strides[i]};
    }
    tp_array first = view_of(x);
    first.rank = 0;
    return scatter(&first, 0, x->rank, picks, value, SET_LAST);
}

tp_status tp_put_along_axis(tp_array *x, tp_array *indices, tp_array *value, int axis) {
    TRY(x ? check_writable(x) : failure());
    tp_scope scope = tp_scope_open();
    return scope_finish(scope, put_along_axis(x, indices, value, axis));
}
