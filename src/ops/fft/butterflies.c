// Transforms of a few values, as straight-line text.
#include "ops/fft/kernel.h"

fft_value let_complex(fft_writer *w, const char *expression) {
    arena *a = w->out->arena;
    int number = w->names++;
    fft_value v = {format(a, "re%d", number), format(a, "im%d", number),
                   format(a, "re%d, im%d", number, number)};
    text_line(w->out, "let %s = %s;", v.both, expression);
    return v;
}

static const char *literal(const fft_writer *w, double value) {
    text digits = {.arena = w->out->arena};
    text_add_double(&digits, value, 17);
    return digits.chars;
}

static fft_value plus(fft_writer *w, fft_value a, fft_value b) {
    return LET(w, "plus(%s, %s)", a.both, b.both);
}

static fft_value minus(fft_writer *w, fft_value a, fft_value b) {
    return LET(w, "minus(%s, %s)", a.both, b.both);
}

// v w(turns / whole)
static fft_value turned(fft_writer *w, fft_value v, int turns, int whole) {
    if (!turns) return v;
    if (4 * turns == whole) return LET(w, "times_minus_i(%s)", v.both);
    double re, im;
    root_of(turns, whole, &re, &im);
    return LET(w, "times(%s, %s, %s)", v.both, literal(w, re), literal(w, im));
}

// Frequencies k and n - k share their terms: cosines of the sums of opposite values, and sines of
// their differences.
static void write_odd_prime(fft_writer *w, fft_value *v, int n) {
    fft_value first = v[0], sums[MOST_HELD], differences[MOST_HELD];
    for (int j = 1; 2 * j < n; j++) {
        sums[j] = plus(w, v[j], v[n - j]);
        differences[j] = minus(w, v[j], v[n - j]);
        v[0] = plus(w, v[0], sums[j]);
    }
    for (int k = 1; 2 * k < n; k++) {
        fft_value even = first, odd = {0};
        for (int j = 1; 2 * j < n; j++) {
            double re, im;
            root_of((int64_t)j * k, n, &re, &im);
            const char *term = differences[j].both, *sine = literal(w, -im);
            even = LET(w, "plus_scaled(%s, %s, %s)", even.both, sums[j].both, literal(w, re));
            if (j > 1)
                odd = LET(w, "plus_scaled(%s, %s, %s)", odd.both, term, sine);
            else if (n == 3) // the error of a rounded sine would grow with each pass
                odd = LET(w, "plus_scaled(%s, %s, %s)", term, term, literal(w, -im - 1));
            else
                odd = LET(w, "scaled(%s, %s)", term, sine);
        }
        odd = turned(w, odd, 1, 4);
        v[k] = plus(w, even, odd);
        v[n - k] = minus(w, even, odd);
    }
}

// The values are a matrix, whose columns are transformed and then its rows. If the two sides have
// no common factor, Good and Thomas's order needs no twiddles between.
static void write_product(fft_writer *w, fft_value *v, int rows, int columns) {
    int n = rows * columns;
    bool are_coprime = rows % columns && columns % rows;
    fft_value matrix[MOST_HELD][MOST_HELD], column[MOST_HELD];
    for (int c = 0; c < columns; c++) {
        for (int r = 0; r < rows; r++)
            column[r] = v[(r * columns + (are_coprime ? c * rows : c)) % n];
        write_butterfly(w, column, rows);
        for (int r = 0; r < rows; r++)
            matrix[r][c] = turned(w, column[r], are_coprime ? 0 : r * c, n);
    }
    for (int r = 0; r < rows; r++) write_butterfly(w, matrix[r], columns);
    for (int k = 0; k < n; k++) v[k] = matrix[k % rows][are_coprime ? k % columns : k / rows];
}

void write_butterfly(fft_writer *w, fft_value *v, int n) {
    int rows = 1;
    for (int factor = 2; factor * factor <= n; factor++)
        if (n % factor == 0) rows = factor;
    if (rows > 1) {
        write_product(w, v, rows, n / rows);
    } else if (n == 2) {
        fft_value first = v[0];
        v[0] = plus(w, first, v[1]);
        v[1] = minus(w, first, v[1]);
    } else {
        write_odd_prime(w, v, n);
    }
}
