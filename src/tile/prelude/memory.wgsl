fn read#(at: u32) -> $ { return memory~[at]; }
fn write#(at: u32, word: $) { memory~[at] = word; }
