// The steps of grad, vmap and custom_vjp, between which the package calls the user's function.
#include "ext.h"
#include "transform/jit/recording.h"
#include "transform/taped.h"

// The arrays of a list, which keeps them alive, and after them room for some results.
typedef struct array_list {
    int count;
    tp_array **at, **room;
} array_list;

// None is NULL. There is room for `extra` results, or if that is negative, for one of each.
static bool read_list(array_list *a, PyObject *list, int extra) {
    Py_ssize_t count = PyList_Size(list);
    if (count > INT_MAX / 8) PyErr_SetString(PyExc_ValueError, "there are too many arrays");
    if (PyErr_Occurred()) return false;
    a->count = (int)count;
    if (!(a->at = new_handles(a->count + (extra < 0 ? a->count : extra)))) {
        raise_error();
        return false;
    }
    a->room = a->at + count;
    for (int i = 0; i < a->count; i++) {
        PyObject *item = PyList_GetItem(list, i);
        if (item != Py_None && !to_array(item, &a->at[i])) return false;
    }
    return true;
}

static int to_tape(PyObject *object, void *result) { return to_handle(object, "tape", result); }

// Closes a scope, and returns some of its arrays as a list.
static PyObject *list_from_scope(tp_scope scope, bool succeeded, int count, tp_array **arrays) {
    for (int i = 0; succeeded && i < count; i++) tp_retain(arrays[i]);
    tp_scope_close(scope);
    if (!succeeded) return PyErr_Occurred() ? NULL : raise_error();
    PyObject *list = PyList_New(0);
    for (int i = 0; i < count; i++) {
        PyObject *item = wrap_array(arrays[i]);
        if (list && (!item || PyList_Append(list, item))) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

// Gives the tape, and the arrays on which to call the function.
static PyObject *started(PyObject *list, tape *(*start)(int, tp_array *const *, tp_array **)) {
    array_list a = {0};
    PyObject *result = NULL;
    if (read_list(&a, list, -1)) {
        tape *t;
        tp_scope scope = tp_scope_open();
        KEEPING_GIL_IF_QUICK(t = start(a.count, a.at, a.room));
        PyObject *copies = list_from_scope(scope, t, a.count, a.room);
        if (copies)
            result = Py_BuildValue("NN", wrap_handle(t, "tape"), copies);
        else
            tp_release(t);
    }
    free(a.at);
    return result;
}

static PyObject *open_gradient(UNUSED PyObject *self, PyObject *list) {
    return started(list, start_gradient);
}
static PyObject *open_batch(UNUSED PyObject *self, PyObject *list) {
    return started(list, start_batch);
}
static PyObject *open_custom(UNUSED PyObject *self, PyObject *list) {
    return started(list, start_custom);
}

// For a function that has raised, whose traceback may keep the tape alive.
METHOD(abandon) {
    tape *t;
    if (!PyArg_ParseTuple(args, "O&", to_tape, &t)) return NULL;
    WITHOUT_GIL(abandon_tape(t));
    Py_RETURN_NONE;
}

METHOD(close_gradient) {
    tape *t;
    PyObject *outputs;
    int is_scalar;
    array_list a = {0};
    tp_status status = TP_OK;
    bool is_read = PyArg_ParseTuple(args, "O&Op", to_tape, &t, &outputs, &is_scalar) &&
                   read_list(&a, outputs, 0);
    if (is_read) KEEPING_GIL_IF_QUICK(status = finish_gradient(t, a.count, a.at));
    if (is_read && is_scalar && !status) status = check_scalar_output(*a.at);
    free(a.at);
    return is_read ? none_or_error(status) : NULL;
}

// The direction is 0 for a tape that may be used again, -1 for its last pull, and 1 to push.
METHOD(walk_tape) {
    tape *t;
    PyObject *list, *results = NULL;
    int direction;
    if (!PyArg_ParseTuple(args, "O&Oi", to_tape, &t, &list, &direction)) return NULL;
    int count = direction > 0 ? t->last->action.input_count : t->first->action.output_count;
    array_list a = {0};
    if (read_list(&a, list, count)) {
        tp_status status;
        tp_scope scope = tp_scope_open();
        WITHOUT_GIL(status = direction > 0 ? push_forward(t, a.at, a.room)
                                           : pull_back(t, direction, a.at, a.room));
        results = list_from_scope(scope, !status, count, a.room);
    }
    free(a.at);
    return results;
}

// Gives the results, and whether they have only the first example so far.
METHOD(close_batch) {
    tape *t;
    PyObject *outputs, *results = NULL;
    array_list a = {0};
    bool needs_loop = false;
    if (PyArg_ParseTuple(args, "O&O", to_tape, &t, &outputs) && read_list(&a, outputs, -1)) {
        tp_status status;
        tp_scope scope = tp_scope_open();
        WITHOUT_GIL(status = finish_batch(t, a.count, a.at, a.room, &needs_loop));
        results = list_from_scope(scope, !status, a.count, a.room);
    }
    free(a.at);
    return results ? Py_BuildValue("NN", results, PyBool_FromLong(needs_loop)) : NULL;
}

// It is 0 for an array that has never been written to.
static PyObject *version_of(UNUSED PyObject *self, PyObject *object) {
    tp_array *x;
    return to_array(object, &x) ? PyLong_FromUnsignedLongLong(x->storage->version) : NULL;
}

// ---- custom_vjp ----

typedef struct python_backward {
    custom_backward base;
    PyObject *function; // from a list of cotangents to a list of arrays and Nones
} python_backward;

static void destroy_backward(void *handle) {
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_DECREF(((python_backward *)handle)->function);
    PyGILState_Release(gil);
    free(handle);
}

// An exception stays set, and is raised in place of the status.
static tp_status call_backward(custom_backward *self, int output_count, tp_array *const *cotangents,
                               int input_count, tp_array **results) {
    size_t depth = step_out_of_scopes();
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *given = list_from_scope(tp_scope_open(), true, output_count, (tp_array **)cotangents);
    PyObject *function = ((python_backward *)self)->function;
    PyObject *list = given ? PyObject_CallFunctionObjArgs(function, given, NULL) : NULL;
    array_list a = {0};
    bool succeeded = list && read_list(&a, list, 0) && a.count == input_count;
    for (int i = 0; succeeded && i < input_count; i++) results[i] = tp_retain(a.at[i]);
    free(a.at);
    Py_XDECREF(list);
    Py_XDECREF(given);
    PyGILState_Release(gil);
    step_back_into_scopes(depth);
    if (!succeeded) return FAIL(TP_ERROR_VALUE, "custom_vjp: the backward function has failed");
    for (int i = 0; i < input_count; i++)
        if (results[i] && !(results[i] = scope_adopt(results[i]))) succeeded = false;
    return succeeded ? TP_OK : failure();
}

METHOD(close_custom) {
    tape *t;
    PyObject *function, *inputs, *outputs, *results = NULL;
    array_list in = {0}, out = {0};
    if (PyArg_ParseTuple(args, "O&OOO", to_tape, &t, &function, &inputs, &outputs) &&
        read_list(&in, inputs, 0) && read_list(&out, outputs, -1)) {
        python_backward *b = object_new(sizeof *b, destroy_backward);
        tp_status status = b ? TP_OK : failure();
        tp_scope scope = tp_scope_open();
        if (b) {
            b->base.call = call_backward;
            b->function = Py_NewRef(function);
            KEEPING_GIL_IF_QUICK(
                status = finish_custom(t, &b->base, in.count, in.at, out.count, out.at, out.room));
        }
        results = list_from_scope(scope, !status, out.count, out.room);
        tp_release(b);
    }
    free(in.at);
    free(out.at);
    return results;
}

PyObject *stop_gradient(UNUSED PyObject *self, PyObject *object) {
    tp_array *x;
    if (!to_array(object, &x)) return NULL;
    KEEPING_GIL_IF_QUICK(x = tp_stop_gradient(x));
    return is_scalar(object) ? wrap_value(x, NULL) : wrap_array(x);
}

static PyObject *has_gradient(UNUSED PyObject *self, PyObject *object) {
    return PyBool_FromLong(open_tape_count && is_differentiated(array_in(object)));
}

METHOD(is_on_tape) {
    tape *t;
    tp_array *x;
    if (!PyArg_ParseTuple(args, "O&O&", to_tape, &t, to_array, &x)) return NULL;
    return PyBool_FromLong(follows(t, x));
}

static PyObject *in_transform(UNUSED PyObject *self, UNUSED PyObject *args) {
    return PyBool_FromLong(is_nested_call());
}

#define OF_ONE(name) \
    { #name, name, METH_O, NULL }

PyMethodDef transform_functions[] = {
    OF_ONE(open_gradient), OF_ONE(open_batch),   OF_ONE(open_custom),   OF_ONE(stop_gradient),
    OF_ONE(has_gradient),  ENTRY(abandon),       ENTRY(close_gradient), ENTRY(walk_tape),
    ENTRY(close_batch),    OF_ONE(version_of),   ENTRY(close_custom),   ENTRY(in_transform),
    ENTRY(is_on_tape),     {NULL, NULL, 0, NULL}};
