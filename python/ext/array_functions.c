// The functions of array.h.
#include "ext.h"

// ---- Elementwise: each operand may be an array or a number ----

typedef struct operands {
    tp_array *at[3];
} operands;

static void release_operands(operands *o) {
    for (int i = 0; i < 3; i++) tp_release(o->at[i]);
}

static bool read_operands(const char *name, PyObject *const *args, Py_ssize_t count, int wanted,
                          operands *o) {
    *o = (operands){{NULL}};
    if (count != wanted)
        PyErr_Format(PyExc_TypeError, "%s takes %d arguments, but has %zd", name, wanted, count);
    PyObject *partner = NULL;
    for (int i = 0; i < count; i++)
        if (array_in(args[i])) partner = args[i];
    for (int i = 0; i < count && !PyErr_Occurred(); i++) {
        o->at[i] = operand_from(args[i], partner);
        if (!o->at[i] && !PyErr_Occurred()) to_array(args[i], &o->at[i]);
    }
    if (PyErr_Occurred()) release_operands(o);
    return !PyErr_Occurred();
}

#define DEFINE(name, arity, ...)                                                \
    static PyObject *apply_##name(UNUSED PyObject *self, PyObject *const *args, \
                                  Py_ssize_t count) {                           \
        operands o;                                                             \
        tp_array *result;                                                       \
        if (!read_operands(#name, args, count, arity, &o)) return NULL;         \
        WITHOUT_GIL(result = tp_##name(__VA_ARGS__); release_operands(&o));     \
        return wrap_array(result);                                              \
    }
#define DEFINE_UNARY(name) DEFINE(name, 1, o.at[0])
#define DEFINE_BINARY(name) DEFINE(name, 2, o.at[0], o.at[1])
TP_UNARY_FUNCTIONS(DEFINE_UNARY)
TP_BINARY_FUNCTIONS(DEFINE_BINARY)

DEFINE_UNARY(copy)
DEFINE_UNARY(ascontiguousarray)
DEFINE_UNARY(matrix_transpose)
DEFINE(where, 3, o.at[0], o.at[1], o.at[2])

static PyObject *assign(UNUSED PyObject *self, PyObject *const *args, Py_ssize_t count) {
    operands o;
    tp_status status;
    if (!read_operands("assign", args, count, 2, &o)) return NULL;
    WITHOUT_GIL(status = tp_assign(o.at[0], o.at[1]); release_operands(&o));
    return none_or_error(status);
}

METHOD(matmul) {
    PyObject *pair[2];
    tp_matmul_options options = {0};
    operands o;
    tp_array *result;
    if (!PyArg_ParseTuple(args, "OOi", pair, pair + 1, &options.precision) ||
        !read_operands("matmul", pair, 2, 2, &o))
        return NULL;
    WITHOUT_GIL(result = tp_matmul_with(o.at[0], o.at[1], &options); release_operands(&o));
    return wrap_array(result);
}

static PyObject *eval(UNUSED PyObject *self, PyObject *const *args, Py_ssize_t count) {
    tp_status status = TP_OK;
    for (Py_ssize_t i = 0; i < count && !status; i++) {
        tp_array *x;
        if (!to_array(args[i], &x)) return NULL;
        WITHOUT_GIL(status = tp_eval(x));
    }
    return none_or_error(status);
}

// ---- Reductions ----

static void narrow_axes(const sizes *wide, int *axes) {
    for (int i = 0; i < wide->count; i++)
        axes[i] = wide->at[i] == (int)wide->at[i] ? (int)wide->at[i] : INT_MAX;
}

static PyObject *reduce(tp_array *(*function)(tp_array *, const tp_reduce_options *),
                        PyObject *args) {
    tp_array *x;
    PyObject *chosen;
    sizes wide = {0};
    int keepdims, axes[TP_MAX_RANK];
    tp_dtype dtype;
    if (!PyArg_ParseTuple(args, "O&Opi", to_array, &x, &chosen, &keepdims, &dtype) ||
        (chosen != Py_None && !to_sizes(chosen, &wide)))
        return NULL;
    narrow_axes(&wide, axes);
    tp_reduce_options options = {.axes = chosen == Py_None ? NULL : axes,
                                 .count = wide.count,
                                 .keepdims = keepdims,
                                 .dtype = dtype};
    RETURN_ARRAY(function(x, &options));
}

#define DEFINE_REDUCTION(name) \
    METHOD(reduce_##name) { return reduce(tp_##name, args); }
TP_REDUCTIONS(DEFINE_REDUCTION)

// ---- Making and moving ----

METHOD(empty) {
    tp_device *device;
    tp_dtype dtype;
    sizes shape;
    if (!PyArg_ParseTuple(args, "O&iO&", to_device, &device, &dtype, to_sizes, &shape)) return NULL;
    RETURN_ARRAY(tp_empty(device, dtype, shape.count, shape.at));
}

METHOD(full) {
    tp_device *device;
    tp_dtype dtype;
    sizes shape;
    PyObject *value;
    operands o;
    tp_array *result;
    if (!PyArg_ParseTuple(args, "O&iO&O", to_device, &device, &dtype, to_sizes, &shape, &value) ||
        !read_operands("full", &value, 1, 1, &o))
        return NULL;
    WITHOUT_GIL(result = tp_full(device, dtype, shape.count, shape.at, o.at[0]);
                release_operands(&o));
    return wrap_array(result);
}

METHOD(arange) {
    tp_device *device;
    tp_dtype dtype;
    long long count;
    if (!PyArg_ParseTuple(args, "O&iL", to_device, &device, &dtype, &count)) return NULL;
    RETURN_ARRAY(tp_arange(device, dtype, count));
}

// The package passes the bytes of a row-major array of this type and shape.
METHOD(from_host) {
    tp_device *device;
    tp_dtype dtype;
    sizes shape;
    Py_buffer data;
    tp_array *result;
    if (!PyArg_ParseTuple(args, "O&iO&y*", to_device, &device, &dtype, to_sizes, &shape, &data))
        return NULL;
    WITHOUT_GIL(result = tp_from_host(device, dtype, shape.count, shape.at, data.buf));
    PyBuffer_Release(&data);
    return wrap_array(result);
}

METHOD(to_host) {
    tp_array *x;
    Py_buffer data;
    tp_status status;
    if (!PyArg_ParseTuple(args, "O&w*", to_array, &x, &data)) return NULL;
    WITHOUT_GIL(status = tp_to_host(x, data.buf, (size_t)data.len));
    PyBuffer_Release(&data);
    return none_or_error(status);
}

METHOD(move) {
    tp_array *x;
    tp_device *device;
    if (!PyArg_ParseTuple(args, "O&O&", to_array, &x, to_device, &device)) return NULL;
    RETURN_ARRAY(tp_to_device(x, device));
}

METHOD(load) {
    tp_device *device;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&y", to_device, &device, &path)) return NULL;
    RETURN_ARRAY(tp_load(device, path));
}

METHOD(save) {
    tp_array *x;
    const char *path;
    if (!PyArg_ParseTuple(args, "yO&", &path, to_array, &x)) return NULL;
    RETURN_STATUS(tp_save(path, x));
}

// ---- Views and casts ----

METHOD(slice) {
    tp_array *x;
    int axis;
    long long start, stop, step;
    if (!PyArg_ParseTuple(args, "O&iLLL", to_array, &x, &axis, &start, &stop, &step)) return NULL;
    RETURN_ARRAY(tp_slice(x, axis, start, stop, step));
}

METHOD(pick) {
    tp_array *x;
    int axis;
    PyObject *position;
    if (!PyArg_ParseTuple(args, "O&iO", to_array, &x, &axis, &position)) return NULL;
    Py_ssize_t index = PyNumber_AsSsize_t(position, PyExc_IndexError);
    if (PyErr_Occurred()) return NULL;
    RETURN_ARRAY(tp_select(x, axis, index));
}

#define WITH_INT(name)                                                          \
    METHOD(name) {                                                              \
        tp_array *x;                                                            \
        int number;                                                             \
        if (!PyArg_ParseTuple(args, "O&i", to_array, &x, &number)) return NULL; \
        RETURN_ARRAY(tp_##name(x, number));                                     \
    }
WITH_INT(expand_dims)
WITH_INT(astype)

#define WITH_SHAPE(name)                                                                  \
    METHOD(name) {                                                                        \
        tp_array *x;                                                                      \
        sizes shape;                                                                      \
        if (!PyArg_ParseTuple(args, "O&O&", to_array, &x, to_sizes, &shape)) return NULL; \
        RETURN_ARRAY(tp_##name(x, shape.count, shape.at));                                \
    }
WITH_SHAPE(reshape)
WITH_SHAPE(broadcast_to)

METHOD(permute_dims) {
    tp_array *x;
    sizes wide;
    int axes[TP_MAX_RANK];
    if (!PyArg_ParseTuple(args, "O&O&", to_array, &x, to_sizes, &wide)) return NULL;
    narrow_axes(&wide, axes);
    RETURN_ARRAY(tp_permute_dims(x, wide.count, axes));
}

#define FAST(name, function, doc) \
    {#name, (PyCFunction)(void (*)(void))function, METH_FASTCALL, #name doc},
#define UNARY(name) \
    FAST(name, apply_##name, "(x, /)\n--\n\nNumPy's function of this name, for each element.")
#define BINARY(name)         \
    FAST(name, apply_##name, \
         "(x1, x2, /)\n--\n\nNumPy's function of this name, for each pair of elements.")
#define REDUCTION(name) ENTRY(reduce_##name),

// clang-format off
PyMethodDef array_functions[] = {
    TP_UNARY_FUNCTIONS(UNARY) TP_BINARY_FUNCTIONS(BINARY) TP_REDUCTIONS(REDUCTION)
    FAST(where, apply_where, "(condition, x1, x2, /)\n--\n\nx1 where the condition holds, and x2 elsewhere.")
    FAST(copy, apply_copy, "(x, /)\n--\n\nA row-major copy.")
    FAST(ascontiguousarray, apply_ascontiguousarray, "(x, /)\n--\n\nA view of x if it is row-major, or else a copy.")
    FAST(matrix_transpose, apply_matrix_transpose, "(x, /)\n--\n\nA view with the last two axes swapped.")
    FAST(eval, eval, "(*arrays)\n--\n\nStarts the work that gives these arrays their values.")
    FAST(assign, assign, "")
    ENTRY(empty), ENTRY(full), ENTRY(arange), ENTRY(from_host), ENTRY(to_host), ENTRY(move),
    ENTRY(load), ENTRY(save), ENTRY(slice), ENTRY(pick), ENTRY(expand_dims), ENTRY(astype),
    ENTRY(reshape), ENTRY(broadcast_to), ENTRY(permute_dims), ENTRY(matmul),
    ENTRY(set_array_class),
    {NULL, NULL, 0, NULL}};
// clang-format on
