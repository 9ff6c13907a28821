// What a launch tells a translated kernel. Room for inline bytes follows it: for each reference to
// const in turn, while they fit, its size rounded up to 16 bytes.
enum { MSL_MOST_INLINE = 3072 };

typedef struct __attribute__((aligned(16))) msl_launch {
    unsigned threads[3], group[3], groups[3];
    unsigned is_folded;  // its groups, and their threads, were started along one axis
    unsigned is_unusual; // it is folded, or has partial groups
    // On the CPU, for each thread. With 0, no thread runs: the first buffer gets the frame's size.
    unsigned stack_bytes;
    // If it has asserts or messages: the address of the device's log, and their first number there.
    unsigned long long log;
    unsigned first_site;
    // For each buffer or threadgroup parameter in turn: whether its bytes are inline, or where its
    // threadgroup memory starts, in units of 16 bytes.
    unsigned short places[64];
} msl_launch;
