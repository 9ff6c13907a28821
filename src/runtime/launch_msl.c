// Launching MSL kernels, on any device, with Metal's arguments and grids.
#include "runtime/kernel.h"

#include <inttypes.h>

enum { USUAL_GROUP = 256 };
// Of a thread on the CPU, as the interpreter reckons it.
enum { PLAIN_COST = 16, FIBER_COST = 512 };

// Two slots may share an index, if function constants choose between them.
void list_msl_buffers(arena *a, tp_native_kernel *k) {
    k->parameters = ARENA_NEW(a, parameter, MSL_MAX_BUFFERS);
    for (int i = 0; i < MSL_MAX_BUFFERS; i++)
        k->parameters[i] = (parameter){.kind = READ_POINTER, .is_optional = true};
    for (const msl_slot *s = k->msl->slots; s < k->msl->slots + k->msl->slot_count; s++) {
        if (s->kind == MSL_GROUP_MEMORY) continue;
        parameter *p = &k->parameters[s->index];
        if (s->kind == MSL_WRITTEN) p->kind = WRITTEN_POINTER;
        bool differs = p->name && p->element != s->element;
        p->element = differs ? TP_NO_DTYPE : s->element;
        p->name = s->name;
        p->is_optional &= s->is_optional;
        k->parameter_count = (int)max64(k->parameter_count, s->index + 1);
    }
}

// ---- Arguments ----

typedef struct packed {
    work work;
    use uses[2 * MSL_MAX_BUFFERS + 1];   // and then the log's
    tp_buffer *own[2 * MSL_MAX_BUFFERS]; // made for bytes that have no room
    size_t taken;                        // of the inline room, by earlier slots
    struct {
        msl_launch launch;
        char bytes[MSL_MOST_INLINE + MSL_UNIT];
    } block;
} packed;

static tp_status pack_bytes(const tp_native_kernel *k, int slot, const tp_arg *arg, packed *p) {
    const msl_slot *s = &k->msl->slots[slot];
    if (s->kind == MSL_WRITTEN)
        return FAIL(TP_ERROR_TYPE, "%s: `%s` can be written, so pass an array on the device",
                    k->name, s->name);
    // A struct may come with padding, but a scalar of another size is a mistake.
    if (arg->size < s->size ||
        (s->size && s->size <= 8 && arg->size > s->size && !s->may_be_pointer))
        return FAIL(TP_ERROR_TYPE, "%s: `%s` has %zu bytes, but its argument has %zu", k->name,
                    s->name, s->size, arg->size);
    size_t room = msl_room_of(s, p->taken);
    p->block.launch.places[slot] = room && (!s->may_be_pointer || arg->size <= room);
    if (p->block.launch.places[slot]) {
        memcpy(p->block.bytes + p->taken, arg->as.bytes, arg->size < room ? arg->size : room);
        return TP_OK;
    }
    p->uses[slot].buffer = p->own[slot] = tp_buffer_new(k->device, arg->size, TP_MEMORY_DEVICE);
    return p->own[slot] ? upload(p->own[slot], 0, arg->as.bytes, arg->size) : failure();
}

// A reference that is left out gets zeros, since a number is read whether or not it is used.
static tp_status pack_buffer(const tp_native_kernel *k, int slot, const tp_arg *arg, packed *p) {
    const msl_slot *s = &k->msl->slots[slot];
    p->block.launch.places[slot] =
        arg->kind == TP_ARG_NONE && !s->may_be_pointer && msl_room_of(s, p->taken);
    if (arg->kind == TP_ARG_BYTES && arg->as.bytes) return pack_bytes(k, slot, arg, p);
    if (arg->kind == TP_ARG_NONE) return TP_OK;
    if (arg->kind != TP_ARG_BUFFER)
        return FAIL(TP_ERROR_TYPE,
                    "%s: `%s` takes an array, or bytes (in Python, also a NumPy scalar)", k->name,
                    s->name);
    TRY(check_range(arg->as.buffer, arg->size, 0));
    if (arg->as.buffer->size - arg->size < s->size && !s->may_be_pointer)
        return FAIL(TP_ERROR_TYPE, "%s: `%s` has %zu bytes, but its array has fewer", k->name,
                    s->name, s->size);
    if (s->alignment && arg->size % s->alignment)
        return FAIL(TP_ERROR_VALUE,
                    "%s: `%s` starts %zu bytes into its buffer, but its type needs a multiple of "
                    "%zu; pass a copy",
                    k->name, s->name, arg->size, s->alignment);
    p->uses[slot] = (use){arg->as.buffer, arg->size, s->kind == MSL_WRITTEN};
    return TP_OK;
}

// Local memory fills the threadgroup slots in the order of their indices.
static tp_status pack_locals(const tp_native_kernel *k, const tp_arg *locals, int count,
                             packed *p) {
    uint32_t *used = &p->work.command.local_bytes,
             most = (uint32_t)k->device->facts.info.local_memory;
    int taken = 0;
    for (int index = 0; index < MSL_MAX_BUFFERS; index++) {
        const msl_slot *found = NULL;
        for (int i = 0; i < k->msl->slot_count; i++) {
            if (k->msl->slots[i].kind != MSL_GROUP_MEMORY || k->msl->slots[i].index != index)
                continue;
            found = &k->msl->slots[i];
            p->block.launch.places[i] = (unsigned short)(*used / MSL_UNIT);
        }
        if (!found || (taken == count && found->is_optional)) continue;
        if (taken == count || locals[taken].size < found->size)
            return FAIL(
                TP_ERROR_TYPE,
                "%s: `%s` is threadgroup memory, so pass enough of it (in Python, as Local)",
                k->name, found->name);
        if (locals[taken].size > most - *used)
            return FAIL(TP_ERROR_VALUE, "%s: %s has %u bytes of local memory for a group", k->name,
                        k->device->id, most);
        *used += (uint32_t)round_up(locals[taken++].size, MSL_UNIT);
    }
    if (taken == count) return TP_OK;
    return FAIL(TP_ERROR_TYPE, "%s takes %d pieces of threadgroup memory, but has %d", k->name,
                taken, count);
}

// ---- Grids ----

// For each fiber on the CPU. The spare part is for the C library, signals and recursion.
static size_t stack_bytes(const msl_code *code) {
    enum { SPARE = 32 << 10, PAGE = 4096 };
    size_t needed = round_up(code->frame + SPARE, PAGE) + MSL_STACK_BYTES % PAGE;
    return code->waits && needed > MSL_STACK_BYTES ? needed : MSL_STACK_BYTES;
}

// A group's stacks share the room of the largest group's usual ones.
static size_t most_threads(const msl_code *code) {
    size_t most = (size_t)MSL_MAX_GROUP * MSL_STACK_BYTES / stack_bytes(code);
    return code->most_threads && code->most_threads < most ? code->most_threads : most;
}

static tp_status shape_grid(const tp_native_kernel *k, const tp_launch_options *o, msl_launch *l) {
    bool exact = o->threads[0] || o->threads[1] || o->threads[2];
    if (exact && (o->groups[0] || o->groups[1] || o->groups[2]))
        return FAIL(TP_ERROR_VALUE, "%s: give threads or groups, not both", k->name);
    if (o->groups[0] && !o->group[0])
        return FAIL(TP_ERROR_VALUE, "%s: with groups, give the size of a group too", k->name);
    uint64_t size = 1, most = most_threads(k->msl);
    uint64_t usual = most < USUAL_GROUP ? most : USUAL_GROUP;
    for (int axis = 0; axis < 3; axis++) {
        uint64_t count = exact ? o->threads[axis] : o->groups[axis];
        if (axis && !count) count = 1;
        uint64_t fits = count < usual / size ? count : usual / size;
        uint64_t group = (uint64_t)max64((int64_t)(o->group[0] ? o->group[axis] : fits), 1);
        size *= group;
        if (size > most)
            return FAIL(TP_ERROR_VALUE, "%s: a group may have %" PRIu64 " threads%s", k->name, most,
                        stack_bytes(k->msl) > MSL_STACK_BYTES ? ", since each needs a large stack"
                                                              : "");
        if (count > UINT32_MAX / (exact ? 1 : group))
            return FAIL(TP_ERROR_VALUE, "%s: a grid may have %" PRIu32 " threads on an axis",
                        k->name, UINT32_MAX);
        l->group[axis] = (unsigned)group;
        l->threads[axis] = (unsigned)(exact ? count : count * group);
        l->groups[axis] = (unsigned)((l->threads[axis] + group - 1) / group);
    }
    return TP_OK;
}

// Metal's grids can be longer than CUDA's on their later axes. The CPU's has only one.
static tp_status place_grid(const tp_native_kernel *k, msl_launch *l, command *c) {
    const device_facts *facts = &k->device->facts;
    for (int axis = 0; axis < 3; axis++) {
        l->is_folded |=
            l->groups[axis] > facts->max_groups[axis] || l->group[axis] > facts->max_group[axis];
        l->is_unusual |= l->is_folded || l->threads[axis] % l->group[axis];
        c->groups[axis] = l->groups[axis];
        c->group[axis] = l->group[axis];
    }
    if (!l->is_folded) return TP_OK;
    int128 groups = (int128)c->groups[0] * c->groups[1] * c->groups[2];
    if (groups > facts->max_groups[0])
        return FAIL(TP_ERROR_VALUE, "%s: %s allows %" PRIu64 " groups", k->name, k->device->id,
                    facts->max_groups[0]);
    c->groups[0] = (uint64_t)groups;
    c->group[0] *= c->group[1] * c->group[2];
    c->groups[1] = c->groups[2] = c->group[1] = c->group[2] = 1;
    c->cost = (int64_t)c->group[0] * (k->msl->waits ? FIBER_COST : PLAIN_COST);
    return TP_OK;
}

// Any function may report, so the kernel finds the log by its address.
static void pack_log(const tp_native_kernel *k, packed *p) {
    tp_buffer *log = p->uses[p->work.use_count++].buffer = k->device->reports.log;
    p->block.launch.log = (uintptr_t)log->memory.handle;
    p->block.launch.first_site = k->first_site;
}

static tp_status pack_and_launch(tp_native_kernel *k, const tp_arg *args, int count,
                                 const tp_launch_options *options, packed *p) {
    for (int i = 0; i < k->msl->slot_count; i++) {
        const msl_slot *s = &k->msl->slots[i];
        if (s->kind != MSL_GROUP_MEMORY) TRY(pack_buffer(k, i, &args[s->index], p));
        p->taken += msl_room_of(s, p->taken);
    }
    TRY(pack_locals(k, args + k->parameter_count, count - k->parameter_count, p));
    if (k->first_site) pack_log(k, p);
    TRY(shape_grid(k, options, &p->block.launch));
    p->block.launch.stack_bytes = (unsigned)stack_bytes(k->msl);
    TRY(place_grid(k, &p->block.launch, &p->work.command));
    return p->work.command.groups[0] ? dispatch(k->device, options->commands, &p->work) : TP_OK;
}

tp_status launch_msl(tp_native_kernel *k, const tp_arg *args, int count,
                     const tp_launch_options *options) {
    packed p;
    size_t size = msl_block_size(k->msl->slots, k->msl->slot_count);
    memset(&p, 0, offsetof(packed, block) + size);
    p.work = (work){
        {.kind = COMMAND_LAUNCH, .function = k->function, .scalars = &p.block, .scalar_size = size},
        p.uses,
        k->msl->slot_count,
        k,
        &k->label};
    tp_status status = pack_and_launch(k, args, count, options, &p);
    for (int i = 0; i < k->msl->slot_count; i++) tp_release(p.own[i]);
    return status;
}
