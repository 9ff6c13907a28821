// Arithmetic that a GPU always completes, and C++ leaves undefined: division by zero, the least
// integer divided by -1, shifts by the width or more, and floats that an integer cannot hold.

namespace tp {

// ---- Conversions. NaN becomes 0, and other floats the nearest value in range, towards zero. ----

template <class T> constexpr bool is_counting = is_integer<T> && !is_same_v<T, bool>;

template <class To> TP_INLINE constexpr To saturated(float x) {
    constexpr To most = integer_limits<To>::max(), least = integer_limits<To>::min();
#ifdef TP_SATURATES
    if (!__builtin_is_constant_evaluated()) {
        if constexpr (sizeof(To) == 8) return x == x ? (To)saturate_to_64(x, least != 0) : 0;
        if constexpr (sizeof(To) == 4) return (To)saturate_to_32(x, least != 0);
        int whole = (int)saturate_to_32(x, true);
        if (whole < (int)least) return least;
        return whole < (int)most ? (To)whole : most;
    }
#endif
    constexpr float too_large = 2.f * (most / 2 + 1);
    if (x >= too_large) return most;
    if (x > (float)least) return (To)x;
    return x == x ? least : 0;
}

template <class To, class From> TP_INLINE constexpr To convert(From x) {
    if constexpr (is_counting<To> && is_real<From>)
        return saturated<To>(x);
    else
        return (To)x;
}

// A value that goes to a T is written `(toward<T>(), value)`. Unless a float goes to an integer,
// that is the ordinary comma.
template <class T> struct destination {};
template <class T> using toward = destination<remove_cvref_t<T>>;
template <class To, class From, enable_if_t<is_counting<To> && is_real<From>, int> = 0>
TP_INLINE constexpr To operator,(destination<To>, From x) {
    return saturated<To>(x);
}

// `(T)x` is written `(T)(via<T>)x`, so that nobody need find where x ends.
template <class T> struct converted {
    T value;
    template <class From> TP_INLINE constexpr explicit converted(From x) : value(convert<T>(x)) {}
    TP_INLINE constexpr explicit operator T() const { return value; }
};
template <class T>
using via = conditional_t<is_counting<remove_cv_t<T>>, converted<remove_cv_t<T>>, T>;

// ---- Operations, on two numbers of one type. x / 0 is x, and x % 0 is 0. ----

template <class T> TP_INLINE constexpr bool cannot_divide(T by) {
    return by == 0 || (is_signed_integer<T> && by == T(-1));
}

template <class T> TP_INLINE constexpr T quotient(T a, T b) {
    if constexpr (is_integer<T>) {
        T result = a / (cannot_divide(b) ? T(1) : b);
        bool negates = is_signed_integer<T> && b == T(-1);
        return negates ? T(0 - (unsigned_of<sizeof(T)>)a) : result;
    } else {
        return a / b;
    }
}

template <class T> TP_INLINE constexpr T modulus(T a, T b) {
    return a % (cannot_divide(b) ? T(1) : b);
}

// Metal uses only as many low bits of the count as the width needs.
template <class T> TP_INLINE constexpr T shifted_left(T a, T by) {
    return T((unsigned_of<sizeof(T)>)a << (by & (8 * sizeof(T) - 1)));
}
template <class T> TP_INLINE constexpr T shifted_right(T a, T by) {
    return a >> (by & (8 * sizeof(T) - 1));
}

// ---- Scalars' operators, which cannot be overloaded ----
// `a / b` is written `a % guard() / b`, and `a << b` as `a << guard() << b`. Both group as they
// did. The first step wraps an integer, and gives anything else back as it is.

struct guard {};
template <class T> struct left_operand { T value; };

template <class T>
constexpr bool acts_as_integer = is_integer<T> || (__is_enum(T) && converts<T, int>);
template <class T>
constexpr bool is_object = __is_class(remove_cvref_t<T>) || __is_union(remove_cvref_t<T>);

#define TP_GUARD(op)                                        \
    template <class T, enable_if_t<!is_object<T>, int> = 0> \
    TP_INLINE constexpr auto operator op(T x, guard) {      \
        if constexpr (acts_as_integer<T>)                   \
            return left_operand<decltype(+x)>{x};           \
        else                                                \
            return x;                                       \
    }                                                       \
    template <class T, enable_if_t<is_object<T>, int> = 0>  \
    TP_INLINE constexpr T &&operator op(T &&x, guard) {     \
        return static_cast<T &&>(x);                        \
    }
TP_GUARD(%)
TP_GUARD(<<)

#define TP_GUARDED(op, function)                                            \
    template <class A, class B, enable_if_t<!is_same_v<B, guard>, int> = 0> \
    TP_INLINE constexpr auto operator op(left_operand<A> a, B b) {          \
        if constexpr (acts_as_integer<B>)                                   \
            return function<decltype(a.value op b)>(a.value, b);            \
        else                                                                \
            return a.value op b;                                            \
    }
TP_GUARDED(/, quotient)
TP_GUARDED(%, modulus)
TP_GUARDED(<<, shifted_left)
TP_GUARDED(>>, shifted_right)

// `a /= b` is written `a /= (updating<decltype(a), true>(), b)`. If a is an integer, that wraps a
// float; and with `true`, an integer too.
template <class T, bool is_partial> struct update_of {};
template <class T, bool is_partial> using updating = update_of<remove_cvref_t<T>, is_partial>;
template <class T> struct right_operand { T value; };

template <
    class A, bool is_partial, class B,
    enable_if_t<is_counting<A> && (is_real<B> || (is_partial && acts_as_integer<B>)), int> = 0>
TP_INLINE constexpr right_operand<B> operator,(update_of<A, is_partial>, B b) {
    return {b};
}

#define TP_UPDATE_INTEGER(op, guarded)                                                            \
    template <class A, class B> TP_INLINE constexpr A &operator op##=(A &a, right_operand<B> b) { \
        remove_cv_t<A> old = a;                                                                   \
        a = convert<remove_cv_t<A>>(old guarded b.value);                                         \
        return a;                                                                                 \
    }
TP_UPDATE_INTEGER(+, +)
TP_UPDATE_INTEGER(-, -)
TP_UPDATE_INTEGER(*, *)
TP_UPDATE_INTEGER(/, % guard() /)
TP_UPDATE_INTEGER(%, % guard() %)
TP_UPDATE_INTEGER(<<, << guard() <<)
TP_UPDATE_INTEGER(>>, << guard() >>)

} // namespace tp
