// Other libraries' arrays as kernels' arguments, by the table of C functions that DLPack lets a
// type offer. _foreign.py has the slower ways, for types with none.
#include "kernel.h"

// Python's header must come first.
#include "exchange/dlpack_api.h"

// What is known of the last few types. The GIL guards these, and each keeps its type alive.
typedef struct library {
    PyObject *type;
    const dl_exchange *table; // or NULL
    bool has_gradients;       // its tensors are PyTorch's
} library;

static const dl_exchange *find_table(PyObject *type) {
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const dl_exchange *table =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    while (table && table->header.version.major != DLPACK_MAJOR_VERSION)
        table = table->header.prev_api;
    return table;
}

static library library_of(PyObject *object) {
    static library known[8];
    static int oldest;
    PyObject *type = (PyObject *)Py_TYPE(object);
    for (int i = 0; i < COUNT(known); i++)
        if (known[i].type == type) return known[i];
    library found = {Py_NewRef(type), find_table(type), PyObject_HasAttrString(type, "is_neg")};
    PyObject *forgotten = known[oldest].type;
    known[oldest] = found;
    oldest = (oldest + 1) % COUNT(known);
    Py_XDECREF(forgotten);
    return found;
}

// It takes over the answer. An error counts as true.
static bool is_true(PyObject *answer) {
    bool is_false = answer == Py_False;
    Py_XDECREF(answer);
    return !is_false;
}

// DLPack cannot say that a tensor has a gradient, or a sign that is still to be applied.
static bool needs_closer_look(PyObject *tensor, bool is_complex) {
    static PyObject *requires_grad, *is_neg;
    if (!requires_grad) requires_grad = PyUnicode_InternFromString("requires_grad");
    if (!is_neg) is_neg = PyUnicode_InternFromString("is_neg");
    return !requires_grad || !is_neg || is_complex ||
           is_true(PyObject_GetAttr(tensor, requires_grad)) ||
           is_true(PyObject_CallMethodObjArgs(tensor, is_neg, NULL));
}

static bool check_tensor(PyObject *tensor) {
    static PyObject *check;
    if (PyErr_Occurred()) return false;
    if (!check) {
        PyObject *module = PyImport_ImportModule("tinplate._foreign");
        check = module ? PyObject_GetAttrString(module, "check_tensor") : NULL;
        Py_XDECREF(module);
    }
    PyObject *result = check ? PyObject_CallFunctionObjArgs(check, tensor, NULL) : NULL;
    Py_XDECREF(result);
    return result;
}

// On success it takes over the tensor.
static tp_array *on_current_stream(const dl_exchange *table, dl_managed *managed) {
    const dl_tensor *t = &managed->dl_tensor;
    void *stream = NULL;
    bool has_streams = t->device.device_type == kDLCUDA || t->device.device_type == kDLCUDAManaged;
    if (has_streams && table->current_work_stream(kDLCUDA, t->device.device_id, &stream))
        return NULL;
    tp_array *x = tp_from_dlpack_on_stream((void *)managed, stream);
    if (recorder_wants_line) give_recorder_line();
    if (!x) raise_error();
    return x;
}

PyObject *lent_array(PyObject *object) {
    library from = library_of(object);
    dl_managed *managed;
    if (!from.table || from.table->managed_tensor_from_py_object_no_sync(object, &managed))
        return NULL;
    bool is_complex = managed->dl_tensor.dtype.code == kDLComplex;
    bool is_plain = !from.has_gradients || !needs_closer_look(object, is_complex);
    tp_array *x = is_plain || check_tensor(object) ? on_current_stream(from.table, managed) : NULL;
    if (x) return wrap_array(x);
    if (managed->deleter) managed->deleter(managed);
    return NULL;
}
