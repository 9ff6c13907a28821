// The table of elementwise functions, and loops that apply them on the host.
#ifndef TP_TILE_ELEMENTWISE_H
#define TP_TILE_ELEMENTWISE_H

#include "base/dtype.h"

typedef enum function {
#define FUNCTION(name, ...) FN_##name,
#include "tile/elementwise.def"
#undef FUNCTION
    FUNCTION_COUNT
} function;

typedef enum operand_types {
    BOOLS = 1,
    INTEGERS = 2,
    FLOATS = 4,
    BITWISE = BOOLS | INTEGERS,
    NUMBERS = INTEGERS | FLOATS,
    ANY = BOOLS | NUMBERS,
} operand_types;

typedef struct function_info {
    const char *name;
    int arity;
    operand_types takes;
    bool gives_bool;
    const char *float_code, *integer_code;
} function_info;

extern const function_info functions[FUNCTION_COUNT];

static inline bool is_bitwise(function f) { return f >= FN_bitwise_and && f <= FN_bitwise_xor; }

// FUNCTION_COUNT if there is none.
function function_named(const char *name);

static inline bool function_takes(function f, tp_dtype t) {
    return functions[f].takes & (is_float(t) ? FLOATS : t == TP_BOOL ? BOOLS : INTEGERS);
}

static inline bool is_transcendental(function fn) {
    return fn == FN_pow || (fn >= FN_hypot && fn <= FN_atanh);
}

// Applies a function to `count` elements of a type that it takes, other than small floats. The
// result may be an operand.
typedef void elementwise_loop(int64_t count, void *result, const void *const *operands);
elementwise_loop *loop_for(function f, tp_dtype operands);

// Converts `count` elements.
void cast_elements(int64_t count, tp_dtype to, void *result, tp_dtype from, const void *operand);

// One element, held in the low bytes of a word.
uint64_t cast_bits(tp_dtype to, tp_dtype from, uint64_t bits);
uint64_t bits_of_double(tp_dtype to, double value);

#endif
