// Loading NVIDIA's libraries: NVRTC, cuBLAS, cuFFT and cuSOLVER.
//
// CUDA 13 dropped the cards before Turing, so those need the libraries of CUDA 12, whatever the
// driver. A machine with both kinds of card may load both releases of a library.
#ifndef TP_BACKENDS_CUDA_LIBRARIES_H
#define TP_BACKENDS_CUDA_LIBRARIES_H

#include "base/library.h"

#include <stdatomic.h>

typedef enum cuda_release {
    ANY_CUDA, // 12 or 13, no newer than the driver
    CUDA_12,
    CUDA_RELEASES
} cuda_release;

typedef struct cuda_library {
    const char *name;      // such as "nvrtc"
    int newest;            // ends its file's name in CUDA 13, and is one less in CUDA 12
    const char *companion; // as in library_search
    // Fills in the table of functions for this release, and says whether it found them all.
    bool (*bind)(void *library, cuda_release release);
    atomic_bool is_sought[CUDA_RELEASES];
    bool is_bound[CUDA_RELEASES];
} cuda_library;

// Says whether the library can be used. Only the first call searches, and none records an error.
bool load_cuda_library(cuda_library *library, cuda_release release);

// For a compute capability, such as 61 for 6.1.
static inline cuda_release release_for(int capability) {
    return capability < 75 ? CUDA_12 : ANY_CUDA;
}

// ---- devices.c ----

// The driver's major version, or 0 if there is no driver.
int cuda_driver_major(void);
// For a card that has been listed, given its index among all devices.
cuda_release release_of_card(int index);
bool some_card_takes(cuda_release release);

#endif
