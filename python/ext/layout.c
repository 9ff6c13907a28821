// NumPy lays out an elementwise result as its operands lie, and the library lays it out row-major.
// The layout decides whether a later `reshape` is a view, and so where a write through that lands.
#include "ext.h"

// How far apart an operand's elements are on an axis of the result, or 0 if it does not move there.
static int64_t pace_on(const tp_array *x, int rank, int axis) {
    int own = axis - rank + x->rank;
    return own < 0 || x->shape[own] == 1 ? 0 : abs64(x->strides[own]);
}

typedef enum verdict { UNDECIDED, STAYS, GOES_FIRST } verdict;

// Whether an axis is slower than an earlier one. Where operands disagree, row-major order wins.
static verdict compare_axes(int count, tp_array *const *operands, int rank, int axis, int earlier) {
    verdict found = UNDECIDED;
    for (int i = 0; i < count && found != STAYS; i++) {
        int64_t own = pace_on(operands[i], rank, axis), other = pace_on(operands[i], rank, earlier);
        if (own && other) found = own > other ? GOES_FIRST : STAYS;
    }
    return found;
}

// Lists the axes with the slowest first, and returns whether any has moved.
static bool sort_axes(int count, tp_array *const *operands, int rank, int *order) {
    bool has_moved = false;
    for (int axis = rank - 1; axis >= 0; axis--) {
        int place = axis;
        for (int next = axis + 1; next < rank; next++) {
            verdict v = compare_axes(count, operands, rank, order[next], axis);
            if (v == STAYS) break;
            if (v == GOES_FIRST) place = next;
        }
        for (int i = axis; i < place; i++) order[i] = order[i + 1];
        order[place] = axis;
        has_moved |= place != axis;
    }
    return has_moved;
}

// The copy is pending work, so it joins the kernel that computes x.
static tp_array *copy_in_order(tp_array *x, const int *order) {
    int back[TP_MAX_RANK];
    for (int i = 0; i < x->rank; i++) back[order[i]] = i;
    RETURN_SCOPED(tp_permute_dims(tp_copy(tp_permute_dims(x, x->rank, order)), x->rank, back));
}

PyObject *laid_out_as(PyObject *result, Py_ssize_t count, PyObject *const *objects) {
    if (!result || !is_array(result) || rank_in(result) < 2) return result;
    tp_array *operands[MAX_OPERANDS], *x = array_in(result);
    int found = 0, order[TP_MAX_RANK];
    for (Py_ssize_t i = 0; i < count && found < MAX_OPERANDS; i++)
        if (is_array(objects[i]) && rank_in(objects[i]) > 1)
            operands[found++] = array_in(objects[i]);
    if (!sort_axes(found, operands, x->rank, order)) return result;
    KEEPING_GIL_IF_QUICK(x = copy_in_order(x, order));
    Py_DECREF(result);
    return wrap_array(x);
}
