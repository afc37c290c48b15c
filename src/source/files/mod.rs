//! Reads the files that people hand us, and writes snapshots.

mod input;
mod json;
pub mod manifest;
pub mod snapshot;
mod strict;
mod yaml;
