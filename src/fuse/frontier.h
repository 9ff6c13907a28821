// To let go of some storage, the pending work that reads it must run. That work need not be stored
// node by node: it is enough to run the *frontier*, the first nodes downstream that some array
// views. The nodes between fuse into those, and are freed.
//
//     u <── u * u <── mean        u's frontier is the mean, which takes 4 bytes
#ifndef TP_FUSE_FRONTIER_H
#define TP_FUSE_FRONTIER_H

#include "fuse/evaluate.h"

typedef struct frontier {
    uint64_t walk;
    size_t bytes, budget; // that its nodes would take, and the most that they may
    size_t count;
    storage *last;
    storage **nodes; // or NULL, to count them only
    size_t freed;    // the bytes that only pending work holds, behind its nodes
    bool counts_freed;
} frontier;

// The memory that some storage takes, or would.
size_t cost_of_storing(const storage *s);
// Finds the frontier of s, which is s itself if an array views it. `f` gives the budget. It returns
// false if the frontier is over that.
bool find_frontier(frontier *f, storage *s);
// Runs the frontier that has just been found.
tp_status run_frontier(const frontier *f, storage *s);

#endif
