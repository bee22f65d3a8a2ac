//! The runtime of a frontend's process.

use crate::sys;

/// Runs a frontend's `main`. One thread is the faster choice for this work.
pub fn run<T>(main: impl Future<Output = T>) -> std::io::Result<T> {
    // Tunnels and fleets need more descriptors than the usual 256 or 1,024.
    sys::process::raise_descriptor_limit(10_240);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(16)
        .build()?;
    let value = runtime.block_on(main);
    // A thread may still be reading stdin or waiting for a person.
    runtime.shutdown_background();
    Ok(value)
}
