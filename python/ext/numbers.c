// An array of one element as one of Python's numbers.
#include "ext.h"
#include "fuse/tape.h"

#include <string.h>

static PyObject *number_of(tp_dtype dtype, uint64_t bits) {
    if (dtype == TP_BOOL) return PyBool_FromLong(bits != 0);
    if (dtype == TP_U64) return PyLong_FromUnsignedLongLong(bits);
    if (is_integer(dtype)) return PyLong_FromLongLong((int64_t)cast_bits(TP_I64, dtype, bits));
    double value;
    bits = cast_bits(TP_F64, dtype, bits);
    memcpy(&value, &bits, sizeof value);
    return PyFloat_FromDouble(value);
}

PyObject *item(UNUSED PyObject *self, PyObject *object) {
    term known;
    if (term_in(object, &known) && !known.array) return number_of(known.dtype, known.bits);
    tp_array *x;
    if (!to_array(object, &x)) return NULL;
    tp_dtype dtype = tp_array_dtype(x);
    tp_status status;
    if (is_float(dtype) || is_complex(dtype)) {
        double real, imaginary;
        KEEPING_GIL_IF_QUICK(status = tp_item_complex(x, &real, &imaginary));
        if (status) return raise_error();
        return is_float(dtype) ? PyFloat_FromDouble(real) : PyComplex_FromDoubles(real, imaginary);
    }
    uint64_t bits;
    KEEPING_GIL_IF_QUICK(status = dtype == TP_U64 ? tp_item_uint(x, &bits)
                                                  : tp_item_int(x, (int64_t *)&bits));
    return status ? raise_error() : number_of(dtype, bits);
}

// For what is constant between its steps, and so loses no gradient.
static PyObject *item_without_gradient(PyObject *object) {
    if (!open_tape_count || !is_differentiated(array_in(object))) return item(NULL, object);
    PyObject *stopped = stop_gradient(NULL, object), *number = stopped ? item(NULL, stopped) : NULL;
    Py_XDECREF(stopped);
    return number;
}

static PyObject *converted(PyObject *number, PyObject *(*convert)(PyObject *)) {
    PyObject *result = number ? convert(number) : NULL;
    Py_XDECREF(number);
    return result;
}

static int nb_bool(PyObject *self) {
    term known;
    if (term_in(self, &known) && !known.array && known.dtype == TP_BOOL) return known.bits != 0;
    PyObject *number = item_without_gradient(self);
    int truth = number ? PyObject_IsTrue(number) : -1;
    Py_XDECREF(number);
    return truth;
}

static PyObject *nb_int(PyObject *self) {
    return converted(item_without_gradient(self), PyNumber_Long);
}
static PyObject *nb_float(PyObject *self) { return converted(item(NULL, self), PyNumber_Float); }

static PyObject *nb_index(PyObject *self) {
    if (is_integer(dtype_in(self)) && !rank_in(self)) return item(NULL, self);
    return PyErr_Format(PyExc_TypeError, "only an integer array of rank 0 can be an index");
}

const PyType_Slot number_slots[] = {{Py_nb_bool, (void *)nb_bool},
                                    {Py_nb_int, (void *)nb_int},
                                    {Py_nb_float, (void *)nb_float},
                                    {Py_nb_index, (void *)nb_index},
                                    {0, NULL}};
