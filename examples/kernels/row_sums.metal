// Metal's language runs on CUDA and the CPU too. Launch a group of up to 1,024 threads for each row.
#include <metal_stdlib>
using namespace metal;

constant bool squares [[function_constant(0)]];

kernel void row_sums(device const float *x, device float *sums, constant uint &width,
                     uint row [[threadgroup_position_in_grid]],
                     uint own [[thread_index_in_threadgroup]],
                     uint step [[threads_per_threadgroup]]) {
    threadgroup float parts[32];
    float total = 0;
    for (uint i = own; i < width; i += step) total += x[row * width + i] * (squares ? x[row * width + i] : 1);
    parts[own / 32] = simd_sum(total);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (own < (step + 31) / 32) sums[row] = simd_sum(parts[own]);
}
