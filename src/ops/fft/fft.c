// The transforms' options, and the choice between cuFFT and our own kernels.
#include "ops/fft/fft.h"

#include "ops/tuned/tuned.h"

#include <inttypes.h>
#include <math.h>
#include <tinplate/fft.h>

// The options, once they have been checked. The lengths of real data are its own.
typedef struct request {
    fft_kind kind;
    int sign, count, axes[TP_MAX_RANK];
    int64_t lengths[TP_MAX_RANK];
    double scale;
} request;

static tp_status read_options(request *r, const char *name, const tp_array *x, bool inverse,
                              const tp_fft_options *options) {
    tp_fft_options o = options ? *options : (tp_fft_options){0};
    if (o.norm < TP_FFT_BACKWARD || o.norm > TP_FFT_FORWARD)
        return FAIL(TP_ERROR_VALUE, "%s: %d is no norm", name, o.norm);
    r->count = o.axes || o.count ? o.count : 1;
    if (r->count < (r->kind != FFT_COMPLEX) || r->count > x->rank)
        return FAIL(TP_ERROR_INDEX, "%s: cannot transform %d axes of an array of rank %d", name,
                    r->count, x->rank);
    uint32_t mask;
    TRY(axis_mask(name, x->rank, o.count, o.axes, &mask));
    double points = 1;
    for (int i = 0; i < r->count; i++) {
        r->axes[i] = ((o.axes ? o.axes[i] : i - r->count) + x->rank) % x->rank;
        int64_t own = x->shape[r->axes[i]];
        if (r->kind == FFT_TO_REALS && i == r->count - 1) own = 2 * (own - 1);
        r->lengths[i] = o.lengths && o.lengths[i] != -1 ? o.lengths[i] : own;
        if (r->lengths[i] < 1)
            return FAIL(TP_ERROR_VALUE,
                        "%s: the length on axis %d must be at least 1, not %" PRId64, name,
                        r->axes[i], r->lengths[i]);
        points *= (double)r->lengths[i];
    }
    r->scale = o.norm == TP_FFT_ORTHO                   ? 1 / sqrt(points)
               : inverse == (o.norm == TP_FFT_BACKWARD) ? 1 / points
                                                        : 1;
    return TP_OK;
}

static tp_array *resized(const request *r, tp_array *x) {
    int64_t before[TP_MAX_RANK] = {0}, after[TP_MAX_RANK] = {0}, added = 0;
    for (int i = 0; i < r->count && x; i++) {
        int64_t n =
            r->kind == FFT_TO_REALS && i == r->count - 1 ? r->lengths[i] / 2 + 1 : r->lengths[i];
        added |= after[r->axes[i]] = max64(n - x->shape[r->axes[i]], 0);
        x = tp_slice(x, r->axes[i], 0, n, 1);
    }
    return added ? tp_pad(x, before, after, TP_PAD_CONSTANT, tp_bool(false)) : x;
}

// A copy, for cuFFT to spoil. Real data has no imaginary part at frequency 0, or at n / 2, so what
// stands there is ignored.
static tp_array *with_real_ends(tp_array *x, int axis, int64_t n) {
    x = tp_copy(x);
    tp_array *ends = tp_slice(x, axis, 0, INT64_MAX, n % 2 ? n : n / 2);
    return tp_assign(tp_imag(ends), tp_bool(false)) ? NULL : x;
}

// cuFFT needs a pass of its own to scale, to mend the ends, or to reach any but the last axis. On a
// large array that soon costs more than to compile a kernel.
static bool suits_cufft(const request *r, const tp_array *x) {
    enum { LARGE = 1 << 22 };
    bool is_plain = r->kind != FFT_TO_REALS && r->scale == 1 && x->strides[r->axes[0]] == 1;
    return (r->count > 1 || x->size < LARGE || is_plain) && cufft_takes(device_of(x));
}

static tp_array *scaled(tp_array *x, double scale) {
    if (!x || scale == 1) return x;
    tp_array *reals = tp_multiply(as_reals(x), tp_float(scale));
    return x->paired ? as_complex(reals) : reals;
}

static tp_array *by_own_kernels(tp_array *x, int axis, fft_kind kind, fft_axis how) {
    how.from = x->paired ? FFT_VALUES : FFT_REALS;
    if (kind == FFT_FROM_REALS) how.to = FFT_HALF_SPECTRUM;
    if (kind == FFT_TO_REALS) {
        how.from = FFT_HALF_SPECTRUM;
        how.to = FFT_REALS;
    }
    return transform_axis(x, axis, how);
}

static tp_array *by_cufft(const request *r, tp_array *x, int start, int end, fft_kind kind,
                          int sign, bool *refused) {
    if (kind == FFT_COMPLEX) x = as_dtype(x, complex_of_dtype(x->storage->dtype));
    if (kind == FFT_TO_REALS) x = with_real_ends(x, r->axes[start], r->lengths[start]);
    if (!x) return NULL;
    return cufft_transform(x, end - start, r->axes + start, r->lengths + start, kind, sign,
                           refused);
}

// The axes from `first` to before `end`. cuFFT takes several at a time, and our own kernels one.
static tp_array *along_axes(const request *r, tp_array *x, int first, int end, fft_kind kind,
                            int sign, double scale) {
    for (bool is_own = false; x && end > first; kind = FFT_COMPLEX) {
        int start = (int)max64(first, end - CUFFT_MOST_AXES);
        tp_array *y = NULL;
        bool refused = !suits_cufft(r, x);
        if (!refused) y = by_cufft(r, x, start, end, kind, sign, &refused);
        if (refused) {
            start = end - 1;
            fft_axis how = {.n = r->lengths[start],
                            .sign = sign,
                            .scale = start == first ? scale : 1,
                            .may_overwrite = is_own};
            y = by_own_kernels(x, r->axes[start], kind, how);
            if (start == first) return y;
        }
        is_own = refused;
        x = y;
        end = start;
    }
    return scaled(x, scale);
}

// As with_real_ends, but before the other axes are transformed. What will be real is still the part
// that equals the conjugate of its mirror image.
static tp_array *with_symmetric_ends(const request *r, tp_array *x) {
    int last = r->count - 1;
    int64_t n = r->lengths[last];
    x = tp_copy(x);
    tp_array *ends = tp_slice(x, r->axes[last], 0, INT64_MAX, n % 2 ? n : n / 2);
    if (tp_eval(x) || !ends) return NULL;
    tp_scope scope = tp_scope_open();
    tp_array *halves = scaled(ends, 0.5), *mirror = tp_flip(halves, last, r->axes);
    for (int i = 0; i < last; i++) mirror = tp_roll(mirror, 1, r->axes[i]);
    tp_array *symmetric = scope_return(scope, tp_add(halves, tp_conj(mirror)));
    return tp_eval(symmetric) || tp_assign(ends, symmetric) ? NULL : x;
}

// cuFFT spoils its input, so that is copied. The copy does the scaling too.
static tp_array *to_reals_at_once(const request *r, tp_array *x, bool *refused) {
    x = scaled(x, r->scale);
    x = r->count > 1 ? with_symmetric_ends(r, x) : with_real_ends(x, r->axes[0], r->lengths[0]);
    return x ? cufft_transform(x, r->count, r->axes, r->lengths, FFT_TO_REALS, 1, refused) : NULL;
}

static tp_array *to_reals(const request *r, tp_array *x) {
    if (x && r->count <= CUFFT_MOST_AXES && suits_cufft(r, x)) {
        bool refused = false;
        tp_scope scope = tp_scope_open();
        tp_array *y = scope_return(scope, to_reals_at_once(r, x, &refused));
        if (!refused) return y;
    }
    int last = r->count - 1;
    x = along_axes(r, x, 0, last, FFT_COMPLEX, 1, 1);
    return along_axes(r, x, last, r->count, FFT_TO_REALS, 1, r->scale);
}

static tp_array *transformed(const request *r, tp_array *x);

// ---- The rule. Its request counts the axes from the end. ----

static tp_status run_transform(const operation *op) {
    request r = *(const request *)op->options;
    for (int i = 0; i < r.count; i++) r.axes[i] += op->inputs[0]->rank;
    return made(*op->outputs = transformed(&r, *op->inputs));
}

// A spectrum of reals with a factor on each frequency that also stands for its mirror image.
static tp_array *with_mirrored_times(const request *r, tp_array *x, double factor) {
    if (!x) return NULL;
    int axis = r->axes[r->count - 1];
    tp_array *at = positions_along(device_of(x), x->rank, axis, x->shape[axis], 0);
    tp_array *is_mirrored =
        tp_logical_and(at, tp_not_equal(tp_add(at, at), tp_int(r->lengths[r->count - 1])));
    tp_array *one = tp_ones(device_of(x), real_of_dtype(dtype_of(x)), 0, NULL);
    return tp_multiply(x, tp_where(is_mirrored, tp_float(factor), one));
}

// The adjoint of a transform is the one that goes the other way.
static tp_status transform_back(const operation *op, tp_array *const *g, UNUSED uint32_t wanted,
                                tp_array **results) {
    request r = *(const request *)op->options;
    for (int i = 0; i < r.count; i++) r.axes[i] += op->inputs[0]->rank;
    r.sign = -r.sign;
    if (r.kind == FFT_COMPLEX) return made(*results = transformed(&r, *g));
    if (r.kind == FFT_FROM_REALS) {
        r.kind = FFT_TO_REALS;
        return made(*results = transformed(&r, with_mirrored_times(&r, *g, 0.5)));
    }
    r.kind = FFT_FROM_REALS;
    return made(*results = with_mirrored_times(&r, transformed(&r, *g), 2));
}

static const rule transforming = {"fft", run_transform, transform_back, .takes_batch = true};

// ---- Transforms ----

// Going from reals is always forwards, and to them backwards; conjugates give the other directions.
static tp_array *transformed(const request *r, tp_array *x) {
    if (!x) return NULL;
    if (is_taped(x)) {
        request from_end = *r;
        for (int i = 0; i < r->count; i++) from_end.axes[i] -= x->rank;
        return BY_RULE(transforming, from_end, x);
    }
    if (r->kind == FFT_TO_REALS) return to_reals(r, r->sign < 0 ? conjugate(x) : x);
    bool is_complex = r->kind == FFT_COMPLEX;
    x = along_axes(r, x, 0, r->count, r->kind, is_complex ? r->sign : -1, r->scale);
    return !is_complex && r->sign > 0 ? conjugate(x) : x;
}

static tp_array *fourier(const char *name, fft_kind kind, int sign, tp_array *x,
                         const tp_fft_options *options) {
    request r = {.kind = kind, .sign = sign};
    if (!x || read_options(&r, name, x, sign > 0, options)) return failure_null();
    if (x->paired && kind == FFT_FROM_REALS)
        return FAIL_NULL(TP_ERROR_TYPE, "%s does not take complex numbers", name);
    tp_dtype real = real_of_dtype(floating_on(device_of(x), dtype_of(x))),
             paired = complex_of_dtype(real);
    if (!r.count) return tp_astype(x, paired);
    bool stays_real = !x->paired && kind != FFT_TO_REALS && (kind != FFT_COMPLEX || !is_taped(x));
    x = resized(&r, as_dtype(x, stays_real ? real : paired));
    if (!x) return NULL;
    if (!x->size) {
        int last = r.count - 1;
        tp_array y = view_of(x);
        y.shape[r.axes[last]] = kind == FFT_FROM_REALS ? r.lengths[last] / 2 + 1 : r.lengths[last];
        return tp_zeros(device_of(x), kind == FFT_TO_REALS ? real : paired, y.rank, y.shape);
    }
    return transformed(&r, x);
}

#define DEFINE_TRANSFORM(name, kind, sign)                                           \
    tp_array *tp_##name(tp_array *x, const tp_fft_options *options) {                \
        RETURN_SCOPED(tp_ascontiguousarray(fourier(#name, kind, sign, x, options))); \
    }
DEFINE_TRANSFORM(fft, FFT_COMPLEX, -1)
DEFINE_TRANSFORM(ifft, FFT_COMPLEX, 1)
DEFINE_TRANSFORM(rfft, FFT_FROM_REALS, -1)
DEFINE_TRANSFORM(ihfft, FFT_FROM_REALS, 1)
DEFINE_TRANSFORM(irfft, FFT_TO_REALS, 1)
DEFINE_TRANSFORM(hfft, FFT_TO_REALS, -1)
