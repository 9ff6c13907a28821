// x[key], for reading and writing.
#include "ext.h"
#include "fuse/tape.h"

// Each key but an ellipsis takes an axis or adds one.
enum { MOST_KEYS = 2 * TP_MAX_RANK + 1 };

typedef struct keys {
    int count;
    bool may_view; // the access may give a view, as a write or an element does not
    tp_key at[MOST_KEYS];
} keys;

static void release_keys(keys *k) {
    while (k->count) tp_release(k->at[--k->count].array);
}

// An integer scalar indexes as its number does, so it is read to the host. That would make `vmap`
// loop, and `jit` run its function, so for them it stays an array unless a view depends on it.
static bool is_read_as_number(PyObject *object, bool may_view) {
    if (!is_integer(dtype_in(object)) || !is_scalar(object)) return false;
    term t;
    if (may_view || !term_in(object, &t) || !t.array) return true;
    return !is_taped(t.array) && !is_recording_on(t.device);
}

static bool takes_one_position(PyObject *object) {
    return (PyLong_Check(object) && !PyBool_Check(object)) || is_integer(dtype_in(object));
}

// The package turns anything else into one of these.
static bool is_plain_key(PyObject *object) {
    return object == Py_None || object == Py_Ellipsis || PySlice_Check(object) ||
           PyLong_Check(object) || is_array(object);
}

static bool read_key(PyObject *x, PyObject *object, bool may_view, tp_key *key) {
    if (object == Py_None || object == Py_Ellipsis) {
        *key = object == Py_None ? (tp_key)TP_NEW_AXIS : (tp_key)TP_ELLIPSIS;
    } else if (PySlice_Check(object)) {
        Py_ssize_t start, stop, step;
        if (PySlice_Unpack(object, &start, &stop, &step)) return false;
        *key = (tp_key)TP_RANGE(start, stop, step);
    } else if ((PyLong_Check(object) && !PyBool_Check(object)) ||
               is_read_as_number(object, may_view)) {
        *key = (tp_key)TP_AT(PyNumber_AsSsize_t(object, PyExc_IndexError));
    } else {
        *key = (tp_key)TP_BY(operand_from(object, x));
    }
    return !PyErr_Occurred();
}

static bool read_keys(PyObject *x, PyObject *object, keys *k) {
    bool many = PyTuple_Check(object);
    Py_ssize_t count = many ? PyTuple_Size(object) : 1;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (is_plain_key(many ? PyTuple_GetItem(object, i) : object)) continue;
        PyObject *plain = PyObject_CallFunctionObjArgs(helpers.index, object, x, NULL);
        bool read = plain && read_keys(x, plain, k);
        Py_XDECREF(plain);
        return read;
    }
    if (count > MOST_KEYS) PyErr_Format(PyExc_IndexError, "too many indices: %zd", count);
    bool is_element = k->may_view && count == rank_in(x);
    for (Py_ssize_t i = 0; is_element && i < count; i++)
        is_element = takes_one_position(many ? PyTuple_GetItem(object, i) : object);
    for (k->count = 0; k->count < count && count <= MOST_KEYS; k->count++) {
        PyObject *item = many ? PyTuple_GetItem(object, k->count) : object;
        if (!read_key(x, item, k->may_view && !is_element, &k->at[k->count])) break;
    }
    if (k->count == count) return true;
    release_keys(k);
    return false;
}

// Reads a key that is one of Python's integers for each axis.
static bool read_position(PyObject *self, PyObject *key, int64_t *index) {
    bool many = PyTuple_CheckExact(key);
    Py_ssize_t count = many ? Py_SIZE(key) : 1;
    if (!count || count != rank_in(self)) return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = many ? PyTuple_GetItem(key, i) : key;
        int beyond = !PyLong_CheckExact(item);
        if (!beyond) index[i] = PyLong_AsLongLongAndOverflow(item, &beyond);
        if (beyond) return false;
    }
    return true;
}

static bool get_quickly(PyObject *self, PyObject *key, term *element) {
    int64_t index[TP_MAX_RANK];
    bool is_done = read_position(self, key, index);
    tp_array *x = is_done ? array_in(self) : NULL;
    if (is_done) KEEPING_GIL_IF_QUICK(is_done = get_element(x, index, element));
    return is_done;
}

static bool set_quickly(PyObject *self, PyObject *key, PyObject *object, tp_status *status) {
    int64_t index[TP_MAX_RANK];
    term value;
    bool is_done = read_position(self, key, index) && read_term(object, &value);
    tp_array *x = is_done ? array_in(self) : NULL;
    if (is_done) KEEPING_GIL_IF_QUICK(is_done = set_element(x, index, &value, status));
    return is_done;
}

PyObject *get_item(PyObject *self, PyObject *key) {
    term element;
    if (get_quickly(self, key, &element)) return wrap_term(&element);
    keys k;
    k.may_view = true;
    if (!read_keys(self, key, &k)) return NULL;
    bool has_ellipsis = false;
    for (int i = 0; i < k.count; i++) has_ellipsis |= k.at[i].kind == TP_KEY_ELLIPSIS;
    // With an ellipsis the result is an array even at rank 0, so a scalar is copied first.
    tp_array *x = array_in(self), *copy = NULL, *result;
    if (has_ellipsis && is_scalar(self)) WITHOUT_GIL(x = copy = tp_copy(x));
    KEEPING_GIL_IF_QUICK(result = tp_get(x, k.count, k.at); release_keys(&k); tp_release(copy));
    return has_ellipsis ? wrap_view(result, self) : wrap_value(result, self);
}

tp_array *value_from(PyObject *object, PyObject *self) {
    bool truncates = PyFloat_CheckExact(object) && is_integer(dtype_in(self));
    bool drops_imaginary = is_complex(dtype_in(object)) && !is_complex(dtype_in(self));
    if ((is_array(object) && !drops_imaginary) || (is_number(object) && !truncates))
        return operand_from(object, self);
    PyObject *value = truncates ? PyNumber_Long(object)
                                : PyObject_CallFunctionObjArgs(helpers.value, object, self, NULL);
    tp_array *x = value ? operand_from(value, self) : NULL;
    Py_XDECREF(value);
    return x;
}

static bool write_items(tp_status (*write)(tp_array *, int, const tp_key *, tp_array *),
                        PyObject *self, PyObject *key, PyObject *object) {
    keys k;
    k.may_view = false;
    tp_array *x, *value = to_array(self, &x) ? value_from(object, self) : NULL;
    tp_status status = TP_OK;
    if (value && read_keys(self, key, &k))
        KEEPING_GIL_IF_QUICK(status = write(x, k.count, k.at, value); release_keys(&k));
    tp_release(value);
    if (status) raise_error();
    return !PyErr_Occurred();
}

int set_item(PyObject *self, PyObject *key, PyObject *value) {
    tp_status status;
    if (value && set_quickly(self, key, value, &status)) return status && !raise_error() ? -1 : 0;
    if (!value)
        PyErr_SetString(PyExc_ValueError, "an array's elements cannot be deleted");
    else if (is_scalar(self))
        PyErr_SetString(PyExc_TypeError, "a scalar cannot change; tinplate.array(x) makes an "
                                         "array of it that can");
    else if (write_items(tp_set, self, key, value))
        return 0;
    return -1;
}

#define DEFINE_UPDATE(name)                                     \
    PyObject *name(UNUSED PyObject *self, PyObject *args) {     \
        PyObject *x, *key, *value;                              \
        if (!PyArg_ParseTuple(args, "OOO", &x, &key, &value) || \
            !write_items(tp_##name, x, key, value))             \
            return NULL;                                        \
        Py_RETURN_NONE;                                         \
    }
UPDATES(DEFINE_UPDATE)
