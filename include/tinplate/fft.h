// Discrete Fourier transforms of any length, in O(n log n) time. Each tp_NAME is the function of
// that name in the Array API standard's `fft`; the options make it that of several axes. Integers
// become the device's default float, and 16-bit floats become f32. Results are new row-major
// arrays.
#ifndef TINPLATE_FFT_H
#define TINPLATE_FFT_H

#include <tinplate/array.h>

TP_BEGIN_C

// Which direction divides by the number of points.
typedef enum tp_fft_norm {
    TP_FFT_BACKWARD, // the inverse
    TP_FFT_ORTHO,    // both, by its square root
    TP_FFT_FORWARD,
} tp_fft_norm;

// NULL, like a zeroed struct, means the whole of the last axis.
typedef struct tp_fft_options {
    const int *axes;        // NULL for the last `count` axes, or if that is 0, for the last one
    const int64_t *lengths; // to which each is cut, or padded with zeros; NULL or -1 for its own
    int count;
    tp_fft_norm norm;
    uint64_t reserved[4];
} tp_fft_options;

TP_API tp_array *tp_fft(tp_array *x, const tp_fft_options *options);
TP_API tp_array *tp_ifft(tp_array *x, const tp_fft_options *options);

// From n reals to the first n / 2 + 1 complex values, along the last of the axes.
TP_API tp_array *tp_rfft(tp_array *x, const tp_fft_options *options);
TP_API tp_array *tp_ihfft(tp_array *x, const tp_fft_options *options);
// From those m values to n reals. The length is n, and 2 (m - 1) by default.
TP_API tp_array *tp_irfft(tp_array *x, const tp_fft_options *options);
TP_API tp_array *tp_hfft(tp_array *x, const tp_fft_options *options);

// The frequency of each value of tp_fft, and of tp_rfft, for n samples that lie `spacing` apart.
TP_API tp_array *tp_fftfreq(tp_device *device, tp_dtype dtype, int64_t n, double spacing);
TP_API tp_array *tp_rfftfreq(tp_device *device, tp_dtype dtype, int64_t n, double spacing);

// These move frequency 0 to the middle of some axes, and back. NULL means all.
TP_API tp_array *tp_fftshift(tp_array *x, int count, const int *axes);
TP_API tp_array *tp_ifftshift(tp_array *x, int count, const int *axes);

TP_END_C

#endif
