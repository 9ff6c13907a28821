// The fuser. plan.c gathers as much of the graph as one kernel can compute, schedule.c chooses
// tiles for it, generate.c writes it in the tile language, and run.c launches it.
#ifndef TP_FUSE_PLAN_H
#define TP_FUSE_PLAN_H

#include "fuse/evaluate.h"

// No axis of the domain has size 1, so 63 of them would already overflow.
enum { MAX_AXES = 64, MAX_STEPS = 250, MAX_LEAVES = 32 };
// Beside its leaves, a kernel may have two outputs, a tensor that only gives sizes, and the words
// of its checks.
enum { OTHER_TENSORS = 4 };

// An element of some storage, for each point of the domain. Strides past `rank` are 0.
typedef struct affine {
    int64_t offset;
    int rank;
    int64_t strides[MAX_AXES];
} affine;

static inline int64_t stride_on(const affine *a, int axis) {
    return axis < a->rank ? a->strides[axis] : 0;
}

// How many elements it reaches in a domain.
static inline int64_t reach_of(const int64_t *extents, const affine *at) {
    int64_t elements = 1;
    for (int axis = 0; axis < at->rank; axis++)
        if (at->strides[axis]) elements *= extents[axis];
    return elements;
}

typedef enum step_kind {
    STEP_LOAD, // of leaf args[0]
    STEP_LOAD_OUTPUT,
    STEP_INDEX,  // the position that leaf args[0] would be read at
    STEP_SCALAR, // number args[0]
    STEP_MAP,
    STEP_CAST,
    STEP_WHERE,
    STEP_BITCAST,
    STEP_REAL_OF,
    STEP_IMAG_OF,
    STEP_CHECK,  // `fn` numbers its word
    STEP_GATHER, // from leaf args[1]
    STEP_REDUCE,
    STEP_ARG_REDUCE,
} step_kind;

typedef struct step {
    uint8_t kind, fn, dtype, count, args[MAX_OPERANDS];
} step;

// A table, which a gather reads, is its whole buffer. An index has no buffer.
typedef struct leaf {
    const storage *storage;
    bool is_table;
    tp_buffer *buffer;
    tp_dtype dtype;
    affine at;
} leaf;

// One kernel's work: steps at every point of a domain. All its reductions are over the same axes.
typedef struct plan {
    tp_device *device;
    int rank;
    int64_t extents[MAX_AXES];
    uint64_t reduced; // a bit for each such axis
    bool may_split;   // its only reduction is the result, and too long for one program

    step steps[MAX_STEPS];
    int step_count, result;
    leaf output, leaves[MAX_LEAVES];
    int leaf_count;
    uint64_t scalars[MAX_STEPS];
    int scalar_count;
    int64_t checked_sizes[MAX_CHECKS];
    int check_count;

    struct visit {
        storage *storage;
        affine at;
        int step;
    } visits[MAX_STEPS];
    int visit_count;
    uint64_t walk, evaluation;
    storage *root, *blocker;
    bool is_full;     // the blocker is only there to make room
    bool root_is_new; // the output is to be the root's own buffer
} plan;

// Plans the computing of `from` into `to`, which has no storage if it is to be a new buffer.
// Returns NULL, or else a pending node that must be evaluated first.
storage *make_plan(plan *p, const tp_array *to, const tp_array *from);

// What a kernel's text depends on besides its steps. It holds no size, so it can be a key.
typedef struct shape_class {
    uint8_t rank, kept;  // the kept axes come first
    int8_t outer, inner; // the axes that tiles cover, or -1
    uint8_t outer_bits, inner_bits;
    bool loops, splits; // over the reduced axes; and among programs, which store partial results
    uint8_t step_count, result, leaf_count, scalar_count;
    uint32_t output_dtype, check_count;
    uint32_t indices;              // a bit for each leaf that is one
    uint64_t axes[1 + MAX_LEAVES]; // those along which the output, then each leaf, moves
} shape_class;

typedef struct schedule {
    shape_class shape;
    int64_t trips, splits; // of the loop in each program, and the programs that share a reduction
} schedule;

// Sorts and merges the plan's axes, and chooses its tiles.
void make_schedule(plan *p, schedule *s);

// Whether one program should do the whole of each of `rows` reductions of `length` elements.
bool fits_one_program(const tp_device *device, int64_t rows, int64_t length, bool along_memory);

// The axes of a tensor that moves along `axes`, as the kernel declares them. UNIT_AXIS has size 1
// and SPLIT_AXIS numbers the partial results. Returns how many there are.
enum { UNIT_AXIS = -1, SPLIT_AXIS = -2 };
int tensor_axes(const shape_class *c, uint64_t axes, bool output, int *order);
// Axes that no tensor has still need a size. A tensor that is never read carries them.
uint64_t unbound_axes(const shape_class *c);

// The kernel's parameters are the leaves, any unbound axes, the scalars, the trips if it splits,
// the output, and any checks' words. An index is its offset, then the strides that are not 0. A
// split search has two outputs: the values, then their positions.
void generate(text *out, const shape_class *c, const step *steps);

#endif
