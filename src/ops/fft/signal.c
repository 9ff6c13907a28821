// Transforms by our own kernels. A signal is a real array [2, n, ...]: the two parts of n complex
// values, for each of many columns. The kernels run along the columns, and all else is views and
// elementwise work, which the fuser joins to the copies that bring the columns together.
#include "ops/call/library.h"
#include "ops/fft/fft.h"

// A pass takes time in proportion to its radix. Beyond this prime, a convolution is faster.
enum { MOST_RADIX = 61 };
// The columns in a tile; and where there are so many, on a CPU and on a GPU.
enum { TILE_COLUMNS = 64, MANY_CPU_COLUMNS = 256, MANY_GPU_COLUMNS = 512 };
// A longer signal that has too few columns for a tile is folded into more.
enum { LONGEST_NARROW = 256 };

static tp_array *transform(tp_array *x, int sign);

// It is 0 if every factor is too large.
static int64_t next_radix(int64_t n) {
    if (n % 4 == 0) return 4;
    for (int64_t radix = 2; radix <= MOST_RADIX; radix++)
        if (n % radix == 0) return radix;
    return 0;
}

static bool suits_passes(int64_t n) {
    while (next_radix(n)) n /= next_radix(n);
    return n == 1;
}

// ---- Signals ----

static table_key key_for(const tp_array *x, table_kind kind, int64_t m, int64_t n, int sign) {
    return (table_key){device_of(x), m, n, dtype_of(x), kind, sign};
}

static tp_array *roots(const tp_array *x, table_kind kind, int64_t m, int64_t n, int sign) {
    table_key key = key_for(x, kind, m, n, sign);
    return table_of_roots(&key);
}

// Arithmetic is slower in a kernel that also transposes, so what is costly is done on its own.
static tp_array *evaluated(tp_array *x) { return tp_eval(x) ? NULL : x; }

// The table's axes are the signal's first ones.
static tp_array *times(tp_array *x, tp_array *table) {
    if (!x) return NULL;
    while (table && table->rank < x->rank) table = tp_expand_dims(table, -1);
    return tp_add(tp_multiply(x, tp_slice(table, 0, 0, 1, 1)),
                  tp_multiply(tp_flip(x, 1, (int[]){0}), tp_slice(table, 0, 1, 3, 1)));
}

// Puts some axes in the place of `count` from `axis` on.
static tp_array *regrouped(tp_array *x, int axis, int count, int rank, const int64_t *sizes) {
    if (!x) return NULL;
    int64_t shape[TP_MAX_RANK + 1];
    int total = x->rank - count + rank;
    for (int i = 0; i < total; i++)
        shape[i] = i < axis          ? x->shape[i]
                   : i < axis + rank ? sizes[i - axis]
                                     : x->shape[i - rank + count];
    return tp_reshape(x, total, shape);
}

static tp_array *padded(tp_array *x, int axis, int64_t length) {
    int64_t before[TP_MAX_RANK] = {0}, after[TP_MAX_RANK] = {0};
    if (x) after[axis] = length - x->shape[axis];
    return tp_pad(x, before, after, TP_PAD_CONSTANT, tp_bool(false));
}

static tp_status run_pass(tp_array *from, tp_array *to, int64_t done, int64_t radix, int sign) {
    const tp_device *device = device_of(from);
    int64_t width = from->size / (2 * done * radix);
    int64_t many = is_cpu(device) ? MANY_CPU_COLUMNS : MANY_GPU_COLUMNS;
    bool wide = width >= many && !device->facts.target.rolls_loops;
    tp_arg x = TENSOR(tp_reshape(from, 4, (int64_t[]){2, done, radix, width})),
           y = tp_arg_array("y", tp_reshape(to, 4, (int64_t[]){2, radix, done, width})),
           table = TENSOR(roots(from, TABLE_PASS, done * radix, radix, sign)),
           tile = NAMED(B, wide ? many : TILE_COLUMNS);
    return radix == 4 ? LAUNCH(pass_of_four, NULL, x, table, y, tile, NAMED(sign, sign))
                      : LAUNCH(pass_of_any, NULL, x, table, y, tile);
}

// Two arrays take turns.
static tp_array *in_passes(tp_array *x, int sign) {
    tp_array *both[] = {tp_copy(x), tp_empty(device_of(x), dtype_of(x), x->rank, x->shape)};
    int at = 0;
    for (int64_t n = x->shape[1], done = 1, radix; done < n; done *= radix, at = !at) {
        radix = next_radix(n / done);
        if (!both[0] || !both[1] || run_pass(both[at], both[!at], done, radix, sign)) return NULL;
    }
    return both[at];
}

// Cooley and Tukey's step: with the signal as a matrix, transform its columns and then its rows.
static tp_array *in_halves(tp_array *x, int sign) {
    int64_t n = x->shape[1], first = 1;
    while (first * next_radix(n / first) <= n / first) first *= next_radix(n / first);
    tp_array *columns = transform(regrouped(x, 1, 1, 2, (int64_t[]){first, n / first}), sign);
    tp_array *turned = times(columns, roots(x, TABLE_TWIDDLES, first, n / first, sign));
    return regrouped(transform(move_axis(evaluated(turned), 2, 1), sign), 1, 2, 1, &n);
}

// The spectrum of the conjugate chirp, which runs both ways from 0, over its length.
static tp_array *filter_for(tp_array *chirp, int64_t length, int sign) {
    table_key key = key_for(chirp, TABLE_FILTER, length, chirp->shape[1], sign);
    tp_array *filter = recall_table(&key);
    if (filter) return filter;
    tp_array *halves[] = {padded(tp_slice(chirp, 0, 0, 2, 1), 1, length - key.n + 1),
                          tp_slice(tp_slice(chirp, 0, 0, 2, 1), 1, -1, 0, -1)};
    filter = tp_divide(transform(tp_concat(2, halves, 1), -1), tp_int(length));
    tp_array *im = tp_select(filter, 0, 1);
    return keep_table(&key,
                      tp_stack(3, (tp_array *[]){tp_select(filter, 0, 0), tp_negative(im), im}, 0));
}

// Bluestein's method: any length, as a convolution of a length that passes can take.
static tp_array *by_convolution(tp_array *x, int sign) {
    int64_t n = x->shape[1], unit = max64(((int64_t)1 << ceil_log2((uint64_t)(2 * n - 1))) / 8, 1);
    int64_t length = ceil_div64(2 * n - 1, unit) * unit;
    tp_array *chirp = roots(x, TABLE_CHIRP, n, 1, sign);
    if (!chirp) return NULL;
    tp_array *spectrum = transform(padded(times(x, chirp), 1, length), -1);
    tp_array *convolved = transform(times(spectrum, filter_for(chirp, length, sign)), 1);
    return times(tp_slice(convolved, 1, 0, n, 1), chirp);
}

static tp_array *transform(tp_array *x, int sign) {
    if (!x || x->shape[1] == 1) return x;
    int64_t n = x->shape[1];
    if (!suits_passes(n)) RETURN_SCOPED(by_convolution(x, sign));
    if (n > LONGEST_NARROW && x->size / (2 * n) < TILE_COLUMNS / 2)
        RETURN_SCOPED(in_halves(x, sign));
    RETURN_SCOPED(in_passes(x, sign));
}

// ---- Real signals ----

// Half of a sum or a difference, which does not overflow.
static tp_array *half_of(tp_array *(*operation)(tp_array *, tp_array *), tp_array *a, tp_array *b) {
    tp_array *half = tp_float(0.5), *whole = operation(a, b);
    return tp_where(tp_isinf(whole), operation(tp_multiply(a, half), tp_multiply(b, half)),
                    tp_multiply(whole, half));
}

// The spectrum of an even number of reals, and that of the same reals as half as many complex
// values, each follow from the other. x has the frequencies from 0 to n / 2.
static tp_array *untangled(tp_array *x, int64_t n, int sign) {
    if (!x) return NULL;
    tp_array *mirror = tp_flip(x, 1, (int[]){1});
    tp_array *sum = sign < 0 ? half_of(tp_add, x, mirror) : tp_add(x, mirror);
    tp_array *difference = sign < 0 ? half_of(tp_subtract, x, mirror) : tp_subtract(x, mirror);
    tp_array *imaginary = positions_along(device_of(x), x->rank, 0, 2, 0);
    return tp_add(
        tp_where(imaginary, difference, sum),
        times(tp_where(imaginary, sum, difference), roots(x, TABLE_HALVES, n / 2 + 1, 1, sign)));
}

// ---- Arrays ----

// As [n, outer, inner], and for complex numbers with their parts before those.
static tp_array *as_columns(tp_array *x, int axis) {
    int64_t shape[] = {product(axis, x->shape), x->shape[axis],
                       product(x->rank - axis - 1, x->shape + axis + 1)};
    tp_array *columns = move_axis(tp_reshape(x, 3, shape), 1, 0);
    return x->paired ? move_axis(as_reals(columns), -1, 0) : columns;
}

// The reverse, as [outer, n, inner] with a new axis for the parts. They are copied one at a time,
// since each is then a plain transposition.
static tp_array *interleaved(tp_array *signal, int axis) {
    tp_array *parts[2];
    for (int i = 0; i < 2; i++) parts[i] = move_axis(tp_select(signal, 0, i), 0, 1);
    return tp_stack(2, parts, axis);
}

// In x's shape, but for one axis.
static tp_array *like(const tp_array *x, int axis, tp_array *y) {
    tp_array whole = view_of(x);
    whole.shape[axis] = -1;
    return tp_reshape(y, x->rank, whole.shape);
}

static tp_array *as_pairs(const tp_array *x, int axis, tp_array *signal) {
    return like(x, axis, as_complex(interleaved(signal, -1)));
}

tp_array *transform_complex(tp_array *x, int axis, int sign) {
    if (!x) return NULL;
    RETURN_SCOPED(as_pairs(x, axis, transform(as_columns(x, axis), sign)));
}

tp_array *transform_from_reals(tp_array *x, int axis) {
    if (!x) return NULL;
    int64_t n = x->shape[axis];
    if (n % 2)
        return tp_slice(transform_complex(tp_astype(x, complex_of_dtype(dtype_of(x))), axis, -1),
                        axis, 0, n / 2 + 1, 1);
    // A plain transposition and a plain copy are sooner done than one copy that also unzips.
    tp_array *columns = as_columns(x, axis);
    if (columns && columns->strides[0] == 1 && is_cpu(device_of(x)))
        columns = evaluated(tp_copy(columns));
    tp_array *pairs = move_axis(regrouped(columns, 0, 1, 2, (int64_t[]){n / 2, 2}), 1, 0);
    tp_array *half = transform(pairs, -1);
    tp_array *wrapped = tp_concat(2, (tp_array *[]){half, tp_slice(half, 1, 0, 1, 1)}, 1);
    return as_pairs(x, axis, evaluated(untangled(wrapped, n, -1)));
}

tp_array *transform_to_reals(tp_array *x, int axis, int64_t n) {
    if (!x) return NULL;
    tp_array *spectrum = evaluated(tp_copy(as_columns(x, axis)));
    if (n % 2 == 0) {
        tp_array *pairs = transform(tp_slice(untangled(spectrum, n, 1), 1, 0, n / 2, 1), 1);
        return like(x, axis, interleaved(pairs, 2));
    }
    // Each frequency but 0 also stands for its mirror image, which adds as much to the real part.
    tp_array *doubled = tp_where(positions_along(device_of(x), 4, 1, n / 2 + 1, 0),
                                 tp_add(spectrum, spectrum), spectrum);
    return like(x, axis,
                tp_copy(move_axis(tp_select(transform(padded(doubled, 1, n), 1), 0, 0), 0, 1)));
}
