//! The entry point. Data flows one way: each module below imports only from the modules that are listed before it. See
//! docs/architecture.md.

mod model;

mod kubernetes;

mod history;

mod predict;

mod report;

mod simulate;

mod reconcile;

mod source;

mod engine;

mod present;

mod net;

mod metrics;
mod notify;
mod web;
mod webhook;

mod actions;

mod cli;

#[cfg(test)]
mod testing;

/// We use mimalloc because glibc's allocator does not return the memory of a burst of work to the system. See
/// docs/performance.md.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Return freed memory at once. By default mimalloc keeps it for a second or more, which adds a third to the peak.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    cli::main()
}
