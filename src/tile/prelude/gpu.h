// Helpers for every GPU language.

#define ALIGNED(bytes) __attribute__((aligned(bytes)))

#ifndef STORE_VECTOR
#define STORE_VECTOR(bytes, place, moved) (*(GLOBAL vector *)(place) = (moved))
#endif

#ifndef OPAQUE
#define OPAQUE(x) (x)
#endif

// The part of a span, counted from its start, that lies inside an axis of `extent` elements.
INLINE int span_begin(i64 start, int size) {
    return start >= 0 ? 0 : start <= -size ? size : (int)-start;
}

INLINE int span_end(i64 start, int size, i64 extent) {
    return start >= extent ? 0 : start <= extent - size ? size : (int)(extent - start);
}
