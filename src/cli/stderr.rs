//! Notes, warnings and errors for the person at the terminal.

use std::io::Write;

use crate::model::printable;

/// Prints a line on standard error. Unlike `eprintln!`, this does not panic if standard error is a closed pipe.
pub fn note(line: &str) {
    writeln!(std::io::stderr(), "{}", printable(line)).ok();
}
