// A native kernel: it runs on CUDA devices alone, and must keep within its arrays itself.
__global__ void scale(const float *x, float *y, float factor, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = factor * x[i];
}
