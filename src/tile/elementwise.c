#include "tile/elementwise.h"

#include "tile/host.h"

#include <string.h>

enum { SAME, TRUTH };

const function_info functions[FUNCTION_COUNT] = {
#define FUNCTION(name, arity, takes, result, floats, integers) \
    {#name, arity, takes, result, #floats, #integers},
#include "tile/elementwise.def"
#undef FUNCTION
};

function function_named(const char *name) {
    function f = 0;
    while (f < FUNCTION_COUNT && strcmp(functions[f].name, name) != 0) f++;
    return f;
}

#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)
#define RESULT_SAME T
#define RESULT_TRUTH b8
#define F(name) PASTE(LIBM_, T)(name)
#define H(name) PASTE(name##_, T)

#define CLASS FLOATS
#define CHOOSE(floats, integers) floats

// Where fused multiply-adds are optional, loops built without them call a function for each.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx2,fma")))
#define SET PASTE(T, _fused)
#define T f32
#include "tile/loops.inc"
#define T f64
#include "tile/loops.inc"
#undef TARGET
#undef SET
#endif

#define TARGET
#define SET T
#define T f32
#include "tile/loops.inc"
#define T f64
#include "tile/loops.inc"
#undef CLASS
#undef CHOOSE

#define CHOOSE(floats, integers) integers
#define U __typeof__(_Generic((T)0, i64 : 0ull, u64 : 0ull, default : 0u))
#define CLASS BOOLS
#define BITS 1
#define T b8
#include "tile/loops.inc"
#undef CLASS
#undef BITS

#define CLASS INTEGERS
#define BITS (8 * sizeof(T))
#define T i8
#include "tile/loops.inc"
#define T i16
#include "tile/loops.inc"
#define T i32
#include "tile/loops.inc"
#define T i64
#include "tile/loops.inc"
#define T u8
#include "tile/loops.inc"
#define T u16
#include "tile/loops.inc"
#define T u32
#include "tile/loops.inc"
#define T u64
#include "tile/loops.inc"

elementwise_loop *loop_for(function f, tp_dtype operands) {
    static elementwise_loop *const *const tables[DTYPE_COUNT] = {
        [TP_BOOL] = loops_b8, [TP_I8] = loops_i8,   [TP_I16] = loops_i16, [TP_I32] = loops_i32,
        [TP_I64] = loops_i64, [TP_U8] = loops_u8,   [TP_U16] = loops_u16, [TP_U32] = loops_u32,
        [TP_U64] = loops_u64, [TP_F32] = loops_f32, [TP_F64] = loops_f64,
    };
#ifdef __x86_64__
    if (is_float(operands) && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return (operands == TP_F32 ? loops_f32_fused : loops_f64_fused)[f];
#endif
    return tables[operands][f];
}
