// A mock of NVIDIA's driver, for cards that we do not have. $MOCK_CARDS gives their compute
// capabilities, as in "61 90". It runs no kernel, but refuses code that a card could not run.
//
// Copies of it under other names stand for cuBLAS and cuFFT. It prints what each one is asked to
// do. A function declares its parameters only as far as it uses them.
#include "base/common.h"
#include "ops/tuned/cuda_maths.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CARDS = 8, NO_BINARY_FOR_GPU = 209, CUFFT_INVALID_SIZE = 8, LONGEST_TRANSFORM = 16 };

static int cards[MOST_CARDS], card_count;
static _Thread_local int *current; // a context is its card's address

static int say(const char *words) {
    Dl_info self;
    dladdr(cards, &self);
    return dprintf(1, "%s %s\n", strrchr(self.dli_fname, '/') + 1, words) < 0;
}

// ---- Cards ----

int cuInit(void) {
    char *words = getenv("MOCK_CARDS");
    for (card_count = 0; words && *words && card_count < MOST_CARDS; card_count++)
        cards[card_count] = (int)strtol(words, &words, 10);
    return 0;
}

int cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = card_count;
    return 0;
}

int cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return 0;
}

int cuDeviceGetName(char *name, int size, CUdevice device) {
    snprintf(name, (size_t)size, "Mock %d", cards[device]);
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes) {
    *bytes = (size_t)4 << 30;
    return 0;
}

static int attribute(int which, int card) {
    switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return card / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return card % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return card < 70 ? 0 : 64 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + 1:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + 2: return 65535;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 32;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: return 0;
    default: return 1024; // the limits on a group
    }
}

int cuDeviceGetAttribute(int *value, int which, CUdevice device) {
    *value = attribute(which, cards[device]);
    return 0;
}

int cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = &cards[device];
    return 0;
}

int cuCtxGetCurrent(CUcontext *context) {
    *context = current;
    return 0;
}

int cuCtxSetCurrent(CUcontext context) {
    current = context;
    return 0;
}

// ---- Memory, which is the host's ----

int cuMemAlloc_v2(void **address, size_t size) {
    *address = calloc(1, size);
    return *address ? 0 : CUDA_ERROR_OUT_OF_MEMORY;
}

int cuMemHostAlloc(void **address, size_t size) { return cuMemAlloc_v2(address, size); }

int cuMemcpyAsync(void *to, const void *from, size_t size) {
    memcpy(to, from, size);
    return 0;
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size) {
    return cuMemcpyAsync(to, from, size);
}

int cuMemsetD8Async(void *to, unsigned char value, size_t size) {
    memset(to, value, size);
    return 0;
}

// ---- Kernels ----

// The architecture is in the lowest byte of a cubin's flags, or since ABI 8 in the next.
int cuModuleLoadData(CUmodule *module, const Elf64_Ehdr *code) {
    *module = current;
    if (memcmp(code->e_ident, ELFMAG, SELFMAG) != 0) return NO_BINARY_FOR_GPU;
    unsigned flags = code->e_ident[EI_ABIVERSION] < 8 ? code->e_flags : code->e_flags >> 8;
    return (int)(flags & 0xff) == *current ? 0 : NO_BINARY_FOR_GPU;
}

int cuFuncGetAttribute(int *value, int which) {
    *value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return 0;
}

int cuLaunchKernelEx(void) { return say("launches"); }

// ---- The maths libraries ----

// It refuses bf16, as on a card before Ampere.
int cublasGemmStridedBatchedEx(UNUSED void *handle, UNUSED int a_way, UNUSED int b_way,
                               UNUSED int m, UNUSED int n, UNUSED int k, UNUSED void *scale,
                               UNUSED void *a, cudaDataType type) {
    return type == CUDA_R_16BF ? CUBLAS_STATUS_NOT_SUPPORTED : say("multiplies");
}

int cufftMakePlanMany64(UNUSED int plan, UNUSED int rank, const long long *lengths) {
    return *lengths > LONGEST_TRANSFORM ? CUFFT_INVALID_SIZE : 0;
}

int cufftXtExec(void) { return say("transforms"); }
