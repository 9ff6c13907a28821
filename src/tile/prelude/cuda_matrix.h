// Background copies, and products on tensor cores.

// Copies 16 bytes to shared memory, or zeros if they are outside their tensor.
#if __CUDA_ARCH__ >= 800
#define DEFINE_COPY(name, caches)                                                                  \
    INLINE void name(u32 to, const void *from, bool inside) {                                      \
        asm volatile("cp.async." caches ".shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), \
                     "r"(inside ? 16 : 0)                                                          \
                     : "memory");                                                                  \
    }
DEFINE_COPY(start_copy, "cg")
DEFINE_COPY(start_copy_through_l1, "ca")
#define END_COPIES() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(latest) asm volatile("cp.async.wait_group " #latest ";" ::: "memory")
#else
INLINE void start_copy(u32 to, const void *from, bool inside) {
    *(uint4 *)__cvta_shared_to_generic(to) = inside ? *(const uint4 *)from : uint4{};
}
#define END_COPIES()
#define AWAIT_COPIES(latest)
#endif

INLINE u32 pair(u16 low, u16 high) { return low | (u32)high << 16; }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// Lets the tensor cores see what this thread has put in shared memory.
#define PUBLISH() asm volatile("fence.proxy.async.shared::cta;" ::: "memory")

#define BEGIN_PRODUCTS() asm volatile("wgmma.fence.sync.aligned;" ::: "memory")
#define END_PRODUCTS() asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory")
#define AWAIT_PRODUCTS(latest) \
    asm volatile("wgmma.wait_group.sync.aligned " #latest ";" ::: "memory")
// Keeps the compiler from moving a register's uses past the instructions above.
#define PIN(x) asm volatile("" : "+f"(x)::"memory")
#define PIN_WORD(x) asm volatile("" : "+r"(x)::"memory")

// A matrix as the tensor cores take it: its place, and its strides and swizzle in `form`.
INLINE u64 describe(u32 address, u64 form) { return form | (address & 0x3ffff) >> 4; }

#else // A warp's products are ordinary instructions, with nothing to wait for.
#define PUBLISH()
#define END_PRODUCTS()
#define AWAIT_PRODUCTS(latest)
#define PIN(x)
#define PIN_WORD(x)

#define FETCH_BLOCK(x, turn, address)                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" turn ".shared.b16 {%0,%1,%2,%3}, [%4];" \
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])                        \
                 : "r"(address)                                                          \
                 : "memory")

#define MMA(depth, T, operands)                                                              \
    "mma.sync.aligned.m16n8k" #depth ".row.col.f32." T "." T ".f32 {%0,%1,%2,%3}, " operands \
    ", {%0,%1,%2,%3};"
#if __CUDA_ARCH__ >= 800
#define MMA_STEP(T) MMA(16, T, "{%4,%5,%6,%7}, {%8,%9}")
#else
#define MMA_STEP(T) MMA(8, T, "{%4,%5}, {%8}") MMA(8, T, "{%6,%7}, {%9}")
#endif
#define MULTIPLY_BLOCK(T, c0, c1, c2, c3, a, b0, b1)      \
    asm volatile(MMA_STEP(T)                              \
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
#endif
