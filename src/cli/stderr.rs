//! Notes, warnings and errors for the person at the terminal.

use std::io::Write;

use crate::model::printable;

/// Unlike `eprintln!`, it does not panic if nobody listens.
pub fn note(line: &str) {
    writeln!(std::io::stderr(), "{}", printable(line)).ok();
}
