// Turning the IR into source code. No name from a user's kernel reaches the output.
#ifndef TP_TILE_EMIT_EMIT_H
#define TP_TILE_EMIT_EMIT_H

#include "tile/ir.h"

#define TILE_ENTRY "tile_main"

// What tells one GPU language of the C family from another.
typedef struct gpu_dialect {
    const char *prelude;
    const char *entry;           // a pattern for the start of the kernel, given its threads
    const char *global, *shared; // qualifiers of the two memories
    const char *thread_id, *group_id, *barrier;
} gpu_dialect;

extern const gpu_dialect cuda_dialect;

typedef struct tile_target {
    const gpu_dialect *dialect; // NULL for the CPU
    int lane_bits;              // of a thread's number, among which shuffles work; may be 0
    int thread_bits;            // of the largest group
    int shared_bytes;
    int matrix_bytes; // all that a group may share, if it has Hopper's tensor cores; or 0
} tile_target;

typedef struct tile_code {
    const char *text;
    int threads;            // GPU: in a group
    int programs_per_group; // GPU: 1, or `threads` for a kernel with no tiles
    int local_bytes;        // GPU: shared memory that the launch must ask for
    size_t scratch;         // CPU: bytes that each thread needs
} tile_code;

// The CPU's entry is a cpu_kernel. A GPU's takes a pointer for each tensor, then a struct of the
// words, and numbers its groups along the first two axes of the launch.
tile_code emit_cpu(const ir_kernel *k);
tile_code emit_gpu(const ir_kernel *k, const tile_target *target);

static inline tile_code tile_emit(const ir_kernel *k, const tile_target *target) {
    return target->dialect ? emit_gpu(k, target) : emit_cpu(k);
}

#endif
