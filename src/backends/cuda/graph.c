// Bakes commands into a graph, by capturing them from streams. Each branch has a stream, and an
// edge between two branches is an event that one records and the other waits for.
#include "backends/cuda/device.h"

#include <stdlib.h>

typedef struct capture {
    gpu *gpu;
    CUevent start; // of the first branch, from which the others fork
    CUevent *ends; // of those commands that another branch awaits
    bool is_used[MOST_BRANCHES];
} capture;

static CUresult record_new(CUevent *event, CUstream stream) {
    CUresult result = cu.cuEventCreate(event, CU_EVENT_DISABLE_TIMING);
    if (result) *event = NULL;
    return result ? result : cu.cuEventRecord(*event, stream);
}

static CUresult enter_branch(capture *c, const branching *place) {
    CUstream *stream = &c->gpu->branches[place->branch];
    CUresult result = *stream ? 0 : cu.cuStreamCreate(stream, CU_STREAM_NON_BLOCKING);
    if (!result && !c->is_used[place->branch]) {
        result = cu.cuStreamWaitEvent(*stream, c->start, 0);
        c->is_used[place->branch] = !result;
    }
    for (int i = 0; i < place->after_count && !result; i++)
        result = cu.cuStreamWaitEvent(*stream, c->ends[place->after[i]], 0);
    return result;
}

static tp_status capture_command(capture *c, const command *own, CUevent *end) {
    const branching *place = own->place ? own->place : &(branching){0};
    CUresult result = enter_branch(c, place);
    CUstream stream = c->gpu->branches[place->branch];
    if (!result) TRY(cuda_submit(c->gpu, stream, own));
    if (!result && place->is_awaited) result = record_new(end, stream);
    if (!result && own->fence)
        result = cu.cuEventRecordWithFlags(own->fence, stream, CU_EVENT_RECORD_EXTERNAL);
    return result ? cuda_report(c->gpu, result, "make a graph") : TP_OK;
}

// A capture can only end once its first stream follows all the others.
static CUresult join_branches(const capture *c) {
    CUresult result = 0;
    for (int i = 1; i < MOST_BRANCHES && !result; i++) {
        if (!c->is_used[i]) continue;
        result = cu.cuEventRecord(c->start, c->gpu->branches[i]);
        if (!result) result = cu.cuStreamWaitEvent(c->gpu->branches[0], c->start, 0);
    }
    return result;
}

static tp_status capture_graph(capture *c, const command *commands, int count, CUgraph *graph) {
    CUresult result = enter_branch(c, &(branching){0});
    CUstream first = c->gpu->branches[0];
    if (!result) result = cu.cuStreamBeginCapture_v2(first, CU_STREAM_CAPTURE_MODE_RELAXED);
    if (result) return cuda_report(c->gpu, result, "make a graph");
    tp_status status = TP_OK;
    result = record_new(&c->start, first);
    for (int i = 0; i < count && !result && !status; i++)
        status = capture_command(c, &commands[i], &c->ends[i]);
    if (!result) result = join_branches(c);
    CUresult ending = cu.cuStreamEndCapture(first, graph);
    // A command that fails also spoils the capture, whose own error would hide the cause.
    if (status || !(result || ending)) return status;
    return cuda_report(c->gpu, result ? result : ending, "make a graph");
}

tp_status cuda_bake(void *device, const command *commands, int count, void **baked) {
    gpu *g = device;
    capture c = {g, .ends = allocate_zeroed(sizeof(CUevent) * (size_t)count), .is_used = {true}};
    if (!c.ends) return failure();
    CUcontext before = enter(g);
    CUgraph graph = NULL;
    g->is_capturing = true;
    tp_status status = capture_graph(&c, commands, count, &graph);
    g->is_capturing = false;
    CUresult result = status ? 0 : cu.cuGraphInstantiateWithFlags(baked, graph, 0);
    if (graph) cu.cuGraphDestroy(graph);
    if (c.start) cu.cuEventDestroy_v2(c.start);
    for (int i = 0; i < count; i++)
        if (c.ends[i]) cu.cuEventDestroy_v2(c.ends[i]);
    free(c.ends);
    TRY(leave(g, before, result, "make a graph"));
    return status;
}

void cuda_free_baked(void *device, void *baked) {
    CUcontext before = enter(device);
    cu.cuGraphExecDestroy(baked);
    leave(device, before, 0, NULL);
}
