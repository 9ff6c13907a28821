// Matrix products by a tuned BLAS. The reference BLAS is slower than our own kernel, so it is not
// looked for.
#include "array/tuned/tuned.h"
#include "base/library.h"
#include "base/settings.h"
#include "base/threads.h"

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE = 112 };

static void (*sgemm)(int, int, int, int, int, int, float, const float *, int, const float *, int,
                     float, float *, int);
static void (*dgemm)(int, int, int, int, int, int, double, const double *, int, const double *, int,
                     double, double *, int);

static void load_blas(void) {
    static const char *const names[] = {
        "libscipy_openblas.so",
        "libscipy_openblas.dylib",
        "libopenblas.so.0",
        "libblis.so.4",
        "/System/Library/Frameworks/Accelerate.framework/Accelerate",
        NULL};
    void *library = library_open(&(library_search){
        .names = names, .packages = (const char *[]){"scipy_openblas32/lib", NULL}});
    if (!library) return;
    bool renamed = library_bind(library, "scipy_cblas_sgemm", &sgemm);
    if (!renamed) library_bind(library, "cblas_sgemm", &sgemm);
    library_bind(library, renamed ? "scipy_cblas_dgemm" : "cblas_dgemm", &dgemm);
    if (settings()->threads >= usable_cores()) return;
    void (*set_threads)(int);
    if (library_bind(library,
                     renamed ? "scipy_openblas_set_num_threads" : "openblas_set_num_threads",
                     &set_threads))
        set_threads(settings()->threads);
    else
        sgemm = NULL; // it would ignore the application's cap
}

static bool load(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_blas);
    return sgemm && dgemm;
}

static tp_status multiply(UNUSED void *queue, void *const *at, const void *scalars) {
    const gemm *g = scalars;
#define GEMM(name, T)                                                                            \
    name(ROW_MAJOR, g->a.transposed ? TRANSPOSE : NO_TRANSPOSE,                                  \
         g->b.transposed ? TRANSPOSE : NO_TRANSPOSE, g->m, g->n, g->k, 1,                        \
         (const T *)at[0] + i * g->a.batch_step, g->a.row_step,                                  \
         (const T *)at[1] + i * g->b.batch_step, g->b.row_step, 0, (T *)at[2] + i * g->m * g->n, \
         g->n)
    for (int64_t i = 0; i < g->batch; i++) {
        if (g->dtype == TP_F32)
            GEMM(sgemm, float);
        else
            GEMM(dgemm, double);
    }
    return TP_OK;
}

const gemm_library blas_gemm = {&cpu_backend, 1 << TP_F32 | 1 << TP_F64, 1 << 12, load, multiply};
