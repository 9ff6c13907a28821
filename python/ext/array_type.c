// The base of tinplate.Array: its handle and its operators. They are in C because a small
// operation's time is mostly the call.
#include "ext.h"

typedef struct array_object {
    PyObject_HEAD
    tp_array *array;
    PyObject *base; // the array that this is a view of, or NULL. It has no base itself
    bool is_scalar;
} array_object;

typedef tp_array *binary_function(tp_array *, tp_array *);

// The package's subclasses. Scalars have one for each kind of number.
static PyTypeObject *base_type, *array_class;
static PyTypeObject *bool_class, *integer_class, *real_class, *complex_class;
struct helpers helpers;

PyObject *set_array_classes(UNUSED PyObject *self, PyObject *args) {
    if (!PyArg_ParseTuple(args, "(OOOOO)(OOOOOO)", &array_class, &bool_class, &integer_class,
                          &real_class, &complex_class, &helpers.axis_error, &helpers.operand,
                          &helpers.value, &helpers.index, &helpers.with_options, &helpers.compare))
        return NULL;
    Py_INCREF(args); // which keeps them all
    Py_RETURN_NONE;
}

static PyTypeObject *scalar_class_for(tp_dtype dtype) {
    if (dtype == TP_BOOL) return bool_class;
    if (dtype < TP_F16) return integer_class;
    return dtype < TP_C64 ? real_class : complex_class;
}

static PyObject *wrap_as(PyTypeObject *type, tp_array *x, PyObject *base) {
    array_object *object = (array_object *)(x ? PyType_GenericAlloc(type, 0) : raise_error());
    if (!object) {
        tp_release(x);
        return NULL;
    }
    object->array = x;
    object->base = Py_XNewRef(base);
    object->is_scalar = type != array_class;
    return (PyObject *)object;
}

// Takes over x, and gives what a function makes of it.
static tp_array *replaced(tp_array *x, tp_array *(*function)(tp_array *)) {
    tp_array *result;
    WITHOUT_GIL(result = function(x); tp_release(x));
    return result;
}

// Nothing else may be able to write to x's memory.
static PyObject *wrap_scalar(tp_array *x) {
    PyTypeObject *type = scalar_class_for(tp_array_dtype(x));
    return wrap_as(type, replaced(x, tp_read_only), NULL);
}

PyObject *wrap_array(tp_array *x) { return wrap_as(array_class, x, NULL); }

PyObject *wrap_within(tp_array *x, PyObject *source) {
    PyObject *owner = ((array_object *)source)->base;
    return wrap_as(array_class, x, owner ? owner : source);
}

PyObject *wrap_view(tp_array *x, PyObject *source) {
    tp_array *viewed = source ? array_in(source) : NULL;
    if (!viewed || !tp_same_storage(x, viewed)) return wrap_array(x);
    if (x == viewed) {
        tp_release(x);
        return Py_NewRef(source);
    }
    if (!is_scalar(source)) return wrap_within(x, source);
    // As in NumPy, a scalar that gains axes becomes an array of its own.
    if (!tp_array_rank(x)) return wrap_scalar(x);
    return wrap_array(tp_array_size(x) > 1 ? x : replaced(x, tp_copy));
}

PyObject *wrap_value(tp_array *x, PyObject *source) {
    if (!x || tp_array_rank(x)) return wrap_view(x, source);
    bool may_change = source && !is_scalar(source) && tp_same_storage(x, array_in(source));
    return wrap_scalar(may_change ? replaced(x, tp_copy) : x);
}

tp_array *array_in(PyObject *object) {
    return Py_TYPE(object) == array_class || PyObject_TypeCheck(object, base_type)
               ? ((array_object *)object)->array
               : NULL;
}

bool is_scalar(PyObject *object) { return array_in(object) && ((array_object *)object)->is_scalar; }

int to_array(PyObject *object, void *result) {
    tp_array *x = *(tp_array **)result = array_in(object);
    if (!x)
        PyErr_Format(PyExc_TypeError,
                     "expected a tinplate array, not %R; make one with tinplate.asarray",
                     Py_TYPE(object));
    return x != NULL;
}

static tp_array *number_from(PyObject *object, PyObject *partner) {
    if (PyBool_Check(object)) return tp_bool(object == Py_True);
    if (PyFloat_CheckExact(object)) return tp_float(PyFloat_AsDouble(object));
    if (PyComplex_CheckExact(object))
        return tp_complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
    tp_arg n;
    if (read_integer(object, &n))
        return n.kind == TP_ARG_INT ? tp_int(n.as.integer) : tp_uint(n.as.natural);
    if (!partner || tp_array_dtype(array_in(partner)) < TP_F16) return NULL;
    PyErr_Clear();
    double real = PyLong_AsDouble(object);
    return PyErr_Occurred() ? NULL : tp_float(real);
}

static tp_array *made_by_package(PyObject *object, PyObject *partner) {
    PyObject *made =
        PyObject_CallFunctionObjArgs(helpers.operand, object, partner ? partner : Py_None, NULL);
    tp_array *x = made ? tp_retain(array_in(made)) : NULL;
    Py_XDECREF(made);
    return x;
}

bool is_number(PyObject *object) {
    return PyLong_Check(object) || PyFloat_CheckExact(object) || PyComplex_CheckExact(object);
}

tp_array *operand_from(PyObject *object, PyObject *partner) {
    tp_array *x = array_in(object);
    if (x) return tp_retain(x);
    if (!is_number(object)) return made_by_package(object, partner);
    x = number_from(object, partner);
    if (!x && !PyErr_Occurred()) raise_error();
    return x;
}

tp_array *required_operand(PyObject *object, PyObject *partner, bool numbers) {
    tp_array *x = numbers || array_in(object) ? operand_from(object, partner)
                                              : made_by_package(object, partner);
    if (!x && !PyErr_Occurred()) to_array(object, &x);
    return x;
}

// Python repeats a list that is multiplied by a number.
static bool is_repetition(PyObject *count, PyObject *sequence) {
    return (PyList_Check(sequence) || PyTuple_Check(sequence)) && is_scalar(count);
}

// A scalar cannot change, so `+=` gives its name a new value.
static PyObject *operate(binary_function *function, PyObject *a, PyObject *b, bool in_place) {
    if (function == tp_multiply && (is_repetition(a, b) || is_repetition(b, a)))
        Py_RETURN_NOTIMPLEMENTED;
    in_place = in_place && !is_scalar(a);
    tp_array *x = operand_from(a, b), *y = x ? operand_from(b, a) : NULL, *result = NULL;
    tp_status status = TP_OK;
    if (y && in_place)
        WITHOUT_GIL(status = tp_update(x, function, y));
    else if (y)
        WITHOUT_GIL(result = function(x, y));
    tp_release(x);
    tp_release(y);
    if (!y) return PyErr_Occurred() ? NULL : Py_NewRef(Py_NotImplemented);
    if (!in_place) return wrap_value(result, NULL);
    return status ? raise_error() : Py_NewRef(a);
}

// X(slot, function)
// clang-format off
#define BINARY_OPERATORS(X)                                                                        \
    X(add, add) X(subtract, subtract) X(multiply, multiply) X(true_divide, divide)                 \
    X(floor_divide, floor_divide) X(remainder, remainder) X(matrix_multiply, matmul)               \
    X(and, bitwise_and) X(or, bitwise_or) X(xor, bitwise_xor) X(lshift, bitwise_left_shift)        \
    X(rshift, bitwise_right_shift)
#define UNARY_OPERATORS(X)                                                                         \
    X(negative, negative) X(positive, positive) X(absolute, abs) X(invert, bitwise_invert)
// clang-format on

#define X(slot, function)                                          \
    static PyObject *nb_##slot(PyObject *a, PyObject *b) {         \
        return operate(tp_##function, a, b, false);                \
    }                                                              \
    static PyObject *nb_inplace_##slot(PyObject *a, PyObject *b) { \
        return operate(tp_##function, a, b, true);                 \
    }
BINARY_OPERATORS(X)
#undef X

#define X(slot, function)                                                         \
    static PyObject *nb_##slot(PyObject *a) {                                     \
        return wrap_value(replaced(tp_retain(array_in(a)), tp_##function), NULL); \
    }
UNARY_OPERATORS(X)
#undef X

static PyObject *nb_power(PyObject *a, PyObject *b, PyObject *modulus) {
    return modulus == Py_None ? operate(tp_pow, a, b, false) : Py_NewRef(Py_NotImplemented);
}

static PyObject *nb_inplace_power(PyObject *a, PyObject *b, UNUSED PyObject *modulus) {
    return operate(tp_pow, a, b, true);
}

static PyObject *compare(PyObject *a, PyObject *b, int how) {
    static binary_function *const functions[] = {
        [Py_LT] = tp_less,      [Py_LE] = tp_less_equal, [Py_EQ] = tp_equal,
        [Py_NE] = tp_not_equal, [Py_GT] = tp_greater,    [Py_GE] = tp_greater_equal};
    PyObject *result = operate(functions[how], a, b, false);
    if (result != Py_NotImplemented) return result;
    Py_DECREF(result);
    return PyObject_CallFunction(helpers.compare, "OOi", a, b, how);
}

static PyObject *tuple_of(int count, const int64_t *numbers, int64_t unit) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i] * unit);
        if (!number || PyTuple_SetItem(tuple, i, number)) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *get_shape(PyObject *self, UNUSED void *closure) {
    const tp_array *x = array_in(self);
    return tuple_of(tp_array_rank(x), tp_array_shape(x), 1);
}

static PyObject *get_strides(PyObject *self, UNUSED void *closure) {
    const tp_array *x = array_in(self);
    return tuple_of(tp_array_rank(x), tp_array_strides(x),
                    (int64_t)tp_dtype_size(tp_array_dtype(x)));
}

static PyObject *get_ndim(PyObject *self, UNUSED void *closure) {
    return PyLong_FromLong(tp_array_rank(array_in(self)));
}
static PyObject *get_size(PyObject *self, UNUSED void *closure) {
    return PyLong_FromLongLong(tp_array_size(array_in(self)));
}
static PyObject *get_code(PyObject *self, UNUSED void *closure) {
    return PyLong_FromLong(tp_array_dtype(array_in(self)));
}

static PyObject *get_device_id(PyObject *self, UNUSED void *closure) {
    return PyUnicode_FromString(tp_device_get_info(tp_array_device(array_in(self)))->id);
}

static PyObject *get_base(PyObject *self, UNUSED void *closure) {
    PyObject *base = ((array_object *)self)->base;
    return Py_NewRef(base ? base : Py_None);
}

static void deallocate(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    Py_XDECREF(((array_object *)self)->base);
    tp_release(((array_object *)self)->array);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

static PyObject *refuse_construction(UNUSED PyTypeObject *type, UNUSED PyObject *args,
                                     UNUSED PyObject *keywords) {
    return PyErr_Format(PyExc_TypeError,
                        "make an array with tinplate.asarray, zeros or another such function");
}

int add_array_type(PyObject *module) {
    static PyGetSetDef properties[] = {
        {"shape", get_shape, NULL, "The size of each axis.", NULL},
        {"strides", get_strides, NULL, "The bytes in a step along each axis.", NULL},
        {"ndim", get_ndim, NULL, "The number of axes.", NULL},
        {"size", get_size, NULL, "The number of elements.", NULL},
        {"base", get_base, NULL, "The array that this is a view of, or None.", NULL},
        {"_code", get_code, NULL, NULL, NULL},
        {"_device_id", get_device_id, NULL, NULL, NULL},
        {NULL, NULL, NULL, NULL, NULL}};
#define ONE_SLOT(slot, function) {Py_nb_##slot, (void *)nb_##slot},
#define TWO_SLOTS(slot, function) ONE_SLOT(slot, ) ONE_SLOT(inplace_##slot, )
    static PyType_Slot slots[] = {{Py_tp_dealloc, (void *)deallocate},
                                  {Py_tp_new, (void *)refuse_construction},
                                  {Py_tp_getset, properties},
                                  {Py_tp_richcompare, (void *)compare},
                                  {Py_mp_subscript, (void *)get_item},
                                  {Py_mp_ass_subscript, (void *)set_item},
                                  BINARY_OPERATORS(TWO_SLOTS) TWO_SLOTS(power, )
                                      UNARY_OPERATORS(ONE_SLOT){0, NULL}};
    static PyType_Spec spec = {"tinplate._core.ArrayBase", sizeof(array_object), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    base_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return !base_type || PyModule_AddType(module, base_type);
}
