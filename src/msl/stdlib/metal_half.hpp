// half and bfloat. They are classes, since CUDA has no such types of its own. Each operation is
// done in float and rounded, which gives the correctly rounded result.

namespace tp {

constexpr float widen_half_slowly(ushort bits) {
    uint size = bits & 0x7fffu, sign = (bits & 0x8000u) << 16;
    if (size < 0x400) return (sign ? -0x1p-24f : 0x1p-24f) * (float)size;
    return bit_cast<float>(sign | ((size << 13) + (size >= 0x7c00 ? 224u << 23 : 112u << 23)));
}

constexpr ushort round_half_slowly(float x) {
    uint bits = bit_cast<uint>(x), size = bits & 0x7fffffff, sign = bits >> 16 & 0x8000;
    if (size > 0x7f800000) return sign | 0x7e00;
    if (size < 113u << 23)
        return sign | (bit_cast<uint>(bit_cast<float>(size) + 0.5f) - 0x3f000000);
    uint normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    return sign | (normal < 0x7c00 ? normal : 0x7c00);
}

// The part with no constructor, which GCC allows in an anonymous struct.
template <bool is_brain> struct small_bits {
    ushort bits;

    static TP_INLINE constexpr ushort rounded(float x) {
        if (is_brain) {
            uint all = bit_cast<uint>(x);
            return (x != x ? all | 0x400000 : all + 0x7fff + (all >> 16 & 1)) >> 16;
        }
#ifdef TP_CONVERTS_HALF
        if (!__builtin_is_constant_evaluated()) return round_half(x);
#endif
        return round_half_slowly(x);
    }

    TP_INLINE constexpr operator float() const {
        if (is_brain) return bit_cast<float>((uint)bits << 16);
#ifdef TP_CONVERTS_HALF
        if (!__builtin_is_constant_evaluated()) return widen_half(bits);
#endif
        return widen_half_slowly(bits);
    }

    TP_INLINE operator float() const volatile { return small_bits{bits}; }

    template <class T, class = enable_if_t<is_number<T>>>
    TP_INLINE constexpr small_bits &operator=(T x) {
        bits = rounded((float)x);
        return *this;
    }
};

template <bool is_brain> struct small_float : small_bits<is_brain> {
    typedef small_bits<is_brain> base;

    small_float() = default;
    TP_INLINE constexpr small_float(float x) : base{base::rounded(x)} {}
    template <class T, enable_if_t<is_same_v<T, base>, int> = 0>
    TP_INLINE constexpr small_float(T x) : base(x) {}
    template <class T, enable_if_t<is_same_v<T, small_float>, int> = 0>
    TP_INLINE small_float(const volatile T &x) : base{x.bits} {}

    template <class T, class = enable_if_t<converts<T, float> && !is_same_v<T, small_float>>>
    TP_INLINE constexpr small_float &operator=(T x) {
        return *this = small_float((float)x);
    }
    template <class T, class = enable_if_t<is_number<T>>> TP_INLINE void operator=(T x) volatile {
        this->bits = small_float(x).bits;
    }
    TP_INLINE constexpr small_float &operator++() { return *this = *this + 1; }
    TP_INLINE constexpr small_float &operator--() { return *this = *this - 1; }
    TP_INLINE constexpr small_float operator++(int) {
        small_float old = *this;
        return ++*this, old;
    }
    TP_INLINE constexpr small_float operator--(int) {
        small_float old = *this;
        return --*this, old;
    }
};

// A member's type in an anonymous struct.
template <class T>
using plain = conditional_t<is_same_v<T, half>, small_bits<false>,
                            conditional_t<is_same_v<T, bfloat>, small_bits<true>, T>>;

template <class T,
          enable_if_t<is_among<remove_cv_t<T>, small_bits<false>, small_bits<true>>, int> = 0>
TP_INLINE auto operator&(T &member) {
    return (conditional_t<metal::is_const_v<T>, const element_of<T>, element_of<T>> *)
        __builtin_addressof(member);
}

// The type of arithmetic between two scalars, before integers are promoted.
template <class A, class B> constexpr auto choose_common() {
    if constexpr (is_same_v<A, B>)
        return A();
    else if constexpr (is_small<A> && !is_real<B>)
        return A();
    else if constexpr (is_small<B> && !is_real<A>)
        return B();
    else if constexpr (is_real<A> || is_real<B>)
        return 0.f;
    else
        return A() + B();
}
template <class A, class B> using common = decltype(choose_common<element_of<A>, element_of<B>>());

template <class A, class B>
constexpr bool involves_small = (is_small<A> && is_number<B>) || (is_small<B> && is_number<A>);

template <int count, class... Ts>
using if_widened =
    enable_if_t<sizeof...(Ts) == count && (is_small<Ts> || ...) && (is_real<Ts> && ...), int>;

#define TP_SMALL_OPERATOR(op)                                                                   \
    template <class A, class B, enable_if_t<involves_small<A, B>, int> = 0>                     \
    TP_INLINE constexpr common<A, B> operator op(A a, B b) {                                    \
        return (float)common<A, B>(a) op(float) common<A, B>(b);                                \
    }                                                                                           \
    template <class A, class B, enable_if_t<is_small<remove_cv_t<A>> && is_number<B>, int> = 0> \
    TP_INLINE constexpr A &operator op##=(A &a, B b) {                                          \
        a = a op b;                                                                             \
        return a;                                                                               \
    }
TP_SMALL_OPERATOR(+)
TP_SMALL_OPERATOR(-)
TP_SMALL_OPERATOR(*)
TP_SMALL_OPERATOR(/)

template <class A, enable_if_t<is_small<A>, int> = 0>
TP_INLINE constexpr element_of<A> operator+(A a) {
    return a;
}
template <class A, enable_if_t<is_small<A>, int> = 0>
TP_INLINE constexpr element_of<A> operator-(A a) {
    a.bits ^= 0x8000;
    return a;
}

// In `c ? a : b`, a class and a number could each become the other. So the translator writes each
// side as `(beside<the other's type>(), side)`. For any other types, that is the ordinary comma.
template <class T> struct other_side {};
template <class T> using beside = other_side<remove_cvref_t<T>>;
template <class Other, class T,
          enable_if_t<involves_small<Other, T> && !is_same_v<Other, T>, int> = 0>
TP_INLINE constexpr common<Other, T> operator,(other_side<Other>, T x) {
    return (float)x;
}
template <class T> TP_INLINE constexpr T *operator,(other_side<T *>, int) { return nullptr; }

template <class T> struct integer_limits {
    static constexpr bool is_specialized = true, is_integer = true, is_exact = true,
                          is_signed = is_signed_integer<T>;
    static constexpr bool has_infinity = false, has_quiet_NaN = false;
    static constexpr int digits = is_same_v<T, bool> ? 1 : 8 * sizeof(T) - is_signed, radix = 2;
    static constexpr T max() { return (T)(~0ul >> (64 - digits)); }
    static constexpr T min() { return is_signed ? -max() - 1 : 0; }
    static constexpr T lowest() { return min(); }
    static constexpr T epsilon() { return 0; }
    static constexpr T infinity() { return 0; }
    static constexpr T quiet_NaN() { return 0; }
    static constexpr T denorm_min() { return 0; }
};

constexpr float INFINITE = bit_cast<float>(0x7f800000), UNDEFINED = bit_cast<float>(0x7fc00000);

constexpr float power_of_two(int n) {
    return n < -126 ? bit_cast<float>(1u << (n + 149)) : bit_cast<float>((uint)(n + 127) << 23);
}

template <class T, int precision, int reach> struct real_limits {
    static constexpr bool is_specialized = true, is_integer = false, is_exact = false,
                          is_signed = true;
    static constexpr bool has_infinity = true, has_quiet_NaN = true;
    static constexpr int digits = precision, radix = 2, max_exponent = reach,
                         min_exponent = 3 - reach;
    static constexpr T max() { return (2 - power_of_two(1 - digits)) * power_of_two(reach - 1); }
    static constexpr T min() { return power_of_two(2 - reach); }
    static constexpr T lowest() { return -max(); }
    static constexpr T epsilon() { return power_of_two(1 - digits); }
    static constexpr T round_error() { return 0.5f; }
    static constexpr T infinity() { return INFINITE; }
    static constexpr T quiet_NaN() { return UNDEFINED; }
    static constexpr T signaling_NaN() { return quiet_NaN(); }
    static constexpr T denorm_min() { return power_of_two(3 - reach - digits); }
};

template <class T> struct no_limits {
    static constexpr bool is_specialized = false, is_integer = false, is_signed = false,
                          has_infinity = false, has_quiet_NaN = false;
    static constexpr T max() { return T(); }
    static constexpr T min() { return T(); }
    static constexpr T lowest() { return T(); }
    static constexpr T infinity() { return T(); }
    static constexpr T quiet_NaN() { return T(); }
};

} // namespace tp

namespace metal {
// Some libraries specialise this, as Metal's own headers do.
template <class T, class = void>
struct _numeric_limits_impl
    : conditional_t<tp::is_integer<T>, tp::integer_limits<T>, tp::no_limits<T>> {};
template <class T> struct numeric_limits : _numeric_limits_impl<T> {};
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};
template <> struct numeric_limits<float> : tp::real_limits<float, 24, 128> {};
template <> struct numeric_limits<half> : tp::real_limits<half, 11, 16> {};
template <> struct numeric_limits<bfloat> : tp::real_limits<bfloat, 8, 128> {};
} // namespace metal
