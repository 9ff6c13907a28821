#include "graph/kinds.h"

#include <stddef.h>

// A window or a reduction is taller than the rest, since fewer of them fit one kernel.
// clang-format off
const kind_info node_kinds[NODE_KIND_COUNT] = {
    //                     name       free   elementwise  any value  reduces  own kernel  height
    [NODE_STORED]       = {NULL,      false, false,       true,      false,   false,      0},
    [NODE_CONSTANT]     = {NULL,      true,  false,       true,      false,   false,      0},
    [NODE_INDEX]        = {"arange",  true,  false,       true,      false,   false,      0},
    [NODE_MAP]          = {NULL,      false, true,        true,      false,   false,      1},
    [NODE_WHERE]        = {"where",   false, true,        true,      false,   false,      1},
    [NODE_BITCAST]      = {"bitcast", false, true,        true,      false,   false,      1},
    [NODE_REAL_OF]      = {NULL,      false, true,        true,      false,   false,      4},
    [NODE_IMAG_OF]      = {NULL,      false, true,        true,      false,   false,      4},
    [NODE_SPECIAL]      = {NULL,      false, true,        true,      false,   false,      16},
    [NODE_PAIR_PRODUCT] = {NULL,      false, true,        true,      false,   false,      3},
    [NODE_WINDOW]       = {"join",    false, false,       true,      false,   false,      16},
    [NODE_CHECK]        = {NULL,      false, true,        false,     false,   false,      1},
    [NODE_GATHER]       = {"gather",  false, false,       false,     false,   false,      4},
    [NODE_REDUCE]       = {"reduce",  false, false,       false,     true,    false,      8},
    [NODE_ARG_REDUCE]   = {"search",  false, false,       false,     true,    false,      8},
    [NODE_PRODUCT]      = {NULL,      false, false,       false,     false,   true,       1},
    [NODE_DRAW]         = {"random",  false, false,       false,     false,   false,      1},
    [NODE_CALL]         = {NULL,      false, false,       false,     false,   true,       1},
};
// clang-format on

#define NAME(name) #name,
const char *const special_names[] = {TP_UNARY_SPECIALS(NAME) TP_BINARY_SPECIALS(NAME)};
