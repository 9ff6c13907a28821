// Metal's scalar types and its type traits. The namespace `tp` holds what is ours.

typedef unsigned char uchar, uint8_t;
typedef unsigned short ushort, uint16_t;
typedef unsigned uint, uint32_t;
typedef unsigned long ulong, uint64_t, size_t, uintptr_t;
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t, ptrdiff_t, intptr_t;

namespace tp {
template <bool is_brain> struct small_bits;
template <bool is_brain> struct small_float;
template <class T, int N, bool is_packed> struct vector;
template <class T> T &&declval();
} // namespace tp

typedef tp::small_float<false> half;
typedef tp::small_float<true> bfloat;

namespace metal {

using tp_msl::bfloat, tp_msl::half, tp_msl::uchar, tp_msl::uint, tp_msl::ulong, tp_msl::ushort,
    tp_msl::size_t;
typedef decltype(nullptr) nullptr_t;
using tp::declval;

template <class T, T v> struct integral_constant {
    static constexpr T value = v;
    typedef T value_type;
    typedef integral_constant type;
    constexpr operator T() const { return v; }
    constexpr T operator()() const { return v; }
};
template <bool v> using bool_constant = integral_constant<bool, v>;
typedef bool_constant<true> true_type;
typedef bool_constant<false> false_type;

template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { typedef T type; };
template <bool v, class T = void> using enable_if_t = typename enable_if<v, T>::type;

template <bool, class A, class B> struct conditional { typedef A type; };
template <class A, class B> struct conditional<false, A, B> { typedef B type; };
template <bool v, class A, class B> using conditional_t = typename conditional<v, A, B>::type;

#define TP_CHANGE(name, result)                              \
    template <class T> struct name { typedef result type; }; \
    template <class T> using name##_t = typename name<T>::type;
#define TP_CASE(name, pattern, result) \
    template <class T> struct name<pattern> { typedef result type; };
TP_CHANGE(remove_const, T)
TP_CASE(remove_const, const T, T)
TP_CHANGE(remove_volatile, T)
TP_CASE(remove_volatile, volatile T, T)
TP_CHANGE(remove_reference, T)
TP_CASE(remove_reference, T &, T)
TP_CASE(remove_reference, T &&, T)
TP_CHANGE(remove_pointer, T)
TP_CASE(remove_pointer, T *, T)
TP_CASE(remove_pointer, T *const, T)
TP_CHANGE(remove_extent, T)
TP_CASE(remove_extent, T[], T)
template <class T, size_t N> struct remove_extent<T[N]> { typedef T type; };
TP_CHANGE(remove_cv, remove_const_t<remove_volatile_t<T>>)
TP_CHANGE(remove_cvref, remove_cv_t<remove_reference_t<T>>)
TP_CHANGE(decay, remove_cvref_t<T>)
TP_CHANGE(remove_addrspace, T)
TP_CHANGE(add_const, const T)
TP_CHANGE(add_pointer, remove_reference_t<T> *)
TP_CHANGE(underlying_type, __underlying_type(T))

template <class A, class B> struct is_same : false_type {};
template <class A> struct is_same<A, A> : true_type {};
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;

template <class... Ts> struct conjunction : bool_constant<(Ts::value && ...)> {};
template <class... Ts> struct disjunction : bool_constant<(Ts::value || ...)> {};
template <class... Ts> using _conjunction = conjunction<Ts...>;
template <class... Ts> using _disjunction = disjunction<Ts...>;
template <class T> struct negation : bool_constant<!T::value> {};

} // namespace metal

namespace tp {

using metal::conditional_t, metal::enable_if_t, metal::is_same_v, metal::remove_cv_t,
    metal::remove_cvref_t;

template <class T> using same = T;
template <class T> struct exactly { typedef T type; };
template <class T> using undeduced = typename exactly<T>::type;
template <class T, class... Ts> constexpr bool is_among = (is_same_v<T, Ts> || ...);

template <class T>
constexpr bool is_signed_integer = is_among<T, char, signed char, short, int, long, long long>;
template <class T>
constexpr bool is_unsigned_integer =
    is_among<T, bool, uchar, ushort, uint, ulong, unsigned long long>;
template <class T> constexpr bool is_integer = is_signed_integer<T> || is_unsigned_integer<T>;
template <class T>
constexpr bool is_small = is_among<T, half, bfloat, small_bits<false>, small_bits<true>>;
template <class T> constexpr bool is_real = is_small<T> || is_same_v<T, float>;
template <class T> constexpr bool is_number = is_integer<T> || is_real<T> || __is_enum(T);

// A scalar counts as having no elements.
template <class T> struct shape {
    typedef T element;
    static constexpr int size = 0;
};
template <bool is_brain> struct shape<small_bits<is_brain>> : shape<small_float<is_brain>> {};
template <class T, int N, bool P> struct shape<vector<T, N, P>> {
    typedef T element;
    static constexpr int size = N;
};
template <class T> using element_of = typename shape<remove_cv_t<T>>::element;
template <class T> constexpr int size_of = shape<remove_cv_t<T>>::size;
template <class T, int N> using shaped = conditional_t<N == 0, T, vector<T, N, false>>;

template <int bytes>
using unsigned_of =
    conditional_t<bytes == 1, uchar,
                  conditional_t<bytes == 2, ushort, conditional_t<bytes == 4, uint, ulong>>>;
template <int bytes>
using signed_of =
    conditional_t<bytes == 1, char,
                  conditional_t<bytes == 2, short, conditional_t<bytes == 4, int, long>>>;

template <class To> void accept(To);
template <class From, class To, class = void> constexpr bool converts = false;
template <class From, class To>
constexpr bool converts<From, To, decltype(accept<To>(declval<From>()))> = true;
template <class, class T, class... Args> constexpr bool constructs = false;
template <class T, class... Args>
constexpr bool constructs<decltype(void(T(declval<Args>()...))), T, Args...> = true;

template <class T> constexpr bool is_address = false;
template <class T> constexpr bool is_address<T *> = true;

template <class To, class From> TP_INLINE constexpr To bit_cast(const From &x) {
    return __builtin_bit_cast(To, x);
}

} // namespace tp

namespace metal {

#define TP_QUESTION(name, ...)                                \
    template <class T> constexpr bool name##_v = __VA_ARGS__; \
    template <class T> struct name : bool_constant<name##_v<T>> {};
TP_QUESTION(is_void, is_same_v<remove_cv_t<T>, void>)
TP_QUESTION(is_integral, tp::is_integer<tp::element_of<T>>)
TP_QUESTION(is_floating_point, tp::is_real<tp::element_of<T>>)
TP_QUESTION(is_arithmetic, is_integral_v<T> || is_floating_point_v<T>)
TP_QUESTION(is_signed, tp::is_signed_integer<tp::element_of<T>> || is_floating_point_v<T>)
TP_QUESTION(is_unsigned, tp::is_unsigned_integer<tp::element_of<T>>)
TP_QUESTION(is_const, !is_same_v<T, remove_const_t<T>>)
TP_QUESTION(is_reference, !is_same_v<T, remove_reference_t<T>>)
TP_QUESTION(is_pointer, tp::is_address<remove_cv_t<T>>)
TP_QUESTION(is_enum, __is_enum(T))
TP_QUESTION(is_scalar, tp::is_number<remove_cv_t<T>> || is_pointer_v<T>)
TP_QUESTION(is_vector, tp::size_of<T> > 0)
TP_QUESTION(is_class, __is_class(T) && !is_arithmetic_v<T>)

// Our bfloat converts more freely than Metal's, and this answers for Metal's.
template <class From, class To>
constexpr bool is_convertible_v =
    tp::converts<From, To> && !(is_same_v<To, bfloat> && is_same_v<remove_cvref_t<From>, float>);
template <class From, class To>
struct is_convertible : bool_constant<is_convertible_v<From, To>> {};
template <class T, class... Args>
constexpr bool is_constructible_v = tp::constructs<void, T, Args...>;
template <class T, class... Args>
struct is_constructible : bool_constant<is_constructible_v<T, Args...>> {};

#define TP_RESHAPED(element) tp::shaped<element, tp::size_of<T>>
TP_CHANGE(make_scalar, tp::element_of<T>)
TP_CHANGE(make_unsigned, TP_RESHAPED(tp::unsigned_of<sizeof(tp::element_of<T>)>))
TP_CHANGE(make_signed, TP_RESHAPED(tp::signed_of<sizeof(tp::element_of<T>)>))
template <class T>
struct vec_elements : integral_constant<int, tp::size_of<T> ? tp::size_of<T> : 1> {};

template <class T, size_t N> struct array {
    T elements[N ? N : 1];
    typedef T value_type;
    constexpr T &operator[](size_t i) { return elements[i]; }
    constexpr const T &operator[](size_t i) const { return elements[i]; }
    constexpr size_t size() const { return N; }
    constexpr bool empty() const { return !N; }
#define TP_ARRAY_ACCESS(const)                               \
    constexpr const T *data() const { return elements; }     \
    constexpr const T *begin() const { return elements; }    \
    constexpr const T *end() const { return elements + N; }  \
    constexpr const T &front() const { return elements[0]; } \
    constexpr const T &back() const { return elements[N - 1]; }
    TP_ARRAY_ACCESS(const)
    TP_ARRAY_ACCESS()
};

template <class T> using uniform = T;
template <class T> constexpr T make_uniform(T x) { return x; }

} // namespace metal

template <class To, class From> TP_INLINE constexpr To as_type(From x) {
    static_assert(sizeof(To) == sizeof(From), "as_type needs two types of one size");
    return tp::bit_cast<metal::remove_cv_t<To>>(x);
}
