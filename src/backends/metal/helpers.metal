// The back end's own kernels.
#include <metal_stdlib>
using namespace metal;

struct stretch {
    ulong to, from, size; // a fill's value is in `from`
};

// On macOS, a blit moves only whole words at whole words' offsets.
kernel void copy_bytes(device uchar *to, device const uchar *from, constant stretch &s,
                       uint first [[thread_position_in_grid]], uint step [[threads_per_grid]]) {
    for (ulong i = first; i < s.size; i += step) to[s.to + i] = from[s.from + i];
}

kernel void fill_bytes(device uchar *to, constant stretch &s,
                       uint first [[thread_position_in_grid]], uint step [[threads_per_grid]]) {
    for (ulong i = first; i < s.size; i += step) to[s.to + i] = uchar(s.from);
}

// These try what tile kernels count on, in one group of 64 threads. Multiplying by `factor`
// overflows 32 bits.
kernel void test_group(device ulong *results, constant ulong &factor,
                       uint i [[thread_index_in_threadgroup]]) {
    threadgroup ulong room[64];
    room[i] = i * factor;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    results[i] = room[63 - i];
}

kernel void test_lanes(device ulong *results, constant ulong &mask,
                       uint i [[thread_index_in_threadgroup]]) {
    results[i] = simd_shuffle_xor(i, ushort(mask));
}
