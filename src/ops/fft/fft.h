// Fourier transforms by our own kernels. These functions leave what they make to the caller's
// scope.
//
// A transform along the middle axis of x[outer, n, inner] takes a few *steps*, most often one. A
// step is one pass over memory: it reads some columns, transforms each in shared memory or in a
// cache, and writes them. In Stockham's order, with n = done * length * rest, a column is
//
//     x[o, (j * rest + m) * done + d, i]  for j < length,  and its transform goes to
//     y[o, (m * length + k) * done + d, i],  times the *twiddle* w(k m / (length rest)),
//
// where w(t) is exp(-2 pi i t). The next step's `done` is done * length. Positions past the end of
// x are zeros, and those past the end of y are dropped.
//
// Only forward transforms are written out. To go backwards, a step exchanges the real and imaginary
// parts as it reads and again as it writes, which in effect conjugates all of its tables.
#ifndef TP_OPS_FFT_FFT_H
#define TP_OPS_FFT_FFT_H

#include "ops/ops.h"

typedef enum fft_data {
    FFT_VALUES, // complex
    FFT_REALS,
    FFT_HALF_SPECTRUM, // the frequencies up to n / 2, of n reals
} fft_data;

// ---- steps.c ----

typedef struct fft_axis {
    int64_t n;
    fft_data from, to;
    int sign; // of the exponent: -1 forwards. A half spectrum is made forwards, and read backwards
    double scale;
    bool may_overwrite; // x is row-major, and nothing else needs it
} fft_axis;

// Along one axis of an array that has some elements. The result is row-major.
tp_array *transform_axis(tp_array *x, int axis, fft_axis how);

typedef enum fft_method {
    FFT_DIRECT,
    FFT_HALVED,    // an even number of reals, as half as many complex values
    FFT_CONVOLVED, // Bluestein's: any length, as a convolution with a chirp
} fft_method;

// A step's tables, each of which may be absent.
typedef enum fft_table {
    FFT_ROOTS,  // for the passes within the step
    FFT_BEFORE, // a factor for each position of x. FFT_CONVOLVED has it for each of y too
    FFT_AFTER,  // and for each of y
    FFT_FILTER, // FFT_CONVOLVED: the spectrum by which it multiplies
    FFT_HALVES, // FFT_HALVED: w(k / length)
    FFT_FINE,   // a twiddle is fine[k % size, m] * coarse[k / size, m]
    FFT_COARSE,
    FFT_TABLE_COUNT
} fft_table;

// Unless it is FFT_HALVED, a step that reads a half spectrum only halves its two ends, and makes
// them real. The real part of the transform is then half of the result.
typedef struct fft_step {
    fft_method method;
    fft_data from, to;
    int sign;
    int64_t done, length, rest;
    int64_t points;  // that its passes take: the length, or half of that, or the convolution's
    int64_t nyquist; // the position of a half spectrum's far end, or 0 if n is odd
    double scale;
    tp_array *x, *y, *tables[FFT_TABLE_COUNT];
} fft_step;

// Gives a step its twiddles, if it has any, with so many fine ones.
tp_status add_twiddles(fft_step *step, int64_t size);

// ---- The two ways to take a step: launch.c, and ops/tuned/cpu_fft.c ----

typedef struct fft_engine {
    int largest_prime; // in `points`
    // The most points for a transform of x in one step, and for each step of several. They may
    // depend on the factors of `points`.
    int64_t (*most_alone)(const tp_array *x, int64_t points, fft_method method);
    int64_t (*most_in_turn)(const tp_array *x, int64_t points);
    bool pads_to_power;  // of two, in FFT_CONVOLVED, so that lengths share their kernels
    bool works_in_place; // in a last step, y may be x
    tp_status (*take)(fft_step *step);
} fft_engine;

extern const fft_engine fft_by_tiles, fft_by_vectors;

// ---- tables.c ----

// A table is a complex vector, which has one row after another. Element k of row j is:
typedef enum table_kind {
    TABLE_ROOTS,  // w(k / whole)
    TABLE_POWERS, // w(j k factor / whole)
    TABLE_CHIRP,  // w(k k factor / (2 whole))
    TABLE_FILTER, // the transform of w(-k k / (2 whole)) for |k| < whole, divided by `columns`
} table_kind;

typedef struct table_key {
    table_kind kind;
    int64_t rows, columns, whole, factor;
} table_key;

// On x's device, and in its precision.
tp_array *table_for(const tp_array *x, table_key key);

// w(turns / whole)
void root_of(int64_t turns, int64_t whole, double *re, double *im);

#endif
