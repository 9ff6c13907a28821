// How the library calls a CPU kernel, and what the kernel may call in return.

// The fixed facts of a load or a store whose subscripts are spans and scalars.
typedef struct span {
    int element;   // bytes
    int rank;      // of the tensor
    int slot;      // the words from here are the tensor's sizes, then its strides
    int sizes[32]; // of the span on each axis; 0 for a scalar
} span;

typedef struct cpu_call {
    char *const *tensors;
    const i64 *words; // the first three are the grid
    // Copy between a tensor and a row-major tile, with any strides, and clipped to the tensor.
    void (*load)(const span *s, const i64 *words, const void *tensor, const i64 *starts, void *tile,
                 u64 fill);
    void (*store)(const span *s, const i64 *words, void *tensor, const i64 *starts,
                  const void *tile);
    // Moves each element of a tile to twice its position.
    void (*space_out)(void *tile, int element, int count);
    // Copies into a row-major tile from elements that lie `steps` apart on each axis.
    void (*gather)(void *tile, const void *from, int element, int rank, const i64 *sizes,
                   const i64 *steps);
    // Whether the launch has been interrupted. If so, the kernel returns at once.
    int (*is_interrupted)(void);
} cpu_call;

// A kernel's loops count their work, in the units of the interpreter's costs, and ask about an
// interruption after each stretch of it. A stretch takes from some microseconds to 0.2 seconds.
enum { STRETCH = 1 << 22 };
#define COUNT_WORK(cost)                               \
    if (__builtin_expect((budget -= (cost)) < 0, 0)) { \
        if (call->is_interrupted()) return;            \
        budget = STRETCH;                              \
    }

// Runs programs [first, last), counted with axis 0 fastest. `scratch` is aligned to 64 bytes.
typedef void cpu_kernel(const cpu_call *call, i64 first, i64 last, char *scratch);

// So seldom true that a branch is better than a conditional move.
#if __GNUC__ >= 10
#define RARELY(x) __builtin_expect_with_probability(x, 1, 0.001)
#else
#define RARELY(x) __builtin_expect(x, 0)
#endif

// Records an assert that has failed, if it is the first. The first word is never 0.
static __attribute__((cold, noinline, unused)) void note_failure(u32 *record, i64 log_size,
                                                                 int count, const u32 *words) {
    if (!log_size || !__sync_bool_compare_and_swap(record, 0, words[0])) return;
    for (int i = 1; i < count; i++) record[i] = words[i];
}

// A statement that costs nothing, and keeps its loop from being vectorised.
#define NO_VECTORS __asm__ volatile("" :)

// Marks a loop whose steps do not depend on one another.
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define ROLLED
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#define ROLLED _Pragma("GCC unroll 1")
#endif

// Applies a function to a tile in place. Any second operand follows the first. A tile whose
// arguments are all usual takes a loop that can be vectorised.
#define DEFINE_MAP(name, T, is_usual, usual, other)               \
    static __attribute__((noinline)) void name(T *x, int count) { \
        u64 are_usual = 1;                                        \
        for (int i = 0; i < count; i++) are_usual &= is_usual;    \
        if (are_usual) {                                          \
            INDEPENDENT                                           \
            for (int i = 0; i < count; i++) x[i] = usual;         \
        } else {                                                  \
            for (int i = 0; i < count; i++) x[i] = other;         \
        }                                                         \
    }

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

// Copies a tile that is to be kept in registers. A memcpy would tie it to memory.
#define COPY_VECTORS(to, from, bytes)                                                  \
    {                                                                                  \
        typedef u8 piece __attribute__((                                               \
            vector_size((bytes) < VECTOR_BYTES ? (bytes) : VECTOR_BYTES), may_alias)); \
        UNROLLED for (u64 i = 0; i < (bytes) / sizeof(piece); i++)((piece *)(to))[i] = \
            ((const piece *)(from))[i];                                                \
    }

// Writes whole cache lines past the caches, which saves first reading them from memory.
INLINE void stream(void *to, const void *from, int bytes) {
    typedef f32 vector __attribute__((vector_size(VECTOR_BYTES), may_alias));
    for (int i = 0; i < bytes / VECTOR_BYTES; i++) {
        vector *place = (vector *)to + i, value = ((const vector *)from)[i];
#if defined(__clang__)
        __builtin_nontemporal_store(value, place);
#elif defined(__AVX__)
        __asm__("vmovntps %1, %0" : "=m"(*place) : "v"(value));
#elif defined(__x86_64__)
        __asm__("movntps %1, %0" : "=m"(*place) : "x"(value));
#else
        *place = value;
#endif
    }
}

// How many of `left` elements make up a row's end: those before the next cache line, or else all.
INLINE int end_length(const void *at, int element, int left) {
    int head = (int)((-(u64)at % 64 + element - 1) / element);
    return head && head < left ? head : left;
}

// Streams the whole cache lines of a row's end, and copies the rest.
INLINE void stream_end(void *to, const void *from, int bytes) {
    int whole = (u64)to % 64 ? 0 : bytes & -64;
    stream(to, from, whole);
    __builtin_memcpy((char *)to + whole, (const char *)from + whole, bytes - whole);
}

// Asks for the cache lines that a row, `offset` bytes on, fills only in part.
INLINE void fetch_ends(const void *row, u64 offset, u64 bytes) {
    u64 first = (u64)row + offset, end = first + bytes;
    if (first % 64) __builtin_prefetch((void *)first, 1); // NOLINT(performance-no-int-to-ptr)
    if (end % 64) __builtin_prefetch((void *)end, 1);     // NOLINT(performance-no-int-to-ptr)
}

// Where a span will be some visits from now, if it goes on moving as it just has.
typedef struct forecast {
    u64 last, next;
} forecast;

INLINE void observe(forecast *f, const void *address, int visits) {
    f->next = (u64)address + ((u64)address - f->last) * visits;
    f->last = (u64)address;
}

INLINE void fetch_ahead(const forecast *f, i64 offset, int bytes) {
    const char *first = (const char *)(f->next + offset); // NOLINT(performance-no-int-to-ptr)
    for (int at = 0; at < bytes; at += 64) __builtin_prefetch(first + at, 0, 2);
}

// For a span at `column` of some rows that lie end to end: where its share of the coming rows is.
INLINE forecast coming_rows(const void *span, i64 element, i64 rows, i64 length, i64 column) {
    enum { LEAST_LEAD = 16384 };
    u64 block = (u64)element * rows * length, lead = block > LEAST_LEAD ? block : LEAST_LEAD;
    return (forecast){.next = (u64)span + lead + (u64)element * (rows - 1) * column};
}
