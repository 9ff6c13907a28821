// Takes the checks out of a CPU's innermost loops over scalars, so that they can be vectorised.
//
// A subscript such as `2 * i + n` is *affine* in the loop's counter, so it is inside its tensor on
// every trip if it is on the first and the last. The same goes for the comparisons in an assert.
// Such a loop is written twice. A *probe* computes the affine values at both ends of a run of
// trips; if none overflows and all checks hold, the run takes the *plain* copy, which has no
// checks. The loop over programs is treated alike, in a kernel that has no other.
//
// A subscript that comes from memory has to be checked on each trip. Until a trip has changed
// anything, one *guard* does for all its checks: if that fails, the checked copy starts the trip
// again.
#ifndef TP_TILE_EMIT_CPU_TRIPS_H
#define TP_TILE_EMIT_CPU_TRIPS_H

#include "tile/emit/printer.h"

enum { OVER_PROGRAMS = -1 }; // in place of a loop

typedef struct trip_plan trip_plan;

bool is_innermost_over_scalars(const ir_kernel *k, int loop);
// For `where(i < 0, ..., i)`, as counts a negative index from the end, this is i; or else v.
int unwrapped(const ir_kernel *k, int v);

trip_plan *plan_trips(const ir_kernel *k);
bool has_plain_copy(const trip_plan *plan, int loop);
// Whether that is safe to vectorise. GCC 12 mixes up the masks of conditional loads that skip
// elements, such as those of x[2 * i] and x[2 * i + 1].
bool may_vectorise(const trip_plan *plan, int loop);

// Declares `plain_from` and `plain_to`, the trips between `counter` and `end` that need no checks.
// The first and the last may be left out, since loops often treat those apart.
void print_probe(printer *p, const trip_plan *plan, int loop, const char *counter, const char *end);
// Prints an instruction of the plain copy, or returns false if it has its usual form. For an
// access, it tells the printer which axes need no check.
bool print_plainly(printer *p, const trip_plan *plan, int v);

// Follows an instruction of the plain copy with any guard on its value.
void print_guard(printer *p, const trip_plan *plan, int v);

// Expressions are written for vectors, and have no branch. This gives one that suits a scalar
// better.
const char *print_for_scalar(printer *p, int v, const char *usual);

#endif
