//! Bytes to text, for every file that a person may have saved.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// UTF-8, unless a byte order mark says otherwise. Bad bytes, as in a comment in a Windows code page, are replaced.
pub fn decoding(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).strip_bom(true).build(bytes)
}

/// A token or a password, without the blanks around it.
pub fn secret(path: &Path) -> Result<String> {
    let text = File::open(path).and_then(|file| std::io::read_to_string(decoding(file)));
    let text = text.map_err(|error| anyhow!("cannot read {} ({error})", path.display()))?;
    ensure!(!text.trim().is_empty(), "{} is empty", path.display());
    Ok(text.trim().to_owned())
}
