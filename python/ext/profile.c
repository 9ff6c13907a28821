// Profiles, and the line of Python to which they put each call down.
//
// The library cannot ask for the line when it launches: it holds locks then, which a thread with
// the GIL may be waiting for. So while a profile is open, each call notes its line on the way in.
#include "ext.h"

#include <string.h>

int profiles_in_python;
static PyObject *package_folder; // with its last slash

// A new reference to the innermost frame outside the package, and to its file; or NULL.
static PyObject *find_users_frame(PyObject **file) {
    PyObject *frame = Py_XNewRef((PyObject *)PyEval_GetFrame());
    while (frame && frame != Py_None) {
        PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
        *file = PyObject_GetAttrString(code, "co_filename");
        Py_DECREF(code);
        if (!*file) break;
        if (PyUnicode_Tailmatch(*file, package_folder, 0, PY_SSIZE_T_MAX, -1) != 1) return frame;
        Py_CLEAR(*file);
        PyObject *inner = frame;
        frame = PyObject_GetAttrString(inner, "f_back");
        Py_DECREF(inner);
    }
    Py_XDECREF(frame);
    return NULL;
}

void note_package_folder(PyObject *folder) {
    if (!package_folder) package_folder = Py_NewRef(folder);
}

PyObject *find_users_line(void) {
    PyObject *file = NULL, *frame = find_users_frame(&file);
    PyObject *place =
        frame ? Py_BuildValue("Oi", file, PyFrame_GetLineNumber((PyFrameObject *)frame)) : NULL;
    Py_XDECREF(file);
    Py_XDECREF(frame);
    return place;
}

void note_calling_line(void) {
    PyObject *kind, *value, *trace, *file = NULL;
    PyErr_Fetch(&kind, &value, &trace);
    PyObject *frame = find_users_frame(&file);
    PyObject *path = frame ? PyUnicode_AsEncodedString(file, "utf-8", "backslashreplace") : NULL;
    if (path)
        tp_profile_at(PyBytes_AsString(path), PyFrame_GetLineNumber((PyFrameObject *)frame));
    else
        tp_profile_at(NULL, 0);
    Py_XDECREF(path);
    Py_XDECREF(file);
    Py_XDECREF(frame);
    PyErr_Restore(kind, value, trace);
}

static int to_profile(PyObject *object, void *result) {
    return to_handle(object, "profile", result);
}

METHOD(profile_start) {
    PyObject *folder;
    if (!PyArg_ParseTuple(args, "U", &folder)) return NULL;
    note_package_folder(folder);
    PyObject *profile = wrap_handle(tp_profile_start(), "profile");
    if (profile) profiles_in_python++;
    return profile;
}

METHOD(profile_stop) {
    tp_profile *profile;
    tp_status status;
    if (!PyArg_ParseTuple(args, "O&", to_profile, &profile)) return NULL;
    WITHOUT_GIL(status = tp_profile_stop(profile));
    profiles_in_python--;
    return none_or_error(status);
}

METHOD(profile_table) {
    tp_profile *profile;
    tp_text *table;
    if (!PyArg_ParseTuple(args, "O&", to_profile, &profile)) return NULL;
    WITHOUT_GIL(table = tp_profile_table(profile));
    return wrap_text(table);
}

METHOD(profile_trace) {
    tp_profile *profile;
    tp_text *trace;
    if (!PyArg_ParseTuple(args, "O&", to_profile, &profile)) return NULL;
    WITHOUT_GIL(trace = tp_profile_trace(profile));
    PyObject *bytes = trace ? PyBytes_FromString(tp_text_get(trace)) : raise_error();
    tp_release(trace);
    return bytes;
}

METHOD(profile_dropped) {
    tp_profile *profile;
    if (!PyArg_ParseTuple(args, "O&", to_profile, &profile)) return NULL;
    return PyLong_FromLongLong(tp_profile_dropped(profile));
}

// A new reference. Many launches share one kernel's text, which `known` holds by its address.
static PyObject *shared_string(PyObject *known, const char *chars) {
    if (PyErr_Occurred()) return NULL;
    PyObject *address = PyLong_FromVoidPtr((void *)chars);
    if (!address) return NULL;
    PyObject *string = Py_XNewRef(PyDict_GetItem(known, address));
    if (!string) {
        string = PyUnicode_DecodeUTF8(chars, (Py_ssize_t)strlen(chars), "replace");
        if (string && PyDict_SetItem(known, address, string)) Py_CLEAR(string);
    }
    Py_DECREF(address);
    return string;
}

static PyObject *describe(PyObject *known, const tp_activity *a) {
    return Py_BuildValue("NdKNNNNid", shared_string(known, a->name), a->seconds,
                         (unsigned long long)a->bytes, shared_string(known, a->source),
                         shared_string(known, a->cause), shared_string(known, a->device),
                         shared_string(known, a->file), a->line, a->start);
}

// Those of one kind, each as a tuple.
METHOD(profile_activities) {
    tp_profile *profile;
    int kind;
    if (!PyArg_ParseTuple(args, "O&i", to_profile, &profile, &kind)) return NULL;
    PyObject *known = PyDict_New(), *list = known ? PyList_New(0) : NULL;
    tp_activity activity;
    for (int64_t i = 0; list && i < tp_profile_count(profile); i++) {
        if (tp_profile_get(profile, i, &activity) || (int)activity.kind != kind) continue;
        PyObject *item = describe(known, &activity);
        if (!item || PyList_Append(list, item)) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    Py_XDECREF(known);
    return list;
}

PyMethodDef profile_functions[] = {
    ENTRY(profile_start),   ENTRY(profile_stop),       ENTRY(profile_table), ENTRY(profile_trace),
    ENTRY(profile_dropped), ENTRY(profile_activities), {NULL, NULL, 0, NULL}};
