// Adds to counts how often each bin's number is in x, and passes over other values. A group counts
// in its shared memory first. That holds up to 32 copies of the bins, so equal values seldom contend.

constexpr int EACH = 8;

extern "C" __global__ void __launch_bounds__(THREADS)
    count_bins(const Index *x, long long n, int bins, int *counts) {
    __shared__ int seen[SLOTS];
    int copies = 1;
    while (copies < 32 && 2 * copies * bins <= SLOTS) copies *= 2;
    for (int i = threadIdx.x; i < copies * bins; i += THREADS) seen[i] = 0;
    __syncthreads();
    int *own = seen + threadIdx.x % copies;
    long long step = (long long)gridDim.x * THREADS * EACH;
    for (long long at = blockIdx.x * THREADS * EACH + threadIdx.x; at < n; at += step) {
        Index found[EACH];
#pragma unroll
        for (int i = 0; i < EACH; i++) found[i] = at + i * THREADS < n ? x[at + i * THREADS] : 0;
#pragma unroll
        for (int i = 0; i < EACH; i++)
            if (at + i * THREADS < n && (unsigned long long)found[i] < bins)
                atomicAdd(own + int(found[i]) * copies, 1);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < bins; bin += THREADS) {
        int total = 0;
        for (int i = 0; i < copies; i++) total += seen[bin * copies + ((bin + i) & (copies - 1))];
        if (total) atomicAdd(&counts[bin], total);
    }
}
