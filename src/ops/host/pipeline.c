#include "ops/host/pipeline.h"

#include "base/threads.h"

enum { BAND_BYTES = 8 << 20, STATIONS = 3 };
enum { A, B, RESULT };

// A band's place while it is under way. Its own queue lets its copies pass those of the others.
typedef struct station {
    tp_queue *queue;
    tp_buffer *staged[3], *operands[2];
    tp_buffer *computed; // kept from the pool, where the next band would have to wait for it
} station;

static int64_t band_rows(const pipeline *p) {
    return BAND_BYTES / (int64_t)sizeof(float) / max64(p->width, p->result_width);
}

// A band that is thinner than a tile would waste a product's arithmetic.
bool pipeline_pays(const pipeline *p) {
    bool copies_directly =
        p->device->backend->shares_memory && p->device->facts.info.unified_memory;
    return !copies_directly && p->width && p->result_width && band_rows(p) >= 128 &&
           p->rows > 2 * band_rows(p);
}

static size_t band_bytes(const pipeline *p, int64_t first, int64_t width) {
    return (size_t)(min64(band_rows(p), p->rows - first) * width) * sizeof(float);
}

static tp_status open_station(const pipeline *p, station *s) {
    s->queue = tp_queue_new(p->device);
    s->staged[RESULT] = staging_new(p->device, band_bytes(p, 0, p->result_width));
    if (!s->queue || !s->staged[RESULT]) return failure();
    for (int i = A; i <= (p->b ? B : A); i++) {
        s->staged[i] = staging_new(p->device, band_bytes(p, 0, p->width));
        s->operands[i] = tp_buffer_new(p->device, band_bytes(p, 0, p->width), TP_MEMORY_DEVICE);
        if (!s->staged[i] || !s->operands[i]) return failure();
    }
    return TP_OK;
}

static void close_station(station *s) {
    void *handles[] = {s->queue,       s->staged[A],   s->staged[B], s->staged[RESULT],
                       s->operands[A], s->operands[B], s->computed};
    for (int i = 0; i < COUNT(handles); i++) tp_release(handles[i]);
}

static tp_array *send(const pipeline *p, station *s, int which, int64_t first) {
    size_t size = band_bytes(p, first, p->width);
    if (wait_for_buffer(s->staged[which], true)) return NULL;
    parallel_copy(s->staged[which]->memory.host, (which == A ? p->a : p->b) + first * p->width,
                  size);
    if (submit_copy(s->queue, (use){.buffer = s->operands[which]},
                    (use){.buffer = s->staged[which]}, size))
        return NULL;
    return array_over(retain(s->operands[which]), TP_F32, 2,
                      (int64_t[]){min64(band_rows(p), p->rows - first), p->width});
}

static tp_status start_band(const pipeline *p, station *s, int64_t first) {
    tp_array *a = send(p, s, A, first), *b = a && p->b ? send(p, s, B, first) : p->whole_b;
    tp_array *result = tp_ascontiguousarray(p->operation(a, b));
    TRY(make_sure(result));
    tp_release(s->computed);
    s->computed = retain(result->storage->buffer);
    return submit_copy(
        s->queue, (use){.buffer = s->staged[RESULT]},
        (use){.buffer = s->computed, .offset = (size_t)result->offset * sizeof(float)},
        band_bytes(p, first, p->result_width));
}

static tp_status finish_band(const pipeline *p, const station *s, int64_t first) {
    TRY(wait_for_buffer(s->staged[RESULT], false));
    parallel_copy(p->result + first * p->result_width, s->staged[RESULT]->memory.host,
                  band_bytes(p, first, p->result_width));
    return TP_OK;
}

tp_status run_pipeline(const pipeline *p) {
    station stations[STATIONS] = {0};
    tp_status status = TP_OK;
    for (int i = 0; i < STATIONS && !status; i++) status = open_station(p, &stations[i]);
    expect_parallel_work(true);
    int64_t rows = band_rows(p), bands = ceil_div64(p->rows, rows);
    for (int64_t i = 0; i < bands + STATIONS && !status; i++) {
        station *s = &stations[i % STATIONS];
        if (i >= STATIONS) status = finish_band(p, s, (i - STATIONS) * rows);
        if (i >= bands || status) continue;
        tp_scope scope = tp_scope_open();
        status = scope_finish(scope, start_band(p, s, i * rows));
    }
    expect_parallel_work(false);
    for (int i = 0; i < STATIONS; i++) close_station(&stations[i]);
    return status;
}
