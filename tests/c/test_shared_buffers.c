// Launches whose tensors lie in one buffer. WebGPU forbids binding it twice, but wgpu does not
// notice, so that is watched for here.
#include "support.h"

static int bound_twice;

#ifdef HAS_WEBGPU
#include "backends/webgpu/api.h"

static __typeof__(wgpuDeviceCreateBindGroup) *create_bind_group;

static WGPUBindGroup watch(WGPUDevice device, const WGPUBindGroupDescriptor *group) {
    for (size_t i = 0; i < group->entryCount; i++)
        for (size_t j = 0; j < i; j++)
            bound_twice += group->entries[i].buffer == group->entries[j].buffer;
    return create_bind_group(device, group);
}

static void start_watching(void) {
    if (!create_bind_group) create_bind_group = wgpu.DeviceCreateBindGroup;
    if (create_bind_group) wgpu.DeviceCreateBindGroup = watch;
}
#else
static void start_watching(void) {}
#endif

enum { N = 8 };

typedef struct mixed {
    uint64_t wide_in[N], wide[N];
    uint32_t plain[N];
    uint8_t small[N];
} mixed;

#define FIELD(buffer, name, dtype) \
    tp_arg_array(#name, tp_from_buffer(buffer, offsetof(mixed, name), dtype, SHAPE(N)))

static void types_of_every_width_share_a_buffer(void **state) {
    start_watching();
    tp_kernel *k = tp_kernel_new(
        "kernel k(wide_in: u64[n], inout wide: u64[n], inout plain: u32[n], inout small: u8[n])"
        "grid(n) {"
        "    let i = program_id(0); let x = load(wide_in[i]);"
        "    store(wide[i], load(wide[i]) + x);"
        "    store(plain[i], load(plain[i]) + u32(x >> 32));"
        "    store(small[i], load(small[i]) + u8(x & 15));"
        "}",
        NULL);
    tp_buffer *one = tp_buffer_new(*state, sizeof(mixed), TP_MEMORY_DEVICE),
              *other = tp_buffer_new(*state, sizeof(mixed), TP_MEMORY_DEVICE);
    mixed start, got[2];
    for (int i = 0; i < N; i++) {
        start.wide_in[i] = (uint64_t)(i + 3) << 32 | (0xfffffff0U + (unsigned)i);
        start.wide[i] = (uint64_t)i << 40 | 0x100;
        start.plain[i] = 1000U * (unsigned)i;
        start.small[i] = (uint8_t)(20 * i);
    }
    for (int apart = 0; apart < 4; apart++) {
        int plain = apart & 1, small = apart >> 1;
        OK(tp_buffer_write(one, 0, &start, sizeof start));
        OK(tp_buffer_write(other, 0, &start, sizeof start));
        const tp_arg args[] = {FIELD(one, wide_in, TP_U64), FIELD(one, wide, TP_U64),
                               FIELD(plain ? other : one, plain, TP_U32),
                               FIELD(small ? other : one, small, TP_U8)};
        OK(tp_call(k, args, 4, NULL, NULL));
        OK(tp_buffer_read(one, 0, &got[0], sizeof start));
        OK(tp_buffer_read(other, 0, &got[1], sizeof start));
        for (int i = 0; i < N; i++) {
            assert_int_equal(got[0].wide[i], start.wide[i] + start.wide_in[i]);
            assert_int_equal(got[plain].plain[i], 1001 * i + 3);
            assert_int_equal(got[small].small[i], 21 * i);
        }
    }
    assert_int_equal(bound_twice, 0);
    tp_release(one);
    tp_release(other);
    tp_release(k);
}

// There are more ways here than WebGPU keeps variants, and the first comes again at the end.
static void inputs_share_buffers_in_many_ways(void **state) {
    enum { INPUTS = 7, WAYS = 34 };
    start_watching();
    tp_kernel *k = tp_kernel_new(
        "kernel k(a: i32[1], b: i32[1], c: i32[1], d: i32[1], e: i32[1], f: i32[1], g: i32[1],"
        "         out y: i32[1]) grid(1) {"
        "    store(y[0], load(a[0]) + 2 * load(b[0]) + 4 * load(c[0]) + 8 * load(d[0]) +"
        "                16 * load(e[0]) + 32 * load(f[0]) + 64 * load(g[0]));"
        "}",
        NULL);
    tp_array *bits[] = {tp_from_host(*state, TP_I32, SHAPE(1), &(int32_t){0}),
                        tp_from_host(*state, TP_I32, SHAPE(1), &(int32_t){1})};
    for (int turn = 0; turn <= WAYS; turn++) {
        int way = turn % WAYS, got = -1;
        tp_arg args[INPUTS];
        for (int i = 0; i < INPUTS; i++) args[i] = tp_arg_array(NULL, bits[way >> i & 1]);
        tp_array *y;
        OK(tp_call(k, args, INPUTS, &y, NULL));
        OK(tp_to_host(y, &got, sizeof got));
        assert_int_equal(got, way);
    }
    assert_int_equal(bound_twice, 0);
    tp_release(k);
}

static void bytes_are_copied_within_a_buffer(void **state) {
    start_watching();
    char got[11];
    tp_buffer *buffer = tp_buffer_new(*state, sizeof got, TP_MEMORY_DEVICE);
    tp_commands *list = tp_commands_new(*state);
    OK(tp_buffer_write(buffer, 0, "abcdefghij", sizeof got));
    OK(tp_record_copy(list, buffer, 6, buffer, 1, 3));
    tp_event *done = tp_submit(tp_device_queue(*state), list);
    OK(tp_event_wait(done));
    OK(tp_buffer_read(buffer, 0, got, sizeof got));
    assert_string_equal(got, "abcdefbcdj");
    assert_int_equal(bound_twice, 0);
    tp_release(done);
    tp_release(list);
    tp_release(buffer);
}

RUN_ON_EVERY_DEVICE(TEST(types_of_every_width_share_a_buffer),
                    TEST(inputs_share_buffers_in_many_ways), TEST(bytes_are_copied_within_a_buffer))
