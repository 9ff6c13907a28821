// Gradients and batches of a function that is written with ordinary array operations. It may loop,
// branch on its data, take views and write in place. The names and the meanings are JAX's.
//
// Each transform calls the function once, apart from tp_vmap where it must loop, and they nest in
// any order. The function gets copies of its inputs. If it writes to one, the caller's array has
// the new values when the transform returns, and derivatives are with respect to the old ones.
//
// Arrays that come through pointers are new references, or all NULL on failure.
#ifndef TINPLATE_TRANSFORM_H
#define TINPLATE_TRANSFORM_H

#include <tinplate/compute.h>

TP_BEGIN_C

// `call` runs within a scope, which owns what it makes. It fails by returning a status, or by
// leaving an output NULL.
typedef struct tp_function {
    tp_status (*call)(void *context, tp_array *const *inputs, tp_array **outputs);
    void *context; // for arrays that are not to be differentiated or mapped, and all else
    int input_count, output_count;
} tp_function;

// ---- Derivatives. The inputs must be floats or complex numbers. ----

// The gradient of the first output, which must be real and of rank 0, for each input. Other outputs
// are only passed on. `outputs` may be NULL.
TP_API tp_status tp_value_and_grad(const tp_function *f, tp_array *const *inputs,
                                   tp_array **outputs, tp_array **gradients);

// Gives f's outputs, and returns a tape of the call, which is yours to release.
typedef struct tp_tape tp_tape;
TP_API tp_tape *tp_vjp(const tp_function *f, tp_array *const *inputs, tp_array **outputs);
// The product of a cotangent for each output with the Jacobian, as one for each input. A NULL
// cotangent is zero. A tape can be used many times.
TP_API tp_status tp_pull_back(const tp_tape *tape, tp_array *const *cotangents, tp_array **results);

// The product of the Jacobian with a tangent for each input, as one for each output.
TP_API tp_status tp_jvp(const tp_function *f, tp_array *const *inputs, tp_array *const *tangents,
                        tp_array **outputs, tp_array **output_tangents);

// A copy that counts as a constant.
TP_API tp_array *tp_stop_gradient(tp_array *x);

// Calls f, and gives it `backward` as its derivative. That takes f's inputs, its outputs and their
// cotangents, in that order, and gives a cotangent for each input, or leaves it NULL for zero. Its
// context must last as long as any tape that is open. f cannot write to its inputs.
TP_API tp_status tp_custom_vjp(const tp_function *f, const tp_function *backward,
                               tp_array *const *inputs, tp_array **outputs);

// ---- Batches ----

// Applies f to each example along the inputs' first axes, and stacks its outputs.
TP_API tp_status tp_vmap(const tp_function *f, tp_array *const *inputs, tp_array **outputs);

TP_END_C

#endif
