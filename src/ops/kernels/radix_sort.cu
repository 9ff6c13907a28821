// A radix sort of each row of words of type Key, 8 bits a pass. With ORDERS, each key carries its
// place. One kernel counts every pass's digits, and then each pass reads and writes the keys once.
//
// A group takes a *tile* of a row, and has a thread for each digit. To learn where its keys go, it
// posts its counts on the row's *board*, and adds up those of earlier tiles, back to one that has
// posted a running total: Merrill and Garland's decoupled look-back. Tiles are numbered as their
// groups start, so none waits for a group that is not running.

constexpr int DIGITS = 256, WARPS = DIGITS / 32, EACH = TILE / DIGITS, MOST_PASSES = 8;
constexpr int LOOKED_AT = 4;                                // posts, at a time
constexpr int GROUPS = sizeof(Key) == 8 && !ORDERS ? 3 : 2; // that a unit has the registers for
constexpr unsigned ALL_LANES = 0xffffffff;
constexpr Key SIGN = ~(~Key(0) >> 1);
typedef unsigned long long u64;

// How values become unsigned keys in the same order, as in sort.c. Zeros leave them as they are.
struct Coding {
    u64 flip, infinity; // the bits of that, for floats
};

struct Pass {
    long long n, tiles;
    Coding in, out;
    int number, count;
};

// It starts as zeros. Above its count, a post has a mark that rises with each pass, and again when
// the count becomes a running total.
struct Board {
    u64 started[DIGITS], totals[MOST_PASSES][DIGITS], posts[1][DIGITS];
};
constexpr int MARK_SHIFT = 56;

static Board &board_of(Pass p, u64 *boards) {
    return *(Board *)(boards + blockIdx.y * (1 + MOST_PASSES + p.tiles) * DIGITS);
}

// ---- Keys ----

static Key key_of(Key word, Coding c) {
    if (c.infinity) {
        Key size = word & ~SIGN;
        if (size > Key(c.infinity)) word = ORDERS ? ~SIGN : size;
        if (ORDERS && !size) word = 0;
        if (word & SIGN) word ^= ~SIGN;
    }
    return word ^ Key(c.flip);
}

static Key word_of(Key key, Coding c) {
    Key word = key ^ Key(c.flip);
    return c.infinity && word & SIGN ? word ^ ~SIGN : word;
}

static unsigned digit_of(Key key, int pass) { return unsigned(key >> 8 * pass) % DIGITS; }

// Where a thread's key number i is in the tile. A warp takes a run.
static int slot_of(int i) { return threadIdx.x / 32 * 32 * EACH + threadIdx.x % 32 + 32 * i; }

// Past the tile's end are keys that go last.
static void load_tile(const Key *tile, int end, Coding c, Key (&keys)[EACH]) {
#pragma unroll
    for (int i = 0; i < EACH; i++) keys[i] = slot_of(i) < end ? tile[slot_of(i)] : ~Key(0);
    if (!(c.flip | c.infinity)) return;
#pragma unroll
    for (int i = 0; i < EACH; i++) keys[i] = slot_of(i) < end ? key_of(keys[i], c) : ~Key(0);
}

// ---- Counting ----

extern "C" __global__ void __launch_bounds__(DIGITS)
    count_digits(Pass p, u64 *boards, const void *from) {
    __shared__ unsigned seen[sizeof(Key)][DIGITS];
    for (auto &counts : seen) counts[threadIdx.x] = 0;
    __syncthreads();
    for (long long start = 1LL * blockIdx.x * TILE; start < p.n; start += 1LL * gridDim.x * TILE) {
        Key keys[EACH];
        int end = min(p.n - start, 1LL * TILE);
        load_tile((const Key *)from + blockIdx.y * p.n + start, end, p.in, keys);
#pragma unroll
        for (int pass = 0; pass < sizeof(Key); pass++) {
            if (pass == p.count) break;
#pragma unroll
            for (Key key : keys) atomicAdd(&seen[pass][digit_of(key, pass)], 1);
        }
    }
    __syncthreads();
    // The last digit's total has the padding too, but no digit starts after it.
    for (int pass = 0; pass < p.count; pass++)
        atomicAdd(&board_of(p, boards).totals[pass][threadIdx.x], seen[pass][threadIdx.x]);
}

// ---- Dealing ----

// The lanes that agree with this one on a bit of `digit`. Written in C, it makes the kernel a
// quarter longer.
static unsigned lanes_agreeing(unsigned digit, unsigned bit) {
    unsigned lanes;
    asm volatile("{ .reg .pred set;"
                 "setp.ne.u32 set, %1, 0;"
                 "vote.sync.ballot.b32 %0, set, -1;"
                 "@!set not.b32 %0, %0; }"
                 : "=r"(lanes)
                 : "r"(digit & bit));
    return lanes;
}

// How many earlier keys of this warp have the same digit. `seen` counts them as it goes.
static unsigned rank_in_warp(unsigned digit, unsigned short *seen) {
    unsigned alike = ALL_LANES, lane = threadIdx.x % 32;
#pragma unroll
    for (unsigned bit = 1; bit < DIGITS; bit *= 2) alike &= lanes_agreeing(digit, bit);
    unsigned rank = seen[digit] + __popc(alike & ((1u << lane) - 1));
    __syncwarp();
    if (alike >> lane == 1) seen[digit] = rank + 1;
    __syncwarp();
    return rank;
}

template <class Count> static Count sum_of_earlier_threads(Count own) {
    __shared__ Count totals[WARPS];
    Count sum = own;
    for (unsigned step = 1; step < 32; step *= 2) {
        Count other = __shfl_up_sync(ALL_LANES, sum, step);
        if (threadIdx.x % 32 >= step) sum += other;
    }
    if (threadIdx.x % 32 == 31) totals[threadIdx.x / 32] = sum;
    __syncthreads();
#pragma unroll
    for (unsigned warp = 0; warp < WARPS; warp++) sum += warp < threadIdx.x / 32 ? totals[warp] : 0;
    return sum - own;
}

// Where the tile's first key with this thread's digit goes. `posts` has that digit's.
static u64 look_back(const volatile u64 *posts, int tile, u64 mark) {
    u64 sum = 0;
    for (int next = tile - 1;;) {
        u64 seen[LOOKED_AT];
#pragma unroll
        for (int i = 0; i < LOOKED_AT; i++) seen[i] = posts[1LL * max(next - i, 0) * DIGITS];
#pragma unroll
        for (u64 post : seen) {
            if (post >> MARK_SHIFT < mark) break;
            sum += post % (1ull << MARK_SHIFT);
            if (post >> MARK_SHIFT > mark) return sum;
            next--;
        }
    }
}

// The tile is put in order in shared memory first, so that its keys go out in runs.
extern "C" __global__ void __launch_bounds__(DIGITS, GROUPS)
    deal_digits(Pass p, u64 *boards, const void *from, void *to
#if ORDERS
                ,
                const unsigned *from_places, void *to_places
#endif
    ) {
    __shared__ Key ordered[TILE];
    __shared__ unsigned short seen[WARPS][DIGITS];
    __shared__ long long targets[DIGITS]; // where ordered[0] would go, if it had this digit
    __shared__ int tile;
    Board &board = board_of(p, boards);
    if (!threadIdx.x) tile = atomicAdd(&board.started[p.number], 1);
    for (auto &counts : seen) counts[threadIdx.x] = 0;
    __syncthreads();

    long long row = blockIdx.y * p.n, start = 1LL * tile * TILE;
    int end = min(p.n - start, 1LL * TILE);
    unsigned short *own = seen[threadIdx.x / 32];
    unsigned ranks[EACH], total = 0;
    Key keys[EACH];
    load_tile((const Key *)from + row + start, end, p.in, keys);
#pragma unroll
    for (int i = 0; i < EACH; i++) ranks[i] = rank_in_warp(digit_of(keys[i], p.number), own);
    __syncthreads();

    // Only the last tile has padding, and none reads its posts.
    for (auto &counts : seen) total += counts[threadIdx.x];
    volatile u64 *posts = &board.posts[0][threadIdx.x];
    u64 mark = 2 * p.number + 1, before = 0;
    if (tile) posts[1LL * tile * DIGITS] = mark << MARK_SHIFT | total;
    unsigned first = sum_of_earlier_threads(total), place = first;
    for (auto &counts : seen) {
        unsigned count = counts[threadIdx.x];
        counts[threadIdx.x] = place;
        place += count;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < EACH; i++) ordered[ranks[i] += own[digit_of(keys[i], p.number)]] = keys[i];
#if ORDERS
    unsigned places[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        places[i] = start + slot_of(i);
        if (p.number && slot_of(i) < end) places[i] = from_places[row + start + slot_of(i)];
    }
#endif

    if (tile)
        before = look_back(posts, tile, mark);
    else
        before = sum_of_earlier_threads(board.totals[p.number][threadIdx.x]);
    posts[1LL * tile * DIGITS] = mark + 1 << MARK_SHIFT | before + total;
    targets[threadIdx.x] = row + before - first;
    __syncthreads();

    bool is_last = p.number == p.count - 1;
    unsigned digits[EACH];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        int at = i * DIGITS + threadIdx.x;
        keys[i] = ordered[at];
        digits[i] = digit_of(keys[i], p.number);
        if (!is_last && at < end) ((Key *)to)[targets[digits[i]] + at] = keys[i];
    }
#if ORDERS
    __syncthreads();
#pragma unroll
    for (int i = 0; i < EACH; i++) ((unsigned *)ordered)[ranks[i]] = places[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        int at = i * DIGITS + threadIdx.x;
        unsigned own_place = ((unsigned *)ordered)[at];
        if (at < end && is_last) ((long long *)to_places)[targets[digits[i]] + at] = own_place;
        if (at < end && !is_last) ((unsigned *)to_places)[targets[digits[i]] + at] = own_place;
    }
#else
    if (!is_last) return;
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        int at = i * DIGITS + threadIdx.x;
        if (at < end) ((Key *)to)[targets[digits[i]] + at] = word_of(keys[i], p.out);
    }
#endif
}
