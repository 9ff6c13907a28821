// Tapes: what `grad` and `vmap` remember of a function while it runs.
//
// The graph cannot serve for that, since it drops a node's operands once the node has run. So while
// a tape is open, each node, write and operation that reads a *followed* storage is also noted on
// the tape, as an *entry*, and what it makes is followed in turn. After `y = exp(x[1:]); y[0] = 2`:
//
//     START   ->  value 0                 x
//     NODE    value 0, offset 1  ->  value 1      exp, whose result is saved
//     WRITE   (not followed)  ->  value 1, offset 0
//
// A *value* is the tape's number for one storage, through all of its writes. A storage carries a
// *mark* with its number on each tape that follows it. An entry holds no storage, only views by
// number, so a tape changes neither what fuses nor what is freed. Where a transform will need the
// elements, it *saves* them as a pending copy, which costs nothing unless they are written over.
//
// Tapes nest. The copies that one saves are noted on those that were opened before it, and so is
// all that a transform does once its own tape has closed.
#ifndef TP_FUSE_TAPE_H
#define TP_FUSE_TAPE_H

#include "graph/graph.h"

enum { NOT_FOLLOWED = -1 };

// The whole of a storage, in the shape in which it was made.
typedef struct tape_value {
    tp_device *device;
    tp_dtype dtype;
    int rank;
    int64_t size;
    const int64_t *shape; // which is part of the entry that made it
} tape_value;

// Of reals. A complex array is seen with a last axis of size 2.
typedef struct taped_view {
    tp_device *device; // NULL for a number, or for an array that is left out
    tp_dtype dtype;
    bool paired;
    int value, rank;
    int64_t offset, *shape, *strides;
    tp_array *saved; // or NULL. Its axes of stride 0 have size 1
} taped_view;

typedef enum entry_kind {
    ENTRY_START,  // a storage is followed from here on: an argument, or one about to be written
    ENTRY_NODE,   // a window's inputs are its parts, and a gather's second is all of its storage
    ENTRY_WRITE,  // of the input to the output, which is a view of an earlier value
    ENTRY_RULE,   // an operation of ops/rule.h
    ENTRY_STOP,   // a copy that no gradient passes
    ENTRY_OPAQUE, // a kernel or a library has written to the outputs, in a way that has no rule
    ENTRY_CALL,   // of a tile kernel, in a batch. Each tensor has a place as an input and an output
    ENTRY_END,    // the inputs are the function's results
} entry_kind;

// What has been done, apart from the arrays.
typedef struct action {
    entry_kind kind;
    node_kind node;
    function fn;
    tp_dtype work;
    int axis;
    uint64_t bits[MAX_OPERANDS];
    const struct rule *rule;
    const void *options; // the rule's; or the name of what is opaque
    size_t options_size;
    void *owner; // a handle that the options need, or NULL
    int input_count, output_count;
} action;

typedef struct tape_entry {
    action action;
    struct tape_entry *earlier, *later;
    taped_view *inputs, *outputs;
} tape_entry;

typedef enum tape_kind { TAPE_GRADIENT = 1, TAPE_BATCH = 2, TAPE_ANY = 3 } tape_kind;

// Whether an entry's input or output should be saved. `followed` has a bit for each input.
typedef bool saving_policy(const action *a, uint32_t followed, bool is_output, int index);

typedef struct tp_tape {
    object object;
    tape_kind kind;
    saving_policy *saves;
    uint64_t serial;
    pthread_t thread;
    struct tp_tape *outer; // among the open ones
    bool is_open;
    bool needs_loop; // for a batch: the function did what its entries cannot repeat
    tape_entry *first, *last;
    tape_value *values;
    int value_count, value_room;
    int argument_count;
    struct tape_argument {
        tp_array *given;          // the caller's
        tp_array *source, *copy;  // that, or a batch's first example; and the function's
        uint64_t version;         // of the copy, before the function could write to it
        bool is_read, is_changed; // `given` is, by another name than the copy's
    } arguments[];
} tape;

// ---- For transforms ----

// Opens a tape that follows a new copy of each source. Those go to the caller's scope.
tape *open_tape(tape_kind kind, saving_policy *saves, int count, tp_array *const *given,
                tp_array *const *sources, tp_array **copies);
// Notes the function's results, and closes it. Releasing a tape closes it too. It fails if the
// function has used an argument's memory by two names, which a write has parted.
tp_status close_tape(tape *t, int count, tp_array *const *results);
static inline bool was_written(const struct tape_argument *a) {
    return a->copy->storage->version != a->version;
}
// Closes it with no results, if it is still open.
void stop_tape(tape *t);
bool follows(const tape *t, const tp_array *x);
void drop_last_entry(tape *t);

// The innermost open tape of some kinds that follows any of the arrays, as a new reference, or
// NULL.
tape *innermost_tape(tape_kind kinds, int count, tp_array *const *arrays);
// Notes an action on one tape, whether or not it follows an input.
tp_status note_on(tape *t, const action *a, tp_array *const *inputs, tp_array *const *outputs);
// Each batch that was opened after a tape, and follows any of the arrays, will need a loop.
void loop_in_batches_within(const tape *outer, int count, tp_array *const *arrays);
// A pending copy that one tape does not see.
tp_array *copy_hidden_from(const tape *t, tp_array *x);
// The same, for every tape of gradients.
tp_array *copy_without_gradient(tp_array *x);

// ---- For operations ----

extern atomic_int open_tape_count;

bool has_open_mark(tape_kind kinds, const storage *s);
// Whether an open tape follows x, which may be NULL; and whether one does for a gradient.
static inline bool is_taped(const tp_array *x) {
    return open_tape_count && x && has_open_mark(TAPE_ANY, x->storage);
}
static inline bool is_differentiated(const tp_array *x) {
    return open_tape_count && x && has_open_mark(TAPE_GRADIENT, x->storage);
}
// Whether this thread has opened a tape that is still open.
bool is_within_transform(void);

// No tape sees what this thread does between these two.
uint64_t pause_tapes(void);
void resume_tapes(uint64_t paused);

// These note something on each tape that follows what it reads. They need no lock to be held.
tp_status note_action(const action *a, tp_array *const *inputs, tp_array *const *outputs);
tp_status note_node(const node_recipe *recipe, tp_array *result);
// Before a write; and before a kernel or a library runs on some arrays, for each that it writes.
tp_status note_write(tp_array *to, tp_array *from);
tp_status note_opaque(const char *name, int count, tp_array *const *arrays, tp_array *written);
// Before a tile kernel runs, which is opaque only to gradients. An output that is no input is new.
tp_status note_call(const char *name, const action *call, tp_array *const *inputs,
                    tp_array *const *outputs);
// Before x's elements go where no tape can follow. That is an error if they carry a gradient.
tp_status note_escape(const tp_array *x);
// This thread has done something that each example of a batch must do for itself.
void note_effect(void);

// A passing view of all of a storage.
void view_all(tp_array *view, storage *s);

#endif
