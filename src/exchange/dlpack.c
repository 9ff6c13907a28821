// Arrays to and from DLPack's tensors, with no copy.
#include "exchange/dlpack.h"

#include "ops/ops.h"

#include <stdio.h>
#include <stdlib.h>
#include <tinplate/exchange.h>

static int code_of(tp_dtype t) {
    switch (t) {
    case TP_BOOL: return kDLBool;
    case TP_F8E4M3: return kDLFloat8_e4m3fn;
    case TP_F8E5M2: return kDLFloat8_e5m2;
    case TP_BF16: return kDLBfloat;
    default: break;
    }
    if (is_integer(t)) return is_signed(t) ? kDLInt : kDLUInt;
    return is_float(t) ? kDLFloat : kDLComplex;
}

tp_status tp_dlpack_device(const tp_device *device, int *type, int *number) {
    if (!device || !type || !number) return failure();
    const backend *b = device->backend;
    *type = b == &cpu_backend      ? kDLCPU
            : b == &cuda_backend   ? kDLCUDA
            : b == &opencl_backend ? kDLOpenCL
            : b == &metal_backend  ? kDLMetal
                                   : kDLWebGPU;
    *number = device->facts.ordinal;
    return TP_OK;
}

// ---- Out ----

typedef struct exported {
    dl_managed managed; // its context is the array
    int64_t shape[TP_MAX_RANK], strides[TP_MAX_RANK];
} exported;

static void delete_export(dl_managed *self) {
    drop_kept(self->manager_ctx);
    free(self);
}

struct DLManagedTensorVersioned *tp_to_dlpack(tp_array *x, void *consumer) {
    if (expose(x)) return NULL;
    tp_device *device = device_of(x);
    tp_buffer *buffer = x->storage->buffer;
    if (device->backend != &cuda_backend ? wait_for_buffer(buffer, true)
                                         : consumer && hand_over(buffer, consumer))
        return NULL;
    exported *e = allocate(sizeof *e);
    if (!e) return NULL;
    memcpy(e->shape, x->shape, sizeof *e->shape * (size_t)x->rank);
    memcpy(e->strides, x->strides, sizeof *e->strides * (size_t)x->rank);
    e->managed = (dl_managed){.version = {DLPACK_MAJOR_VERSION, 0},
                              .manager_ctx = keep_handle(x),
                              .deleter = delete_export,
                              .flags = x->read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0};
    dl_tensor *t = &e->managed.dl_tensor;
    int bytes = dtype_bytes(dtype_of(x));
    *t = (dl_tensor){.data = buffer->memory.handle,
                     .ndim = x->rank,
                     .dtype = {(uint8_t)code_of(dtype_of(x)), (uint8_t)(8 * bytes), 1},
                     .shape = e->shape,
                     .strides = e->strides};
    // Some consumers ignore the offset.
    if (device->backend->handles_are_addresses)
        t->data = (char *)t->data + x->offset * bytes;
    else
        t->byte_offset = (uint64_t)(x->offset * bytes);
    tp_dlpack_device(device, &t->device.device_type, &t->device.device_id);
    return (void *)e;
}

// ---- In ----

// A kernel's arguments come this way at each launch, and a device stays open.
static tp_device *open_device(bool is_cuda, int number) {
    static _Atomic(tp_device *) opened[2][MAX_DEVICES_EACH];
    bool has_place = number >= 0 && number < MAX_DEVICES_EACH;
    tp_device *device = has_place ? opened[is_cuda][number] : NULL;
    if (device) return check_usable(device) ? NULL : device;
    char id[32];
    snprintf(id, sizeof id, "%s:%d", is_cuda ? "cuda" : "cpu", number);
    device = tp_device_open(id);
    if (has_place) opened[is_cuda][number] = device;
    return device;
}

static tp_device *device_for(const dl_tensor *t) {
    int type = t->device.device_type;
    if (type == kDLCPU || type == kDLCUDAHost) return open_device(false, 0);
    if (type != kDLCUDA && type != kDLCUDAManaged)
        return FAIL_NULL(TP_ERROR_VALUE,
                         "DLPack: another library's tensor must be on the CPU or CUDA, not on a "
                         "device of type %d",
                         type);
    return open_device(true, t->device.device_id);
}

static tp_dtype dtype_for(const dl_tensor *t) {
    for (tp_dtype dtype = TP_BOOL; is_array_dtype(dtype); dtype++)
        if (t->dtype.bits == 8 * dtype_bytes(dtype) && t->dtype.code == code_of(dtype) &&
            t->dtype.lanes == 1)
            return dtype;
    set_error(TP_ERROR_TYPE, "DLPack: tinplate has no type with code %d, %d bits and %d lanes",
              t->dtype.code, t->dtype.bits, t->dtype.lanes);
    return TP_NO_DTYPE;
}

// Sets the view's strides, and its offset from the lowest element. Gives the elements spanned.
static tp_status lay_out(const dl_tensor *t, tp_array *view, int64_t *span) {
    *span = view->size > 0;
    for (int axis = 0; view->size && axis < view->rank; axis++) {
        if (t->strides && view->shape[axis] > 1) view->strides[axis] = t->strides[axis];
        int128 reach = (int128)view->strides[axis] * (view->shape[axis] - 1);
        if (reach > INT64_MAX >> 10 || reach < INT64_MIN >> 10)
            return FAIL(TP_ERROR_VALUE, "DLPack: the tensor's strides overflow");
        *span += abs64((int64_t)reach);
        view->offset -= min64((int64_t)reach, 0);
        view->read_only |= view->shape[axis] > 1 && !view->strides[axis];
    }
    return TP_OK;
}

tp_array *borrow_tensor(const dl_tensor *t, const loan_terms *terms) {
    tp_dtype dtype = dtype_for(t);
    tp_device *device = dtype ? device_for(t) : NULL;
    if (!device || check_shape(dtype, t->ndim, t->shape)) return NULL;
    tp_array view;
    int64_t span, bytes = dtype_bytes(dtype);
    view_whole(&view, NULL, t->ndim, t->shape);
    view.paired = is_complex(dtype);
    view.read_only = terms->is_read_only;
    if (lay_out(t, &view, &span)) return NULL;

    // A GPU's buffer starts where a vector can be loaded, which is still within the allocation.
    static _Alignas(BUFFER_ALIGNMENT) char nothing[BUFFER_ALIGNMENT];
    char *start = span ? (char *)t->data + t->byte_offset - view.offset * bytes : nothing;
    int64_t lead = is_cpu(device) ? 0 : (int64_t)((uintptr_t)start % BUFFER_ALIGNMENT);
    if (!t->data && span) return FAIL_NULL(TP_ERROR_VALUE, "DLPack: the tensor has no data");
    if (lead % bytes || (uintptr_t)start % tp_dtype_size(real_of_dtype(dtype)))
        return FAIL_NULL(TP_ERROR_VALUE, "DLPack: the tensor's elements are not aligned");
    view.offset += lead / bytes;

    tp_buffer *buffer = buffer_borrow(device, start - lead, (size_t)(lead + span * bytes));
    if (buffer && terms->has_stream && !is_cpu(device))
        buffer->lender = terms->stream ? terms->stream : device->backend->default_queue;
    view.storage = storage_over(buffer, real_of_dtype(dtype));
    if (!view.storage) return NULL;
    view.storage->exposed++;
    give_up_recording("borrows memory");
    tp_array *x = array_adopting(&view);
    if (x) call_when_returned(buffer, terms->finished, terms->context);
    return x;
}

static void delete_import(void *context) {
    dl_managed *managed = context;
    if (managed->deleter) managed->deleter(managed);
}

static tp_array *import(dl_managed *managed, bool is_lent, void *stream) {
    if (!managed) return failure_null();
    if (managed->version.major != DLPACK_MAJOR_VERSION)
        return FAIL_NULL(TP_ERROR_VALUE, "DLPack: the tensor has version %u, but 1 is known",
                         managed->version.major);
    bool is_read_only = managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
    if (managed->deleter != delete_export)
        return borrow_tensor(&managed->dl_tensor,
                             &(loan_terms){is_read_only, is_lent, stream, delete_import, managed});
    tp_array *x = itself(managed->manager_ctx);
    if (x) delete_export(managed);
    return x;
}

tp_array *tp_from_dlpack(struct DLManagedTensorVersioned *tensor) {
    return import((void *)tensor, false, NULL);
}

tp_array *tp_from_dlpack_on_stream(struct DLManagedTensorVersioned *tensor, void *stream) {
    return import((void *)tensor, true, stream);
}
