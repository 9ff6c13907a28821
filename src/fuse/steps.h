// The text of single steps, which every kind of generated kernel shares. Step 5 is called `v5`.
#ifndef TP_FUSE_STEPS_H
#define TP_FUSE_STEPS_H

#include "fuse/plan.h"

// The expression of a step that reads only other steps: no leaf, scalar or position.
const char *arithmetic_of(arena *a, const step *steps, int v);
// Adds the text of any functions that such steps call, and that the language lacks.
void add_libraries(text *out, const step *steps, int count);

// The built-in that reduces a tile by a function, and the value that leaves a reduction unchanged.
const char *reduction_name(function fn);
const char *identity_of(arena *a, const step *steps, const step *reduction);

// A name from the first few different operations, as in `fused_tanh_add`.
const char *name_after_steps(arena *a, const char *prefix, const step *steps, int count);

#endif
