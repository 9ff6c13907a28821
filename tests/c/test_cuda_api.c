// Holds our table of NVIDIA's functions and constants against NVIDIA's own headers.
#include <stdio.h>

#if __has_include(<nvrtc.h>) && __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>
#if __has_include(<cusolverDn.h>) && __has_include(<cufftXt.h>)
#include <cufftXt.h>
#include <cusolverDn.h>
#define HAS_MATHS
#endif

#define CUDA_TYPES_GIVEN
#include "backends/cuda/api.h"
#include "ops/tuned/cuda_maths.h"

static int mismatch(const char *name) { return printf("%s differs from the vendor's\n", name) > 0; }

int main(void) {
    int mismatches = 0;
#define CONSTANT(name, value) \
    if ((name) != (value)) mismatches += mismatch(#name);
#define FUNCTION(name, parameters)                                          \
    if (!__builtin_types_compatible_p(__typeof__(name), STATUS parameters)) \
        mismatches += mismatch(#name);
    CUDA_CONSTANTS(CONSTANT)
#define MEMBER(ours, name, theirs, their_name)                                                  \
    if (sizeof(ours) != sizeof(theirs) || offsetof(ours, name) != offsetof(theirs, their_name)) \
        mismatches += mismatch(#ours "." #name);
    MEMBER(launch_attribute, id, CUlaunchAttribute, id)
    MEMBER(launch_attribute, value.allowed, CUlaunchAttribute,
           value.programmaticStreamSerializationAllowed)
    MEMBER(launch_config, groups, CUlaunchConfig, gridDimX)
    MEMBER(launch_config, group, CUlaunchConfig, blockDimX)
    MEMBER(launch_config, shared_bytes, CUlaunchConfig, sharedMemBytes)
    MEMBER(launch_config, stream, CUlaunchConfig, hStream)
    MEMBER(launch_config, attributes, CUlaunchConfig, attrs)
    MEMBER(launch_config, attribute_count, CUlaunchConfig, numAttrs)
#define STATUS CUresult
    CUDA_DRIVER_FUNCTIONS(FUNCTION)
#undef STATUS
#define STATUS nvrtcResult
    NVRTC_FUNCTIONS(FUNCTION)
#undef STATUS
#define STATUS cublasStatus_t
    CUBLAS_FUNCTIONS(FUNCTION)
#ifdef HAS_MATHS
    CUDA_MATHS_CONSTANTS(CONSTANT)
#undef STATUS
#define STATUS cusolverStatus_t
    CUSOLVER_FUNCTIONS(FUNCTION)
#if CUSOLVER_VERSION >= 11701
    CUSOLVER_LATER_FUNCTIONS(FUNCTION)
#endif
#undef STATUS
#define STATUS cufftResult
    CUFFT_FUNCTIONS(FUNCTION)
#else
    puts("the headers of cuSOLVER and cuFFT are not installed, so their tables were not checked");
#endif
    return mismatches != 0;
}
#else
int main(void) {
    puts("skipped: the CUDA toolkit's headers are not installed");
    return 77;
}
#endif
