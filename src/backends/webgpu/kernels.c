// WGSL kernels. Each binds its whole buffers, and then the launch's words.
//
// WebGPU lets a launch bind a buffer that it writes only once. So a kernel has a variant for each
// way in which its parameters have shared buffers.
#include "backends/webgpu/device.h"
#include "tile/wgsl/wgsl.h"

#include <stdlib.h>

enum { MOST_VARIANTS = 32 };

typedef struct variant {
    struct variant *next;
    uint8_t first[MAX_BINDINGS]; // for each parameter, the first one with the same buffer
    WGPUBindGroupLayout layout;
    WGPUComputePipeline pipeline;
    bool has_run;
} variant;

typedef struct webgpu_function {
    variant *variants; // the newest first
    uint32_t buffers;
    const char *symbol; // it follows the code
    char code[];
} webgpu_function;

// What a variant is built from.
typedef struct building {
    const webgpu_function *function;
    const uint8_t *first;
    const char *code;
} building;

static void free_variants(variant *v) {
    for (variant *next; v; v = next) {
        next = v->next;
        if (v->pipeline) wgpu.ComputePipelineRelease(v->pipeline);
        if (v->layout) wgpu.BindGroupLayoutRelease(v->layout);
        free(v);
    }
}

static WGPUBindGroupLayout layout_for(const webgpu_device *d, uint32_t buffers,
                                      const uint8_t *first) {
    WGPUBindGroupLayoutEntry entries[MAX_BINDINGS];
    size_t count = 0;
    for (uint32_t i = 0; i <= buffers; i++)
        if (i == buffers || first[i] == i)
            entries[count++] = (WGPUBindGroupLayoutEntry){
                .binding = i,
                .visibility = WGPUShaderStage_Compute,
                .buffer.type =
                    i < buffers ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_Uniform};
    return wgpu.DeviceCreateBindGroupLayout(
        d->device, &(WGPUBindGroupLayoutDescriptor){.entryCount = count, .entries = entries});
}

static tp_status build_pipeline(const webgpu_device *d, const building *b, variant *v) {
    WGPUShaderSourceWGSL source = {.chain.sType = WGPUSType_ShaderSourceWGSL,
                                   .code = {b->code, WGPU_STRLEN}};
    WGPUShaderModule module = wgpu.DeviceCreateShaderModule(
        d->device, &(WGPUShaderModuleDescriptor){.nextInChain = &source.chain});
    v->layout = layout_for(d, b->function->buffers, b->first);
    WGPUPipelineLayout layout = wgpu.DeviceCreatePipelineLayout(
        d->device,
        &(WGPUPipelineLayoutDescriptor){.bindGroupLayoutCount = 1, .bindGroupLayouts = &v->layout});
    v->pipeline = wgpu.DeviceCreateComputePipeline(
        d->device,
        &(WGPUComputePipelineDescriptor){
            .layout = layout,
            .compute = {.module = module, .entryPoint = {b->function->symbol, WGPU_STRLEN}}});
    wgpu.PipelineLayoutRelease(layout);
    wgpu.ShaderModuleRelease(module);
    return webgpu_check(d, "build a kernel");
}

static void rebind(arena *a, void *context) {
    building *b = context;
    b->code = rebind_wgsl(a, b->function->code, b->first);
}

// NULL after a failure.
static variant *variant_for(const webgpu_device *d, webgpu_function *f, const uint8_t *first) {
    int count = 0;
    variant **oldest = &f->variants;
    for (variant **at = oldest; *at; oldest = at, at = &(*at)->next, count++)
        if (!memcmp((*at)->first, first, f->buffers)) return *at;
    building b = {f, first, NULL};
    arena brief = {0};
    variant *v = allocate_zeroed(sizeof *v);
    bool failed = !v || arena_run(&brief, rebind, &b) || build_pipeline(d, &b, v);
    arena_free(&brief);
    if (failed) {
        free_variants(v);
        return NULL;
    }
    if (count == MOST_VARIANTS) {
        free_variants(*oldest);
        *oldest = NULL;
    }
    memcpy(v->first, first, f->buffers);
    v->next = f->variants;
    return f->variants = v;
}

void webgpu_unload(UNUSED void *device, void *function) {
    webgpu_function *f = function;
    free_variants(f->variants);
    free(f);
}

tp_status webgpu_load(void *device, const loadable *kernel, void **function) {
    size_t code_size = strlen(kernel->code) + 1, symbol_size = strlen(kernel->symbol) + 1;
    webgpu_function *f = *function = allocate_zeroed(sizeof *f + code_size + symbol_size);
    if (!f) return failure();
    memcpy(f->code, kernel->code, code_size);
    f->symbol = memcpy(f->code + code_size, kernel->symbol, symbol_size);
    f->buffers = (uint32_t)kernel->parameter_count - 1;
    uint8_t distinct[MAX_BINDINGS];
    for (int i = 0; i < MAX_BINDINGS; i++) distinct[i] = (uint8_t)i;
    if (variant_for(device, f, distinct)) return TP_OK;
    free(f);
    *function = NULL;
    return failure();
}

static WGPUBuffer buffer_of(const webgpu_device *d, const command *c, uint32_t i) {
    return c->bindings[i].handle ? c->bindings[i].handle : d->spare;
}

static WGPUBindGroup bind(const webgpu_device *d, const command *c, const variant *v) {
    WGPUBindGroupEntry entries[MAX_BINDINGS];
    uint32_t buffers = (uint32_t)c->binding_count;
    size_t count = 0;
    for (uint32_t i = 0; i <= buffers; i++)
        if (i == buffers || v->first[i] == i)
            entries[count++] =
                (WGPUBindGroupEntry){.binding = i,
                                     .buffer = i < buffers ? buffer_of(d, c, i) : d->words,
                                     .size = WGPU_WHOLE_SIZE};
    return wgpu.DeviceCreateBindGroup(
        d->device,
        &(WGPUBindGroupDescriptor){.layout = v->layout, .entryCount = count, .entries = entries});
}

tp_status launch_locked(webgpu_device *d, const command *c) {
    uint8_t first[MAX_BINDINGS] = {0};
    for (uint32_t i = 0; i < (uint32_t)c->binding_count; i++)
        while (buffer_of(d, c, first[i]) != buffer_of(d, c, i)) first[i]++;
    variant *v = variant_for(d, c->function, first);
    if (!v) return failure();
    wgpu.QueueWriteBuffer(d->queue, d->words, 0, c->scalars, c->scalar_size);
    WGPUBindGroup group = bind(d, c, v);
    WGPUCommandEncoder encoder = wgpu.DeviceCreateCommandEncoder(d->device, NULL);
    WGPUComputePassEncoder pass = wgpu.CommandEncoderBeginComputePass(encoder, NULL);
    wgpu.ComputePassEncoderSetPipeline(pass, v->pipeline);
    wgpu.ComputePassEncoderSetBindGroup(pass, 0, group, 0, NULL);
    wgpu.ComputePassEncoderDispatchWorkgroups(pass, (uint32_t)c->groups[0], (uint32_t)c->groups[1],
                                              1);
    wgpu.ComputePassEncoderEnd(pass);
    wgpu.ComputePassEncoderRelease(pass);
    tp_status status = submit_encoded_locked(d, encoder, "launch a kernel");
    wgpu.BindGroupRelease(group);
    // lavapipe compiles at the first launch, on a thread that crashes if the process then exits.
    if (!status && d->facts.is_software && !v->has_run) d->compiled = mark_locked(d);
    v->has_run |= !status;
    return status;
}
