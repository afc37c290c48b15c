//! Drives the real [`Run`](super::Run) against a cluster in memory, with a fault possible at every step.
//!
//! The simulated cluster and the checks do their own arithmetic, so that they do not share a mistake with the code
//! under test. A seed always plays the same way. docs/architecture.md says how to run more seeds, and how to replay
//! one.

mod checks;
mod following;
mod process;
mod scenario;
mod tests;
mod world;
