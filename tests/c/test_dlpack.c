// DLPack from C, and our declarations against its real header.
#include <stdio.h>

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif

#if DLPACK_MAJOR_VERSION == 1
#define DLPACK_GIVEN
#include "exchange/dlpack_api.h"
#include "support.h"

#define SAME_MEMBER(ours, theirs, member)                               \
    assert_int_equal(offsetof(ours, member), offsetof(theirs, member)); \
    assert_int_equal(sizeof(ours), sizeof(theirs));
#define MANAGED(member) SAME_MEMBER(dl_managed, DLManagedTensorVersioned, member)
#define UNVERSIONED(member) SAME_MEMBER(dl_unversioned, DLManagedTensor, member)
#define TENSOR(member) SAME_MEMBER(dl_tensor, DLTensor, member)
#define EXCHANGE(member) SAME_MEMBER(dl_exchange, DLPackExchangeAPI, member)
#define CONSTANT(name, value) assert_int_equal(name, value);

static void the_declarations_match(void **state) {
    (void)state;
    // clang-format off
    DLPACK_CONSTANTS(CONSTANT)
    MANAGED(version.minor) MANAGED(manager_ctx) MANAGED(deleter) MANAGED(flags) MANAGED(dl_tensor)
    UNVERSIONED(manager_ctx) UNVERSIONED(deleter)
    TENSOR(device.device_type) TENSOR(device.device_id) TENSOR(ndim) TENSOR(dtype.code)
    TENSOR(dtype.bits) TENSOR(dtype.lanes) TENSOR(shape) TENSOR(strides) TENSOR(byte_offset)
#if DLPACK_MINOR_VERSION >= 3
    EXCHANGE(header.prev_api) EXCHANGE(managed_tensor_allocator) EXCHANGE(current_work_stream)
    EXCHANGE(managed_tensor_from_py_object_no_sync) EXCHANGE(managed_tensor_to_py_object_no_sync)
#endif
    // clang-format on
}

static void count_deletion(DLManagedTensorVersioned *self) { ++*(int *)self->manager_ctx; }

static void a_tensor_is_shared_and_deleted_once(void **state) {
    int deletions = 0, values[] = {0, 1, 2, 3, 4, 5};
    DLManagedTensorVersioned tensor = {
        .version = {1, 0},
        .manager_ctx = &deletions,
        .deleter = count_deletion,
        .dl_tensor = {
            values, {kDLCPU, 0}, 2, {kDLInt, 32, 4}, (int64_t[]){2, 2}, (int64_t[]){-3, 1}, 16}};
    FAILS(!tp_from_dlpack(&tensor), TP_ERROR_TYPE, "4 lanes");
    tensor.dl_tensor.dtype.lanes = 1;
    tp_scope scope = tp_scope_open();
    tp_array *x = tp_from_dlpack(&tensor);
    OK(tp_update(tp_select(x, 0, 1), tp_multiply, tp_int(10)));
    assert_true(values[2] == 20 && number(tp_sum(x, NULL)) == 39);

    DLManagedTensorVersioned *out = tp_to_dlpack(tp_to_device(x, *state), NULL);
    assert_int_equal(deletions, 0);
    tp_scope_close(scope);
    assert_int_equal(deletions, 1);
    assert_true(out->dl_tensor.ndim == 2 && out->dl_tensor.strides[0] == 2);
    assert_true(number(tp_get(tp_from_dlpack(out), TP_KEYS(TP_AT(1), TP_AT(0)))) == 10);
}

RUN_ON_EVERY_DEVICE(TEST(the_declarations_match), TEST(a_tensor_is_shared_and_deleted_once))
#else
int main(void) {
    puts("skipped: the header of DLPack 1 is not installed");
    return 77;
}
#endif
