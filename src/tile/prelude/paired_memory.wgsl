fn read#(at: u32) -> u64 { return u64(read~(2u * at)) | (u64(read~(2u * at + 1u)) << 32u); }
fn write#(at: u32, both: u64) {
    write~(2u * at, u32(both));
    write~(2u * at + 1u, u32(both >> 32u));
}
