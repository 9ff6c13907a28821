// Matrix products by a tuned BLAS. The reference BLAS is slower than our own kernel, so it is not
// looked for.
#include "base/interrupt.h"
#include "base/library.h"
#include "base/settings.h"
#include "base/strided.h"
#include "base/threads.h"
#include "ops/tuned/tuned.h"

#include <stdio.h>

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE = 112, LOWER = 122 };

// A library's sizes are of type I.
#define GEMM_TYPE(T, I) void (*)(int, int, int, I, I, I, T, const T *, I, const T *, I, T, T *, I)
#define SYRK_TYPE(T, I) void (*)(int, int, int, I, I, T, const T *, I, T, T *, I)

static void (*sgemm)(void), (*dgemm)(void), (*ssyrk)(void), (*dsyrk)(void);
static bool has_wide_sizes;

// Since macOS 13.3, Accelerate has a current BLAS and LAPACK beside those of 2009: `dgesdd_` is the
// old routine, and `dgesdd$NEWLAPACK` the new.
bool bind_blas(void *library, const char *name, void *slot) {
    char scipys[64], apples[64];
    int length = (int)strlen(name);
    if (name[length - 1] == '_') length--;
    snprintf(scipys, sizeof scipys, "scipy_%s", name);
    snprintf(apples, sizeof apples, "%.*s$NEWLAPACK", length, name);
    return library_bind(library, scipys, slot) || library_bind(library, apples, slot) ||
           library_bind(library, name, slot);
}

bool cap_blas_threads(void *library) {
    void (*set_threads)(int);
    if (settings()->threads >= usable_cores()) return true;
    if (!bind_blas(library, "openblas_set_num_threads", &set_threads)) return false;
    set_threads(settings()->threads);
    return true;
}

// A BLAS's threads spin for a while after each call, so two that take turns halve each other's
// speed. NumPy's own is therefore shared, unless its threads would have to be capped.
static bool share_numpys(void) {
    if (settings()->threads < usable_cores()) return false;
    void *library =
        library_open(&(library_search){.names = (const char *[]){"libscipy_openblas64_*.so", NULL},
                                       .packages = (const char *[]){"numpy.libs", NULL}});
    has_wide_sizes = library && bind_blas(library, "cblas_sgemm64_", &sgemm) &&
                     bind_blas(library, "cblas_dgemm64_", &dgemm) &&
                     bind_blas(library, "cblas_ssyrk64_", &ssyrk) &&
                     bind_blas(library, "cblas_dsyrk64_", &dsyrk);
    if (!has_wide_sizes) sgemm = dgemm = NULL;
    return has_wide_sizes;
}

static void load_blas(void) {
    if (share_numpys()) return;
    void *library = library_open(&(library_search){
        .names = (const char *[]){OPENBLAS_NAMES, "libblis.so.4", ACCELERATE_NAME, NULL},
        .packages = (const char *[]){OPENBLAS_PACKAGE, NULL}});
    if (!library || !cap_blas_threads(library)) return;
    bind_blas(library, "cblas_sgemm", &sgemm);
    bind_blas(library, "cblas_dgemm", &dgemm);
    bind_blas(library, "cblas_ssyrk", &ssyrk);
    bind_blas(library, "cblas_dsyrk", &dsyrk);
}

static bool load(UNUSED const tp_device *device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_blas);
    return sgemm && dgemm && ssyrk && dsyrk;
}

// A part of one product. If it does not start the inner axis, it adds to what is there.
typedef struct block {
    const char *a, *b;
    char *c;
    int m, n, k;
    bool adds;
} block;

// Whether it is a matrix times its own transpose, and large enough to gain by that.
static bool is_symmetric(const gemm *g, block x) {
    enum { LEAST_SIDE = 64 };
    return x.a == x.b && x.m == x.n && g->a.transposed != g->b.transposed &&
           g->a.row_step == g->b.row_step && min64(x.n, x.k) >= LEAST_SIDE;
}

// Copies the lower triangle over the upper one: a rectangle, and then two smaller triangles.
static void mirror(char *c, int64_t side, int64_t row_step, int element) {
    int64_t half = side / 2;
    if (!half) return;
    strided_copy(c + element * half, c + element * half * row_step, element, 2,
                 (copy_axis[]){{half, row_step, 1}, {side - half, 1, row_step}});
    mirror(c, half, row_step, element);
    mirror(c + element * half * (row_step + 1), side - half, row_step, element);
}

static void multiply_symmetric_block(const gemm *g, block x) {
#define SYRK(name, T, I)                                                                       \
    ((SYRK_TYPE(T, I))name)(ROW_MAJOR, LOWER, g->a.transposed ? TRANSPOSE : NO_TRANSPOSE, x.n, \
                            x.k, 1, (const T *)x.a, g->a.row_step, x.adds, (T *)x.c, g->n)
    if (g->dtype == TP_F32)
        has_wide_sizes ? SYRK(ssyrk, float, int64_t) : SYRK(ssyrk, float, int);
    else
        has_wide_sizes ? SYRK(dsyrk, double, int64_t) : SYRK(dsyrk, double, int);
    mirror(x.c, x.n, g->n, dtype_bytes(g->dtype));
}

static void multiply_block(const gemm *g, block x) {
#define GEMM(name, T, I)                                                                          \
    ((GEMM_TYPE(T, I))name)(ROW_MAJOR, g->a.transposed ? TRANSPOSE : NO_TRANSPOSE,                \
                            g->b.transposed ? TRANSPOSE : NO_TRANSPOSE, x.m, x.n, x.k, 1,         \
                            (const T *)x.a, g->a.row_step, (const T *)x.b, g->b.row_step, x.adds, \
                            (T *)x.c, g->n)
    if (g->dtype == TP_F32)
        has_wide_sizes ? GEMM(sgemm, float, int64_t) : GEMM(sgemm, float, int);
    else
        has_wide_sizes ? GEMM(dgemm, double, int64_t) : GEMM(dgemm, double, int);
}

// A BLAS cannot be interrupted, so a long product is halved along its longest axis until each call
// takes some tenths of a second. `work` counts multiplications since the last look.
static tp_status multiply_in_blocks(const gemm *g, block x, double *work) {
    int64_t element = dtype_bytes(g->dtype);
    double size = (double)x.m * x.n * x.k;
    double most = 0x1p35 / (double)element * settings()->threads;
    if (size <= most) {
        if (*work > most / 1024) {
            *work = 0;
            TRY(check_interrupt_while_busy());
        }
        (is_symmetric(g, x) ? multiply_symmetric_block : multiply_block)(g, x);
        *work += size;
        return TP_OK;
    }
    block rest = x;
    if (x.m >= x.n && x.m >= x.k / 4) {
        x.m /= 2;
        rest.m -= x.m;
        rest.a += element * x.m * (g->a.transposed ? 1 : g->a.row_step);
        rest.c += element * x.m * g->n;
    } else if (x.n >= x.k / 4) {
        x.n /= 2;
        rest.n -= x.n;
        rest.b += element * x.n * (g->b.transposed ? g->b.row_step : 1);
        rest.c += element * x.n;
    } else {
        x.k /= 2;
        rest.k -= x.k;
        rest.a += element * x.k * (g->a.transposed ? g->a.row_step : 1);
        rest.b += element * x.k * (g->b.transposed ? 1 : g->b.row_step);
        rest.adds = true;
    }
    TRY(multiply_in_blocks(g, x, work));
    return multiply_in_blocks(g, rest, work);
}

static tp_status multiply(UNUSED void *queue, void *const *at, const void *scalars) {
    const gemm *g = scalars;
    int64_t element = dtype_bytes(g->dtype);
    double work = 0;
    for (int64_t i = 0; i < g->batch; i++) {
        block whole = {.a = (const char *)at[0] + element * i * g->a.batch_step,
                       .b = (const char *)at[1] + element * i * g->b.batch_step,
                       .c = (char *)at[2] + element * i * g->m * g->n,
                       .m = g->m,
                       .n = g->n,
                       .k = g->k};
        TRY(multiply_in_blocks(g, whole, &work));
    }
    return TP_OK;
}

const gemm_library blas_gemm = {&cpu_backend, 1 << TP_F32 | 1 << TP_F64, 1 << 12, load, multiply,
                                "blas_matmul"};
