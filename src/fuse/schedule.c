// Chooses how a kernel walks its domain.
//
// The axes are sorted by how the largest tensor lies in memory, with the kept ones first, and
// merged where every leaf allows. A tile then covers at most two of them: an *inner* one, along
// memory, and an *outer* one. Each program takes one tile of the kept axes, and makes *trips* along
// the reduced ones. If that would leave too few programs, they *split* the trips and store partial
// results.
#include "fuse/plan.h"

#include <string.h>

// Sizes of tiles, as powers of two, for elements of 4 bytes. They come from bench/ on an H100 and
// on Zen 3, Zen 4 and Xeon CPUs.
typedef struct tiling {
    int map;         // elementwise work
    int wide, tall;  // where tensors disagree about the fast axis: the output's, and the other
    int reduce;      // an accumulator, which must stay in registers
    int row, column; // its fast side, when it has another and that side is reduced; or kept
    int resident;    // the longest row that stays in one tile between reductions
} tiling;

static const tiling gpu_tiling = {
    .map = 10, .wide = 6, .tall = 6, .reduce = 12, .row = 12, .column = 8, .resident = 14};
static const tiling cpu_tiling = {
    .map = 11, .wide = 7, .tall = 8, .reduce = 8, .row = 6, .column = 7, .resident = 15};

// More trips than this would let a sum's error grow like a sequence's, not a tree's.
enum { MOST_TRIPS = 256, LONG_ROW_BITS = 9, SMALL_WORK = 1 << 15, CPU_PROGRAMS = 16 };
// There are more trips all the same, if the partial results would be more than both of these allow.
enum { MOST_PARTIALS = 1 << 27, FEW_SPLITS = 16 };
enum { STRIP_LENGTH = 1 << 12, STRIP_WORK = 1 << 22, STRIP_BYTES = 16 };
enum { SHORT_ROW = 32, MANY_ROWS = 256 };
// With this much work at each point, a GPU's threads take 4 points each, or 2, and not 8. That
// leaves them registers, and is less to compile. A CPU's values then stay in its nearest caches.
enum { LONG_WORK = 160, LONG_WORK_BITS = 9, VERY_LONG_WORK = 512, VERY_LONG_WORK_BITS = 6 };
// A tile that meets an edge is slower, so on a GPU few should. Smaller domains have one path.
enum { EDGED_ROW_BITS = 7, LEAST_WITH_INTERIOR = 1 << 18 };
enum { UNCACHED_WORK = 1 << 22, PIECE_BITS = 10 };

// The CPU's figure is fixed, so that a sum does not depend on the number of threads.
static int64_t programs_to_fill(const tp_device *device) {
    return is_cpu(device) ? CPU_PROGRAMS : 4 * device->facts.info.compute_units;
}

// A GPU takes a few trips down narrow strips of a matrix sooner than it takes a second launch.
static bool suits_strips(const tp_device *device, int64_t columns, int64_t length) {
    return !is_cpu(device) && length > 64 && length <= STRIP_LENGTH &&
           columns <= STRIP_WORK / length;
}

bool fits_one_program(const tp_device *device, int64_t rows, int64_t length, bool along_memory) {
    if (along_memory)
        return length <= 1 << 14 ||
               (rows >= programs_to_fill(device) && length <= MOST_TRIPS << LONG_ROW_BITS);
    return length <= 64 || suits_strips(device, rows, length) ||
           (length <= 2 * MOST_TRIPS &&
            (rows <= SMALL_WORK / length || rows >> 8 >= programs_to_fill(device)));
}

static bool is_stored(const leaf *l) { return is_mapped_memory(l->role); }
static bool is_reduced(const plan *p, int axis) { return axis >= 0 && p->reduced >> axis & 1; }

// The tensor whose order in memory the tiles follow: the largest, and the output if it is one.
static const affine *find_leader(plan *p) {
    const affine *leader = &p->leaves[0].at;
    for (leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++) {
        affine *at = &l->at;
        for (; at->rank < p->rank; at->rank++) at->strides[at->rank] = 0;
        if (p->reduced && l->role == LEAF_INPUT &&
            reach_of(p->extents, at) > reach_of(p->extents, leader))
            leader = at;
    }
    return leader;
}

static uint64_t pace_of(const affine *at, int axis) {
    return (uint64_t)abs64(at->strides[axis]) - 1;
}

static void swap(int64_t *items, int i) {
    int64_t first = items[i - 1];
    items[i - 1] = items[i];
    items[i] = first;
}

// Gives one axis of a map what another has.
static void move_axis_of(affine *at, int to, int from) {
    at->strides[to] = at->strides[from];
    if (!at->ranged) return;
    at->ranges[to] = at->ranges[from];
    uint64_t bit = at->ranged >> from & 1;
    at->ranged = (at->ranged & ~((uint64_t)1 << to)) | bit << to;
}

static void swap_axes_of(affine *at, int i) {
    const int spare = MAX_AXES - 1;
    move_axis_of(at, spare, i);
    move_axis_of(at, i, i - 1);
    move_axis_of(at, i - 1, spare);
    at->ranged &= ~((uint64_t)1 << spare);
}

// Kept axes come first, then reduced ones, each with the slowest first. A search counts positions
// in the order that it was given, so its axes stay in that order.
static void sort_axes(plan *p, const affine *leader) {
    bool searches = false;
    for (int i = 0; p->reduced && i < p->step_count; i++)
        searches |= p->steps[i].kind == NODE_ARG_REDUCE;
    for (int placed = 1; placed < p->rank; placed++) {
        for (int i = placed; i > 0; i--) {
            bool differ = is_reduced(p, i - 1) != is_reduced(p, i);
            if (differ ? is_reduced(p, i)
                       : pace_of(leader, i - 1) >= pace_of(leader, i) ||
                             (searches && is_reduced(p, i)))
                break;
            if (differ) p->reduced ^= (uint64_t)3 << (i - 1);
            swap(p->extents, i);
            for (int t = 0; t < p->leaf_count; t++) swap_axes_of(&p->leaves[t].at, i);
        }
    }
}

// An axis with a range has an edge too, which keeps it apart from its neighbours.
static void merge_axes(plan *p) {
    int count = 0;
    uint64_t reduced = 0;
    for (int axis = 0; axis < p->rank; axis++) {
        bool merges = axis && is_reduced(p, axis - 1) == is_reduced(p, axis);
        for (int t = 0; merges && t < p->leaf_count; t++) {
            const int64_t *strides = p->leaves[t].at.strides;
            merges = strides[count - 1] == strides[axis] * p->extents[axis];
        }
        count += !merges;
        p->extents[count - 1] = p->extents[axis] * (merges ? p->extents[count - 1] : 1);
        reduced |= (uint64_t)is_reduced(p, axis) << (count - 1);
        for (int t = 0; t < p->leaf_count; t++) move_axis_of(&p->leaves[t].at, count - 1, axis);
    }
    for (leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++) {
        l->at.rank = count;
        l->at.ranged &= ((uint64_t)1 << count) - 1;
    }
    p->rank = count;
    p->reduced = reduced;
}

// The fastest axis other than `taken` that has `wanted` elements, or else the longest; or -1.
static int fastest_axis(const plan *p, const affine *at, int taken, int64_t wanted) {
    int best = -1;
    for (int axis = 0; axis < p->rank; axis++) {
        if (axis == taken) continue;
        int64_t length = min64(p->extents[axis], wanted),
                best_length = best < 0 ? 0 : min64(p->extents[best], wanted);
        if (length > best_length ||
            (length == best_length && pace_of(at, axis) <= pace_of(at, best)))
            best = axis;
    }
    return best;
}

// The fast axis of a large leaf that crosses the output's, or -1.
static int crossing_axis(plan *p, int inner) {
    for (int t = 1; t < p->leaf_count && p->rank > 1; t++) {
        const affine *at = &p->leaves[t].at;
        int fast = fastest_axis(p, at, -1, 1);
        if (is_stored(&p->leaves[t]) && fast != inner && at->strides[inner] &&
            reach_of(p->extents, at) >= product(p->rank, p->extents) / 4)
            return fast;
    }
    return -1;
}

// Whether it reads one array at several offsets, as a stencil does.
static bool reads_neighbours(const plan *p) {
    for (const leaf *a = p->leaves + 1; a < p->leaves + p->leaf_count; a++)
        for (const leaf *b = p->leaves + 1; b < a; b++)
            if (a->buffer && a->buffer == b->buffer && a->at.offset != b->at.offset) return true;
    return false;
}

static int covering(const plan *p, int axis, int most) {
    return (int)min64(ceil_log2((uint64_t)p->extents[axis]), most);
}

// Halves a side while that saves much of the padding at the end of the axis.
static int with_little_waste(int64_t extent, int bits) {
    while (bits > 6 && (-extent & (((int64_t)1 << bits) - 1)) > extent / 8) bits--;
    return bits;
}

static bool has_phases(const plan *p, const shape_class *c) {
    int reductions = 0;
    for (int i = 0; i < p->step_count; i++) reductions += is_reduction(&p->steps[i]);
    return reductions > 1 || c->leaves[0].axes >> c->kept;
}

// The most bits for a tile's side along kept elements: few enough for strips to fill a GPU.
static int column_bits(const plan *p, const shape_class *c, int widest, int most) {
    int64_t columns = product(c->kept, p->extents);
    if (p->may_split ||
        !suits_strips(p->device, columns, product(p->rank - c->kept, p->extents + c->kept)))
        return most;
    int64_t width = columns / programs_to_fill(p->device);
    return (int)min64(ceil_log2((uint64_t)max64(width, STRIP_BYTES / widest)), most);
}

// A CPU reads long rows sooner eight at a time than four, as more of their loads are in flight.
static bool suits_more_rows(const plan *p, int inner, int widest) {
    return is_cpu(p->device) && widest >= 4 && p->extents[inner] >> LONG_ROW_BITS &&
           product(p->rank, p->extents) / p->extents[inner] >= MANY_ROWS;
}

// A CPU fetches ahead only along a run of memory. So it adds up a large matrix's rows a long piece
// at a time, although the sums then do not fit its registers.
static bool suits_long_pieces(const plan *p, const shape_class *c, int inner) {
    return is_cpu(p->device) && p->reduced && !is_reduced(p, inner) && !has_phases(p, c) &&
           p->extents[inner] >> LONG_ROW_BITS && product(p->rank, p->extents) >= UNCACHED_WORK &&
           (p->may_split || product(c->kept, p->extents) >> PIECE_BITS >= CPU_PROGRAMS);
}

// A CPU reduces short rows sooner with one row in each lane of its vectors, than a row at a time.
static bool choose_rows_as_lanes(const plan *p, const affine *leader, shape_class *c) {
    int row = c->kept, lanes = fastest_axis(p, leader, row, MANY_ROWS);
    if (!is_cpu(p->device) || row != p->rank - 1 || lanes < 0 || p->extents[row] > SHORT_ROW ||
        p->extents[lanes] < MANY_ROWS || fastest_axis(p, leader, -1, 1) != row)
        return false;
    c->outer = (int8_t)row;
    c->inner = (int8_t)lanes;
    c->outer_bits = (uint8_t)covering(p, row, 63);
    c->inner_bits = (uint8_t)covering(p, lanes, cpu_tiling.map - c->outer_bits);
    return true;
}

static bool has_edge_on(const plan *p, int axis) {
    for (const leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++)
        if (l->role == LEAF_EDGE && l->at.strides[axis]) return true;
    return false;
}

static int map_bits(const plan *p, const tiling *sizes, int widest) {
    if (p->work >= VERY_LONG_WORK && !is_cpu(p->device)) return VERY_LONG_WORK_BITS;
    return p->work >= LONG_WORK ? LONG_WORK_BITS : sizes->map + (widest < 4);
}

static void choose_tiles(plan *p, const affine *leader, shape_class *c) {
    const tiling *sizes = is_cpu(p->device) ? &cpu_tiling : &gpu_tiling;
    int widest = 1;
    for (const leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++)
        if (l->role <= LEAF_TABLE) widest = (int)max64(widest, dtype_bytes(l->dtype));
    int inner = fastest_axis(p, leader, -1, 1), outer = p->reduced ? -1 : crossing_axis(p, inner);
    int total = p->reduced ? sizes->reduce - (widest == 8) : map_bits(p, sizes, widest), bits;
    if (outer >= 0) {
        total = sizes->wide + sizes->tall - (widest == 8);
        bits = covering(p, inner, total - covering(p, outer, sizes->tall));
    } else if (is_reduced(p, inner) && has_phases(p, c)) {
        bits = covering(p, inner, 63);
        if (bits > sizes->resident - (widest == 8)) bits = (int)max64(total, LONG_ROW_BITS);
    } else if (p->rank == 1) {
        bits = is_cpu(p->device) ? covering(p, inner, total) : total; // fewer kernels to compile
    } else if (suits_long_pieces(p, c, inner)) {
        int most = p->extents[inner] >> PIECE_BITS ? PIECE_BITS : LONG_ROW_BITS;
        bits = total = with_little_waste(p->extents[inner], most);
    } else {
        // Four rows of a stencil share their loads in a GPU's nearest cache.
        int most = !p->reduced ? total - (!is_cpu(p->device) && reads_neighbours(p) ? 2 : 0)
                   : !is_reduced(p, inner) ? column_bits(p, c, widest, sizes->column)
                                           : sizes->row - suits_more_rows(p, inner, widest);
        if (!p->reduced && !is_cpu(p->device) && has_edge_on(p, inner))
            most = (int)min64(most, EDGED_ROW_BITS);
        if (is_reduced(p, inner) && !p->may_split)
            most = (int)max64(most, ceil_log2((uint64_t)p->extents[inner] / MOST_TRIPS));
        bits = with_little_waste(p->extents[inner], covering(p, inner, most));
    }
    // A GPU loops along one long row faster than along several.
    bool lone_row = !is_cpu(p->device) && is_reduced(p, inner) && bits >= sizes->map &&
                    covering(p, inner, 63) > bits;
    if (outer < 0 && bits < total && !lone_row) {
        // Rows of kept elements pile up along a reduced axis, which then needs fewer trips.
        outer = p->reduced && !is_reduced(p, inner) && p->extents[p->rank - 1] >= 4
                    ? p->rank - 1
                    : fastest_axis(p, leader, inner, (int64_t)1 << (total - bits));
    }
    c->inner = (int8_t)inner;
    c->outer = (int8_t)outer;
    c->inner_bits = (uint8_t)bits;
    if (outer < 0) return;
    bool exact = is_cpu(p->device) || p->rank > 2 || is_reduced(p, outer) != is_reduced(p, inner);
    c->outer_bits = (uint8_t)(exact ? covering(p, outer, total - bits) : total - bits);
}

static int64_t tiles_along(const plan *p, const shape_class *c, int first, int last) {
    int64_t tiles = 1;
    for (int axis = first; axis < last; axis++)
        tiles *= ((p->extents[axis] - 1) >> tile_bits(c, axis)) + 1;
    return tiles;
}

// The interior of an axis lies between the two edges that are nearest to its middle.
static bool has_interior(const plan *p, const shape_class *c, int axis) {
    int64_t extent = p->extents[axis], first = 0, end = extent;
    for (const leaf *l = p->leaves; l < p->leaves + p->leaf_count; l++) {
        if (l->role != LEAF_EDGE || !l->at.strides[axis]) continue;
        if (l->at.offset > extent / 2)
            end = min64(end, l->at.offset);
        else
            first = max64(first, l->at.offset);
    }
    int64_t size = tile_size(c, axis), tiles = end / size - ceil_div64(first, size);
    return tiles * size >= extent - extent / 4;
}

static void find_interior(const plan *p, shape_class *c) {
    if (p->reduced || product(p->rank, p->extents) < LEAST_WITH_INTERIOR) return;
    uint64_t axes = 0;
    for (int axis = 0; axis < p->rank; axis++) axes |= (uint64_t)has_interior(p, c, axis) << axis;
    for (int i = 0; i < p->leaf_count; i++) {
        leaf_class *l = &c->leaves[i];
        if (l->role != LEAF_EDGE || !(l->axes & axes)) continue;
        l->is_late = p->leaves[i].at.offset > p->extents[ceil_log2(l->axes)] / 2;
        c->interior = axes;
    }
}

void make_schedule(plan *p, schedule *s) {
    const affine *leader = find_leader(p);
    sort_axes(p, leader);
    merge_axes(p);
    shape_class *c = &s->shape;
    // Only the leaves that are in use are set, since this runs for each small operation.
    memset(c, 0, offsetof(shape_class, leaves));
    c->rank = (uint8_t)p->rank;
    c->kept = (uint8_t)(p->rank - count_bits(p->reduced));
    c->outer = c->inner = -1;
    c->step_count = (uint16_t)p->step_count;
    c->result = (uint16_t)p->result;
    c->leaf_count = (uint16_t)p->leaf_count;
    c->check_count = (uint16_t)p->check_count;
    for (int i = 0; i < p->leaf_count; i++) {
        const leaf *l = &p->leaves[i];
        c->leaves[i] = (leaf_class){axes_of(&l->at), l->at.ranged, l->role, l->dtype, false};
    }
    if (p->rank && !choose_rows_as_lanes(p, leader, c)) choose_tiles(p, leader, c);
    find_interior(p, c);

    int64_t trips = s->trips = tiles_along(p, c, c->kept, p->rank);
    if (p->may_split) {
        int64_t wanted = ceil_div64(8 * programs_to_fill(p->device), tiles_along(p, c, 0, c->kept));
        s->trips = min64(max64(ceil_div64(trips, wanted), min64(trips, 4)), MOST_TRIPS);
        int64_t most_splits = max64(MOST_PARTIALS / product(c->kept, p->extents), FEW_SPLITS);
        s->trips = max64(s->trips, ceil_div64(trips, most_splits));
    }
    s->splits = ceil_div64(trips, s->trips);
    c->loops = trips > 1;
    c->splits = s->splits > 1;
}

int tensor_axes(const shape_class *c, uint64_t axes, bool is_result, int *order) {
    int count = 0;
    if (is_result && c->splits) order[count++] = SPLIT_AXIS;
    for (int axis = 0; axis < c->rank; axis++)
        if (axes >> axis & 1 && axis != c->outer && axis != c->inner) order[count++] = axis;
    bool outer = c->outer >= 0 && axes >> c->outer & 1,
         inner = c->inner >= 0 && axes >> c->inner & 1;
    if (outer) order[count++] = (int)c->outer;
    if (outer || inner) order[count++] = inner ? c->inner : UNIT_AXIS;
    return count;
}

uint64_t unbound_axes(const shape_class *c) {
    uint64_t unbound = ((uint64_t)1 << c->rank) - 1;
    for (const leaf_class *l = c->leaves; l < c->leaves + c->leaf_count; l++)
        if (is_mapped_memory(l->role)) unbound &= ~l->axes | l->ranged;
    return unbound;
}
