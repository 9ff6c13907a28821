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

#define LESSER(a, b) ((a) < (b) ? (a) : (b))

#define DOT_BLOCK(ROWS, K, N)                                                               \
    {                                                                                       \
        vector sums[BLOCK_ROWS][WIDE];                                                      \
        UNROLLED for (int r = 0; r < ROWS; r++) UNROLLED for (int v = 0; v < WIDE; v++)     \
            sums[r][v] = ((vector *)(c + (i + r) * N + j))[v];                              \
        for (int k = 0; k < K; k++)                                                         \
            UNROLLED for (int r = 0; r < ROWS; r++) UNROLLED for (int v = 0; v < WIDE; v++) \
                sums[r][v] += a[(i + r) * a_step + k] * panel[k * WIDE + v];                \
        UNROLLED for (int r = 0; r < ROWS; r++)                                             \
            UNROLLED for (int v = 0; v < WIDE; v++)((vector *)(c + (i + r) * N + j))[v] =   \
                sums[r][v];                                                                 \
    }

// Asks for some rows of the panel after one that is a cache line wide. The processor fetches wider
// ones well by itself.
INLINE void fetch_next_lines(const void *panel, i64 step, i64 first, i64 last) {
    for (i64 k = first; k < last; k++)
        fetch_ahead(&(forecast){.next = (u64)panel}, k * step + 127, 1);
}

// c[M, N] += a[M, K] b[K, N]. The rows of a and b lie `step` apart. Each panel of b's columns is
// packed into `room`, which holds K rows of at most 256 bytes, and stays in the cache.
#define DEFINE_DOT(name, T, M, K, N)                                                              \
    MAY_CONTRACT __attribute__((noinline)) static void name(T *c, const T *a, i64 a_step,         \
                                                            const T *b, i64 b_step, void *room) { \
        CONTRACT_HERE                                                                             \
        enum { BYTES = LESSER(VECTOR_BYTES, N * sizeof(T)), LANES = BYTES / sizeof(T) };          \
        enum { WIDE = LESSER(BLOCK_VECTORS, N / LANES) };                                         \
        typedef T vector __attribute__((vector_size(BYTES), aligned(sizeof(T)), may_alias));      \
        vector *panel = room;                                                                     \
        for (int j = 0; j < N; j += WIDE * LANES) {                                               \
            for (int k = 0; k < K; k++)                                                           \
                UNROLLED for (int v = 0; v < WIDE; v++) panel[k * WIDE + v] =                     \
                    ((const vector *)(b + k * b_step + j))[v];                                    \
            int i = 0;                                                                            \
            for (; i + BLOCK_ROWS <= M; i += BLOCK_ROWS) {                                        \
                if (WIDE * BYTES == 64)                                                           \
                    fetch_next_lines(b + j, sizeof(T) * b_step, (i64)i * K / M,                   \
                                     (i64)(i + BLOCK_ROWS) * K / M);                              \
                DOT_BLOCK(BLOCK_ROWS, K, N)                                                       \
            }                                                                                     \
            DOT_BLOCK(M % BLOCK_ROWS, K, N)                                                       \
        }                                                                                         \
    }
