//! Data flows one way: each module here imports only from those before it. See docs/architecture.md.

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

/// glibc's keeps the memory of a burst for good. See docs/performance.md.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // By default freed memory is kept for a second or more, which adds a third to the peak.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    cli::main()
}
