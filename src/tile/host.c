// The copies that CPU kernels leave to the library: edge tiles, odd strides and transposes.
#include "tile/host.h"

#include "base/interrupt.h"
#include "base/strided.h"
#include "tile/ir.h"

// The part of a tile that lies inside its tensor.
typedef struct window {
    int rank;
    int64_t tensor_offset, tile_offset, tile_size;
    int64_t skipped[IR_MAX_RANK];
    copy_axis axes[IR_MAX_RANK]; // from the tensor to the tile
} window;

static bool clip(const span *s, const i64 *words, const i64 *starts, window *w) {
    const i64 *extents = words + s->slot, *strides = extents + s->rank;
    bool inside = true;
    w->rank = 0;
    w->tensor_offset = w->tile_offset = 0;
    w->tile_size = 1;
    for (int axis = 0; axis < s->rank; axis++) w->rank += s->sizes[axis] > 1;
    for (int axis = s->rank - 1, at = w->rank; axis >= 0; axis--) {
        int64_t size = max64(s->sizes[axis], 1), start = starts[axis];
        inside = inside && start > -size && start < extents[axis] && extents[axis] > 0;
        if (inside) {
            int64_t first = max64(start, 0), count = min64(start + size, extents[axis]) - first;
            w->tensor_offset += first * strides[axis];
            w->tile_offset += (first - start) * w->tile_size;
            if (size > 1) {
                w->skipped[--at] = first - start;
                w->axes[at] = (copy_axis){count, w->tile_size, strides[axis]};
            }
        }
        w->tile_size *= size;
    }
    return inside;
}

static void fill_outside(char *tile, int element, const window *w, int axis, int64_t size,
                         u64 fill) {
    int64_t step = w->axes[axis].to_step, first = w->skipped[axis] * step;
    int64_t last = first + w->axes[axis].count * step;
    if (first) fill_elements(tile, element, first, fill);
    if (last < size) fill_elements(tile + last * element, element, size - last, fill);
    if (axis + 1 < w->rank)
        for (int64_t at = first; at < last; at += step)
            fill_outside(tile + at * element, element, w, axis + 1, step, fill);
}

static void load(const span *s, const i64 *words, const void *tensor, const i64 *starts, void *tile,
                 u64 fill) {
    window w;
    if (!clip(s, words, starts, &w)) {
        fill_elements(tile, s->element, w.tile_size, fill);
        return;
    }
    if (w.rank) fill_outside(tile, s->element, &w, 0, w.tile_size, fill);
    strided_copy((char *)tile + w.tile_offset * s->element,
                 (const char *)tensor + w.tensor_offset * s->element, s->element, w.rank, w.axes);
}

static void store(const span *s, const i64 *words, void *tensor, const i64 *starts,
                  const void *tile) {
    window w;
    if (!clip(s, words, starts, &w)) return;
    for (int i = 0; i < w.rank; i++)
        w.axes[i] = (copy_axis){w.axes[i].count, w.axes[i].from_step, w.axes[i].to_step};
    strided_copy((char *)tensor + w.tensor_offset * s->element,
                 (const char *)tile + w.tile_offset * s->element, s->element, w.rank, w.axes);
}

// The upper half goes first, which is then out of the way of the rest.
static void space_out(void *tile, int element, int count) {
    for (int64_t half = count / 2; half; half /= 2)
        strided_copy((char *)tile + 2 * half * element, (char *)tile + half * element, element, 1,
                     &(copy_axis){half, 2, 1});
}

static void gather(void *tile, const void *from, int element, int rank, const i64 *sizes,
                   const i64 *steps) {
    copy_axis axes[IR_MAX_RANK];
    for (int64_t axis = rank - 1, step = 1; axis >= 0; step *= sizes[axis--])
        axes[axis] = (copy_axis){sizes[axis], step, steps[axis]};
    strided_copy(tile, from, element, rank, axes);
}

static int is_interrupted(void) { return check_interrupt_while_busy() != TP_OK; }

cpu_call host_call(char *const *tensors, const i64 *words) {
    return (cpu_call){tensors, words, load, store, space_out, gather, is_interrupted};
}
