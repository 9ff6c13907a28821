// Hopper's copy engine, and the signals in shared memory that say when it has finished.

struct ALIGNED(64) tensor_map {
    u64 opaque[16];
};

// A phase ends when the signal has been given `count` times, and the bytes expected have come.
INLINE void make_signal(u32 signal, int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(signal), "r"(count) : "memory");
}

INLINE void give_signal(u32 signal) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(signal) : "memory");
}

// This gives it too.
INLINE void expect_bytes(u32 signal, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(signal), "r"(bytes)
                 : "memory");
}

// For the end of a phase, which is known by the lowest bit of its number.
INLINE void await_signal(u32 signal, u32 phase) {
    asm volatile("{ .reg .pred ended;\n"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
                 "@!ended bra again; }" ::"r"(signal),
                 "r"(phase)
                 : "memory");
}

// No axis of a mapped tensor is longer than 2^30.
INLINE int box_start(i64 start) { return (int)max(min(start, (i64)1 << 30), -((i64)1 << 30)); }

#define START_BOX(rank, corner)                                                \
    asm volatile("cp.async.bulk.tensor." #rank                                 \
                 "d.shared::cluster.global.mbarrier::complete_tx::bytes"       \
                 " [%0], [%1, {" corner "}], [%2];" ::"r"(to),                 \
                 "l"(map), "r"(signal), "r"(a), "r"(b), "r"(c), "r"(d), "r"(e) \
                 : "memory")

template <int rank>
INLINE void start_box(u32 to, const tensor_map *map, u32 signal, int a, int b, int c = 0, int d = 0,
                      int e = 0) {
    if (rank == 2) START_BOX(2, "%3, %4");
    if (rank == 3) START_BOX(3, "%3, %4, %5");
    if (rank == 4) START_BOX(4, "%3, %4, %5, %6");
    if (rank == 5) START_BOX(5, "%3, %4, %5, %6, %7");
}
