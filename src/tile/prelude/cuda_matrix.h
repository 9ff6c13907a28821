// Hopper's background copies and products.

// Copies 16 bytes to shared memory, or zeros if they are outside their tensor.
INLINE void start_copy(u32 to, const void *from, bool inside) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(inside ? 16 : 0)
                 : "memory");
}

#define END_COPIES() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(latest) asm volatile("cp.async.wait_group " #latest ";" ::: "memory")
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
INLINE u32 pair(u16 low, u16 high) { return low | (u32)high << 16; }
