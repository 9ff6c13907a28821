// Matrix products by cuBLAS.
#include "backends/cuda/api.h"
#include "backends/cuda/libraries.h"
#include "ops/tuned/tuned.h"

typedef struct cublas_api {
    CUBLAS_FUNCTIONS(API_MEMBER)
} cublas_api;

static cublas_api apis[CUDA_RELEASES];
// Each is under its device's lock.
static struct context {
    cublasHandle_t handle;
    void *queue;
} contexts[MAX_DEVICES];

static bool bind_cublas(void *library, cuda_release release) {
    const char *missing = NULL;
    cublas_api api;
    CUBLAS_FUNCTIONS(API_BIND)
    apis[release] = api;
    return !missing;
}

static bool load(const tp_device *device) {
    static cuda_library library = {
        .name = "cublas", .newest = 13, .companion = "libcublasLt.so.*", .bind = bind_cublas};
    return load_cuda_library(&library, release_of_card(device->index));
}

// Arrays use one queue of each device, so the stream changes only for a graph's capture.
static cublasStatus_t open_context(const cublas_api *api, struct context *s, void *queue) {
    cublasStatus_t status = 0;
    if (!s->handle) {
        status = api->cublasCreate_v2(&s->handle);
        if (!status)
            status =
                api->cublasSetMathMode(s->handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
        if (status) s->handle = NULL;
    }
    if (!status && s->queue != queue) status = api->cublasSetStream_v2(s->handle, queue);
    if (!status) s->queue = queue;
    return status;
}

// cuBLAS is column-major, so it is asked for the transpose: b' a'.
static tp_status multiply(void *queue, void *const *at, const void *scalars) {
    static const cudaDataType types[DTYPE_COUNT] = {[TP_F16] = CUDA_R_16F,
                                                    [TP_BF16] = CUDA_R_16BF,
                                                    [TP_F32] = CUDA_R_32F,
                                                    [TP_F64] = CUDA_R_64F};
    static const float singles[] = {1, 0};
    static const double doubles[] = {1, 0};
    const gemm *g = scalars;
    bool wide = g->dtype == TP_F64;
    const void *one = wide ? (const void *)doubles : singles,
               *zero = wide ? (const void *)(doubles + 1) : singles + 1;
    cudaDataType type = types[g->dtype];
    const cublas_api *api = &apis[release_of_card(g->device)];
    cublasStatus_t status = open_context(api, &contexts[g->device], queue);
    if (!status)
        status = api->cublasGemmStridedBatchedEx(
            contexts[g->device].handle, g->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
            g->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, g->n, g->m, g->k, one, at[1], type,
            g->b.row_step, g->b.batch_step, at[0], type, g->a.row_step, g->a.batch_step, zero,
            at[2], type, g->n, (long long)g->m * g->n, g->batch,
            wide                            ? CUBLAS_COMPUTE_64F
            : g->tf32 && g->dtype == TP_F32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                            : CUBLAS_COMPUTE_32F,
            CUBLAS_GEMM_DEFAULT);
    // Which types an older card takes, bf16 above all, varies with cuBLAS's version.
    library_answer.refused = !g->is_sure && (status == CUBLAS_STATUS_NOT_SUPPORTED ||
                                             status == CUBLAS_STATUS_ARCH_MISMATCH);
    if (library_answer.refused) return TP_OK;
    if (status == CUBLAS_STATUS_ALLOC_FAILED)
        return FAIL(TP_ERROR_MEMORY, "out of memory: cuBLAS cannot allocate its workspace");
    return status ? FAIL(TP_ERROR_DEVICE, "cuBLAS failed with status %d", status) : TP_OK;
}

const gemm_library cublas_gemm = {
    &cuda_backend,  1 << TP_F16 | 1 << TP_BF16 | 1 << TP_F32 | 1 << TP_F64, 1 << 18, load, multiply,
    "cublas_matmul"};
