// Selecting by a mask. Its tiles are counted first, and the host waits for their total.
#include "ops/call/library.h"
#include "ops/ops.h"

enum { TILE_BITS = 11, CPU_PIECE = 128, CPU_SHORT_MASK = 64, CPU_RUN = 64, WIDE_PIECE = 512 };

static int64_t tile_for(const tp_array *mask) {
    if (is_cpu(device_of(mask)) && mask->size <= CPU_SHORT_MASK) return CPU_SHORT_MASK;
    return 1 << tile_bits_on(device_of(mask), TILE_BITS);
}

// ---- Tallies ----

// Describes the mask as it is now. If it has been counted, `ends` is a new reference.
static tp_status recall_tally(const tp_array *mask, tally *t) {
    guard g;
    TRY(graph_enter(&g, device_of(mask), 0, NULL));
    const storage *s = mask->storage;
    const tally *kept = s->tally;
    *t = (tally){s->version, mask->offset, mask->size, mask->strides[0], 0, NULL};
    if (kept && !s->exposed && kept->version == t->version && kept->offset == t->offset &&
        kept->size == t->size && kept->stride == t->stride) {
        t->total = kept->total;
        t->ends = retain(kept->ends);
    }
    return graph_leave(&g, TP_OK);
}

static tp_status keep_tally(storage *s, tally t, const tp_array *ends) {
    guard g;
    TRY(graph_enter(&g, s->device, 0, NULL));
    t.ends = ends->storage->buffer;
    if (s->exposed || !t.ends) return graph_leave(&g, TP_OK);
    if (!s->tally) s->tally = allocate_zeroed(sizeof t);
    if (!s->tally) return graph_leave(&g, failure());
    tp_release(s->tally->ends);
    retain(t.ends);
    *s->tally = t;
    return graph_leave(&g, TP_OK);
}

// Returns the running sum of the tiles' counts.
static tp_array *count_tiles(tp_array *mask, int64_t *total) {
    int64_t tile = tile_for(mask), tiles = ceil_div64(mask->size, tile);
    tally t;
    if (recall_tally(mask, &t)) return NULL;
    *total = t.total;
    if (t.ends) {
        tp_array view;
        view_whole(&view, storage_over(t.ends, TP_I64), 1, &tiles);
        return view.storage ? array_adopting(&view) : NULL;
    }
    int64_t piece = is_cpu(device_of(mask)) ? min64(tile, CPU_PIECE) : tile;
    tp_array *ends = RESULT_OF(count_true, TENSOR(mask), NAMED(B, tile), NAMED(L, piece));
    if (!tiles) return ends;
    if (tiles > 1) ends = tp_cumulative_sum(ends, 0, NULL);
    if (tp_eval(ends) || tp_item_int(tp_select(ends, 0, -1), &t.total)) return NULL;
    *total = t.total;
    return keep_tally(mask->storage, t, ends) ? NULL : ends;
}

// ---- Selecting ----

static int64_t piece_to_keep(const tp_array *mask, tp_dtype dtype) {
    if (is_cpu(device_of(mask))) return CPU_RUN;
    return dtype_bytes(dtype) < 8 ? tile_for(mask) : min64(tile_for(mask), WIDE_PIECE);
}

static tp_array *keep(tp_array *mask, tp_array *vector, tp_dtype dtype) {
    int64_t kept;
    tp_array *ends = mask ? count_tiles(mask, &kept) : NULL;
    if (!ends) return NULL;
    return result_of_library(is_cpu(device_of(mask)) ? KERNEL_compress_in_turn : KERNEL_compress,
                             ARGUMENTS(TENSOR(mask), TENSOR(vector ? vector : ends), TENSOR(ends),
                                       tp_arg_dtype("U", dtype), NAMED(kept, kept),
                                       NAMED(POSITIONS, !vector), NAMED(B, tile_for(mask)),
                                       NAMED(L, piece_to_keep(mask, dtype))));
}

tp_array *compress(tp_array *mask, tp_array *vector) {
    if (is_taped(vector)) return take_within(vector, keep(mask, NULL, TP_I64), 0);
    return keep(mask, vector, vector ? dtype_of(vector) : TP_I64);
}

static tp_array *nonzero(tp_array *x) {
    if (!x) return failure_null();
    if (!x->rank) return FAIL_NULL(TP_ERROR_VALUE, "nonzero: the array has no axes");
    tp_array *mask = flattened(as_dtype(x, TP_BOOL)), *rows[TP_MAX_RANK];
    if (x->rank == 1) return tp_expand_dims(compress(mask, NULL), 0);
    // Narrow, unsigned positions are the quickest to divide.
    tp_array *flat = keep(mask, NULL, x->size <= UINT32_MAX && x->size ? TP_U32 : TP_U64);
    for (int axis = x->rank - 1; axis > 0; axis--) {
        tp_array *size = tp_int(x->shape[axis]), *rest = tp_floor_divide(flat, size);
        rows[axis] = tp_astype(tp_subtract(flat, tp_multiply(rest, size)), TP_I64);
        flat = rest;
    }
    rows[0] = tp_astype(flat, TP_I64);
    return tp_stack(x->rank, rows, 0);
}

tp_array *tp_nonzero(tp_array *x) { RETURN_SCOPED(nonzero(x)); }
