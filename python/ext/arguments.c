#include "rows.h"

#include <string.h>

static int narrowed(int64_t number) { return number == (int)number ? (int)number : INT_MAX; }

static bool read_list(argument *a, PyObject *object, PyObject *partner) {
    PyObject *items = PySequence_Tuple(object);
    Py_ssize_t count = items ? PyTuple_Size(items) : 0;
    a->count = 0;
    a->arrays = items && count <= INT_MAX ? calloc((size_t)count + 1, sizeof(void *)) : NULL;
    if (items && !a->arrays) PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count && !partner; i++)
        if (is_array(PyTuple_GetItem(items, i))) partner = PyTuple_GetItem(items, i);
    for (; a->arrays && a->count < count && !PyErr_Occurred(); a->count++)
        a->arrays[a->count] = required_operand(PyTuple_GetItem(items, a->count), partner, partner);
    Py_XDECREF(items);
    return !PyErr_Occurred();
}

static bool read_sizes(argument *a, PyObject *object) {
    a->axes = object == Py_None ? NULL : a->narrow;
    a->count = 0;
    if (a->axes && !to_sizes(object, &a->wide)) return false;
    for (; a->axes && a->count < a->wide.count; a->count++)
        a->narrow[a->count] = narrowed(a->wide.at[a->count]);
    return true;
}

// With only numbers to go by, a result belongs on the default device, so one must become an array.
static bool read_one(argument *a, char kind, PyObject *object, PyObject *partner, bool *placed) {
    a->array = NULL;
    switch (kind) {
    case 'x': a->array = to_array(object, &a->array) ? tp_retain(a->array) : NULL; return a->array;
    case '?':
        if (object == Py_None) return true;
        // falls through
    case 'a':
    case 'o':
        a->array = required_operand(object, partner, kind != 'a' && *placed);
        return *placed = a->array;
    case 'L': return read_list(a, object, partner);
    case 'S': return read_sizes(a, object);
    case 'i': a->integer = narrowed(PyNumber_AsSsize_t(object, NULL)); break;
    case 'l': a->integer = PyNumber_AsSsize_t(object, NULL); break;
    case 'p': a->integer = PyObject_IsTrue(object); break;
    case 'd': a->real = PyFloat_AsDouble(object); break;
    case 'D': return *placed = to_device(object, &a->device);
    case 's': return PyArg_Parse(object, "s", &a->text);
    default:
        a->bytes.obj = NULL;
        return !PyObject_GetBuffer(object, &a->bytes, kind == 'w' ? PyBUF_WRITABLE : PyBUF_SIMPLE);
    }
    return !PyErr_Occurred();
}

bool read_arguments(arguments *a, const char *name, const char *kinds, PyObject *const *args,
                    Py_ssize_t count) {
    if ((size_t)count != strlen(kinds)) {
        PyErr_Format(PyExc_TypeError, "%s takes %zu arguments, but has %zd", name, strlen(kinds),
                     count);
        return false;
    }
    PyObject *partner = NULL;
    bool placed = false, read = true;
    for (Py_ssize_t i = count - 1; i >= 0; i--) {
        if (is_array(args[i])) partner = args[i];
        placed |= kinds[i] == 'o' && !is_number(args[i]);
    }
    a->kinds = kinds;
    memset(a->results, 0, sizeof a->results);
    for (a->count = 0; read && a->count < count; a->count++)
        read = read_one(&a->at[a->count], kinds[a->count], args[a->count], partner, &placed);
    if (!read) release_arguments(a);
    return read;
}

void release_arguments(arguments *all) {
    for (int i = 0; i < all->count; i++) {
        argument *a = &all->at[i];
        tp_release(a->array);
        if (all->kinds[i] == 'y' || all->kinds[i] == 'w') PyBuffer_Release(&a->bytes);
        if (all->kinds[i] != 'L') continue;
        while (a->count) tp_release(a->arrays[--a->count]);
        free(a->arrays);
    }
}

PyObject *list_of(int count, tp_array *const *arrays) {
    PyObject *list = PyList_New(0);
    for (int i = 0; i < count; i++) {
        PyObject *item = arrays[i] ? wrap_value(arrays[i], NULL) : NULL;
        if (list && arrays[i] && (!item || PyList_Append(list, item))) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}
