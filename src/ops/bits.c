// Packing truth values into bits. The kernel reads them eight at a time.
#include "ops/call/library.h"
#include "ops/ops.h"

enum { TILE_BITS = 10 };

// A passing array of u64 over the bytes of a vector of bool, for a launch that follows at once.
static tp_array *as_words(tp_array *truths) {
    if (!truths) return NULL;
    if (truths->strides[0] != 1 || truths->offset % 8 || truths->storage->exposed)
        truths = tp_copy(truths);
    guard g;
    if (make_sure(truths) || note_escape(truths) || graph_enter(&g, device_of(truths), 0, NULL))
        return NULL;
    tp_buffer *buffer = retain(truths->storage->buffer);
    graph_leave(&g, TP_OK);
    int64_t first = truths->offset / 8, end = first + truths->size / 8;
    return tp_slice(array_over(buffer, TP_U64, 1, &end), 0, first, end, 1);
}

static tp_array *packed(tp_array *truths, bool highest_first) {
    tp_device *device = device_of(truths);
    if (!truths->size) return tp_zeros(device, TP_U8, 1, &truths->size);
    return RESULT_OF(pack_bits, TENSOR(as_words(flattened(truths))),
                     tp_arg_uint("places", highest_first ? 0x8040201008040201 : 0x0102040810204080),
                     NAMED(B, 1 << tile_bits_on(device, TILE_BITS)));
}

tp_array *pack_truths(tp_array *truths, bool highest_first) {
    RETURN_SCOPED(packed(truths, highest_first));
}
