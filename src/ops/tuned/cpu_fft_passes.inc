// For cpu_fft_strips.inc: the transform of a strip, within its buffer.
//
// A pass of radix r takes each block as r rows. It transforms each column of those, and multiplies
// by twiddles. Each row is then a block of the next pass.

INLINE pair OWN(plus)(pair a, pair b) { return (pair){a.re + b.re, a.im + b.im}; }
INLINE pair OWN(minus)(pair a, pair b) { return (pair){a.re - b.re, a.im - b.im}; }
INLINE pair OWN(scaled)(pair a, T factor) { return (pair){a.re * factor, a.im * factor}; }
INLINE pair OWN(swapped)(pair a) { return (pair){a.im, a.re}; }
INLINE pair OWN(times_minus_i)(pair a) { return (pair){a.im, -a.re}; }

INLINE pair OWN(times)(pair a, pair b) {
    return (pair){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// One complex number, in every lane.
INLINE pair OWN(spread)(const T *parts) {
    return (pair){parts[0] - (vector){0}, parts[1] - (vector){0}};
}

// ---- Butterflies ----

INLINE void OWN(butterfly_of_2)(pair *a, pair *b) {
    pair first = *a;
    *a = OWN(plus)(first, *b);
    *b = OWN(minus)(first, *b);
}

INLINE void OWN(butterfly_of_4)(pair *v) {
    OWN(butterfly_of_2)(v, v + 2);
    OWN(butterfly_of_2)(v + 1, v + 3);
    pair even = v[2], odd = OWN(times_minus_i)(v[3]);
    v[2] = v[1];
    OWN(butterfly_of_2)(v, v + 2);
    v[1] = OWN(plus)(even, odd);
    v[3] = OWN(minus)(even, odd);
}

INLINE pair OWN(eighth_turn)(pair a) {
    return OWN(scaled)((pair){a.re + a.im, a.im - a.re}, (T)0.70710678118654752440);
}

INLINE void OWN(butterfly_of_8)(pair *v) {
    pair evens[] = {v[0], v[2], v[4], v[6]}, odds[] = {v[1], v[3], v[5], v[7]};
    OWN(butterfly_of_4)(evens);
    OWN(butterfly_of_4)(odds);
    odds[1] = OWN(eighth_turn)(odds[1]);
    odds[2] = OWN(times_minus_i)(odds[2]);
    odds[3] = OWN(times_minus_i)(OWN(eighth_turn)(odds[3]));
    UNROLLED for (int k = 0; k < 4; k++) {
        v[k] = OWN(plus)(evens[k], odds[k]);
        v[k + 4] = OWN(minus)(evens[k], odds[k]);
    }
}

// As write_odd_prime in ops/fft/butterflies.c. roots[j * stride] is the real part of w(j / n).
INLINE void OWN(butterfly_of_odd)(pair *v, int n, const T *roots, int64_t stride) {
    pair first = v[0], sums[MOST_RADIX / 2 + 1], differences[MOST_RADIX / 2 + 1];
    for (int j = 1; j <= n / 2; j++) {
        sums[j] = OWN(plus)(v[j], v[n - j]);
        differences[j] = OWN(minus)(v[j], v[n - j]);
        v[0] = OWN(plus)(v[0], sums[j]);
    }
    for (int k = 1; k <= n / 2; k++) {
        const T *root = roots + k * stride;
        pair even = OWN(plus)(first, OWN(scaled)(sums[1], root[0]));
        pair odd = OWN(scaled)(differences[1], root[1]);
        if (n == 3) odd = OWN(minus)(OWN(scaled)(differences[1], (T)SINE_DEFICIT), differences[1]);
        for (int j = 2, turns = k; j <= n / 2; j++) {
            turns += turns + k < n ? k : k - n;
            root = roots + turns * stride;
            even = OWN(plus)(even, OWN(scaled)(sums[j], root[0]));
            odd = OWN(plus)(odd, OWN(scaled)(differences[j], root[1]));
        }
        v[k] = OWN(minus)(even, OWN(times_minus_i)(odd));
        v[n - k] = OWN(plus)(even, OWN(times_minus_i)(odd));
    }
}

// ---- Passes ----

// Over `count` values, in blocks of radix * rest. The roots are those of all the points.
INLINE void OWN(pass_of)(int radix, pair *values, int64_t count, int64_t rest, const T *roots,
                         int64_t points) {
    int64_t stride = 2 * points / (radix * rest);
    for (pair *block = values; block < values + count; block += radix * rest) {
        for (int64_t m = 0; m < rest; m++) {
            pair v[MOST_RADIX];
            for (int j = 0; j < radix; j++) v[j] = block[j * rest + m];
            switch (radix) {
            case 2: OWN(butterfly_of_2)(v, v + 1); break;
            case 4: OWN(butterfly_of_4)(v); break;
            case 8: OWN(butterfly_of_8)(v); break;
            default: OWN(butterfly_of_odd)(v, radix, roots, stride * rest);
            }
            if (m)
                for (int k = 1; k < radix; k++)
                    v[k] = OWN(times)(v[k], OWN(spread)(roots + k * m * stride));
            for (int k = 0; k < radix; k++) block[k * rest + m] = v[k];
        }
    }
}

// The compiler unrolls the radices that it is given as constants.
FUNCTION void OWN(pass)(const fft_run *run, int radix, pair *values, int64_t count, int64_t rest) {
    const T *roots = run->at[BOUND_TABLES + FFT_ROOTS];
    int64_t points = run->job->step.points;
    switch (radix) {
    case 2: OWN(pass_of)(2, values, count, rest, roots, points); break;
    case 3: OWN(pass_of)(3, values, count, rest, roots, points); break;
    case 4: OWN(pass_of)(4, values, count, rest, roots, points); break;
    case 5: OWN(pass_of)(5, values, count, rest, roots, points); break;
    case 7: OWN(pass_of)(7, values, count, rest, roots, points); break;
    case 8: OWN(pass_of)(8, values, count, rest, roots, points); break;
    default: OWN(pass_of)(radix | 1, values, count, rest, roots, points);
    }
}

FUNCTION void OWN(transform_block)(const fft_run *run, const uint8_t *radix, pair *values,
                                   int64_t count) {
    if (count * (int64_t)sizeof *values > NEAR_BYTES) {
        int64_t rest = count / *radix;
        OWN(pass)(run, *radix, values, count, rest);
        for (int k = 0; k < *radix; k++)
            OWN(transform_block)(run, radix + 1, values + k * rest, rest);
        return;
    }
    for (int64_t rest = count; *radix; radix++) {
        rest /= *radix;
        OWN(pass)(run, *radix, values, count, rest);
    }
}

FUNCTION void OWN(transform)(const fft_run *run, pair *values) {
    OWN(transform_block)(run, run->job->radices, values, run->job->step.points);
}
