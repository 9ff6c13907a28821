// The functions that mock.c leaves out succeed, and do nothing.
#include "ops/tuned/cuda_maths.h"

#define IDLE(name, parameters) \
    __attribute__((weak)) int name(void) { return 0; }
CUDA_DRIVER_FUNCTIONS(IDLE)
CUBLAS_FUNCTIONS(IDLE)
CUFFT_FUNCTIONS(IDLE)
