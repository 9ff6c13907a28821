// Files of arrays: .npy, safetensors, and those that Python writes.
#include "ext.h"

// Python's header must come first.
#include "exchange/saving.h"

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

static bool write_piece(tp_array *x, size_t *offset, PyObject *piece) {
    Py_buffer bytes;
    if (PyObject_GetBuffer(piece, &bytes, PyBUF_SIMPLE)) return false;
    tp_status status;
    size_t size = (size_t)bytes.len;
    WITHOUT_GIL(status = tp_buffer_write(x->storage->buffer, *offset, bytes.buf, size));
    if (status) raise_error();
    *offset += size;
    PyBuffer_Release(&bytes);
    return !status;
}

// A new row-major array, of the bytes that an iterator gives a piece at a time.
METHOD(from_pieces) {
    tp_device *device;
    tp_dtype dtype;
    sizes shape;
    PyObject *pieces, *piece;
    if (!PyArg_ParseTuple(args, "O&iO&O", to_device, &device, &dtype, to_sizes, &shape, &pieces))
        return NULL;
    tp_array *x;
    WITHOUT_GIL(x = tp_empty(device, dtype, shape.count, shape.at));
    if (!x) return raise_error();
    size_t offset = 0;
    for (bool written = true; written && (piece = PyIter_Next(pieces));) {
        written = write_piece(x, &offset, piece);
        Py_DECREF(piece);
    }
    if (!PyErr_Occurred()) return wrap_array(x);
    tp_release(x);
    return NULL;
}

// If the writer raises, its exception stays with the thread until the save has been undone.
static tp_status call_writer(int file, void *writer) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(writer, "i", file);
    tp_status status = result ? TP_OK : FAIL(TP_ERROR_VALUE, "its writer failed");
    Py_XDECREF(result);
    PyGILState_Release(state);
    return status;
}

// Saves what writer(descriptor) writes, as safely as tp_save does.
METHOD(save_with) {
    const char *path;
    contents c = {.data_size = UNKNOWN_SIZE, .write_data = call_writer};
    PyObject *writer;
    if (!PyArg_ParseTuple(args, "yO", &path, &writer)) return NULL;
    c.context = writer;
    tp_status status;
    WITHOUT_GIL(status = in_file(save_file(path, &c), "save", path));
    return PyErr_Occurred() ? NULL : none_or_error(status);
}

// ---- Safetensors ----

static int to_safetensors(PyObject *object, void *result) {
    return to_handle(object, "safetensors", result);
}

METHOD(safetensors_open) {
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
    RETURN_HANDLE("safetensors", tp_safetensors_open(path));
}

METHOD(safetensors_name) {
    tp_safetensors *file;
    int index;
    if (!PyArg_ParseTuple(args, "O&i", to_safetensors, &file, &index)) return NULL;
    return Py_BuildValue("z", tp_safetensors_name(file, index));
}

METHOD(safetensors_metadata) {
    tp_safetensors *file;
    int index;
    if (!PyArg_ParseTuple(args, "O&i", to_safetensors, &file, &index)) return NULL;
    const char *key = tp_safetensors_key(file, index);
    return key ? Py_BuildValue("ss", key, tp_safetensors_metadata(file, key)) : Py_NewRef(Py_None);
}

METHOD(safetensors_load) {
    tp_safetensors *file;
    tp_device *device;
    const char *name;
    if (!PyArg_ParseTuple(args, "O&O&s", to_safetensors, &file, to_device, &device, &name))
        return NULL;
    RETURN_ARRAY(tp_safetensors_load(file, device, name));
}

static int to_string(PyObject *object, void *result) { return PyArg_Parse(object, "s", result); }

// A pointer for each of a tuple's items and then NULL, for the caller to free.
static void *converted(PyObject *tuple, int (*convert)(PyObject *, void *)) {
    Py_ssize_t count = PyTuple_Size(tuple);
    void **items = count < 0 ? NULL : calloc((size_t)count + 1, sizeof *items);
    if (!items) return count < 0 ? NULL : PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        if (convert(PyTuple_GetItem(tuple, i), &items[i])) continue;
        free(items);
        return NULL;
    }
    return items;
}

METHOD(safetensors_save) {
    const char *path;
    PyObject *name_tuple, *array_tuple, *metadata_tuple;
    if (!PyArg_ParseTuple(args, "yOOO", &path, &name_tuple, &array_tuple, &metadata_tuple))
        return NULL;
    const char **names = converted(name_tuple, to_string);
    tp_array **arrays = names ? converted(array_tuple, to_array) : NULL;
    const char **metadata = arrays ? converted(metadata_tuple, to_string) : NULL;
    PyObject *result = NULL;
    if (metadata) {
        int count = (int)PyTuple_Size(array_tuple);
        tp_status status;
        WITHOUT_GIL(status = tp_safetensors_save(path, count, names, arrays, metadata));
        result = none_or_error(status);
    }
    free(names);
    free(arrays);
    free(metadata);
    return result;
}

PyMethodDef file_functions[] = {ENTRY(load),
                                ENTRY(save),
                                ENTRY(from_pieces),
                                ENTRY(save_with),
                                ENTRY(safetensors_open),
                                ENTRY(safetensors_name),
                                ENTRY(safetensors_metadata),
                                ENTRY(safetensors_load),
                                ENTRY(safetensors_save),
                                {NULL, NULL, 0, NULL}};
