// The kinds of node, and what the graph and the fuser need to know of each.
#ifndef TP_GRAPH_KINDS_H
#define TP_GRAPH_KINDS_H

#include <stdbool.h>

typedef enum node_kind {
    NODE_STORED,
    NODE_CONSTANT,
    NODE_INDEX, // element i is i, so a view of it is any affine function of position
    NODE_MAP,
    NODE_WHERE,
    NODE_BITCAST,
    NODE_REAL_OF, // a part of a complex function; the operands are the parts of its arguments
    NODE_IMAG_OF,
    NODE_WINDOW, // its operands, one after another along an axis. Their `bits` say where each ends
    NODE_CHECK,  // a user's index, counted from 0; the second operand is the size of its axis
    NODE_GATHER, // the first operand counts elements from the start of the second's storage
    NODE_REDUCE,
    NODE_ARG_REDUCE, // a second operand, if it has one, gives the positions
    NODE_KIND_COUNT
} node_kind;

typedef struct kind_info {
    const char *name;     // in a kernel's name, or NULL if its function gives that
    bool is_free;         // it reads nothing, so it is never worth storing
    bool is_elementwise;  // each element comes from its operands' at the same position
    bool takes_any_value; // it can be computed at positions where its operands hold nonsense
    bool reduces;
    int height; // what it adds to the depth of pending work
} kind_info;

extern const kind_info node_kinds[NODE_KIND_COUNT];

#endif
