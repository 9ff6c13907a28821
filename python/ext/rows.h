// Tables of the library's functions, a row each.
//
// ROW(tp_NAME's name, its result, its arguments' kinds in Python, its arguments in C). The package
// checks that sequences which must match in length do. At rank 0, a VALUE is a scalar, as each of
// SEVERAL is, and an ARRAY is not. Either may be a view of the first argument. A MAPPED value and a
// CHOSEN array are new, and lie as their operands do.
#ifndef TP_PYTHON_ROWS_H
#define TP_PYTHON_ROWS_H

#include "arguments.h"

// Argument n, as the library takes it.
#define X(n) a.at[n].array
#define DEVICE(n) a.at[n].device
#define INT(n) ((int)a.at[n].integer)
#define LONG(n) a.at[n].integer
#define DTYPE(n) ((tp_dtype)a.at[n].integer)
#define REAL(n) a.at[n].real
#define BYTES(n) a.at[n].bytes.buf
#define SIZES(n) a.at[n].count, a.at[n].wide.at
#define AXES(n) a.at[n].count, a.at[n].axes
#define ARRAYS(n) a.at[n].count, a.at[n].arrays
#define RANKS(n) (int)(a.at[n].bytes.len / 8), BYTES(n)
#define NEW_ARRAY(n) DEVICE(n), DTYPE(n + 1), SIZES(n + 2)

// Where result i of several goes; and that, only if argument n is true.
#define OUT(i) (a.results + (i))
#define OUT_IF(n, i) (LONG(n) ? OUT(i) : NULL)

// Takes over the arrays, and skips NULLs.
PyObject *list_of(int count, tp_array *const *arrays);

typedef tp_array *ARRAY_result, *VALUE_result, *MAPPED_result, *CHOSEN_result;
typedef tp_status STATUS_result, SEVERAL_result;
typedef tp_dtype CODE_result;
typedef bool TRUTH_result;
#define ARRAY_object(x) wrap_view(x, args[0])
#define VALUE_object(x) wrap_value(x, args[0])
#define MAPPED_object(x) laid_out_as(VALUE_object(x), count, args)
#define CHOSEN_object(x) laid_out_as(ARRAY_object(x), count, args)
#define STATUS_object none_or_error
#define SEVERAL_object(status) ((status) ? raise_error() : list_of(MOST_RESULTS, a.results))
#define CODE_object(code) ((code) ? PyLong_FromLong(code) : raise_error())
#define TRUTH_object PyBool_FromLong

// Makes a row into the function `call_NAME`.
#define DEFINE(name, RESULT, kinds, ...)                                                           \
    static PyObject *call_##name(UNUSED PyObject *self, PyObject *const *args, Py_ssize_t count) { \
        arguments a;                                                                               \
        RESULT##_result result;                                                                    \
        if (!read_arguments(&a, #name, kinds, args, count)) return NULL;                           \
        KEEPING_GIL_IF_QUICK(result = tp_##name(__VA_ARGS__));                                     \
        PyObject *object = RESULT##_object(result);                                                \
        release_arguments(&a);                                                                     \
        return object;                                                                             \
    }

// Entries in a table of methods.
#define FAST(name, function, flags, doc) \
    {#name, (PyCFunction)(void (*)(void))function, METH_FASTCALL | (flags), doc},
#define PLAIN(name) FAST(name, call_##name, 0, NULL)
#define LISTED(name, ...) PLAIN(name)

#endif
