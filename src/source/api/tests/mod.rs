//! Tests of the client against a mock API server. `tests/e2e/faults` tests it against a real one.

mod credentials;
mod listing;
mod mock;
mod watching;
