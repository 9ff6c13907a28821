// What the library needs of the CPU. A kernel whose threads wait for each other runs them as
// fibers.
//
// Lanes that reach a simd function stop there. The ones that are earliest in the program then go on
// together, which is how a GPU's lanes part and meet again. A lane's place is its path: a position
// in each function that it is in, and a trip of each loop. The translator marks both.

// Or else the loader gives kernels of one name the same threadgroup variables.
#pragma GCC visibility push(hidden)

#define TP_INLINE inline __attribute__((always_inline))
#define TP_SHARED static __thread
#define TP_UNROLL
#define TP_LIBM(name) __builtin_##name##f
#define TP_AT(position) tp::reach(position);
#define TP_BEFORE_WRITE(...) tp::after_meeting(__VA_ARGS__)
#define TP_IN_STEP(position) tp::in_step tp_in_step{position};
#define TP_POLL tp::poll();
#define TP_REJOIN
#define TP_STAGED(...) tp::stage(__VA_ARGS__).get()
#define TP_NEST tp::nest tp_nest;
#define TP_PART(position, ...) tp::rejoin((tp::part(position), (__VA_ARGS__)))
#define TP_THEN(position)             \
    if (tp::reach(position), false) { \
    } else
#define TP_TRIP                    \
    if (tp::trip tp_trip; false) { \
    } else

// A kernel is one function, so that its use of the stack can be measured. GCC has `flatten`.
#ifdef __clang__
#define TP_BEGIN_SOURCE \
    _Pragma("clang attribute push(__attribute__((always_inline)), apply_to = function)")
#define TP_END_SOURCE _Pragma("clang attribute pop")
#else
#define TP_BEGIN_SOURCE
#define TP_END_SOURCE
#endif

// Apple's GPUs and arm64 load a vector from any element's address. Each of x86's aligned moves has
// a twin that does so too, and is as fast.
#if defined(__x86_64__) && !defined(__clang__)
#define TP_UNALIGNED(move, twin) asm(".macro " move " all:vararg\n" twin " \\all\n.endm");
TP_UNALIGNED("vmovaps", "vmovups")
TP_UNALIGNED("vmovapd", "vmovupd")
TP_UNALIGNED("vmovdqa", "vmovdqu")
TP_UNALIGNED("vmovdqa32", "vmovdqu32")
TP_UNALIGNED("vmovdqa64", "vmovdqu64")
#endif

// The compiler gives a list in braces as this. No header is included, so that none need be there.
namespace std {
template <class T> class initializer_list {
    const T *first;
    decltype(sizeof 0) count;
    constexpr initializer_list(const T *all, decltype(sizeof 0) size) : first(all), count(size) {}

  public:
    constexpr const T *begin() const { return first; }
    constexpr const T *end() const { return first + count; }
    constexpr auto size() const { return count; }
};
} // namespace std

namespace tp_msl {
namespace tp {

#if defined(__F16C__) && (__GNUC__ >= 12 || __clang_major__ >= 15) || defined(__aarch64__)
#ifdef __aarch64__
typedef __fp16 machine_half;
#else
typedef _Float16 machine_half;
#endif
TP_INLINE float widen_half(unsigned short bits) { return __builtin_bit_cast(machine_half, bits); }
TP_INLINE unsigned short round_half(float x) {
    return __builtin_bit_cast(unsigned short, (machine_half)x);
}
#define TP_CONVERTS_HALF
#endif

TP_INLINE int leading_zeros(unsigned long x) { return x ? __builtin_clzl(x) : 64; }
TP_INLINE int count_ones(unsigned long x) { return __builtin_popcountl(x); }
TP_INLINE float inverse_root(float x) { return 1 / __builtin_sqrtf(x); }

// ---- Fibers ----

enum { DEEPEST_PATH = 32, OFFER_BYTES = 64 };

struct alignas(16) fiber {
    void *stack;
    enum { READY, AT_LANES, POLLING, AT_GROUP, DONE } state;
    unsigned index, depth, polls;
    const void *offer; // while it is at a simd function
    unsigned offer_size;
    unsigned long path[DEEPEST_PATH]; // each a position, above a count of trips
};

static __thread struct worker {
    fiber *current;
    void *own_stack;
    unsigned mask; // of the lanes that have just met, and what they offered
    char offers[32][OFFER_BYTES];
} worker;

// Saves where to come back to in *from, and goes on at `to`. Every register counts as spoilt.
TP_INLINE void switch_stack(void **from, void *to) {
#if defined(__x86_64__)
    asm volatile("sub $128, %%rsp; push %%rbp; lea 1f(%%rip), %%rax; push %%rax; mov %%rsp, (%0);"
                 "mov %1, %%rsp; pop %%rax; jmp *%%rax; 1: pop %%rbp; add $128, %%rsp"
                 : "+D"(from), "+S"(to)
                 :
                 : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
                   "memory", "cc");
#elif defined(__aarch64__)
    register void **saved asm("x0") = from;
    register void *next asm("x1") = to;
    // To Darwin's assembler, a semicolon starts a comment.
    asm volatile("adr x2, 1f\n stp x2, x29, [sp, -16]!\n mov x2, sp\n str x2, [x0]\n"
                 "mov sp, x1\n ldp x2, x29, [sp], 16\n br x2\n 1:"
                 : "+r"(saved), "+r"(next)
                 :
                 : "x2", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28",
                   "x30", "d8", "d9", "d10", "d11", "d12", "d13", "d14", "d15", "memory", "cc");
#else
#error "MSL runs only on x86-64 and arm64 CPUs"
#endif
}

// A true call, so that the caller saves the registers that the switch does not name.
#ifdef __clang__
__attribute__((noinline))
#else
__attribute__((noipa))
#endif
static void
switch_to(void **from, void *to) {
    switch_stack(from, to);
}

inline void park(decltype(fiber::state) state) {
    fiber *f = worker.current;
    f->state = state;
    switch_to(&f->stack, worker.own_stack);
}

TP_INLINE unsigned long &step() {
    fiber *f = worker.current;
    return f->path[f->depth < DEEPEST_PATH ? f->depth : DEEPEST_PATH - 1];
}

TP_INLINE void reach(unsigned position) { step() = (unsigned long)position << 32; }

TP_INLINE void part(unsigned position) { worker.current->depth++, reach(position); }
template <class T> TP_INLINE T rejoin(T value) { return worker.current->depth--, value; }

struct nest {
    TP_INLINE nest() { worker.current->depth++, step() = 0; }
    TP_INLINE ~nest() { worker.current->depth--; }
};

struct trip {
    TP_INLINE trip() { step()++, worker.current->depth++, step() = 0; }
    TP_INLINE ~trip() { worker.current->depth--; }
};

// Below 0 if a is earlier. One that is still inside a call or a trip is earlier than one just out.
inline long compare_paths(const fiber &a, const fiber &b) {
    for (unsigned i = 0; i <= a.depth && i <= b.depth && i < DEEPEST_PATH; i++)
        if (a.path[i] != b.path[i]) return a.path[i] < b.path[i] ? -1 : 1;
    return (long)b.depth - a.depth;
}

inline unsigned earliest_lanes(const fiber *lanes, unsigned count) {
    unsigned mask = 0;
    for (unsigned i = 0; i < count; i++) {
        if (lanes[i].state != fiber::AT_LANES && lanes[i].state != fiber::POLLING) continue;
        long order = mask ? compare_paths(lanes[i], lanes[__builtin_ctz(mask)]) : -1;
        if (order <= 0) mask = (order ? 0 : mask) | 1u << i;
    }
    return mask;
}

// Runs one simdgroup until each of its lanes is at a barrier or done; or until its earliest lanes
// are waiting for another thread, and then says so.
inline bool run_lanes(fiber *lanes, unsigned count) {
    struct worker &w = worker;
    unsigned ready = 0;
    for (unsigned i = 0; i < count; i++) ready |= (unsigned)(lanes[i].state == fiber::READY) << i;
    while (ready) {
        for (; ready; ready &= ready - 1) {
            w.current = &lanes[__builtin_ctz(ready)];
            switch_to(&w.own_stack, w.current->stack);
        }
        ready = w.mask = earliest_lanes(lanes, count);
        bool polls = false;
        for (unsigned left = ready; left; left &= left - 1) {
            fiber &f = lanes[__builtin_ctz(left)];
            polls |= f.state == fiber::POLLING;
            if (f.state == fiber::AT_LANES && f.offer_size)
                __builtin_memcpy(w.offers[f.index % 32], f.offer, f.offer_size);
            f.state = fiber::READY;
        }
        if (polls) return true;
    }
    return false;
}

// Says whether any thread was at the barrier.
inline bool open_barrier(fiber *threads, unsigned count) {
    bool was_closed = false;
    for (unsigned i = 0; i < count; i++) {
        if (threads[i].state != fiber::AT_GROUP) continue;
        threads[i].state = fiber::READY;
        was_closed = true;
    }
    return was_closed;
}

inline void start_fiber(fiber &f, unsigned index, char *stack_top, void (*body)()) {
    void **frame = (void **)stack_top - 2;
    frame[0] = (void *)body;
    frame[1] = nullptr;
    f.stack = frame;
    f.state = fiber::READY;
    f.index = index;
    f.polls = 0;
    f.path[f.depth = 0] = 0;
}

// ---- Threads ----

TP_INLINE unsigned own_lane() { return worker.current->index % 32; }
TP_INLINE void wait_for_group() { park(fiber::AT_GROUP); }
TP_INLINE void fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

inline void meet(const void *offer, unsigned size) {
    worker.current->offer = offer;
    worker.current->offer_size = size;
    park(fiber::AT_LANES);
}

TP_INLINE void wait_for_lanes() { meet(nullptr, 0); }

// Every lane has read what it needs before any of them writes.
template <class T> TP_INLINE T after_meeting(T value) { return wait_for_lanes(), value; }

template <class T, class Place> struct staged {
    Place &place;
    T copy;
    TP_INLINE T &get() { return copy; }
    TP_INLINE ~staged() { wait_for_lanes(), place = copy; }
};
template <class T> TP_INLINE staged<T, T> stage(T &place) { return {place, place}; }
template <class T> TP_INLINE staged<T, volatile T> stage(volatile T &place) {
    return {place, place};
}

// The lanes that enter a block also leave it together, by whichever way.
struct in_step {
    unsigned end;
    TP_INLINE ~in_step() { reach(end), wait_for_lanes(); }
};

// Most loops that could be waiting end within a few trips.
TP_INLINE void poll() {
    if (++worker.current->polls % 64 == 0) park(fiber::POLLING);
}

// A value in each active lane. It lasts until the next simd function.
template <class T> struct lanes {
    static_assert(sizeof(T) <= OFFER_BYTES, "this type is too large for a simd function");
    static constexpr bool are_cheap = false;
    T own;
    unsigned mask;

    TP_INLINE lanes(T value, unsigned = 0) : own(value) {
        meet(&value, sizeof value);
        mask = worker.mask;
    }
    TP_INLINE T in(unsigned lane) const {
        T other = own;
        if (mask >> lane % 32 & 1) __builtin_memcpy(&other, worker.offers[lane % 32], sizeof other);
        return other;
    }
};

inline unsigned lanes_where(bool vote) {
    lanes<bool> votes(vote);
    unsigned mask = 0;
    for (unsigned i = 0; i < 32; i++) mask |= (unsigned)votes.in(i) << i;
    return mask & votes.mask;
}

// The stack pointer, once the function that this is part of has made its frame.
TP_INLINE char *stack_end() {
    char *end, in_frame;
#if defined(__x86_64__)
    asm volatile("mov %%rsp, %0" : "=r"(end) : "r"(&in_frame));
#else
    asm volatile("mov %0, sp" : "=r"(end) : "r"(&in_frame));
#endif
    return end;
}

// ---- Atomics, on unsigned words of 32 or 64 bits ----

template <class W> TP_INLINE W peek(const volatile W *place) {
    return __atomic_load_n(place, __ATOMIC_RELAXED);
}
template <class W> TP_INLINE void poke(volatile W *place, W x) {
    __atomic_store_n(place, x, __ATOMIC_RELAXED);
}
template <class W> TP_INLINE W swap_if(volatile W *place, W expected, W wanted) {
    __atomic_compare_exchange_n(place, &expected, wanted, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
    return expected;
}
template <class W> TP_INLINE W fetch_add(volatile W *place, W x) {
    return __atomic_fetch_add(place, x, __ATOMIC_RELAXED);
}

} // namespace tp
