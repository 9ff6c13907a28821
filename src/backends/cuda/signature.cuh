// Added after a user's CUDA C. The mangled name of tinplate_probe<decltype(tinplate_list(kernel))>
// spells out the kernel's parameters. Each is its size times 64, plus the tp_dtype of its elements
// times 4, plus 1 for a pointer to const or 2 for any other pointer.
template <class T> struct tinplate_dtype { static const unsigned value = 0; };
template <class T> struct tinplate_dtype<volatile T> : tinplate_dtype<T> {};
#define TINPLATE_SCALAR(T, dtype) template <> struct tinplate_dtype<T> { static const unsigned value = dtype; };
#define TINPLATE_VECTORS(T, stem, dtype) TINPLATE_SCALAR(T, dtype) TINPLATE_SCALAR(stem##1, dtype) \
    TINPLATE_SCALAR(stem##2, dtype) TINPLATE_SCALAR(stem##3, dtype) TINPLATE_SCALAR(stem##4, dtype)
TINPLATE_SCALAR(bool, 1)
TINPLATE_SCALAR(char, 2)
TINPLATE_VECTORS(signed char, char, 2)
TINPLATE_VECTORS(short, short, 3)
TINPLATE_VECTORS(int, int, 4)
TINPLATE_VECTORS(long, long, 5)
TINPLATE_VECTORS(long long, longlong, 5)
TINPLATE_VECTORS(unsigned char, uchar, 6)
TINPLATE_VECTORS(unsigned short, ushort, 7)
TINPLATE_VECTORS(unsigned, uint, 8)
TINPLATE_VECTORS(unsigned long, ulong, 9)
TINPLATE_VECTORS(unsigned long long, ulonglong, 9)
TINPLATE_VECTORS(float, float, 12)
TINPLATE_VECTORS(double, double, 13)
#ifdef __CUDA_FP16_H__
TINPLATE_SCALAR(__half, 10)
TINPLATE_SCALAR(__half2, 10)
#endif
#ifdef __CUDA_BF16_H__
TINPLATE_SCALAR(__nv_bfloat16, 11)
TINPLATE_SCALAR(__nv_bfloat162, 11)
#endif
template <class T> struct tinplate_code { static const unsigned value = sizeof(T) * 64 + tinplate_dtype<T>::value * 4; };
template <class T> struct tinplate_code<const T *> { static const unsigned value = 8 * 64 + tinplate_dtype<T>::value * 4 + 1; };
template <class T> struct tinplate_code<T *> { static const unsigned value = 8 * 64 + tinplate_dtype<T>::value * 4 + 2; };
template <unsigned... codes> struct tinplate_codes {};
template <class... T> __device__ tinplate_codes<tinplate_code<T>::value...> tinplate_list(void (*)(T...));
template <class T> __global__ void tinplate_probe() {}
