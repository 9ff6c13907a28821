// Commands, as calls to Metal's encoders. Metal answers a broken rule by ending the process, or by
// doing nothing, so each is checked here first.
#include "backends/metal/metal.h"

enum { WORD = 4, MOVING_GROUP = 256, MOST_MOVING_GROUPS = 1024 };

void end_encoder(encoding *e) {
    SEND(e->encoder, end);
    SEND(e->encoder, release);
    e->encoder = NULL;
}

// Neighbouring commands of one kind share an encoder, which runs them in order.
static tp_status open_encoder(encoding *e, bool computes) {
    if (e->encoder && e->computes == computes) return TP_OK;
    end_encoder(e);
    id encoder = computes ? SEND(e->buffer, compute_encoder) : SEND(e->buffer, blit_encoder);
    e->encoder = SEND(encoder, retain);
    e->computes = computes;
    return e->encoder ? TP_OK : FAIL(TP_ERROR_DEVICE, "Metal could not make an encoder");
}

// ---- Checks ----

static tp_status check_launch(const metal_device *d, const command *c) {
    const metal_function *f = c->function;
    if ((NSUInteger)c->group[0] * c->group[1] * c->group[2] > f->most_threads)
        return FAIL(TP_ERROR_VALUE, "Metal allows this kernel %lu threads in a group",
                    f->most_threads);
    if (f->own_local + c->local_bytes > (NSUInteger)d->facts.info.local_memory)
        return FAIL(TP_ERROR_VALUE,
                    "the launch needs %lu bytes of threadgroup memory, but there are %d",
                    f->own_local + c->local_bytes, d->facts.info.local_memory);
    for (int i = 0; i < f->description.slot_count; i++) {
        NSUInteger offset = c->bindings[i].offset;
        if (f->alignments[i] && offset % f->alignments[i])
            return FAIL(TP_ERROR_VALUE,
                        "`%s` starts %lu bytes into its buffer, but needs a multiple of %lu",
                        f->slots[i].name, offset, f->alignments[i]);
    }
    return TP_OK;
}

tp_status check_commands(const metal_device *d, const command *commands, int count) {
    for (const command *c = commands; c < commands + count; c++)
        if (c->kind == COMMAND_LAUNCH) TRY(check_launch(d, c));
    return TP_OK;
}

// ---- Launches ----

static void bind_in_order(const encoding *e, const command *c) {
    for (int i = 0; i < c->binding_count; i++)
        SEND(e->encoder, set_buffer,
             c->bindings[i].handle ? c->bindings[i].handle : e->device->spare, 0, (NSUInteger)i);
    SEND(e->encoder, set_bytes, c->scalars, c->scalar_size, (NSUInteger)c->binding_count);
}

// Pieces of threadgroup memory lie in the order of their indices.
static NSUInteger local_size(const metal_function *f, const msl_launch *l, int slot,
                             NSUInteger end) {
    for (int i = 0; i < f->description.slot_count; i++) {
        NSUInteger start = (NSUInteger)MSL_UNIT * l->places[i];
        if (f->slots[i].kind == MSL_GROUP_MEMORY && f->slots[i].index > f->slots[slot].index &&
            start < end)
            end = start;
    }
    return end - (NSUInteger)MSL_UNIT * l->places[slot];
}

static void bind_slots(const encoding *e, const command *c, const msl_launch *l) {
    const metal_function *f = c->function;
    const char *bytes = (const char *)c->scalars + sizeof *l;
    size_t taken = 0;
    for (int i = 0; i < f->description.slot_count; i++) {
        const msl_slot *s = &f->slots[i];
        NSUInteger index = (NSUInteger)s->index, offset = c->bindings[i].offset;
        if (s->kind == MSL_GROUP_MEMORY)
            SEND(e->encoder, set_local, local_size(f, l, i, c->local_bytes), index);
        else if (l->places[i])
            SEND(e->encoder, set_bytes, bytes + taken, msl_room_of(s, taken), index);
        else
            SEND(e->encoder, set_buffer, c->bindings[i].handle, offset, index);
        taken += msl_room_of(s, taken);
    }
}

static tp_status launch(encoding *e, const command *c) {
    const metal_function *f = c->function;
    MTLSize group = {c->group[0], c->group[1], c->group[2]};
    TRY(open_encoder(e, true));
    SEND(e->encoder, set_pipeline, f->pipeline);
    msl_launch l = {0};
    if (f->is_native) {
        memcpy(&l, c->scalars, sizeof l);
        bind_slots(e, c, &l);
    } else {
        bind_in_order(e, c);
    }
    if (l.is_unusual)
        SEND(e->encoder, dispatch_threads, (MTLSize){l.threads[0], l.threads[1], l.threads[2]},
             group);
    else
        SEND(e->encoder, dispatch_groups, (MTLSize){c->groups[0], c->groups[1], c->groups[2]},
             group);
    return TP_OK;
}

// ---- Copies and fills ----

static tp_status move_bytes(encoding *e, const command *c) {
    const binding_place *to = c->bindings, *from = c->kind == COMMAND_COPY ? to + 1 : NULL;
    if ((to->offset | (from ? from->offset : 0) | c->size) % WORD == 0) {
        TRY(open_encoder(e, false));
        if (from)
            SEND(e->encoder, copy, from->handle, from->offset, to->handle, to->offset, c->size);
        if (!from) SEND(e->encoder, fill, to->handle, (NSRange){to->offset, c->size}, c->value);
        return TP_OK;
    }
    const uint64_t stretch[] = {to->offset, from ? from->offset : c->value, c->size};
    metal_function *f = from ? e->device->copy_bytes : e->device->fill_bytes;
    uint64_t groups =
        (uint64_t)min64(ceil_div64((int64_t)c->size, MOVING_GROUP), MOST_MOVING_GROUPS);
    return launch(e, &(command){.function = f,
                                .bindings = to,
                                .binding_count = from ? 2 : 1,
                                .scalars = stretch,
                                .scalar_size = sizeof stretch,
                                .groups = {groups, 1, 1},
                                .group = {MOVING_GROUP, 1, 1}});
}

// The command buffer keeps the copy that the bytes pass through.
static tp_status write_bytes(encoding *e, const command *c) {
    id bytes = SEND(e->device->device, new_buffer_of, c->scalars, c->scalar_size,
                    MTLResourceStorageModeShared);
    if (!bytes) return FAIL(TP_ERROR_MEMORY, "Metal could not allocate memory");
    const binding_place both[] = {c->bindings[0], {.handle = bytes}};
    tp_status status =
        move_bytes(e, &(command){.kind = COMMAND_COPY, .bindings = both, .size = c->scalar_size});
    SEND(bytes, release);
    return status;
}

static tp_status encode(encoding *e, const command *c) {
    if (c->kind == COMMAND_LAUNCH) return launch(e, c);
    return c->kind == COMMAND_WRITE ? write_bytes(e, c) : move_bytes(e, c);
}

tp_status encode_commands(encoding *e, const command *commands, int count) {
    for (const command *c = commands; c < commands + count; c++) {
        TRY(encode(e, c));
        e->command_count++;
        for (int i = 0; i < c->binding_count; i++) e->bytes += SEND(c->bindings[i].handle, length);
    }
    return TP_OK;
}
