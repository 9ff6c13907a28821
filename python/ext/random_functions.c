// The functions of random.h, a row each.
#include "rows.h"

// The parameters that a distribution lacks are None.
#define PARAMETERS(n) \
    !!X(n) + !!X(n + 1) + !!X(n + 2), (tp_array *[]) { X(n), X(n + 1), X(n + 2) }

// clang-format off
#define FUNCTIONS(ROW)                                                                             \
    ROW(random_uniform, ARRAY, "wDiS", BYTES(0), NEW_ARRAY(1))                                     \
    ROW(random_normal, ARRAY, "wDiS", BYTES(0), NEW_ARRAY(1))                                      \
    ROW(random_integers, ARRAY, "wDiSoo", BYTES(0), NEW_ARRAY(1), X(4), X(5))                      \
    ROW(random_sample, ARRAY, "wDiSs???", BYTES(0), NEW_ARRAY(1), a.at[4].text, PARAMETERS(5))     \
    ROW(random_choice, ARRAY, "wDSlop", BYTES(0), DEVICE(1), SIZES(2), LONG(3), X(4), LONG(5))     \
    ROW(random_permutation, ARRAY, "wDl", BYTES(0), DEVICE(1), LONG(2))                            \
    ROW(random_permuted, ARRAY, "wxi", BYTES(0), X(1), INT(2))
// clang-format on

FUNCTIONS(DEFINE)

PyMethodDef random_functions[] = {FUNCTIONS(LISTED){NULL, NULL, 0, NULL}};
