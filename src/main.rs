//! Data flows one way: each module here imports only from those before it. See docs/architecture.md.

mod model;

mod scheduling;

mod history;

mod analysis;

mod source;

mod metrics;
mod notify;
mod terminal;
mod web;

mod pace;
mod status;

mod cli;

/// glibc's keeps the memory of a burst for good. See docs/performance.md.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
