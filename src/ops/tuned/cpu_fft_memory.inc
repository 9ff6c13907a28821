// For cpu_fft_strips.inc: moving a strip between an array and a buffer.
//
// The buffer is seen as vectors, two for each element. `swaps` exchanges those two. Whole vectors
// move if the lanes are neighbours in the array, or if each lane's elements are. What is left moves
// a number at a time.

#ifdef __clang__
#define SHUFFLE(a, b, lane) __builtin_shufflevector(a, b, PASTE(LANES_, WIDTH)(lane))
#else
typedef PASTE(integer_, T) OWN(lanes) __attribute__((vector_size(sizeof(vector))));
#define SHUFFLE(a, b, lane) __builtin_shuffle(a, b, (OWN(lanes)){PASTE(LANES_, WIDTH)(lane)})
#endif
#define EVENS(i) (2 * (i))
#define ODDS(i) (2 * (i) + 1)
#define LOWER_ZIP(i) ((i) / 2 + (i) % 2 * WIDTH)
#define UPPER_ZIP(i) (LOWER_ZIP(i) + WIDTH / 2)

// No processor foresees strides as long as those down a matrix.
#define AHEAD 12

INLINE vector OWN(load)(const T *from) {
    vector v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void OWN(store)(T *to, vector v) { memcpy(to, &v, sizeof v); }

// What a lane will reach soon: further along a long run, or else the same place in the next strip.
// It may be outside the array.
INLINE const void *OWN(coming)(const T *at, const strip *s) {
    enum { SHORT_RUN = 2048, BYTES_AHEAD = 256 };
    bool is_short = s->common * s->step * (int64_t)sizeof(T) <= SHORT_RUN;
    uintptr_t next_strip = (uintptr_t)(s->offsets[1] - s->offsets[0]) * sizeof(vector);
    return (const void *)((uintptr_t)at + (is_short ? next_strip : BYTES_AHEAD)); // NOLINT
}

// Each round moves the lowest bit of an element's index to the top.
INLINE void OWN(transpose)(vector *v) {
    UNROLLED for (int round = 0; round < __builtin_ctz(WIDTH); round++) {
        vector next[WIDTH];
        UNROLLED for (int i = 0; i < WIDTH; i += 2) {
            next[i / 2] = SHUFFLE(v[i], v[i + 1], EVENS);
            next[(i + WIDTH) / 2] = SHUFFLE(v[i], v[i + 1], ODDS);
        }
        UNROLLED for (int i = 0; i < WIDTH; i++) v[i] = next[i];
    }
}

// ---- Reading. The two quick ways return how many elements they have moved. ----

INLINE int64_t OWN(read_across)(const T *from, const strip *s, bool swaps, vector *to) {
    from += s->offsets[0];
    int64_t second = s->spacing == 2 ? WIDTH : s->part, step = s->step, count = s->common;
    for (int64_t j = 0; j < count; j++, to += 2) {
        const T *at = from + j * step, *coming = from + min64(j + AHEAD, count - 1) * step;
        __builtin_prefetch(coming);
        __builtin_prefetch(coming + WIDTH - 1);
        __builtin_prefetch(coming + second + WIDTH - 1);
        vector a = OWN(load)(at), b = s->is_real ? (vector){0} : OWN(load)(at + second);
        to[swaps] = s->spacing == 2 ? SHUFFLE(a, b, EVENS) : a;
        to[!swaps] = s->spacing == 2 ? SHUFFLE(a, b, ODDS) : b;
    }
    return count;
}

INLINE int64_t OWN(read_along)(const T *from, const strip *s, bool swaps, vector *to) {
    int64_t together = WIDTH / s->step, j = 0;
    for (; j + together <= s->common; j += together) {
        vector v[WIDTH], *own = to + 2 * j;
        UNROLLED for (int i = 0; i < WIDTH; i++) {
            const T *at = from + s->offsets[i] + j * s->step;
            __builtin_prefetch(OWN(coming)(at, s));
            v[i] = OWN(load)(at);
        }
        OWN(transpose)(v);
        if (!s->is_real) {
            UNROLLED for (int i = 0; i < WIDTH; i++) own[i ^ swaps] = v[i];
            continue;
        }
        UNROLLED for (int i = 0; i < WIDTH; i++, own += 2) {
            own[swaps] = v[i];
            own[!swaps] = (vector){0};
        }
    }
    return j;
}

// It fills `count` elements, with zeros past a lane's own.
FUNCTION void OWN(read)(const T *from, const strip *s, bool swaps, vector *to, int64_t count) {
    int64_t moved = 0;
    if (s->spacing)
        moved = OWN(read_across)(from, s, swaps, to);
    else if (runs_along(s))
        moved = OWN(read_along)(from, s, swaps, to);
    memset(to + 2 * moved, 0, 2 * sizeof *to * (size_t)(count - moved));
    for (int64_t j = moved; j < s->longest; j++) {
        T *re = (T *)(to + 2 * j + swaps), *im = (T *)(to + 2 * j + !swaps);
        for (int lane = 0; lane < s->lanes; lane++) {
            if (j >= s->counts[lane]) continue;
            const T *at = from + s->offsets[lane] + j * s->step;
            re[lane] = *at;
            if (!s->is_real) im[lane] = at[s->part];
        }
    }
}

// ---- Writing, likewise ----

typedef struct OWN(results) {
    const vector *values;
    const uint32_t *order;
    T scale;
    bool swaps;
} OWN(results);

INLINE vector OWN(result)(OWN(results) r, int64_t k, int part) {
    return r.values[2 * (size_t)r.order[k] + (size_t)(part ^ r.swaps)] * r.scale;
}

INLINE int64_t OWN(write_across)(T *to, const strip *s, OWN(results) r) {
    to += s->offsets[0];
    int64_t second = s->spacing == 2 ? WIDTH : s->part, step = s->step, count = s->common;
    for (int64_t k = 0; k < count; k++) {
        T *at = to + k * step, *coming = to + min64(k + AHEAD, count - 1) * step;
        __builtin_prefetch(coming, 1);
        __builtin_prefetch(coming + WIDTH - 1, 1);
        __builtin_prefetch(coming + second + WIDTH - 1, 1);
        vector re = OWN(result)(r, k, 0), im = OWN(result)(r, k, 1);
        OWN(store)(at, s->spacing == 2 ? SHUFFLE(re, im, LOWER_ZIP) : re);
        if (!s->is_real) OWN(store)(at + second, s->spacing == 2 ? SHUFFLE(re, im, UPPER_ZIP) : im);
    }
    return count;
}

INLINE int64_t OWN(write_along)(T *to, const strip *s, OWN(results) r) {
    int64_t together = WIDTH / s->step, k = 0;
    for (; k + together <= s->common; k += together) {
        vector v[WIDTH];
        if (s->is_real) {
            UNROLLED for (int i = 0; i < WIDTH; i++) v[i] = OWN(result)(r, k + i, 0);
        } else {
            UNROLLED for (int i = 0; i < WIDTH; i++) v[i] = OWN(result)(r, k + i / 2, i % 2);
        }
        OWN(transpose)(v);
        // A lane that is not in use has the first one's place, so that is written last.
        UNROLLED for (int i = WIDTH - 1; i >= 0; i--) {
            T *at = to + s->offsets[i] + k * s->step;
            __builtin_prefetch(OWN(coming)(at, s), 1);
            OWN(store)(at, v[i]);
        }
    }
    return k;
}

FUNCTION void OWN(write)(T *to, const strip *s, bool swaps, T scale, const vector *values,
                         const uint32_t *order) {
    OWN(results) r = {values, order, scale, swaps};
    int64_t moved = 0;
    if (s->spacing)
        moved = OWN(write_across)(to, s, r);
    else if (runs_along(s))
        moved = OWN(write_along)(to, s, r);
    for (int64_t k = moved; k < s->longest; k++) {
        vector re = OWN(result)(r, k, 0), im = OWN(result)(r, k, 1);
        for (int lane = 0; lane < s->lanes; lane++) {
            if (k >= s->counts[lane]) continue;
            T *at = to + s->offsets[lane] + k * s->step;
            *at = re[lane];
            if (!s->is_real) at[s->part] = im[lane];
        }
    }
}

#undef SHUFFLE
#undef EVENS
#undef ODDS
#undef LOWER_ZIP
#undef UPPER_ZIP
#undef AHEAD
