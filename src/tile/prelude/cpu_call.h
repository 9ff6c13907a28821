// How the library calls a CPU kernel, and what the kernel may call in return.

// The fixed facts of a load or a store whose subscripts are spans and scalars.
typedef struct span {
    int element;   // bytes
    int rank;      // of the tensor
    int slot;      // the words from here are the tensor's sizes, then its strides
    int sizes[32]; // of the span on each axis; 0 for a scalar
} span;

typedef struct cpu_call {
    char *const *tensors;
    const i64 *words; // the first three are the grid
    // Copy between a tensor and a row-major tile, with any strides, and clipped to the tensor.
    void (*load)(const span *s, const i64 *words, const void *tensor, const i64 *starts, void *tile,
                 u64 fill);
    void (*store)(const span *s, const i64 *words, void *tensor, const i64 *starts,
                  const void *tile);
    // Copies into a row-major tile from elements that lie `steps` apart on each axis.
    void (*gather)(void *tile, const void *from, int element, int rank, const i64 *sizes,
                   const i64 *steps);
} cpu_call;

// Runs programs [first, last), counted with axis 0 fastest. `scratch` is aligned to 64 bytes.
typedef void cpu_kernel(const cpu_call *call, i64 first, i64 last, char *scratch);

// Marks a loop whose steps do not depend on one another.
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
