// Operations that `grad` and `vmap` take as a whole.
//
// Most operations are made of nodes, and the transforms have a rule for each kind of node. One that
// launches a kernel or calls a library brings a rule of its own, and is run by `run_rule`.
#ifndef TP_OPS_RULE_H
#define TP_OPS_RULE_H

#include "fuse/tape.h"

// One use of a rule.
typedef struct operation {
    const struct rule *rule;
    const void *options; // plain bytes, of which a tape takes a copy
    size_t options_size;
    int input_count, output_count;
    tp_array *const *inputs; // no numbers; NULL for one that is left out
    tp_array **outputs;
} operation;

// Its functions are called within a scope, and leave what they make to it.
typedef struct rule {
    const char *name;
    // Fills in the outputs. Each is a new array that shares its storage with no other. No tape sees
    // what this does.
    tp_status (*run)(const operation *op);
    // Gives the cotangent of each input whose bit is in `wanted`, from those of the outputs. A NULL
    // cotangent is zero. A complex one is dL/dx + i dL/dy. A result may have another type than its
    // input, and a shape to which that broadcasts. Outer transforms see what this does, so it
    // launches a kernel only through another rule. It is NULL if there is no derivative.
    tp_status (*pull_back)(const operation *op, tp_array *const *cotangents, uint32_t wanted,
                           tp_array **results);
    // The values that `pull_back` needs, as a bit for each. Of the others it gets only zeros that
    // have the shape and the type.
    uint32_t saved_inputs, saved_outputs;
    // `run` can take one more leading axis on every input, and then gives each output that axis.
    // Otherwise `vmap` runs it once for each example.
    bool takes_batch;
} rule;

// Runs an operation within the caller's scope, and puts it on each open tape that follows an input.
tp_status run_rule(const operation *op);
// The same, for one that has one output, and leaves no input out.
tp_array *result_of_rule(const rule *r, const void *options, size_t options_size, int count,
                         tp_array *const *inputs);
#define BY_RULE(rule, options, ...)                                                            \
    result_of_rule(&(rule), &(options), sizeof(options), COUNT(((tp_array *[]){__VA_ARGS__})), \
                   (tp_array *[]){__VA_ARGS__})

// The status of a rule's function that has just made this array.
static inline tp_status made(const tp_array *x) { return x ? TP_OK : failure(); }

// x, if it is a writable, row-major view of all of its storage; or else a copy.
tp_array *in_own_storage(tp_array *x);

#endif
