// WGSL kernels. Each binds its whole buffers, and then the launch's words.
//
// Every buffer is bound as writable: wgpu refuses one that is bound both ways, as two views of an
// array would be.
#include "backends/webgpu/device.h"

#include <stdlib.h>

typedef struct webgpu_function {
    WGPUBindGroupLayout layout;
    WGPUComputePipeline pipeline;
    bool has_run;
} webgpu_function;

void webgpu_unload(UNUSED void *device, void *function) {
    webgpu_function *f = function;
    if (f->pipeline) wgpu.ComputePipelineRelease(f->pipeline);
    if (f->layout) wgpu.BindGroupLayoutRelease(f->layout);
    free(f);
}

static WGPUBindGroupLayout layout_for(const webgpu_device *d, uint32_t buffers) {
    WGPUBindGroupLayoutEntry entries[MAX_BINDINGS];
    for (uint32_t i = 0; i <= buffers; i++)
        entries[i] =
            (WGPUBindGroupLayoutEntry){.binding = i,
                                       .visibility = WGPUShaderStage_Compute,
                                       .buffer.type = i < buffers ? WGPUBufferBindingType_Storage
                                                                  : WGPUBufferBindingType_Uniform};
    return wgpu.DeviceCreateBindGroupLayout(
        d->device, &(WGPUBindGroupLayoutDescriptor){.entryCount = buffers + 1, .entries = entries});
}

tp_status webgpu_load(void *device, const loadable *kernel, void **function) {
    const webgpu_device *d = device;
    webgpu_function *f = allocate_zeroed(sizeof *f);
    if (!f) return failure();
    WGPUShaderSourceWGSL source = {.chain.sType = WGPUSType_ShaderSourceWGSL,
                                   .code = {kernel->code, WGPU_STRLEN}};
    WGPUShaderModule module = wgpu.DeviceCreateShaderModule(
        d->device, &(WGPUShaderModuleDescriptor){.nextInChain = &source.chain});
    f->layout = layout_for(d, (uint32_t)kernel->parameter_count - 1);
    WGPUPipelineLayout layout = wgpu.DeviceCreatePipelineLayout(
        d->device,
        &(WGPUPipelineLayoutDescriptor){.bindGroupLayoutCount = 1, .bindGroupLayouts = &f->layout});
    f->pipeline = wgpu.DeviceCreateComputePipeline(
        d->device, &(WGPUComputePipelineDescriptor){
                       .layout = layout,
                       .compute = {.module = module, .entryPoint = {kernel->symbol, WGPU_STRLEN}}});
    wgpu.PipelineLayoutRelease(layout);
    wgpu.ShaderModuleRelease(module);
    tp_status status = webgpu_check(d, "build a kernel");
    if (status) webgpu_unload(device, f);
    *function = status ? NULL : f;
    return status;
}

static WGPUBindGroup bind(const webgpu_device *d, const command *c) {
    WGPUBindGroupEntry entries[MAX_BINDINGS];
    uint32_t count = (uint32_t)c->binding_count;
    for (uint32_t i = 0; i <= count; i++) {
        WGPUBuffer buffer = i < count ? c->bindings[i].handle : d->words;
        entries[i] = (WGPUBindGroupEntry){
            .binding = i, .buffer = buffer ? buffer : d->spare, .size = WGPU_WHOLE_SIZE};
    }
    const webgpu_function *f = c->function;
    return wgpu.DeviceCreateBindGroup(d->device, &(WGPUBindGroupDescriptor){.layout = f->layout,
                                                                            .entryCount = count + 1,
                                                                            .entries = entries});
}

tp_status launch_locked(webgpu_device *d, const command *c) {
    webgpu_function *f = c->function;
    wgpu.QueueWriteBuffer(d->queue, d->words, 0, c->scalars, c->scalar_size);
    WGPUBindGroup group = bind(d, c);
    WGPUCommandEncoder encoder = wgpu.DeviceCreateCommandEncoder(d->device, NULL);
    WGPUComputePassEncoder pass = wgpu.CommandEncoderBeginComputePass(encoder, NULL);
    wgpu.ComputePassEncoderSetPipeline(pass, f->pipeline);
    wgpu.ComputePassEncoderSetBindGroup(pass, 0, group, 0, NULL);
    wgpu.ComputePassEncoderDispatchWorkgroups(pass, (uint32_t)c->groups[0], (uint32_t)c->groups[1],
                                              1);
    wgpu.ComputePassEncoderEnd(pass);
    wgpu.ComputePassEncoderRelease(pass);
    tp_status status = submit_encoded_locked(d, encoder, "launch a kernel");
    wgpu.BindGroupRelease(group);
    // lavapipe compiles at the first launch, on a thread that crashes if the process then exits.
    if (!status && d->facts.is_software && !f->has_run) d->compiled = mark_locked(d);
    f->has_run |= !status;
    return status;
}
