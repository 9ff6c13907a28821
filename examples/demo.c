// What `make demo` runs: the ten operations on host memory and one tile kernel, each checked
// against plain C in double precision, and timed.
#include <tinplate/tinplate.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SIDE = 2048, COUNT = SIDE * SIDE, SAMPLES = 1000, RUNS = 3 };
static const float FACTOR = 2.5f;

static const char softmax_source[] =
    "kernel softmax<const N = next_pow2(cols)>(x: f32[rows, cols], out y: f32[rows, cols])\n"
    "    grid(rows)\n"
    "{\n"
    "    let row = load(x[program_id(0), 0 +: N], -inf);\n"
    "    let e = exp(row - max(row));\n"
    "    store(y[program_id(0), 0 +: N], e / sum(e));\n"
    "}\n";

static tp_device *device;
static float a[COUNT], b[COUNT], result[COUNT];
static tp_kernel *softmax;
static tp_arg softmax_args[2];

typedef enum operation {
    ADD,
    SUBTRACT,
    MULTIPLY,
    SCALE,
    DOT,
    MATVEC,
    MATMUL,
    TRANSPOSE,
    MATRIX_ADD,
    MATRIX_SCALE,
    SOFTMAX,
    OPERATIONS
} operation;

static const struct {
    const char *name;
    int results, arrays_moved;
} facts[OPERATIONS] = {{"vector add", COUNT, 3},
                       {"vector subtract", COUNT, 3},
                       {"vector multiply", COUNT, 3},
                       {"vector scale", COUNT, 2},
                       {"dot", 1, 2},
                       {"matvec", SIDE, 1},
                       {"matmul", COUNT, 3},
                       {"transpose", COUNT, 2},
                       {"matrix add", COUNT, 3},
                       {"matrix scale", COUNT, 2},
                       {"softmax.tile", COUNT, 2}};

static tp_status run(operation op) {
    switch (op) {
    case ADD: return tp_ops_vector_add(device, a, b, result, COUNT);
    case SUBTRACT: return tp_ops_vector_subtract(device, a, b, result, COUNT);
    case MULTIPLY: return tp_ops_vector_multiply(device, a, b, result, COUNT);
    case SCALE: return tp_ops_vector_scale(device, a, FACTOR, result, COUNT);
    case DOT: return tp_ops_vector_dot(device, a, b, result, COUNT);
    case MATVEC: return tp_ops_matvec(device, a, b, result, SIDE, SIDE);
    case MATMUL: return tp_ops_matmul(device, a, b, result, SIDE, SIDE, SIDE);
    case TRANSPOSE: return tp_ops_transpose(device, a, result, SIDE, SIDE);
    case MATRIX_ADD: return tp_ops_matrix_add(device, a, b, result, SIDE, SIDE);
    case MATRIX_SCALE: return tp_ops_matrix_scale(device, a, FACTOR, result, SIDE, SIDE);
    default:
        return tp_call(softmax, softmax_args, 2, NULL, NULL) ? tp_last_status()
                                                             : tp_synchronize(device);
    }
}

static double inner_product(const float *x, const float *y, size_t y_step, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++) total += (double)x[i] * y[i * y_step];
    return total;
}

static double expected(operation op, size_t i) {
    size_t row = i / SIDE, col = i % SIDE;
    double total = 0;
    switch (op) {
    case ADD:
    case MATRIX_ADD: return (double)a[i] + b[i];
    case SUBTRACT: return (double)a[i] - b[i];
    case MULTIPLY: return (double)a[i] * b[i];
    case SCALE:
    case MATRIX_SCALE: return (double)a[i] * FACTOR;
    case DOT: return inner_product(a, b, 1, COUNT);
    case MATVEC: return inner_product(a + i * SIDE, b, 1, SIDE);
    case MATMUL: return inner_product(a + row * SIDE, b + col, SIDE, SIDE);
    case TRANSPOSE: return a[col * SIDE + row];
    default:
        for (size_t j = 0; j < SIDE; j++) total += exp((double)a[row * SIDE + j]);
        return exp((double)a[i]) / total;
    }
}

// Every result is compared, except where each costs a whole row: those are sampled.
static bool is_right(operation op) {
    size_t step = op == MATMUL || op == SOFTMAX ? COUNT / SAMPLES : 1;
    for (size_t i = 0; i < (size_t)facts[op].results; i += step) {
        double wanted = expected(op, i);
        if (!(fabs(result[i] - wanted) <= 1e-5 * fabs(wanted))) return false;
    }
    return true;
}

static double now(void) {
    struct timespec t;
    timespec_get(&t, TIME_UTC);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static void require(tp_status status) {
    if (!status) return;
    fprintf(stderr, "demo: %s\n", tp_last_error());
    exit(1);
}

int main(void) {
    for (unsigned i = 0; i < COUNT; i++) {
        a[i] = (float)(i * 2654435761u >> 8) * 0x1p-24f;
        b[i] = (float)(i * 2246822519u >> 8) * 0x1p-24f;
    }
    device = tp_device_open(NULL);
    softmax = tp_kernel_new(softmax_source, NULL);
    tp_scope scope = tp_scope_open();
    softmax_args[0] =
        tp_arg_array("x", tp_from_host(device, TP_F32, 2, (int64_t[]){SIDE, SIDE}, a));
    softmax_args[1] = tp_arg_array("y", tp_empty(device, TP_F32, 2, (int64_t[]){SIDE, SIDE}));
    require(tp_eval(softmax_args[0].as.array));
    const tp_device_info *info = tp_device_get_info(device);
    printf("tinplate %s on %s (%s), with %d x %d float32 values\n", tp_version(), info->name,
           info->id, SIDE, SIDE);
    if (!info->unified_memory)
        puts("The ten operations include their copies to and from the device.");

    int wrong = 0;
    for (operation op = 0; op < OPERATIONS; op++) {
        require(run(op)); // the first run compiles
        double start = now();
        for (int i = 0; i < RUNS; i++) require(run(op));
        double seconds = (now() - start) / RUNS;
        if (op == SOFTMAX) require(tp_to_host(softmax_args[1].as.array, result, sizeof result));
        bool right = is_right(op);
        double amount =
            op == MATMUL ? 2.0 * SIDE * COUNT : (double)sizeof a * facts[op].arrays_moved;
        printf("%-16s %-5s %8.3f ms %8.1f %s\n", facts[op].name, right ? "ok" : "WRONG",
               seconds * 1e3, amount / seconds / 1e9, op == MATMUL ? "GFLOP/s" : "GB/s");
        wrong += !right;
    }
    tp_scope_close(scope);
    tp_release(softmax);
    return wrong != 0;
}
