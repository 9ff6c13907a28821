// Pointers and what they reach.
//
// WGSL has no type smaller than a word. A store of one changes its part of a word atomically, so
// its neighbours keep their values even while other threads store them. A binding must then be
// declared atomic, which is known only at the end: hence the functions that read and write each.
#include "tile/wgsl/print.h"

space *new_space(wgsl *w, space s) {
    space *made = ARENA_NEW(w->arena, space, 1);
    *made = s;
    made->number = w->space_count;
    return *ARENA_PUSH(w->arena, space *, w->spaces, w->space_count) = made;
}

value pointer_to(wgsl *w, space *s, tp_dtype dtype, value index) {
    value pointer = convert(w, index, TP_U32);
    pointer.space = s;
    pointer.dtype = dtype;
    return pointer;
}

value index_of(value pointer) {
    pointer.space = NULL;
    pointer.dtype = TP_U32;
    return pointer;
}

static value with(wgsl *w, value v, const char *op, int number) {
    return operate(w, op, v, known(w, TP_U32, number));
}

// The code only ever casts to a type at least as large.
value cast_pointer(wgsl *w, value pointer, tp_dtype to) {
    int shift = ceil_log2((uint64_t)(dtype_bytes(to) / dtype_bytes(pointer.dtype)));
    return pointer_to(w, pointer.space, to, with(w, index_of(pointer), ">>", shift));
}

static bool is_packed(value pointer) {
    return pointer.space->kind == IN_BUFFER && dtype_bytes(pointer.dtype) < 4;
}
static bool is_split(value pointer) {
    return !pointer.space->is_wide && dtype_bytes(pointer.dtype) == 8;
}
static tp_dtype word_type(value pointer) {
    return dtype_bytes(pointer.dtype) == 8 ? TP_U64 : TP_U32;
}

static const char *word_of(wgsl *w, value pointer) {
    return with(w, index_of(pointer), "/", is_packed(pointer) ? 4 / dtype_bytes(pointer.dtype) : 1)
        .code;
}

static value shift_of(wgsl *w, value pointer) {
    int bytes = dtype_bytes(pointer.dtype);
    return with(w, with(w, index_of(pointer), "%", 4 / bytes), "*", 8 * bytes);
}

value load_from(wgsl *w, value pointer) {
    int n = pointer.space->number;
    value word = {word_type(pointer),
                  CODE(w, "read%s%d(%s)", is_split(pointer) ? "_pair" : "", n, word_of(w, pointer)),
                  .low = NULL};
    if (pointer.space->kind == IN_UNIFORM)
        return (value){TP_I64,
                       CODE(w, "words[%d][%d]", (int)pointer.number / 2, (int)pointer.number % 2),
                       .low = NULL};
    if (is_float(pointer.dtype))
        return (value){TP_F32, CODE(w, "bitcast<f32>(%s)", word.code), .low = NULL};
    return convert(w, is_packed(pointer) ? operate(w, ">>", word, shift_of(w, pointer)) : word,
                   pointer.dtype);
}

void store_to(wgsl *w, value pointer, value v) {
    int n = pointer.space->number;
    v = convert(w, v, pointer.dtype);
    const char *bits = is_float(v.dtype) ? CODE(w, "bitcast<u32>(%s)", v.code)
                                         : convert(w, v, word_type(pointer)).code;
    pointer.space->is_atomic |= is_packed(pointer);
    if (is_packed(pointer))
        SAY(w, "write_part%d(%s, %s, %du, %s);", n, word_of(w, pointer), shift_of(w, pointer).code,
            8 * dtype_bytes(v.dtype), bits);
    else
        SAY(w, "write%s%d(%s, %s);", is_split(pointer) ? "_pair" : "", n, word_of(w, pointer),
            bits);
}
