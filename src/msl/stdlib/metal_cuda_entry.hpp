// The entry on CUDA, which has only whole groups. In a partial one the threads are numbered afresh,
// so that simdgroups are as Metal's, and those left over end at once.

template <class Signature> __global__ void tinplate_signature() {}
template __global__ void tinplate_signature<tp_msl::tp_codes>();

extern __shared__ __attribute__((aligned(16))) char tinplate_locals[];

// Before Volta, a thread that takes a parameter's address gets its own copy.
#if __CUDA_ARCH__ >= 700
#define TP_IN_PLACE __grid_constant__
#else
#define TP_IN_PLACE
#endif

extern "C" __global__ void msl_main(TP_POINTERS const TP_IN_PLACE tp_msl::tp_launch block) {
    namespace tp = tp_msl::tp;
    const tp_msl::msl_launch &launch = block.launch;
    tp::place at = {{blockIdx.x, blockIdx.y, blockIdx.z},
                    tp::three(launch.group),
                    {threadIdx.x, threadIdx.y, threadIdx.z},
                    threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)};
    if (launch.is_unusual) {
        if (launch.is_folded) at.group = tp::position_of(blockIdx.x, tp::three(launch.groups));
        at.size = tp::size_of_group(launch, at.group);
        if (at.size.x != blockDim.x || at.size.y != blockDim.y || at.size.z != blockDim.z) {
            if (at.index >= tp::product(at.size)) return;
            at.in_group = tp::position_of(at.index, at.size);
        }
    }
    char *const buffers[] = {TP_ADDRESSES nullptr};
    tp_msl::tp_call({launch, buffers, tinplate_locals, at});
}
