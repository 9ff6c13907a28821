// The functions of stream.h.
#include "ext.h"

static int to_turn(PyObject *object, void *result) { return to_handle(object, "turn", result); }

static void *open_channel(tp_queue *queue, tp_array *x, bool uploads) {
    size_t offset = 0, size = (size_t)tp_array_size(x) * tp_dtype_size(tp_array_dtype(x));
    tp_buffer *buffer = tp_array_buffer(x, &offset);
    if (uploads) return tp_sink_new(queue, buffer, offset, size);
    return tp_stream_new(queue, buffer, offset, size);
}

METHOD(channel_new) {
    tp_queue *queue;
    tp_array *x;
    int uploads;
    if (!PyArg_ParseTuple(args, "O&O&p", to_queue, &queue, to_array, &x, &uploads)) return NULL;
    RETURN_HANDLE(uploads ? "sink" : "stream", open_channel(queue, x, uploads));
}

METHOD(reserve) {
    PyObject *object;
    void *channel;
    if (!PyArg_ParseTuple(args, "O", &object)) return NULL;
    bool uploads = PyCapsule_IsValid(object, "sink");
    if (!to_handle(object, uploads ? "sink" : "stream", &channel)) return NULL;
    RETURN_HANDLE("turn", uploads ? tp_sink_reserve(channel) : tp_stream_reserve(channel));
}

// Returns the region's address.
METHOD(turn_wait) {
    tp_turn *turn;
    double seconds;
    void *region;
    if (!PyArg_ParseTuple(args, "O&d", to_turn, &turn, &seconds)) return NULL;
    WITHOUT_GIL(region = tp_turn_wait(turn, seconds));
    return region ? PyLong_FromVoidPtr(region) : raise_error();
}

METHOD(turn_flush) {
    tp_turn *turn;
    tp_commands *then;
    if (!PyArg_ParseTuple(args, "O&O&", to_turn, &turn, to_commands, &then)) return NULL;
    RETURN_HANDLE("event", tp_turn_flush(turn, then));
}

METHOD(turn_end) {
    tp_turn *turn;
    if (!PyArg_ParseTuple(args, "O&", to_turn, &turn)) return NULL;
    WITHOUT_GIL(tp_turn_end(turn));
    Py_RETURN_NONE;
}

PyMethodDef stream_functions[] = {ENTRY(channel_new), ENTRY(reserve),  ENTRY(turn_wait),
                                  ENTRY(turn_flush),  ENTRY(turn_end), {NULL, NULL, 0, NULL}};
