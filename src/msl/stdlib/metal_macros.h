// The macros of Metal's headers, which our preprocessor reads before a user's source.

#define __METAL__ 1
#define __METAL_VERSION__ 320
#define __METAL_MACOS__ 1
#define __HAVE_BFLOAT__ 1
#define __cplusplus 201402L
#define __cpp_variable_templates 201304
#define __METAL_FAST_MATH__ 0
#define __METAL_PRECISE_MATH__ 0
#define __METAL_MAYBE_FAST_MATH__ 0
#define METAL_FUNC inline
#define METAL_INTERNAL inline
#define NULL nullptr
#define __extension__
#define __builtin_clz(x) metal::clz((uint)(x))
#define __builtin_ctz(x) metal::ctz((uint)(x))
#define __builtin_popcount(x) metal::popcount((uint)(x))

// A source may define NDEBUG after this has been read, so each assert looks for itself.
#define assert(...) tp_assert_for(NDEBUG, #__VA_ARGS__, __VA_ARGS__)
#define tp_assert_for(setting, ...) tp_assert_with(setting, __VA_ARGS__)
#define tp_assert_with(setting, ...) tp_assert_##setting(__VA_ARGS__)
#define tp_assert_NDEBUG(text, ...) tp_require(text, bool(__VA_ARGS__))
#define tp_assert_(...) ((void)0)
#define tp_assert_0(...) ((void)0)
#define tp_assert_1(...) ((void)0)
#define tp_assert_true(...) ((void)0)

#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SCHAR_MIN (-128)
#define CHAR_MAX SCHAR_MAX
#define CHAR_MIN SCHAR_MIN
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define UINT_MAX 4294967295u
#define LONG_MAX 9223372036854775807l
#define LONG_MIN (-9223372036854775807l - 1)
#define ULONG_MAX 18446744073709551615ul
#define INT8_MAX SCHAR_MAX
#define INT8_MIN SCHAR_MIN
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX

#define INFINITY (metal::numeric_limits<float>::infinity())
#define NAN (metal::numeric_limits<float>::quiet_NaN())
#define HUGE_VALF INFINITY
#define HUGE_VALH (metal::numeric_limits<half>::infinity())
#define FP_ILOGB0 INT_MIN
#define FP_ILOGBNAN INT_MAX
#define FLT_DIG 6
#define FLT_MANT_DIG 24
#define FLT_MAX_10_EXP 38
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP (-37)
#define FLT_MIN_EXP (-125)
#define FLT_RADIX 2
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define MAXFLOAT FLT_MAX
#define HALF_DIG 3
#define HALF_MANT_DIG 11
#define HALF_MAX_10_EXP 4
#define HALF_MAX_EXP 16
#define HALF_MIN_10_EXP (-4)
#define HALF_MIN_EXP (-13)
#define HALF_RADIX 2
#define HALF_MAX 65504.0h
#define HALF_MIN 0x1p-14h
#define HALF_EPSILON 0x1p-10h
#define MAXHALF HALF_MAX
#define BFLT_MAX 0x1.fep127bf
#define BFLT_MIN 0x1p-126bf
#define BFLT_EPSILON 0x1p-7bf
#define MAXBFLOAT BFLT_MAX

#define M_E_F 2.7182818285f
#define M_E_H 2.7182818285h
#define M_LOG2E_F 1.4426950409f
#define M_LOG2E_H 1.4426950409h
#define M_LOG10E_F 0.4342944819f
#define M_LOG10E_H 0.4342944819h
#define M_LN2_F 0.6931471806f
#define M_LN2_H 0.6931471806h
#define M_LN10_F 2.3025850930f
#define M_LN10_H 2.3025850930h
#define M_PI_F 3.1415926536f
#define M_PI_H 3.1415926536h
#define M_PI_2_F 1.5707963268f
#define M_PI_2_H 1.5707963268h
#define M_PI_4_F 0.7853981634f
#define M_PI_4_H 0.7853981634h
#define M_1_PI_F 0.3183098862f
#define M_1_PI_H 0.3183098862h
#define M_2_PI_F 0.6366197724f
#define M_2_PI_H 0.6366197724h
#define M_2_SQRTPI_F 1.1283791671f
#define M_2_SQRTPI_H 1.1283791671h
#define M_SQRT2_F 1.4142135624f
#define M_SQRT2_H 1.4142135624h
#define M_SQRT1_2_F 0.7071067812f
#define M_SQRT1_2_H 0.7071067812h
