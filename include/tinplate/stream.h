// Streaming: many threads take turns to write a buffer through a sink, or read it through a stream.
//
// Each keeps a region of host memory in front of a range of the buffer. Turns have the region one
// at a time, in the order in which they were reserved. It travels in one piece, so a kernel never
// sees half a write, and a reader never sees half of a kernel's results.
#ifndef TINPLATE_STREAM_H
#define TINPLATE_STREAM_H

#include <tinplate/device.h>

TP_BEGIN_C

typedef struct tp_sink tp_sink;
typedef struct tp_stream tp_stream;
typedef struct tp_turn tp_turn;

// `queue` carries the copies. tp_array_buffer gives an array's buffer.
TP_API tp_sink *tp_sink_new(tp_queue *queue, tp_buffer *buffer, size_t offset, size_t size);
TP_API tp_stream *tp_stream_new(tp_queue *queue, tp_buffer *buffer, size_t offset, size_t size);

// Takes the next place in line, without waiting. The turn may be passed to another thread.
TP_API tp_turn *tp_sink_reserve(tp_sink *sink);
TP_API tp_turn *tp_stream_reserve(tp_stream *stream);

// Waits up to `seconds`, or TP_FOREVER, for earlier turns to end, and gives the region. It is yours
// until the turn ends. After TP_ERROR_TIMEOUT the turn keeps its place.
//
// A stream's region holds the buffer's bytes, after all the work that was submitted before the turn
// came up. A sink's holds what was last flushed; or, if the turn before was given up or there was
// none, the buffer's bytes.
TP_API void *tp_turn_wait(tp_turn *turn, double seconds);

// Sends a sink's region to the buffer, and ends the turn. `then` may be NULL, or a list to submit
// behind the copy and before any later turn's. The event stands for the last of these. After a
// failure the turn is still open.
TP_API tp_event *tp_turn_flush(tp_turn *turn, tp_commands *then);

// Ends a turn with nothing sent, whether or not it has come up. Releasing it does so too.
TP_API void tp_turn_end(tp_turn *turn);

TP_END_C

#endif
