// Choosing a kernel's consts by timing them.
//
// A const is *open* if the call does not give it and there is something to choose from: its
// candidates in the signature, the kernel's configurations, or a search from its default. A
// *choice* settles all the open consts, and a *trial* is a choice with its time. A *contest* makes
// the trials for one class of calls, and what is kept of it, in memory and on disk, is a *tuning*.
#ifndef TP_RUNTIME_TUNE_TUNE_H
#define TP_RUNTIME_TUNE_TUNE_H

#include "runtime/kernel.h"

enum { MOST_TRIALS = 1024, MOST_SEARCHED_BITS = 20, REASON_SIZE = 240 };

typedef struct choice {
    int32_t configuration;
    uint16_t picks[MAX_STATICS]; // the index of a candidate; in a search, log2 of the value
} choice;

// Plain bytes, so that a list of them can go to the cache as it is.
typedef struct trial {
    choice choice;
    tp_arg consts[MAX_STATICS]; // by symbol, with no names. Those that are not open have no kind
    double seconds;
    char skipped[REASON_SIZE]; // why it cannot win, or ""
} trial;

// ---- choices.c ----

// A bit for each open const.
uint32_t open_consts(const tp_kernel *kernel, const binding *b);
// The choices that are listed are each configuration with each combination of candidates. A search
// starts from those. The count stops just past MOST_TRIALS.
int count_listed(const tp_kernel *kernel, uint32_t open);
choice listed_choice(const tp_kernel *kernel, uint32_t open, int index);
tp_status apply_choice(const tp_kernel *kernel, binding *b, const choice *c);

// ---- trials.c ----

typedef struct contest {
    tp_device *device;
    const tp_kernel *kernel;
    const binding *given;
    const placement *tensors;
    uint32_t open;
    trial *trials;
    int count;
    int leader;               // or -1 if every trial has failed
    bool is_inconclusive;     // a search had no results to compare, so other values may do better
    bool ran_short;           // of memory for a trial, which another process may have
    struct results *expected; // in a search: what the defaults wrote
} contest;

// Fills in the trials, which the caller frees even after a failure.
tp_status hold_contest(contest *c);

// ---- results.c ----

// The tensors that a trial has written, on the host.
typedef struct results {
    tp_dtype dtypes[MAX_TENSORS];
    size_t sizes[MAX_TENSORS];
    char *bytes[MAX_TENSORS];
} results;

// `buffers` has NULL for each tensor that is not written.
results *read_results(tp_buffer *const *buffers, const tp_dtype *dtypes, int count);
void free_results(results *r);
// Whether they hold nothing but zeros and NaNs, which a wrong kernel would give too.
bool are_blank(const results *r);
// The first tensor that differs by more than another order of rounding would make it; or -1.
int find_difference(const results *expected, const results *got);

#endif
