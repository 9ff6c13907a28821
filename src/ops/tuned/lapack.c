// Decompositions by LAPACK, through its Fortran interface.
#include "base/library.h"
#include "base/settings.h"
#include "base/threads.h"
#include "ops/tuned/solver.h"
#include "ops/tuned/tuned.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

// Fortran takes every argument by address, and then the length of each string, which is always 1
// here. A routine ignores what follows those, so one type serves them all.
#define SIX(x) x, x, x, x, x, x
typedef void fortran(SIX(uintptr_t), SIX(uintptr_t), SIX(uintptr_t));
enum { MOST_ARGUMENTS = 18 };

// For real types and for complex ones.
static const char *const names[STEP_COUNT][2] = {
    [STEP_CHOLESKY] = {"potrf", "potrf"}, [STEP_LU] = {"getrf", "getrf"},
    [STEP_LU_SOLVE] = {"getrs", "getrs"}, [STEP_QR] = {"geqrf", "geqrf"},
    [STEP_FORM_Q] = {"orgqr", "ungqr"},   [STEP_SVD] = {"gesdd", "gesdd"},
    [STEP_EIGH] = {"syevd", "heevd"},     [STEP_EIG] = {"geev", "geev"}};
static fortran *routines[STEP_COUNT][4]; // by type, from f32

// Below so many multiplications, OpenBLAS's threads gain little, and lose much if the cores are
// busy, as when another BLAS in the process spins after its own work.
enum { LEAST_THREADED_WORK = 1 << 24 };
static int (*get_threads)(void);
static void (*set_threads)(int);

// A batch of such matrices is shared among our own threads instead. OpenBLAS takes a lock for a
// buffer in each call, which only larger matrices outweigh, and it has only so many buffers.
enum { LEAST_SHARED_SIDE = 17, LEAST_PART_WORK = 1 << 17, MOST_PARTS = 16 };
static bool is_reentrant;

// Only OpenBLAS's build for POSIX threads is sure both to take locks, and to start no more threads.
static bool uses_posix_threads(void *library) {
    int (*get_parallel)(void);
    return bind_blas(library, "openblas_get_parallel", &get_parallel) && get_parallel() == 1;
}

// Before macOS 13.3 Accelerate has only its old LAPACK, whose SVD has given wrong results.
static bool is_old_accelerate(void *library) {
    void (*found)(void);
    return library_bind(library, "vDSP_vadd", &found) &&
           !library_bind(library, "dgesdd$NEWLAPACK", &found);
}

static void load_lapack(void) {
    void *library = library_open(
        &(library_search){.names = (const char *[]){OPENBLAS_NAMES, ACCELERATE_NAME, NULL},
                          .packages = (const char *[]){OPENBLAS_PACKAGE, NULL}});
    if (!library)
        library =
            library_open(&(library_search){.names = (const char *[]){"liblapack.so.3", NULL}});
    if (!library) return;
    cap_blas_threads(library);
    if (bind_blas(library, "openblas_set_num_threads", &set_threads))
        bind_blas(library, "openblas_get_num_threads", &get_threads);
    is_reentrant = get_threads && uses_posix_threads(library);
    for (int step = 0; step < STEP_COUNT; step++) {
        if (step == STEP_SVD && is_old_accelerate(library)) continue;
        for (int type = 0; type < 4 && names[step][0]; type++) {
            char name[16];
            snprintf(name, sizeof name, "%c%s_", "sdcz"[type], names[step][type / 2]);
            bind_blas(library, name, &routines[step][type]);
        }
    }
}

static bool has(solver_step step) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_lapack);
    return routines[step][0] && routines[step][1] && routines[step][2] && routines[step][3];
}

// NULLs stand for arguments that the routine for this type does not have.
static void invoke(const solver_job *job, int count, const void *const *given) {
    uintptr_t a[MOST_ARGUMENTS];
    int used = 0;
    for (int i = 0; i < count; i++)
        if (given[i]) a[used++] = (uintptr_t)given[i];
    while (used < MOST_ARGUMENTS) a[used++] = 1;
    routines[job->step][job->dtype - TP_F32](a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8],
                                             a[9], a[10], a[11], a[12], a[13], a[14], a[15], a[16],
                                             a[17]);
}

// Only complex types have the reals. A size of -1 asks for the best size, in the first element.
typedef struct workspace {
    void *elements, *reals;
    int *integers;
    int size, real_count, integer_count;
} workspace;

static void run_one(const solver_job *job, void *const *at, const workspace *w) {
    const int *m = &job->m, *n = &job->n, *k = &job->k;
    double unread[2];
    void *a = at[AT_MATRIX], *values = at[AT_VALUES], *info = at[AT_OUTCOME];
    void *left = at[AT_LEFT] ? at[AT_LEFT] : unread, *right = at[AT_RIGHT] ? at[AT_RIGHT] : unread;
    const char *vectors = job->vectors ? "V" : "N", *columns = *k == *n ? "S" : "A";
#define CALL(...) invoke(job, COUNT(((const void *[]){__VA_ARGS__})), (const void *[]){__VA_ARGS__})
#define WORK w->elements, &w->size
    switch (job->step) {
    case STEP_CHOLESKY: CALL("L", n, a, n, info); break;
    case STEP_LU: CALL(n, n, a, n, values, info); break;
    case STEP_LU_SOLVE: CALL("N", n, k, a, n, values, left, n, info); break;
    case STEP_QR: CALL(m, n, a, m, values, WORK, info); break;
    case STEP_FORM_Q: CALL(m, n, k, a, m, values, WORK, info); break;
    case STEP_SVD:
        CALL(job->vectors ? columns : "N", m, n, a, m, values, left, m, right, n, WORK, w->reals,
             w->integers, info);
        break;
    case STEP_EIGH:
        CALL(vectors, "L", n, a, n, values, WORK, w->reals, w->reals ? &w->real_count : NULL,
             w->integers, &w->integer_count, info);
        break;
    default:
        CALL("N", vectors, n, a, n, values,
             w->reals ? NULL : (char *)values + job->strides[AT_VALUES] / 2, left, n, right, n,
             WORK, w->reals, info);
    }
}

static tp_status too_large(const solver_job *job) {
    return FAIL(TP_ERROR_LINALG, "a matrix of %d by %d is too large for LAPACK's 32-bit integers",
                job->m, job->n);
}

// The counts of reals and integers are enough for any of the steps.
static tp_status make_workspace(const solver_job *job, void *const *at, workspace *w) {
    bool squares = job->vectors && (job->step == STEP_SVD || job->step == STEP_EIGH);
    int64_t n = job->n, reals = 7 * n + (squares ? n * (3 * n + 2 * (int64_t)job->m) : 0);
    if (8 * n > INT_MAX || (squares && 5 * n * (n + 2) > INT_MAX)) return too_large(job);
    w->integer_count = (int)(8 * n);
    w->real_count = (int)min64(reals, INT_MAX);
    w->integers = allocate(sizeof(int) * (size_t)w->integer_count);
    if (is_complex(job->dtype)) w->reals = allocate((size_t)reals * tp_dtype_size(job->dtype) / 2);
    if (!w->integers || (is_complex(job->dtype) && !w->reals)) return failure();

    union {
        float singles[2];
        double doubles[2];
    } best = {0};
    workspace query = *w;
    query.elements = &best;
    query.size = -1;
    run_one(job, at, &query);
    // A float may have been rounded down.
    double size = real_of_dtype(job->dtype) == TP_F32 ? *best.singles * 1.000001 : *best.doubles;
    // The best size for QR is a multiple of n that may have overflowed, but n itself will do.
    if (job->step == STEP_QR && size < job->n) size = job->n;
    if (size < 1 || size >= INT_MAX) return too_large(job);
    w->size = (int)size + 1;
    w->elements = allocate((size_t)w->size * tp_dtype_size(job->dtype));
    return w->elements ? TP_OK : failure();
}

// A batch in parts, each of which one thread takes.
typedef struct parts {
    const solver_job *job;
    void *const *first;
    int count;
    workspace workspaces[MOST_PARTS];
} parts;

static void run_parts(void *context, int64_t first, int64_t last, UNUSED int worker) {
    const parts *p = context;
    const solver_job *job = p->job;
    for (int64_t part = first; part < last; part++) {
        int64_t end = job->batch * (part + 1) / p->count;
        for (int64_t i = job->batch * part / p->count; i < end; i++) {
            void *at[SOLVER_BINDINGS];
            find_member(job, p->first, i, at);
            run_one(job, at, &p->workspaces[part]);
        }
    }
}

// Each member takes `work` multiplications.
static int count_parts(const solver_job *job, int64_t work) {
    if (!is_reentrant || min64(job->m, job->n) < LEAST_SHARED_SIDE) return 1;
    int64_t worth = job->batch / ceil_div64(LEAST_PART_WORK, work);
    return (int)max64(min64(worth, min64(settings()->threads, MOST_PARTS)), 1);
}

static tp_status check_arguments(const solver_job *job, const int *outcomes) {
    for (int64_t i = 0; i < job->batch; i++)
        if (outcomes[i] < 0)
            return FAIL(TP_ERROR_LINALG, "LAPACK's %s refused argument %d for a matrix of %d by %d",
                        names[job->step][is_complex(job->dtype)], -outcomes[i], job->m, job->n);
    return TP_OK;
}

static tp_status run(UNUSED void *queue, void *const *first, const void *scalars) {
    const solver_job *job = scalars;
    double work = (double)job->m * job->n * (double)max64(min64(job->m, job->n), job->k);
    bool small = work < LEAST_THREADED_WORK;
    parts p = {.job = job, .first = first, .count = small ? count_parts(job, (int64_t)work) : 1};
    tp_status status = TP_OK;
    for (int i = 0; i < p.count && job->step >= STEP_QR && !status; i++)
        status = make_workspace(job, first, &p.workspaces[i]);
    int threads = small && get_threads ? get_threads() : 1;
    if (threads > 1) set_threads(1);
    if (!status) parallel_for(p.count, 1, run_parts, &p);
    if (threads > 1) set_threads(threads);
    for (workspace *w = p.workspaces; w < p.workspaces + p.count; w++) {
        free(w->elements);
        free(w->reals);
        free(w->integers);
    }
    return status ? status : check_arguments(job, first[AT_OUTCOME]);
}

const solver lapack_solver = {TP_I32, has,
                              "LAPACK was not found, or is too old for this; install OpenBLAS, or "
                              "the Python package scipy-openblas32",
                              run, "lapack"};
