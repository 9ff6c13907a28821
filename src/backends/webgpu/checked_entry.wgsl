
// The entry of a kernel with loops, on a driver that gives each thread's loops a budget of trips.
// Once that is spent, every loop ends after its first trip. So one more loop shows whether it was.
@group(0) @binding(200) var<storage, read_write> was_cut_short: u32;

@compute @workgroup_size(THREADS)
fn checked_entry(@builtin(local_invocation_index) thread: u32,
                 @builtin(workgroup_id) group: vec3<u32>,
                 @builtin(num_workgroups) groups: vec3<u32>) {
    run_thread(thread, group, groups);
    var trips = 0u;
    while trips < 4u + hidden_zero { trips++; }
    if trips != 4u { was_cut_short = 1u; }
}
