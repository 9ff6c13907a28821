// The kinds of node, and what the graph and the fuser need to know of each.
#ifndef TP_GRAPH_KINDS_H
#define TP_GRAPH_KINDS_H

#include "base/dtype.h"
#include "tile/elementwise.h"

#include <tinplate/special.h>

typedef enum node_kind {
    NODE_STORED,
    NODE_CONSTANT,
    NODE_INDEX, // element i is i, so a view of it is any affine function of position
    NODE_MAP,
    NODE_WHERE,
    NODE_BITCAST,
    NODE_REAL_OF, // a part of a complex function; the operands are the parts of its arguments
    NODE_IMAG_OF,
    NODE_SPECIAL,      // a special function, whose `special` code is in `fn`
    NODE_PAIR_PRODUCT, // complex, with the parts on the last axis: a (c, d) + b (-d, c). Its
                       // operands are (a, a), (c, d), (b, b) and (d, c)
    NODE_WINDOW, // its operands, one after another along an axis. Their `bits` say where each ends
    NODE_CHECK,  // a user's index, counted from 0; the second operand is the size of its axis
    NODE_GATHER, // the first operand counts elements from the start of the second's storage
    NODE_REDUCE,
    NODE_ARG_REDUCE, // a second operand, if it has one, gives the positions
    NODE_PRODUCT,    // of two batches of matrices, by a method that fuse/products.h describes
    NODE_DRAW,       // random numbers. Its `bits` are a seed, a position, a least value and a count
    NODE_CALL,       // an output of a user's kernel, which fuse/calls.h describes
    NODE_KIND_COUNT
} node_kind;

// As NumPy's does, a sum of floats starts from +0. So a sum of -0s is +0.
static inline bool starts_from_zero(function fn, tp_dtype work) {
    return fn == FN_add && is_float(work);
}

// Integers take twice the bits if there are more than 2^32 to choose from.
typedef enum draw_kind { DRAW_UNIFORM, DRAW_NORMAL, DRAW_INTEGERS, DRAW_WIDE_INTEGERS } draw_kind;

// A draw is made of blocks of 128 random bits, and takes them in runs of this many.
enum { DRAW_RUN = 256 };

static inline int values_in_block(draw_kind draw, tp_dtype dtype) {
    if (draw == DRAW_WIDE_INTEGERS) return 1;
    return draw == DRAW_INTEGERS || dtype == TP_F64 ? 2 : 4;
}

// The functions of fuse/special.tile.
typedef enum special {
#define X(name) SPECIAL_##name,
    TP_UNARY_SPECIALS(X) TP_BINARY_SPECIALS(X)
#undef X
} special;

extern const char *const special_names[];

typedef struct kind_info {
    const char *name;     // in a kernel's name, or NULL if its function gives that
    bool is_free;         // it reads nothing, so it is never worth storing
    bool is_elementwise;  // each element comes from its operands' at the same position
    bool takes_any_value; // it can be computed at positions where its operands hold nonsense
    bool reduces;
    bool has_own_kernel; // which no generated one can stand in for
    int height;          // what it adds to the depth of pending work
} kind_info;

extern const kind_info node_kinds[NODE_KIND_COUNT];

#endif
