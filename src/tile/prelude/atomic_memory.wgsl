fn read#(at: u32) -> u32 { return atomicLoad(&memory~[at]); }
fn write#(at: u32, word: u32) { atomicStore(&memory~[at], word); }
// If another store reaches this part first, ours counts as having come before it.
fn write_part#(at: u32, shift: u32, width: u32, part: u32) {
    var seen = read#(at);
    let old = extractBits(seen, shift, width);
    loop {
        let swap = atomicCompareExchangeWeak(&memory~[at], seen, insertBits(seen, part, shift, width));
        seen = swap.old_value;
        if swap.exchanged || extractBits(seen, shift, width) != old { return; }
    }
}
fn atomic_read#(at: u32) -> u32 { return read#(at); }
fn atomic_sum#(at: u32, x: u32) -> u32 { return atomicAdd(&memory~[at], x); }
// Returns what was there. WGSL's own swap may fail although that was as expected.
fn atomic_swap#(at: u32, expected: u32, wanted: u32) -> u32 {
    var seen = expected;
    loop {
        let swap = atomicCompareExchangeWeak(&memory~[at], expected, wanted);
        seen = swap.old_value;
        if swap.exchanged || seen != expected { break; }
    }
    return seen;
}
