// The parts of DLPack 1 that tinplate uses. A test holds them against the real dlpack.h, by
// defining DLPACK_GIVEN and including that first.
#ifndef TP_EXCHANGE_DLPACK_API_H
#define TP_EXCHANGE_DLPACK_API_H

#include <stdint.h>

// clang-format off
#define DLPACK_CONSTANTS(X)                                                                        \
    X(kDLCPU, 1) X(kDLCUDA, 2) X(kDLCUDAHost, 3) X(kDLOpenCL, 4) X(kDLMetal, 8)                    \
    X(kDLCUDAManaged, 13) X(kDLWebGPU, 15)                                                         \
    X(kDLInt, 0) X(kDLUInt, 1) X(kDLFloat, 2) X(kDLBfloat, 4) X(kDLComplex, 5) X(kDLBool, 6)       \
    X(kDLFloat8_e4m3fn, 10) X(kDLFloat8_e5m2, 12)                                                  \
    X(DLPACK_MAJOR_VERSION, 1) X(DLPACK_FLAG_BITMASK_READ_ONLY, 1)                                 \
    X(DLPACK_FLAG_BITMASK_IS_COPIED, 2)
// clang-format on

#ifndef DLPACK_GIVEN
#define X(name, value) name = (value),
enum { DLPACK_CONSTANTS(X) };
#undef X
#endif

typedef struct dl_tensor {
    void *data;
    struct {
        int32_t device_type, device_id;
    } device;
    int32_t ndim;
    struct {
        uint8_t code, bits;
        uint16_t lanes;
    } dtype;
    int64_t *shape, *strides; // in elements; no strides mean row-major
    uint64_t byte_offset;
} dl_tensor;

// DLManagedTensorVersioned.
typedef struct dl_managed {
    struct {
        uint32_t major, minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct dl_managed *self);
    uint64_t flags;
    dl_tensor dl_tensor;
} dl_managed;

// DLManagedTensor, from before version 1.
typedef struct dl_unversioned {
    dl_tensor dl_tensor;
    void *manager_ctx;
    void (*deleter)(struct dl_unversioned *self);
} dl_unversioned;

// DLPackExchangeAPI, which a type of Python's may offer. Its functions give 0 for success.
typedef struct dl_exchange {
    struct {
        struct {
            uint32_t major, minor;
        } version;
        void *prev_api;
    } header;
    int (*managed_tensor_allocator)(dl_tensor *prototype, dl_managed **made, void *context,
                                    void (*fail)(void *context, const char *kind, const char *why));
    int (*managed_tensor_from_py_object_no_sync)(void *object, dl_managed **tensor);
    int (*managed_tensor_to_py_object_no_sync)(dl_managed *tensor, void **object);
    int (*dltensor_from_py_object_no_sync)(void *object, dl_tensor *tensor);
    int (*current_work_stream)(int32_t device_type, int32_t device_id, void **stream);
} dl_exchange;

#endif
