// Rings that Hopper's copy engine fills. One thread drives it, and nothing makes the group's two
// teams keep step, so one can do its arithmetic while the other has the tensor cores.
//
// Each slot has two signals, which both end a phase for each trip that uses the slot. The first
// says that the trip's boxes have come, and the second that every warp has begun the trip.
#include "tile/emit/product.h"

enum { BEGUN = MOST_SLOTS * SIGNAL_BYTES };

static const char *signal_of_trip(gpu *g, int loop) {
    return STR(g, "slots + %d + %s * %d", fact_of(g, loop)->signals, slot_of_trip(g, loop),
               SIGNAL_BYTES);
}

void prepare_boxes(gpu *g) {
    if (!g->plan.matrices.box_count) return;
    g->boxes = ARENA_NEW(g->k->arena, tile_box, g->plan.matrices.box_count);
    for (int loop = 0; loop < g->k->count; loop++) {
        const matrix_fact *fact = fact_of(g, loop);
        if (!fact->box_bytes) continue;
        OUT(g, "u32 phases%d = 0;", loop);
        OUT(g, "if (tid < %d) make_signal(slots + %d + tid * %d, tid < %d ? 1 : %d);",
            2 * MOST_SLOTS, fact->signals, SIGNAL_BYTES, MOST_SLOTS,
            1 << (g->plan.thread_bits - g->target->lane_bits));
    }
    OUT(g, "PUBLISH();");
    barrier(g);
}

void await_boxes(gpu *g, int loop) {
    const char *slot = slot_of_trip(g, loop);
    OUT(g, "const u32 signal%d = %s, phase%d = phases%d >> %s & 1;", loop, signal_of_trip(g, loop),
        loop, loop, slot);
    OUT(g, "phases%d ^= 1 << %s;", loop, slot);
    OUT(g, "await_signal(signal%d, phase%d);", loop, loop);
    OUT(g, "if (!(tid & 31)) give_signal(signal%d + %d);", loop, BEGUN);
}

void await_warps(gpu *g, int loop) {
    OUT(g, "await_signal(signal%d + %d, phase%d);", loop, BEGUN, loop);
}

void expect_boxes(gpu *g, int loop) {
    OUT(g, "expect_bytes(%s, %d);", signal_of_trip(g, loop), fact_of(g, loop)->box_bytes);
}

static tile_box box_of(const gpu *g, int load, matrix m) {
    const ir_instr *in = &g->k->code[load];
    const ir_tensor *tensor = &g->k->tensors[in->imm];
    tile_box box = {.tensor = (int)in->imm,
                    .slot = tensor->slot,
                    .rank = tensor->rank,
                    .columns = 1 << (row_bits(m) - 1),
                    .rows = 1 << m.shape.bits[!m.fast_axis]};
    for (int axis = 0, other = tensor->rank; axis < tensor->rank; axis++)
        box.axes[in->spans >> axis & 1 ? axis != tensor->traits.unit_axis : --other] = axis;
    return box;
}

// A box is one panel. The engine swizzles it, and puts zeros for what is outside the tensor.
void start_boxes(gpu *g, int load, matrix m) {
    const matrix_fact *fact = fact_of(g, load);
    tile_box box = g->boxes[fact->box] = box_of(g, load, m);
    for (int column = 0; column < 1 << m.shape.bits[m.fast_axis]; column += box.columns) {
        text corner = {.arena = g->k->arena};
        for (int i = 0; i < box.rank; i++)
            text_add(&corner, ", box_start(v%d) + %d", g->k->code[load].args[box.axes[i] + 1],
                     i ? 0 : column);
        OUT(g, "start_box<%d>(%s + %d, &map%d, %s%s);", box.rank, m.start,
            offset_of(m, m.fast_axis, column), fact->box, signal_of_trip(g, fact->loop),
            text_chars(&corner));
    }
}
