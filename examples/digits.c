// Trains a convolutional network to read handwritten digits.
//
//     python examples/save_digits.py data && digits data
//
// The folder holds train_images.npy and test_images.npy, with a row of 8 x 8 pixels for each image,
// and train_labels.npy and test_labels.npy, with digits from 0 to 9. After each epoch the program
// saves checkpoint.safetensors there, and it goes on from that file if it finds one.
#include <tinplate/tinplate.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 32, EPOCHS = 20, BAR = 30, PATH = 4096 };
static const double RATE = 0.1;

// The network's arrays: each layer's weights, and then its bias. A checkpoint has one more.
enum { LAYERS = 3, LAST = 2 * (LAYERS - 1), WEIGHTS = 2 * LAYERS, DONE = WEIGHTS };
static const char *const NAMES[] = {"first", "first.bias", "second", "second.bias",
                                    "last",  "last.bias",  "epochs"};
static const int RANKS[LAYERS] = {4, 4, 2};
static const int64_t SHAPES[LAYERS][4] = {{3, 3, 1, 16}, {3, 3, 16, 32}, {512, 10}};

typedef struct examples {
    tp_array *images, *labels;
} examples;

static void require(bool worked) {
    if (worked) return;
    fprintf(stderr, "digits: %s\n", tp_last_error());
    exit(1);
}

static double number(tp_array *x) {
    double value;
    require(tp_item_float(x, &value) == TP_OK);
    return value;
}

static examples load(tp_device *device, const char *folder, const char *part) {
    char path[PATH];
    snprintf(path, sizeof path, "%s/%s_images.npy", folder, part);
    tp_array *pixels = tp_divide(tp_astype(tp_load(device, path), TP_F32), tp_int(16));
    tp_array *images = tp_reshape(pixels, 4, (int64_t[]){-1, 8, 8, 1});
    require(images);
    snprintf(path, sizeof path, "%s/%s_labels.npy", folder, part);
    tp_array *labels = tp_reshape(tp_load(device, path), 1, tp_array_shape(images));
    require(labels);
    return (examples){images, labels};
}

// The weights are scaled so that a layer keeps the size of its input.
static void start_at_random(tp_device *device, tp_array **state) {
    tp_generator generator = {.seed = 1};
    for (size_t i = 0; i < LAYERS; i++) {
        tp_array *drawn = tp_random_normal(&generator, device, TP_F32, RANKS[i], SHAPES[i]);
        const int64_t *outputs = &SHAPES[i][RANKS[i] - 1];
        double inputs = (double)tp_array_size(drawn) / (double)*outputs;
        state[2 * i] = tp_divide(drawn, tp_float(sqrt(inputs)));
        state[2 * i + 1] = tp_zeros(device, TP_F32, 1, outputs);
    }
    state[DONE] = tp_zeros(device, TP_I64, 0, NULL);
}

static void start_from(tp_device *device, const char *checkpoint, tp_array **state) {
    tp_safetensors *file = tp_safetensors_open(checkpoint);
    for (int i = 0; i <= DONE; i++) {
        state[i] = tp_safetensors_load(file, device, NAMES[i]);
        require(state[i]);
    }
    tp_release(file);
}

static tp_array *scores(tp_array *const *weights, tp_array *x) {
    const tp_conv_options same_size = {.padding = {1, 1}};
    for (int i = 0; i < LAST; i += 2)
        x = tp_relu(tp_add(tp_conv(x, weights[i], &same_size), weights[i + 1]));
    x = tp_max_pool(x, (int64_t[]){2, 2}, NULL);
    x = tp_reshape(x, 2, (int64_t[]){-1, SHAPES[LAYERS - 1][0]});
    return tp_add(tp_matmul(x, weights[LAST]), weights[LAST + 1]);
}

static tp_status loss(void *context, tp_array *const *weights, tp_array **outputs) {
    const examples *batch = context;
    outputs[0] = tp_cross_entropy(scores(weights, batch->images), batch->labels, TP_LOSS_MEAN);
    return TP_OK;
}

// One pass over the examples, in an order of its own. It returns their mean loss.
static double learn(tp_array *const *weights, examples all, int epoch) {
    tp_device *device = tp_array_device(all.images);
    tp_generator generator = {.seed = (uint64_t)epoch};
    int64_t count = tp_array_size(all.labels), steps = 0;
    tp_array *order = tp_random_permutation(&generator, device, count);
    tp_array *images = tp_take(all.images, order, 0), *labels = tp_take(all.labels, order, 0);
    tp_array *total = tp_zeros(device, TP_F32, 0, NULL);
    for (int64_t first = 0; first + BATCH <= count; first += BATCH, steps++) {
        tp_scope step = tp_scope_open();
        examples batch = {tp_slice(images, 0, first, first + BATCH, 1),
                          tp_slice(labels, 0, first, first + BATCH, 1)};
        tp_function f = {loss, &batch, .input_count = WEIGHTS, .output_count = 1};
        tp_array *value, *slopes[WEIGHTS];
        require(tp_value_and_grad(&f, weights, &value, slopes) == TP_OK);
        require(tp_update(total, tp_add, value) == TP_OK);
        for (int i = 0; i < WEIGHTS; i++)
            require(tp_update(weights[i], tp_add, tp_multiply(slopes[i], tp_float(-RATE))) ==
                    TP_OK);
        tp_scope_close(step);
    }
    return number(total) / (double)steps;
}

int main(int count, char **words) {
    if (count != 2) {
        fprintf(stderr, "usage: digits FOLDER (examples/save_digits.py makes one)\n");
        return 2;
    }
    tp_device *device = tp_device_open(NULL);
    tp_scope everything = tp_scope_open();
    examples train = load(device, words[1], "train"), test = load(device, words[1], "test");
    char checkpoint[PATH];
    snprintf(checkpoint, sizeof checkpoint, "%s/checkpoint.safetensors", words[1]);
    tp_array *state[DONE + 1];
    if (access(checkpoint, F_OK) == 0)
        start_from(device, checkpoint, state);
    else
        start_at_random(device, state);

    for (int epoch = (int)number(state[DONE]) + 1; epoch <= EPOCHS; epoch++) {
        tp_scope pass = tp_scope_open();
        double mean_loss = learn(state, train, epoch);
        require(tp_assign(state[DONE], tp_int(epoch)) == TP_OK &&
                tp_safetensors_save(checkpoint, DONE + 1, NAMES, state, NULL) == TP_OK);
        printf("\r[%-*.*s] epoch %d, loss %.4f", BAR, BAR * epoch / EPOCHS,
               "##############################", epoch, mean_loss);
        fflush(stdout);
        tp_scope_close(pass);
    }
    tp_array *right = tp_equal(tp_argmax(scores(state, test.images), TP_AXIS(1)), test.labels);
    printf("\nHeld-out accuracy: %.1f%%\n", 100 * number(tp_mean(right, NULL)));
    tp_scope_close(everything);
    return 0;
}
