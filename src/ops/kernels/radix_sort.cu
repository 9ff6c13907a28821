// One pass of a radix sort of each row of unsigned keys of type Key, as in tuned/cpu_sort.c. A group
// takes TILE keys of a row, and has a thread for each digit. Counts are laid out [row][digit][tile].
//
// Neighbouring tiles' runs of a digit are neighbours in memory too. A group takes only one tile so
// that those runs are written at about the same time, and meet in the cache.

constexpr int DIGITS = 256, WARPS = DIGITS / 32, EACH = TILE / DIGITS;
constexpr unsigned ALL_LANES = 0xffffffff;

static unsigned digit_of(Key key, int shift) { return unsigned(key >> shift) % DIGITS; }

static long long own_count() {
    return ((long long)blockIdx.y * DIGITS + threadIdx.x) * gridDim.x + blockIdx.x;
}

// A warp takes a run of the tile. Returns how many keys the tile has; the rest are ones that go last.
static int load_tile(const Key *x, long long n, Key (&keys)[EACH]) {
    long long start = (long long)blockIdx.x * TILE;
    const Key *tile = x + blockIdx.y * n + start;
    int first = threadIdx.x / 32 * 32 * EACH + threadIdx.x % 32, end = min(n - start, 1LL * TILE);
#pragma unroll
    for (int i = 0; i < EACH; i++) keys[i] = first + 32 * i < end ? tile[first + 32 * i] : ~Key(0);
    return end;
}

extern "C" __global__ void __launch_bounds__(DIGITS)
    count_digits(const Key *x, long long n, int shift, long long *counts) {
    // With a column for each lane, equal keys do not contend.
    __shared__ unsigned seen[DIGITS][32];
    Key keys[EACH];
    int end = load_tile(x, n, keys);
    for (int i = threadIdx.x; i < DIGITS * 32; i += DIGITS) seen[i / 32][i % 32] = 0;
    __syncthreads();
#pragma unroll
    for (Key key : keys) atomicAdd(&seen[digit_of(key, shift)][threadIdx.x % 32], 1);
    __syncthreads();
    unsigned total = 0;
    for (int i = 0; i < 32; i++) total += seen[threadIdx.x][(threadIdx.x + i) % 32];
    counts[own_count()] = total - (threadIdx.x == digit_of(~Key(0), shift) ? TILE - end : 0);
}

// The lanes that agree with this one on a bit of `digit`. Written in C, it makes the kernel a
// quarter longer.
static unsigned lanes_agreeing(unsigned digit, unsigned bit) {
    unsigned lanes;
    asm volatile("{ .reg .pred set;"
                 "setp.ne.u32 set, %1, 0;"
                 "vote.sync.ballot.b32 %0, set, -1;"
                 "@!set not.b32 %0, %0; }"
                 : "=r"(lanes)
                 : "r"(digit & bit));
    return lanes;
}

// How many earlier keys of this warp have the same digit. `seen` counts them as it goes.
static unsigned rank_in_warp(unsigned digit, unsigned *seen) {
    unsigned alike = ALL_LANES, lane = threadIdx.x % 32;
#pragma unroll
    for (unsigned bit = 1; bit < DIGITS; bit *= 2) alike &= lanes_agreeing(digit, bit);
    unsigned rank = seen[digit] + __popc(alike & ((1u << lane) - 1));
    __syncwarp();
    if (alike >> lane == 1) seen[digit] = rank + 1;
    __syncwarp();
    return rank;
}

static unsigned sum_of_earlier_threads(unsigned own) {
    __shared__ unsigned totals[WARPS];
    unsigned sum = own;
    for (unsigned step = 1; step < 32; step *= 2) {
        unsigned other = __shfl_up_sync(ALL_LANES, sum, step);
        if (threadIdx.x % 32 >= step) sum += other;
    }
    if (threadIdx.x % 32 == 31) totals[threadIdx.x / 32] = sum;
    __syncthreads();
#pragma unroll
    for (unsigned warp = 0; warp < WARPS; warp++) sum += warp < threadIdx.x / 32 ? totals[warp] : 0;
    return sum - own;
}

// The tile is put in order in shared memory first, so that its keys go out in runs.
extern "C" __global__ void __launch_bounds__(DIGITS, 2)
    deal_digits(const Key *x, long long n, int shift, const long long *counts,
                const long long *ends, Key *y) {
    __shared__ Key ordered[TILE];
    __shared__ unsigned seen[WARPS][DIGITS];
    __shared__ Key *targets[DIGITS]; // where ordered[0] would go, if it had this digit
    unsigned *own = seen[threadIdx.x / 32], ranks[EACH], total = 0;
    Key keys[EACH], *run = y + blockIdx.y * n + ends[own_count()] - counts[own_count()];
    int end = load_tile(x, n, keys);
    for (int i = 0; i < DIGITS; i += 32) own[i + threadIdx.x % 32] = 0;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < EACH; i++) ranks[i] = rank_in_warp(digit_of(keys[i], shift), own);
    __syncthreads();

    for (int warp = 0; warp < WARPS; warp++) total += seen[warp][threadIdx.x];
    unsigned place = sum_of_earlier_threads(total);
    targets[threadIdx.x] = run - place;
    for (int warp = 0; warp < WARPS; warp++) {
        unsigned count = seen[warp][threadIdx.x];
        seen[warp][threadIdx.x] = place;
        place += count;
    }
    __syncthreads();

#pragma unroll
    for (int i = 0; i < EACH; i++) ordered[own[digit_of(keys[i], shift)] + ranks[i]] = keys[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        int at = i * DIGITS + threadIdx.x;
        if (at < end) targets[digit_of(ordered[at], shift)][at] = ordered[at];
    }
}
