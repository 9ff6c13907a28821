// The CPU's matrix product. A block of the result stays in vector registers while k runs.

#if defined(__AVX512F__) || defined(__aarch64__)
enum { BLOCK_VECTORS = 4 }; // 24 of 32 registers
#else
enum { BLOCK_VECTORS = 2 }; // 12 of 16
#endif
enum { BLOCK_ROWS = 6 };

#ifdef __clang__
#define MAY_CONTRACT
#define CONTRACT_HERE _Pragma("clang fp contract(fast)")
#else
#define MAY_CONTRACT __attribute__((optimize("fp-contract=fast")))
#define CONTRACT_HERE
#endif

#define FOURFOLD _Pragma("GCC unroll 4")
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

// How many of a span's elements come before the end of an axis.
INLINE int part_before(i64 end, i64 start, int size) {
    if (start >= end) return 0;
    return start <= end - size ? size : (int)(end - start);
}

// The address need not be valid.
#define FETCH(base, offset) \
    __builtin_prefetch((const char *)((u64)(base) + (offset) * sizeof *(base)))

// As it takes each cache line of its rows of `a`, it asks for that of the next block's rows.
#define DOT_BLOCK(ROWS, K, N)                                                                   \
    {                                                                                           \
        vector sums[BLOCK_ROWS][WIDE] = {0};                                                    \
        UNROLLED for (int r = 0; r < ROWS; r++) FETCH(a, (i + BLOCK_ROWS + r) * a_step);        \
        for (int line = 0; line < depth; line += LINE) {                                        \
            UNROLLED for (int r = 0; r < ROWS; r++)                                             \
                FETCH(a, (i + BLOCK_ROWS + r) * a_step + line + LINE - 1);                      \
            FOURFOLD for (int k = line; k < line + LINE; k++)                                   \
                UNROLLED for (int r = 0; r < ROWS; r++) UNROLLED for (int v = 0; v < WIDE; v++) \
                    sums[r][v] += a[(i + r) * a_step + k] * panel[k * WIDE + v];                \
        }                                                                                       \
        UNROLLED for (int r = 0; r < ROWS; r++)                                                 \
            UNROLLED for (int v = 0; v < WIDE; v++)((vector *)(c + (i + r) * N + j))[v] +=      \
            sums[r][v];                                                                         \
    }

// c[M, N] += a[M, K] b[K, N], for at least so many rows and columns, and so much of the depth. The
// rows of a and b lie `step` apart. Each panel of b's columns is packed into `room`, which holds K
// rows of at most 256 bytes, and stays in the cache.
#define DEFINE_DOT(name, T, M, K, N)                                                             \
    MAY_CONTRACT __attribute__((noinline)) static void name(T *c, const T *a, i64 a_step,        \
                                                            const T *b, i64 b_step, void *room,  \
                                                            int rows, int depth, int columns) {  \
        CONTRACT_HERE                                                                            \
        enum { BYTES = LESSER(VECTOR_BYTES, N * sizeof(T)), LANES = BYTES / sizeof(T) };         \
        enum { WIDE = LESSER(BLOCK_VECTORS, N / LANES), LINE = LESSER(64 / sizeof(T), K) };      \
        typedef T vector __attribute__((vector_size(BYTES), aligned(sizeof(T)), may_alias));     \
        vector *panel = room;                                                                    \
        depth = (depth + LINE - 1) / LINE * LINE;                                                \
        for (int j = 0; j < columns; j += WIDE * LANES) {                                        \
            for (int k = 0; k < depth; k++)                                                      \
                UNROLLED for (int v = 0; v < WIDE; v++) panel[k * WIDE + v] =                    \
                    ((const vector *)(b + k * b_step + j))[v];                                   \
            int i = 0;                                                                           \
            for (; i + BLOCK_ROWS <= M && i < rows; i += BLOCK_ROWS) DOT_BLOCK(BLOCK_ROWS, K, N) \
            if (i < rows) DOT_BLOCK(M % BLOCK_ROWS, K, N)                                        \
        }                                                                                        \
    }
