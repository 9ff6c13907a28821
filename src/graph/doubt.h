// A kernel that meets a bad index notes it in a small buffer, which the host reads only when it
// must. Until then the kernel's result, and all that is fused from that, are in doubt.
// These functions need the device's graph lock.
#ifndef TP_GRAPH_DOUBT_H
#define TP_GRAPH_DOUBT_H

#include "runtime/runtime.h"

enum { MAX_CHECKS = 8, MAX_DOUBTS = 4 };

// The checks of one launch. Each has a word, in which it leaves any bad index; 0 is never one.
typedef struct doubt {
    object object;
    tp_buffer *words;          // NULL once they have been read
    int64_t sizes[MAX_CHECKS]; // of the axes
    int64_t bad_index, bad_size;
} doubt;

typedef struct doubts {
    int count;
    doubt *at[MAX_DOUBTS];
} doubts;

// Adds a new doubt, and gives its buffer.
tp_buffer *doubts_open(doubts *d, tp_device *device, int checks, const int64_t *sizes);
// Adds one for words that other work fills. It takes a reference to them.
tp_status doubts_adopt(doubts *d, tp_buffer *words, const int64_t *sizes);
tp_status doubts_inherit(doubts *d, const doubts *from);
// Waits for the checks, and drops the doubts, or fails with the bad index.
tp_status doubts_settle(doubts *d);
void doubts_clear(doubts *d);

tp_status out_of_bounds(int64_t index, int64_t size);

#endif
