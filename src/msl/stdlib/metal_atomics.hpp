// Atomics and barriers.

namespace metal {

enum memory_order {
    memory_order_relaxed,
    memory_order_acquire = 2,
    memory_order_release,
    memory_order_acq_rel,
    memory_order_seq_cst
};
enum thread_scope {
    thread_scope_thread,
    thread_scope_threadgroup,
    thread_scope_device,
    thread_scope_simdgroup = 4
};
enum class mem_flags {
    mem_none = 0,
    mem_device = 1,
    mem_threadgroup = 2,
    mem_texture = 4,
    mem_threadgroup_imageblock = 8,
    mem_object_data = 16
};
constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }

TP_INLINE void threadgroup_barrier(mem_flags) { tp::wait_for_group(); }
TP_INLINE void simdgroup_barrier(mem_flags) { tp::wait_for_lanes(); }
TP_INLINE void atomic_thread_fence(mem_flags, memory_order, thread_scope = thread_scope_device) {
    tp::fence();
}

template <class T> struct atomic { T value; };
template <class T> using _atomic = atomic<T>;
typedef atomic<int> atomic_int;
typedef atomic<uint> atomic_uint;
typedef atomic<ulong> atomic_ulong;
typedef atomic<float> atomic_float;
typedef atomic<bool> atomic_bool;

} // namespace metal

namespace tp {

template <class T> using word_for = conditional_t<sizeof(T) == 8, unsigned long long, uint>;

template <class T> TP_INLINE volatile word_for<T> *word_of(const volatile metal::atomic<T> *a) {
    return (volatile word_for<T> *)((size_t)a & -sizeof(word_for<T>));
}

// An argument that is converted as any other is.
template <class T> struct operand {
    T value;
    template <class From> TP_INLINE operand(From x) : value(convert<T>(x)) {}
};
template <class T> using given = undeduced<operand<T>>;

// Replaces the value with f of it, and returns the old one. A bool is one byte of its word.
template <class T, class F> TP_INLINE T update(volatile metal::atomic<T> *a, F f) {
    typedef word_for<T> W;
    typedef unsigned_of<sizeof(T)> U;
    int shift = sizeof(T) < 4 ? 8 * ((size_t)a % 4) : 0;
    for (W seen = peek(word_of(a));;) {
        W expected = seen;
        U old = U(seen >> shift);
        W wanted = seen ^ (W)U(old ^ bit_cast<U>(T(f(bit_cast<T>(old))))) << shift;
        if (wanted != expected) seen = swap_if(word_of(a), expected, wanted);
        if (seen == expected) return bit_cast<T>(old);
    }
}

} // namespace tp

namespace metal {

template <class T> TP_INLINE T atomic_load_explicit(const volatile atomic<T> *a, memory_order) {
    return tp::bit_cast<T>(tp::peek((const volatile tp::unsigned_of<sizeof(T)> *)a));
}

template <class T>
TP_INLINE void atomic_store_explicit(volatile atomic<T> *a, tp::given<T> x, memory_order) {
    tp::poke((volatile tp::unsigned_of<sizeof(T)> *)a,
             tp::bit_cast<tp::unsigned_of<sizeof(T)>>(x.value));
}

template <class T>
TP_INLINE bool atomic_compare_exchange_weak_explicit(volatile atomic<T> *a, T *expected,
                                                     tp::given<T> wanted, memory_order,
                                                     memory_order) {
    typedef tp::unsigned_of<sizeof(T)> U;
    U bits = tp::bit_cast<U>(*expected);
    *expected =
        tp::update(a, [=](T old) { return tp::bit_cast<U>(old) == bits ? wanted.value : old; });
    return tp::bit_cast<U>(*expected) == bits;
}

template <class T>
TP_INLINE T atomic_fetch_add_explicit(volatile atomic<T> *a, tp::given<T> x, memory_order) {
    if constexpr (tp::is_integer<T>)
        return (T)tp::fetch_add(tp::word_of(a), (tp::word_for<T>)x.value);
#ifdef TP_ADDS_FLOATS
    else
        return tp::fetch_add_float(tp::word_of(a), x.value);
#else
    else
        return tp::update(a, [=](T old) { return old + x.value; });
#endif
}

template <class T>
TP_INLINE T atomic_fetch_sub_explicit(volatile atomic<T> *a, tp::given<T> x, memory_order order) {
    return atomic_fetch_add_explicit(a, 0 - x.value, order);
}

#define TP_ATOMIC(name, ...)                                                                    \
    template <class T>                                                                          \
    TP_INLINE T atomic_##name##_explicit(volatile atomic<T> *a, tp::given<T> x, memory_order) { \
        return tp::update(a, [x = x.value](T old) { return __VA_ARGS__; });                     \
    }
TP_ATOMIC(exchange, x)
TP_ATOMIC(fetch_and, old &x)
TP_ATOMIC(fetch_or, old | x)
TP_ATOMIC(fetch_xor, old ^ x)
TP_ATOMIC(fetch_max, tp::larger(old, x))
TP_ATOMIC(fetch_min, tp::smaller(old, x))
TP_ATOMIC(max, tp::larger(old, x))
TP_ATOMIC(min, tp::smaller(old, x))

} // namespace metal
