// Products on NVIDIA's tensor cores. matrix_plan.c decides what uses them, matrix.c brings their
// operands, and product_*.c print their instructions.
//
// The operands come from shared memory. An aligned load goes there directly, in the background, and
// in a loop it runs some trips ahead through a ring of slots. The threads copy it, or else Hopper's
// copy engine does: see matrix_boxes.c.
#ifndef TP_TILE_EMIT_MATRIX_H
#define TP_TILE_EMIT_MATRIX_H

#include "tile/emit/emit.h"

// Where a matrix lies in shared memory.
typedef struct staging {
    int offset, bytes; // of one slot; 0 bytes if it is not there
    int fast_axis;     // the one that runs along memory
} staging;

// A ring has two signals for each slot, of 8 bytes each.
enum { MOST_SLOTS = 4, SIGNAL_BYTES = 8 };

typedef struct matrix_fact {
    // A product.
    bool on_cores;
    int sources[2]; // its operands, before they were widened or transposed
    bool turned[2]; // the source is the operand's transpose
    bool continues; // it adds up in its addend's registers
    // A load that is copied straight to shared memory, or a product whose b is written there.
    staging staging;
    int loop;        // that such a load runs ahead in, or -1
    int box;         // its number, if the copy engine brings it
    bool through_l1; // if the threads do
    // A loop with such loads.
    int slots;
    int box_bytes; // that the copy engine brings for a trip; 0 if the threads copy
    int signals;   // the offset of those that keep the engine and the threads in step
    int running; // its only product, if that may still be at work when the next trip starts; or -1
} matrix_fact;

typedef struct matrix_plan {
    matrix_fact *facts;
    int thread_bits;  // 0 if nothing uses the cores
    int shared_bytes; // that the slots and signals take
    int box_count;
    bool deals_columns; // to warps, as well as rows; then no `a` may be in registers
} matrix_plan;

matrix_plan plan_matrices(const ir_kernel *k, const tile_target *target);

// Marks the instructions in a loop that a load's subscripts depend on. Returns false if one of them
// cannot be computed for a later trip.
bool mark_subscripts(const ir_kernel *k, int load, int loop, bool *marks);

#endif
