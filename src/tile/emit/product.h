// One product on tensor cores, as matrix.c has prepared it, and the two ways to print its
// instructions.
#ifndef TP_TILE_EMIT_PRODUCT_H
#define TP_TILE_EMIT_PRODUCT_H

#include "tile/emit/gpu.h"

// A matrix is kept as panels whose rows have up to 128 bytes. Within each, the number of a 16-byte
// chunk is XORed with the bits above it, which spreads a column over the banks.
enum { PANEL_BITS = 7, CHUNK_BITS = 4, STEP_DEPTH = 16 };

typedef struct matrix {
    int holder; // the instruction whose staging it is, or -1 if it is in registers
    ir_shape shape;
    int fast_axis, depth_axis;
    const char *start; // in shared memory
} matrix;

typedef struct product {
    int v, sum; // the instruction, and the value in whose registers it adds up
    layout at;
    matrix a, b;
    const char *type; // of the operands
    bool from_zero;   // the sum's registers hold nothing yet
} product;

static inline const matrix_fact *fact_of(const gpu *g, int v) { return &g->plan.matrices.facts[v]; }

// Which slot of a loop's ring this trip has.
static inline const char *slot_of_trip(gpu *g, int loop) {
    return STR(g, "(u32)v%d %% %d", loop, fact_of(g, loop)->slots);
}

static inline int row_bits(matrix m) {
    return (int)min64(m.shape.bits[m.fast_axis] + 1, PANEL_BITS);
}

// The offset of the element at `at` on one axis, before the swizzle.
int offset_of(matrix m, int axis, int at);
// From an element's index to its offset, after the swizzle.
bit_map byte_offsets(matrix m);

// Register i of the four that hold this thread's part of the 16 by 8 block of the sum at a place.
const char *sum_register(gpu *g, const product *p, int row, int column, int i);
// Likewise, for the pairs of a 16 by 16 block of an `a` that is in registers.
const char *pair_register(gpu *g, const product *p, int row, int depth, int i);

// For a ring that the copy engine fills. The first waits for this trip's boxes, and says that this
// warp is done with the last trip. The others are for the one thread that drives the engine.
void await_boxes(gpu *g, int loop);
void await_warps(gpu *g, int loop);
void expect_boxes(gpu *g, int loop);
void start_boxes(gpu *g, int load, matrix m);

void multiply_in_teams(gpu *g, const product *p);
void multiply_in_warps(gpu *g, const product *p);

#endif
