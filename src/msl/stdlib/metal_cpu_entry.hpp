// The entry on the CPU, which runs the groups [first, last). Its scratch memory holds the
// threadgroup memory, and then a fiber and a stack for each thread.

#pragma GCC visibility pop

template <class Signature> void tinplate_signature() {}
template void tinplate_signature<tp_msl::tp_codes>();

namespace tp_msl::tp {

struct cpu_call {
    char *const *buffers;
    const void *block;
};

#if TP_NEEDS_FIBERS
static __thread const context *group_context;

static void run_thread() {
    context c = *group_context;
    c.at.index = worker.current->index;
    c.at.in_group = position_of(c.at.index, c.at.size);
    tp_call(c);
    park(fiber::DONE);
}

static void run_group(const context &c) {
    uint count = product(c.at.size);
    fiber *fibers = (fiber *)(c.locals + TP_LOCAL_BYTES);
    char *stacks = (char *)(fibers + 1024);
    static_assert(sizeof(fiber) % 16 == 0 && sizeof(fiber) <= 512,
                  "the stacks must be aligned, and fit");
    group_context = &c;
    for (uint i = 0; i < count; i++)
        start_fiber(fibers[i], i, stacks + (i + 1ul) * TP_STACK_BYTES, run_thread);
    for (bool waiting = true; waiting;) {
        waiting = false;
        for (uint first = 0; first < count; first += 32)
            waiting |= run_lanes(fibers + first, smaller(count - first, 32u));
    }
}
#else
static TP_INLINE void run_group(context c) {
    const uint3 size = c.at.size;
    for (uint z = 0; z < size.z; z++)
        for (uint y = 0; y < size.y; y++)
            for (uint x = 0; x < size.x; x++) {
                c.at.in_group = {x, y, z};
                c.at.index = x + size.x * (y + size.y * z);
                tp_call(c);
            }
}
#endif

extern "C" __attribute__((visibility("default"))) void msl_main(const cpu_call *call, long first,
                                                                long last, char *scratch) {
    tp_launch block; // aligned, and known not to change
    char *buffers[TP_SLOTS + 1];
    __builtin_memcpy(&block, call->block, sizeof block);
    __builtin_memcpy(buffers, call->buffers, TP_SLOTS * sizeof *buffers);
    for (long i = first; i < last; i++) {
        uint3 group = position_of((ulong)i, three(block.launch.groups));
        run_group({block.launch, buffers, scratch, {group, size_of_group(block.launch, group)}});
    }
}

} // namespace tp_msl::tp
