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

fn main() -> std::process::ExitCode {
    cli::main()
}
