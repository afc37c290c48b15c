//! The client against a server that answers as each test needs. `tests/e2e/faults` has the real one.

mod credentials;
mod listing;
mod mock;
mod watching;
