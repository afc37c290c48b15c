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
    cli::main()
}
