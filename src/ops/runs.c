// Reductions of runs of any length, each from one position of a row up to the next. The kernel
// takes a run at a time, which suits a CPU.
#include "ops/call/library.h"

enum { RUNS_PER_PROGRAM = 64, LANES = 16 };

tp_array *reduce_runs(tp_array *rows, tp_array *starts, scattering how) {
    RETURN_SCOPED(RESULT_OF(reduce_runs, TENSOR(rows), TENSOR(starts), NAMED(HOW, how - SET_LAST),
                            NAMED(R, RUNS_PER_PROGRAM), NAMED(B, LANES)));
}
