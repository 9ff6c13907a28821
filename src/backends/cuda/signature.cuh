// Added after a user's CUDA C. The mangled name of tinplate_probe<decltype(tinplate_list(kernel))>
// spells out the kernel's parameters: each is its size times 4, plus 1 for a pointer to const or 2
// for any other pointer.
template <class T> struct tinplate_code { static const unsigned value = sizeof(T) * 4; };
template <class T> struct tinplate_code<const T *> { static const unsigned value = 8 * 4 + 1; };
template <class T> struct tinplate_code<T *> { static const unsigned value = 8 * 4 + 2; };
template <unsigned... codes> struct tinplate_codes {};
template <class... T> __device__ tinplate_codes<tinplate_code<T>::value...> tinplate_list(void (*)(T...));
template <class T> __global__ void tinplate_probe() {}
