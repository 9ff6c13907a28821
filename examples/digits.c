// Trains a network with one hidden layer to read handwritten digits, in plain array expressions.
//
//     python examples/save_digits.py data && digits data
//
// The folder holds train_images.npy and test_images.npy, with a row of pixels for each image, and
// train_labels.npy and test_labels.npy, with digits from 0 to 9.
#include <tinplate/tinplate.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { HIDDEN = 128, CLASSES = 10, BATCH = 64, EPOCHS = 40 };
static const double RATE = 0.3;

typedef struct examples {
    tp_array *images, *labels;
} examples;

typedef struct layer {
    tp_array *weights, *biases;
} layer;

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
    char path[4096];
    snprintf(path, sizeof path, "%s/%s_images.npy", folder, part);
    tp_array *images = tp_astype(tp_load(device, path), TP_F32);
    snprintf(path, sizeof path, "%s/%s_labels.npy", folder, part);
    examples loaded = {images, images ? tp_load(device, path) : NULL};
    require(loaded.labels);
    if (tp_array_rank(images) != 2 || tp_array_rank(loaded.labels) != 1 ||
        tp_array_shape(images)[0] != tp_array_size(loaded.labels)) {
        fprintf(stderr, "digits: the %s images must be a matrix, with a label for each row\n",
                part);
        exit(1);
    }
    return loaded;
}

// The weights start at random, scaled so that a layer keeps the size of its input.
static layer new_layer(tp_device *device, int64_t inputs, int64_t outputs) {
    static tp_generator generator = {.seed = 1};
    tp_array *drawn = tp_random_normal(&generator, device, TP_F32, 2, (int64_t[]){inputs, outputs});
    return (layer){tp_multiply(drawn, tp_float(sqrt(1 / (double)inputs))),
                   tp_zeros(device, TP_F32, 1, &outputs)};
}

static tp_array *apply(layer l, tp_array *x) { return tp_add(tp_matmul(x, l.weights), l.biases); }

static tp_array *softmax(tp_array *x) {
    tp_array *e = tp_exp(tp_subtract(x, tp_max(x, TP_KEEP_AXIS(1))));
    return tp_divide(e, tp_sum(e, TP_KEEP_AXIS(1)));
}

// Moves a layer down its slope, given its input and the loss's gradient at its output.
static void descend(layer l, tp_array *input, tp_array *gradient) {
    tp_array *step = tp_multiply(gradient, tp_float(RATE / (double)tp_array_shape(input)[0]));
    require(tp_update(l.weights, tp_subtract, tp_matmul(tp_matrix_transpose(input), step)) ==
                TP_OK &&
            tp_update(l.biases, tp_subtract, tp_sum(step, TP_AXIS(0))) == TP_OK);
}

// One step on a batch. Its cross-entropy is added to `loss`.
static void learn(const layer network[2], tp_array *images, tp_array *wanted, tp_array *loss) {
    tp_array *hidden = tp_tanh(apply(network[0], images));
    tp_array *chances = softmax(apply(network[1], hidden));
    tp_array *surprise = tp_sum(tp_where(wanted, tp_log(chances), tp_float(0)), NULL);
    require(tp_update(loss, tp_subtract, surprise) == TP_OK);
    tp_array *error = tp_subtract(chances, wanted);
    tp_array *slope = tp_subtract(tp_float(1), tp_square(hidden));
    tp_array *hidden_error =
        tp_multiply(tp_matmul(error, tp_matrix_transpose(network[1].weights)), slope);
    descend(network[1], hidden, error);
    descend(network[0], images, hidden_error);
}

static double accuracy(const layer network[2], examples e) {
    tp_array *scores = apply(network[1], tp_tanh(apply(network[0], e.images)));
    return number(tp_mean(tp_equal(tp_argmax(scores, TP_AXIS(1)), e.labels), NULL));
}

int main(int count, char **words) {
    if (count != 2) {
        fprintf(stderr, "usage: digits FOLDER (examples/save_digits.py makes one)\n");
        return 2;
    }
    tp_device *device = tp_device_open(NULL);
    tp_scope everything = tp_scope_open();
    examples train = load(device, words[1], "train"), test = load(device, words[1], "test");
    tp_array *brightest = tp_max(train.images, NULL);
    require(tp_update(test.images, tp_divide, brightest) == TP_OK &&
            tp_update(train.images, tp_divide, brightest) == TP_OK);
    int64_t rows = tp_array_shape(train.images)[0], pixels = tp_array_shape(train.images)[1];
    tp_array *wanted =
        tp_equal(tp_expand_dims(train.labels, 1), tp_arange(device, TP_I64, CLASSES));
    const layer network[2] = {new_layer(device, pixels, HIDDEN),
                              new_layer(device, HIDDEN, CLASSES)};
    printf("Training on %s with %lld images\n", tp_device_get_info(device)->name, (long long)rows);

    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        tp_scope pass = tp_scope_open();
        tp_array *loss = tp_zeros(device, TP_F32, 0, NULL);
        for (int64_t first = 0; first < rows; first += BATCH) {
            tp_scope batch = tp_scope_open();
            learn(network, tp_slice(train.images, 0, first, first + BATCH, 1),
                  tp_slice(wanted, 0, first, first + BATCH, 1), loss);
            tp_scope_close(batch);
        }
        if (epoch == 1 || epoch % 5 == 0) {
            printf("epoch %2d of %d: loss %.4f, %.1f%% of the training images right\n", epoch,
                   EPOCHS, number(loss) / (double)rows, 100 * accuracy(network, train));
            fflush(stdout);
        }
        tp_scope_close(pass);
    }
    printf("Held-out accuracy: %.1f%%\n", 100 * accuracy(network, test));
    tp_scope_close(everything);
    return 0;
}
