//! Decodes the text of files that people write, whichever encoding their editor chose.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Decodes the bytes as UTF-8, unless a byte order mark says otherwise. Invalid bytes, as in a comment saved in a
/// Windows code page, become U+FFFD.
pub fn decoding(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).strip_bom(true).build(bytes)
}

/// Reads a token or a password from a file, and trims the whitespace around it.
pub fn secret(path: &Path) -> Result<String> {
    let text = File::open(path).and_then(|file| std::io::read_to_string(decoding(file)));
    let text = text.map_err(|error| anyhow!("cannot read {} ({error})", path.display()))?;
    ensure!(!text.trim().is_empty(), "{} is empty", path.display());
    Ok(text.trim().to_owned())
}
