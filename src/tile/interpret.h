// Runs the IR a tile at a time, with no compiler. It defines what each instruction means.
#ifndef TP_TILE_INTERPRET_H
#define TP_TILE_INTERPRET_H

#include "tile/host.h"
#include "tile/ir.h"

enum { GUESSED_TRIPS = 8 };

typedef struct interpreter {
    const ir_kernel *kernel;
    const ir_room *rooms;
    const span **spans;        // for each access that has spans
    const int64_t *trip_costs; // for each loop
    size_t scratch;            // bytes that a thread needs
    int64_t cost; // of one program, in about a quarter of a nanosecond; loops are guessed
} interpreter;

// Prepares a kernel, in its arena.
const interpreter *interpreter_new(const ir_kernel *k);

// The cost of one trip of a loop, in the same units.
int64_t trip_cost(const ir_kernel *k, int loop);

// As cpu_kernel.
void interpret(const interpreter *self, const cpu_call *call, i64 first, i64 last, char *scratch);

#endif
