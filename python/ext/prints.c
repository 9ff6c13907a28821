// What kernels print goes to sys.stdout, so that it keeps its place among Python's own prints, and
// reaches a notebook. The library hands it over with locks held, so it waits here until the call
// ends.
#include "ext.h"

#include "runtime/reports.h"

#include <stdio.h>
#include <stdlib.h>

atomic_int threads_with_prints;
static _Thread_local char *waiting;
static _Thread_local size_t waiting_length;

static void keep_prints(const char *chars, size_t length) {
    char *longer = realloc(waiting, waiting_length + length);
    if (!longer) {
        fwrite(chars, 1, length, stdout);
        return;
    }
    if (!waiting) threads_with_prints++;
    waiting = longer;
    memcpy(waiting + waiting_length, chars, length);
    waiting_length += length;
}

static PyObject *read_last_reports(UNUSED PyObject *module, UNUSED PyObject *nothing) {
    RETURN_STATUS(read_all_reports());
}

// A script that ends with a launch still shows what that reports.
int catch_prints(void) {
    static PyMethodDef at_exit = {"read_last_reports", read_last_reports, METH_NOARGS, NULL};
    print_handler = keep_prints;
    PyObject *atexit = PyImport_ImportModule("atexit"), *done = NULL;
    if (atexit)
        done = PyObject_CallMethod(atexit, "register", "N", PyCFunction_New(&at_exit, NULL));
    Py_XDECREF(atexit);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

// The error of the call that has just ended is kept, in Python and in the library.
void show_prints(void) {
    if (!waiting) return;
    PyObject *kind, *value, *trace;
    PyErr_Fetch(&kind, &value, &trace);
    saved_error calls;
    error_save(&calls);
    PyObject *printed = PyUnicode_DecodeUTF8(waiting, (Py_ssize_t)waiting_length, "replace");
    free(waiting);
    waiting = NULL;
    waiting_length = 0;
    threads_with_prints--;
    PyObject *out = PySys_GetObject("stdout");
    if (!printed || (out && out != Py_None && PyFile_WriteObject(printed, out, Py_PRINT_RAW)))
        PyErr_WriteUnraisable(NULL);
    Py_XDECREF(printed);
    error_restore(&calls);
    PyErr_Restore(kind, value, trace);
}
