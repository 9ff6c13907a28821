// The functions of wgpu-native that tinplate uses. Their types come from its own headers.
#ifndef TP_BACKENDS_WEBGPU_API_H
#define TP_BACKENDS_WEBGPU_API_H

#include <wgpu.h>

// Other major versions change structs and the values of enums.
enum { WGPU_MAJOR_VERSION = 27 };

// clang-format off
#define WEBGPU_FUNCTIONS(X)                                                                      \
    X(CreateInstance) X(InstanceEnumerateAdapters) X(AdapterGetInfo) X(AdapterInfoFreeMembers)   \
    X(AdapterGetLimits) X(AdapterHasFeature) X(AdapterRequestDevice)                             \
    X(DeviceGetQueue) X(DevicePoll) X(DeviceCreateBuffer) X(DeviceCreateShaderModule)            \
    X(DeviceCreateBindGroupLayout) X(DeviceCreatePipelineLayout) X(DeviceCreateComputePipeline)  \
    X(DeviceCreateBindGroup) X(DeviceCreateCommandEncoder) X(DeviceCreateQuerySet)               \
    X(BufferMapAsync) X(BufferGetConstMappedRange) X(BufferUnmap)                                \
    X(BufferRelease) X(ShaderModuleRelease) X(BindGroupLayoutRelease) X(PipelineLayoutRelease)   \
    X(ComputePipelineRelease) X(BindGroupRelease) X(QuerySetRelease)                             \
    X(CommandEncoderBeginComputePass) X(CommandEncoderCopyBufferToBuffer)                        \
    X(CommandEncoderResolveQuerySet) X(CommandEncoderFinish) X(CommandEncoderRelease)            \
    X(CommandBufferRelease) X(ComputePassEncoderSetPipeline) X(ComputePassEncoderSetBindGroup)   \
    X(ComputePassEncoderDispatchWorkgroups) X(ComputePassEncoderEnd)                             \
    X(ComputePassEncoderRelease) X(QueueSubmit) X(QueueWriteBuffer) X(QueueOnSubmittedWorkDone)  \
    X(QueueGetTimestampPeriod)
// clang-format on

typedef struct webgpu_api {
#define X(name) __typeof__(wgpu##name) *(name);
    WEBGPU_FUNCTIONS(X)
#undef X
} webgpu_api;

// Filled in once a device has been found.
extern webgpu_api wgpu;

#endif
