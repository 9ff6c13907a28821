// The operators of tinplate.Array. They are in C because a small operation's time is mostly the
// call.
#include "ext.h"
#include "ops/ops.h"

#include <math.h>

typedef tp_array *binary_function(tp_array *, tp_array *);

// An integer that no type holds compares with an array of integers as an infinity does.
static tp_array *infinity_for(PyObject *object, PyObject *partner) {
    if (!PyLong_CheckExact(object) || !is_integer(dtype_in(partner))) return NULL;
    tp_arg fitting;
    int side;
    if (read_integer(object, &fitting)) return NULL;
    PyErr_Clear();
    PyLong_AsLongLongAndOverflow(object, &side);
    return tp_float(side * (double)INFINITY);
}

static bool compare_with_huge(function fn, PyObject *a, PyObject *b, PyObject **object) {
    tp_array *x = infinity_for(a, b), *y = infinity_for(b, a), *result;
    if (!x && !y) return false;
    KEEPING_GIL_IF_QUICK(result = apply(fn, x ? x : array_in(a), y ? y : array_in(b)));
    tp_release(x ? x : y);
    *object = laid_out_as(wrap_value(result, NULL), 2, (PyObject *[]){a, b});
    return true;
}

bool apply_quickly(function fn, PyObject *a, PyObject *b, PyObject **object) {
    term x, y, result;
    if (fn == FUNCTION_COUNT) return false;
    if (!read_term(a, &x) || (b && !read_term(b, &y)))
        return b && is_comparison(fn) && compare_with_huge(fn, a, b, object);
    bool is_done = b && apply_to_numbers(fn, &x, &y, &result);
    if (!is_done) KEEPING_GIL_IF_QUICK(is_done = apply_to_terms(fn, &x, b ? &y : NULL, &result));
    if (!is_done) return false;
    *object = wrap_term(&result);
    if (result.array) *object = laid_out_as(*object, b ? 2 : 1, (PyObject *[]){a, b});
    return true;
}

// Python repeats a list that is multiplied by a number.
static bool is_repetition(PyObject *count, PyObject *sequence) {
    return (PyList_Check(sequence) || PyTuple_Check(sequence)) && is_scalar(count);
}

// NumPy's `matrix` has had its turn, and takes only NumPy's arrays.
static PyObject *multiply_on_host(PyObject *theirs, PyObject *ours) {
    PyObject *copy = PyObject_CallMethod(ours, "__array__", NULL);
    PyObject *result = copy ? PyNumber_Multiply(theirs, copy) : NULL;
    Py_XDECREF(copy);
    return result;
}

// A scalar cannot change, so `+=` gives its name a new value.
static PyObject *operate(function fn, binary_function *function, PyObject *a, PyObject *b,
                         bool in_place) {
    in_place = in_place && !is_scalar(a);
    PyObject *quick;
    if (!in_place && apply_quickly(fn, a, b, &quick)) return quick;
    if (function == tp_multiply && (is_repetition(a, b) || is_repetition(b, a)))
        Py_RETURN_NOTIMPLEMENTED;
    // A masked array that masks nothing can update ours, as it can be assigned to it.
    bool is_masked =
        in_place && !is_array(b) && !is_number(b) && PyObject_HasAttrString(b, "filled");
    tp_array *x = operand_from(a, b), *y = NULL, *result = NULL;
    if (x) y = is_masked ? value_from(b, a) : operand_from(b, a);
    tp_status status = TP_OK;
    if (y && in_place)
        KEEPING_GIL_IF_QUICK(status = tp_update(x, function, y));
    else if (y)
        KEEPING_GIL_IF_QUICK(result = function(x, y));
    tp_release(x);
    tp_release(y);
    // What no device can hold gets its own turn.
    if (!y && !in_place && PyErr_Occurred() && PyErr_ExceptionMatches(helpers.host_only)) {
        PyErr_Clear();
        if (function == tp_multiply && !is_array(a) && PyObject_HasAttrString(a, "__array__"))
            return multiply_on_host(a, b);
    }
    if (!y) return PyErr_Occurred() ? NULL : Py_NewRef(Py_NotImplemented);
    if (in_place) return status ? raise_error() : Py_NewRef(a);
    if (function == tp_matmul) return wrap_value(result, NULL);
    return laid_out_as(wrap_value(result, NULL), 2, (PyObject *[]){a, b});
}

static PyObject *operate_on_one(function fn, tp_array *(*function)(tp_array *), PyObject *a) {
    PyObject *quick;
    if (apply_quickly(fn, a, NULL, &quick)) return quick;
    tp_array *x = array_in(a), *result;
    KEEPING_GIL_IF_QUICK(result = function(x));
    return laid_out_as(wrap_value(result, NULL), 1, &a);
}

// X(slot, function)
// clang-format off
#define BINARY_OPERATORS(X)                                                                        \
    X(add, add) X(subtract, subtract) X(multiply, multiply) X(true_divide, divide)                 \
    X(floor_divide, floor_divide) X(remainder, remainder)               \
    X(and, bitwise_and) X(or, bitwise_or) X(xor, bitwise_xor) X(lshift, bitwise_left_shift)        \
    X(rshift, bitwise_right_shift)
#define UNARY_OPERATORS(X)                                                                         \
    X(negative, negative) X(positive, positive) X(absolute, abs) X(invert, bitwise_invert)
// clang-format on

#define X(slot, function)                                          \
    static PyObject *nb_##slot(PyObject *a, PyObject *b) {         \
        return operate(FN_##function, tp_##function, a, b, false); \
    }                                                              \
    static PyObject *nb_inplace_##slot(PyObject *a, PyObject *b) { \
        return operate(FN_##function, tp_##function, a, b, true);  \
    }
BINARY_OPERATORS(X)
#undef X

#define X(slot, function)                                       \
    static PyObject *nb_##slot(PyObject *a) {                   \
        return operate_on_one(FN_##function, tp_##function, a); \
    }
UNARY_OPERATORS(X)
#undef X

static PyObject *nb_matrix_multiply(PyObject *a, PyObject *b) {
    return operate(FUNCTION_COUNT, tp_matmul, a, b, false);
}

static PyObject *nb_inplace_matrix_multiply(PyObject *a, PyObject *b) {
    return operate(FUNCTION_COUNT, tp_matmul, a, b, true);
}

static PyObject *nb_power(PyObject *a, PyObject *b, PyObject *modulus) {
    return modulus == Py_None ? operate(FN_pow, tp_pow, a, b, false) : Py_NewRef(Py_NotImplemented);
}

static PyObject *nb_inplace_power(PyObject *a, PyObject *b, UNUSED PyObject *modulus) {
    return operate(FN_pow, tp_pow, a, b, true);
}

static PyObject *compare(PyObject *a, PyObject *b, int how) {
#define ROW(name) \
    { FN_##name, tp_##name }
    static const struct {
        function fn;
        binary_function *function;
    } rows[] = {[Py_LT] = ROW(less),      [Py_LE] = ROW(less_equal), [Py_EQ] = ROW(equal),
                [Py_NE] = ROW(not_equal), [Py_GT] = ROW(greater),    [Py_GE] = ROW(greater_equal)};
    PyObject *result = operate(rows[how].fn, rows[how].function, a, b, false);
    if (result != Py_NotImplemented) return result;
    Py_DECREF(result);
    return PyObject_CallFunction(helpers.compare, "OOi", a, b, how);
}

#define ONE_SLOT(slot, function) {Py_nb_##slot, (void *)nb_##slot},
#define TWO_SLOTS(slot, function) ONE_SLOT(slot, ) ONE_SLOT(inplace_##slot, )
// clang-format off
const PyType_Slot operator_slots[] = {
    BINARY_OPERATORS(TWO_SLOTS) TWO_SLOTS(matrix_multiply, ) TWO_SLOTS(power, )
    UNARY_OPERATORS(ONE_SLOT) {Py_tp_richcompare, (void *)compare}, {0, NULL}};
// clang-format on

// ---- NumPy's ufuncs, which its scalars call when they meet one of our arrays ----

static PyObject *numpy_ufuncs[FUNCTION_COUNT];

void find_numpy_ufuncs(PyObject *numpy) {
    for (function fn = 0; fn < FUNCTION_COUNT; fn++) {
        numpy_ufuncs[fn] = PyDict_GetItemString(PyModule_GetDict(numpy), functions[fn].name);
        Py_XINCREF(numpy_ufuncs[fn]);
    }
}

PyObject *array_ufunc(PyObject *self, PyObject *args, PyObject *keywords) {
    Py_ssize_t inputs = PyTuple_Size(args) - 2;
    function fn = 0;
    while (inputs > 0 && fn < FUNCTION_COUNT && numpy_ufuncs[fn] != PyTuple_GetItem(args, 0)) fn++;
    bool is_plain = fn < FUNCTION_COUNT && inputs == functions[fn].arity &&
                    !(keywords && PyDict_Size(keywords)) &&
                    PyUnicode_Check(PyTuple_GetItem(args, 1)) &&
                    !PyUnicode_CompareWithASCIIString(PyTuple_GetItem(args, 1), "__call__");
    PyObject *result;
    if (is_plain && apply_quickly(fn, PyTuple_GetItem(args, 2),
                                  inputs == 2 ? PyTuple_GetItem(args, 3) : NULL, &result))
        return result;
    return PyObject_CallFunction(helpers.array_ufunc, "OOO", self, args,
                                 keywords ? keywords : Py_None);
}
