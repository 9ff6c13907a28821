// Decompositions by cuSOLVER.
#include "backends/cuda/libraries.h"
#include "ops/tuned/cuda_maths.h"
#include "ops/tuned/solver.h"
#include "ops/tuned/tuned.h"

#include <stddef.h>

typedef struct cusolver_api {
    CUSOLVER_FUNCTIONS(API_MEMBER)
    CUSOLVER_LATER_FUNCTIONS(API_MEMBER)
    bool has_later;
} cusolver_api;

static cusolver_api apis[CUDA_RELEASES];
static const char advice[] =
    "cuSOLVER was not found, or is too old for this; install the CUDA toolkit, or the Python "
    "package tinplate[cuda]. A card older than Turing needs CUDA 12's, nvidia-cusolver-cu12";

// Work that is still queued may use the host's room, so one that is outgrown is kept too.
typedef struct host_room {
    struct host_room *outgrown;
    size_t size;
    max_align_t start[];
} host_room;

// Each is under its device's lock.
static struct context {
    const cusolver_api *api;
    cusolverDnHandle_t handle;
    cusolverDnParams_t params;
    host_room *host;
} contexts[MAX_DEVICES];

static bool bind_cusolver(void *library, cuda_release release) {
    const char *missing = NULL;
    cusolver_api api;
    CUSOLVER_FUNCTIONS(API_BIND)
    bool is_usable = !missing;
    CUSOLVER_LATER_FUNCTIONS(API_BIND)
    api.has_later = !missing;
    apis[release] = api;
    return is_usable;
}

static bool release_has(cuda_release release, solver_step step) {
    static cuda_library library = {.name = "cusolver", .newest = 12, .bind = bind_cusolver};
    return load_cuda_library(&library, release) && (step != STEP_EIG || apis[release].has_later);
}

// For some card. `run` asks again for its own.
static bool has(solver_step step) {
    for (cuda_release release = 0; release < CUDA_RELEASES; release++)
        if (some_card_takes(release) && release_has(release, step)) return true;
    return false;
}

static tp_status checked(int status) {
    if (status == CUSOLVER_STATUS_ALLOC_FAILED)
        return FAIL(TP_ERROR_MEMORY, "out of memory: cuSOLVER cannot allocate its workspace");
    return status ? FAIL(TP_ERROR_DEVICE, "cuSOLVER failed with status %d", status) : TP_OK;
}

static cudaDataType type_of(tp_dtype dtype) {
    static const cudaDataType types[] = {CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F};
    return types[dtype - TP_F32];
}

static int form_q(const struct context *c, const solver_job *job, void *const *at, size_t *bytes) {
    int size = (int)(*bytes / tp_dtype_size(job->dtype)), status;
#define REFLECTORS c->handle, job->m, job->n, job->k, at[AT_MATRIX], job->m, at[AT_VALUES]
#define FORM_Q(name)                                                           \
    (at[AT_ROOM] ? c->api->name(REFLECTORS, at[AT_ROOM], size, at[AT_OUTCOME]) \
                 : c->api->name##_bufferSize(REFLECTORS, &size))
    switch (job->dtype) {
    case TP_F32: status = FORM_Q(cusolverDnSorgqr); break;
    case TP_F64: status = FORM_Q(cusolverDnDorgqr); break;
    case TP_C64: status = FORM_Q(cusolverDnCungqr); break;
    default: status = FORM_Q(cusolverDnZungqr);
    }
    *bytes = (size_t)size * tp_dtype_size(job->dtype);
    return status;
}

// With no room, it only sets the bytes that are needed on the device and on the host.
static int run_one(const struct context *c, const solver_job *job, void *const *at,
                   size_t bytes[2]) {
    cudaDataType type = type_of(job->dtype), real = type_of(real_of_dtype(job->dtype));
    cusolverEigMode_t mode = job->vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
    int m = job->m, n = job->n, status;
    signed char columns = (signed char)(!job->vectors ? 'N' : job->k == n ? 'S' : 'A');
    double disturbance = 0;
#define HANDLES c->handle, c->params
#define MATRIX type, at[AT_MATRIX], m
#define RESULTS(of_values) of_values, at[AT_VALUES], type, at[AT_LEFT], m, type, at[AT_RIGHT], n
#define ROOM type, at[AT_ROOM], bytes[0], c->host->start, bytes[1], at[AT_OUTCOME]
#define MEASURE(name, ...) c->api->name##_bufferSize(HANDLES, __VA_ARGS__, type, bytes, bytes + 1)
#define CALL(name, ...) \
    (at[AT_ROOM] ? c->api->name(HANDLES, __VA_ARGS__, ROOM) : MEASURE(name, __VA_ARGS__))
    switch (job->step) {
    case STEP_CHOLESKY: return CALL(cusolverDnXpotrf, CUBLAS_FILL_MODE_LOWER, n, MATRIX);
    case STEP_LU:
        if (!at[AT_ROOM]) return MEASURE(cusolverDnXgetrf, n, n, MATRIX);
        return c->api->cusolverDnXgetrf(HANDLES, n, n, MATRIX, at[AT_VALUES], ROOM);
    case STEP_LU_SOLVE:
        if (!at[AT_ROOM]) return 0;
        return c->api->cusolverDnXgetrs(HANDLES, CUBLAS_OP_N, n, job->k, MATRIX, at[AT_VALUES],
                                        type, at[AT_LEFT], n, at[AT_OUTCOME]);
    case STEP_QR: return CALL(cusolverDnXgeqrf, m, n, MATRIX, type, at[AT_VALUES]);
    case STEP_FORM_Q: return form_q(c, job, at, bytes);
    case STEP_SVD: return CALL(cusolverDnXgesvd, columns, columns, m, n, MATRIX, RESULTS(real));
    case STEP_POLAR_SVD:
        if (!at[AT_ROOM])
            return MEASURE(cusolverDnXgesvdp, mode, job->k == n, m, n, MATRIX, RESULTS(real));
        status = c->api->cusolverDnXgesvdp(HANDLES, mode, job->k == n, m, n, MATRIX, RESULTS(real),
                                           ROOM, &disturbance);
        library_answer.imprecise |= disturbance != 0;
        return status;
    case STEP_EIGH:
        return CALL(cusolverDnXsyevd, mode, CUBLAS_FILL_MODE_LOWER, n, MATRIX, real, at[AT_VALUES]);
    default:
        return CALL(cusolverDnXgeev, CUSOLVER_EIG_MODE_NOVECTOR, mode, n, MATRIX, RESULTS(type));
    }
}

static tp_status make_host_room(struct context *c, size_t size) {
    if (c->host && size <= c->host->size) return TP_OK;
    if (c->host && size < 2 * c->host->size) size = 2 * c->host->size;
    host_room *larger = allocate(sizeof *larger + size);
    if (!larger) return failure();
    *larger = (host_room){.outgrown = c->host, .size = size};
    c->host = larger;
    return TP_OK;
}

static tp_status run(void *queue, void *const *first, const void *scalars) {
    const solver_job *job = scalars;
    struct context *c = &contexts[job->device];
    cuda_release release = release_of_card(job->device);
    if (!release_has(release, job->step)) return FAIL(TP_ERROR_LINALG, "%s", advice);
    c->api = &apis[release];
    if (!c->handle) TRY(checked(c->api->cusolverDnCreate(&c->handle)));
    if (!c->params) TRY(checked(c->api->cusolverDnCreateParams(&c->params)));
    TRY(checked(c->api->cusolverDnSetStream(c->handle, queue)));

    size_t bytes[2] = {0};
    void *at[SOLVER_BINDINGS];
    find_member(job, first, 0, at);
    at[AT_ROOM] = NULL;
    int status = run_one(c, job, at, bytes);
    // Even the 64-bit routines have limits within, and then will not size their room.
    if (status == CUSOLVER_STATUS_INVALID_VALUE)
        return FAIL(TP_ERROR_LINALG, "a matrix of %d by %d is too large for cuSOLVER", job->m,
                    job->n);
    TRY(checked(status));
    library_answer.room = bytes[0] + 1;
    if (!first[AT_ROOM]) return TP_OK;
    TRY(make_host_room(c, bytes[1]));
    for (int64_t i = 0; i < job->batch; i++) {
        find_member(job, first, i, at);
        TRY(checked(run_one(c, job, at, bytes)));
    }
    return TP_OK;
}

const solver cuda_solver = {TP_I64, has, advice, run, "cusolver"};
