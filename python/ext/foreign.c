// Other libraries' arrays as kernels' arguments: by the table of C functions that DLPack lets a
// type offer, and NumPy's by the buffer protocol. _foreign.py has slower ways for the rest.
#include "kernel.h"

// Python's header must come first.
#include "exchange/dlpack.h"

// ---- Types ----

typedef struct library {
    PyObject *type;           // a reference
    const dl_exchange *table; // or NULL
    bool is_numpy, is_torch;
} library;

static library survey(PyObject *type) {
    static const char name[] = "dlpack_exchange_api";
    library l = {.type = Py_NewRef(type), .is_torch = PyObject_HasAttrString(type, "is_neg")};
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    PyErr_Clear();
    if (PyCapsule_IsValid(capsule, name)) l.table = PyCapsule_GetPointer(capsule, name);
    Py_XDECREF(capsule);
    while (l.table && l.table->header.version.major != DLPACK_MAJOR_VERSION)
        l.table = l.table->header.prev_api;
    PyObject *numpy = PyImport_ImportModule("numpy");
    PyObject *ndarray = numpy ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
    PyErr_Clear();
    l.is_numpy = type == ndarray;
    Py_XDECREF(ndarray);
    Py_XDECREF(numpy);
    return l;
}

// The last few types are remembered, under the GIL.
static library library_of(PyObject *object) {
    static library known[16];
    static int oldest;
    PyObject *type = (PyObject *)Py_TYPE(object);
    for (int i = 0; i < COUNT(known); i++)
        if (known[i].type == type) return known[i];
    library found = survey(type);
    PyObject *forgotten = known[oldest].type;
    known[oldest] = found;
    oldest = (oldest + 1) % COUNT(known);
    Py_XDECREF(forgotten);
    return found;
}

// The array keeps the object that owns the memory.
static PyObject *borrow_from(PyObject *owner, const dl_tensor *t, loan_terms terms) {
    terms.finished = drop_owner;
    terms.context = owner;
    tp_array *x = borrow_tensor(t, &terms);
    if (x) Py_INCREF(owner);
    if (recorder_wants_line) give_recorder_line();
    return wrap_array(x);
}

// ---- PyTorch's tensors. DLPack cannot say that one has a gradient, or a sign still to apply. ----

// It takes over the answer. An error counts as true.
static bool is_true(PyObject *answer) {
    bool is_false = answer == Py_False;
    Py_XDECREF(answer);
    return !is_false;
}

// A real tensor gets a sign as the imaginary part of a conjugate, which has no neighbouring
// elements.
static bool may_have_sign(const dl_tensor *t) {
    for (int axis = 0; t->strides && axis < t->ndim; axis++)
        if (t->strides[axis] == 1 && t->shape[axis] > 1) return t->dtype.code == kDLComplex;
    return true;
}

static bool check_tensor(PyObject *tensor, const dl_tensor *t) {
    static PyObject *requires_grad, *check;
    if (!requires_grad) requires_grad = PyUnicode_InternFromString("requires_grad");
    if (!requires_grad) return false;
    if (!may_have_sign(t) && !is_true(PyObject_GetAttr(tensor, requires_grad))) return true;
    PyErr_Clear();
    if (!check) {
        PyObject *module = PyImport_ImportModule("tinplate._foreign");
        check = module ? PyObject_GetAttrString(module, "check_tensor") : NULL;
        Py_XDECREF(module);
    }
    PyObject *result = check ? PyObject_CallFunctionObjArgs(check, tensor, NULL) : NULL;
    Py_XDECREF(result);
    return result;
}

// ---- Tables ----

static bool find_stream(const dl_exchange *table, const dl_tensor *t, known_stream *known,
                        void **stream) {
    if (t->device.device_type != kDLCUDA && t->device.device_type != kDLCUDAManaged) return true;
    if (known->table != table || known->device != t->device.device_id) {
        *known = (known_stream){.table = table, .device = t->device.device_id};
        if (table->current_work_stream(kDLCUDA, known->device, &known->stream)) return false;
    }
    *stream = known->stream;
    return true;
}

// A bare description has no flags, so it serves only for a library whose arrays can all be written.
static PyObject *from_torch(const dl_exchange *table, PyObject *tensor, known_stream *known) {
    dl_tensor t;
    loan_terms terms = {.has_stream = true};
    if (table->dltensor_from_py_object_no_sync(tensor, &t) || !check_tensor(tensor, &t) ||
        !find_stream(table, &t, known, &terms.stream))
        return NULL;
    return borrow_from(tensor, &t, terms);
}

static PyObject *from_table(const dl_exchange *table, PyObject *object, known_stream *known) {
    dl_managed *managed;
    void *stream = NULL;
    if (table->managed_tensor_from_py_object_no_sync(object, &managed)) return NULL;
    bool has_stream = find_stream(table, &managed->dl_tensor, known, &stream);
    tp_array *x = has_stream ? tp_from_dlpack_on_stream((void *)managed, stream) : NULL;
    if (recorder_wants_line) give_recorder_line();
    if (!x && managed->deleter) managed->deleter(managed);
    return has_stream ? wrap_array(x) : NULL;
}

// ---- NumPy's arrays ----

// DLPack's code for the format of a native real number, or -1.
static int code_for(const char *format) {
    if (!format[0] || format[1]) return -1;
    if (strchr("efd", *format)) return kDLFloat;
    if (strchr("bhilq", *format)) return kDLInt;
    if (strchr("BHILQ", *format)) return kDLUInt;
    return *format == '?' ? kDLBool : -1;
}

static PyObject *from_numpy(PyObject *array) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)) {
        PyErr_Clear();
        return NULL;
    }
    int64_t shape[TP_MAX_RANK], strides[TP_MAX_RANK];
    int code = code_for(view.format);
    bool is_plain = code >= 0 && view.ndim <= TP_MAX_RANK;
    for (int axis = 0; is_plain && axis < view.ndim; axis++) {
        shape[axis] = view.shape[axis];
        strides[axis] = view.strides[axis] / view.itemsize;
        is_plain = view.strides[axis] % view.itemsize == 0;
    }
    const dl_tensor t = {.data = view.buf,
                         .device = {kDLCPU, 0},
                         .ndim = view.ndim,
                         .dtype = {(uint8_t)code, (uint8_t)(8 * view.itemsize), 1},
                         .shape = shape,
                         .strides = strides};
    loan_terms terms = {.is_read_only = view.readonly};
    PyBuffer_Release(&view);
    return is_plain ? borrow_from(array, &t, terms) : NULL;
}

PyObject *lent_array(PyObject *object, known_stream *known) {
    library from = library_of(object);
    if (from.is_numpy) return from_numpy(object);
    if (!from.table) return NULL;
    if (!from.is_torch) return from_table(from.table, object, known);
    if (!from.table->dltensor_from_py_object_no_sync) return NULL;
    return from_torch(from.table, object, known);
}
