// What the transforms that read a tape share, and the steps into which a front may split them, so
// that it can call its own functions in between. fuse/tape.h describes a tape.
//
// These functions leave what they make to the caller's scope, apart from tapes.
#ifndef TP_TRANSFORM_TAPED_H
#define TP_TRANSFORM_TAPED_H

#include "ops/ops.h"

#include <tinplate/transform.h>

static inline bool is_followed(const taped_view *v) { return v->value != NOT_FOLLOWED; }

// ---- taped.c ----

// Zeroed room for some handles, to be freed.
tp_array **new_handles(int count);
// The elements that were saved, as reals in the view's shape.
tp_array *saved_reals(const taped_view *v);
// Reals as the array that the view stands for, which may be complex.
tp_array *as_viewed(const taped_view *v, tp_array *reals);
// Zeros that take no memory, in the shape and the type of the view's reals.
tp_array *zeros_for(const taped_view *v);
// Whether the view is all of its value, in that value's own shape.
bool is_all_of(const taped_view *v, const tape_value *value);
// Repeats a function's writes to its copies on the caller's arrays, and lets go of both.
tp_status write_arguments_back(tape *t);
// For a function that has failed, whose writes still stand. The tape may be closed, or NULL.
void abandon_tape(tape *t);
// x, or a copy if anything else can reach its elements or it cannot be written to.
tp_array *unshared(tp_array *x);

// ---- derivatives.c: elementwise nodes ----

// What a derivative reads, as a bit for each operand, and RESULT.
enum { FIRST = 1, SECOND = 2, RESULT = 1 << MAX_OPERANDS };
uint32_t needs_of_derivative(const action *node, int operand);
// Gives an operand's cotangent, or NULL for zero. `g` is the result's.
tp_status pull_back_elementwise(const tape_entry *e, int operand, tp_array *g, tp_array **result);

// ---- cotangents.c: one sum for each value of a tape ----

typedef struct cotangent {
    tp_array *sum; // a reference to the value's elements in any shape, or NULL for zero
    bool is_own;   // nothing else views it, and it is row-major, so it can be added to in place
    struct box_run *run; // the terms so far, if they are boxes that lie side by side; or NULL
} cotangent;

void clear_cotangent(cotangent *c);

// `g` has a shape to which the view broadcasts.
tp_status add_cotangent(cotangent *c, const tape_value *value, const taped_view *v, tp_array *g);
// Adds at offsets that count the value's elements, and that may repeat.
tp_status add_cotangent_at(cotangent *c, const tape_value *value, tp_array *offsets, tp_array *g);
// Gives the part under a view, and leaves zeros there. The sum is not NULL.
tp_array *take_cotangent(cotangent *c, const tape_value *value, const taped_view *v);

// ---- backward.c ----

// Gives the copies on which the function is to run.
tape *start_gradient(int count, tp_array *const *inputs, tp_array **copies);
tp_status finish_gradient(tape *t, int count, tp_array *const *outputs);
// As tp_pull_back. If `is_last`, the tape gives up its memory on the way, and is of no more use.
tp_status pull_back(tape *t, bool is_last, tp_array *const *cotangents, tp_array **results);
// Gives the outputs' tangents from the inputs'. The tape is then of no more use.
tp_status push_forward(tape *t, tp_array *const *tangents, tp_array **results);
// Fails unless x is what a gradient can be taken of.
tp_status check_scalar_output(const tp_array *x);

// ---- vmap.c ----

// Gives the first example of each input, on which the function is to run. It is made up if the
// batch is empty.
tape *start_batch(int count, tp_array *const *inputs, tp_array **examples);
// Gives the results of the whole batch. Or if it sets `needs_loop`, the function has done the first
// example alone, and the caller must call it on each of the others.
tp_status finish_batch(tape *t, int count, tp_array *const *outputs, tp_array **results,
                       bool *needs_loop);
// Writes one example's output to its place in a result.
tp_status store_example(tp_array *all, int64_t at, tp_array *x);

// ---- custom.c ----

// A user's derivative: it takes a cotangent for each output, and gives one or NULL for each input.
// Complex ones are JAX's, the conjugates of a rule's.
typedef struct custom_backward {
    object object;
    tp_status (*call)(struct custom_backward *self, int output_count, tp_array *const *cotangents,
                      int input_count, tp_array **results);
} custom_backward;

// For inputs of which some are differentiated. It returns the tape that wants the derivative, and
// gives copies that this does not follow.
tape *start_custom(int count, tp_array *const *inputs, tp_array **copies);
// Gives copies of the function's outputs, whose gradients go to `backward`.
tp_status finish_custom(tape *t, custom_backward *backward, int input_count,
                        tp_array *const *inputs, int output_count, tp_array *const *outputs,
                        tp_array **results);

#endif
