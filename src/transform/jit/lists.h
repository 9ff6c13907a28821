// How the CPU replays a script's statements:
//
//     merge.c  makes them nests, of fuse/nests/nest.h
//     bands.c  finds the runs of those whose rows are independent
//     lists.c  makes each run one command, whose scalars list its nests
#ifndef TP_TRANSFORM_JIT_LISTS_H
#define TP_TRANSFORM_JIT_LISTS_H

#include "fuse/nests/nest.h"
#include "transform/jit/recording.h"

// The script is in waves. Afterwards each statement's owner is a nest's code, and its words are
// the nest's and one more, which is about how many nanoseconds it takes.
tp_status merge_into_nests(script *s);
static inline nest_code *code_of(const task *a) { return a->owner; }

// The end of the longest such run from `first`. All of its nests are compiled.
const task *find_banded_run(const script *s, const task *first, const task *end);

// Adds commands to the recording's script for some nests of the `old` one.
tp_status add_lists(recording *r, const script *old, const task *first, const task *end);

#endif
