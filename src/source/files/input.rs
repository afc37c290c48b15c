//! Opens a file or standard input as UTF-8 text, decompressing gzip and converting UTF-16 where needed.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufRead, BufReader, Cursor, IsTerminal, Read},
    path::Path,
    rc::Rc,
};

use anyhow::{Result, anyhow, bail};

use super::text::decoding;

pub const MIB: u64 = 1 << 20;
pub const STANDARD_INPUT: &str = "standard input";
/// The greatest allowed ratio of decompressed to compressed size. Real snapshots stay well under it, and a
/// decompression bomb is near 1,000.
const MAX_EXPANSION: u64 = 400;
const BUFFER: usize = 1 << 18;

pub struct Input {
    /// The path, or "standard input", for use in error messages.
    pub name: String,
    pub reader: Box<dyn BufRead>,
}

struct Counted<R> {
    inner: R,
    bytes: Rc<Cell<u64>>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|read| self.bytes.set(self.bytes.get() + *read as u64))
    }
}

/// Decompressed data, which ends in an error once it exceeds both 32 MiB and [`MAX_EXPANSION`] times its input.
struct Inflated<R> {
    output: Counted<R>,
    input_bytes: Rc<Cell<u64>>,
}

impl<R: Read> Read for Inflated<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.output.bytes.get() > (32 * MIB).max(MAX_EXPANSION * self.input_bytes.get()) {
            let advice = format!("it expands more than {MAX_EXPANSION} times; if it is genuine, decompress it first");
            return Err(io::Error::other(advice));
        }
        self.output.read(buffer).map_err(|error| {
            io::Error::other(format!("the gzip data is cut short or damaged ({error}); copy the file again"))
        })
    }
}

/// Decompresses the input if it starts with gzip's magic bytes, and otherwise passes it through.
fn decompressing(mut raw: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
    let mut start = Vec::new();
    raw.by_ref().take(2).read_to_end(&mut start)?;
    let is_gzip = start == [0x1f, 0x8b];
    let whole = Cursor::new(start).chain(raw);
    if !is_gzip {
        return Ok(Box::new(whole));
    }
    let input_bytes = Rc::new(Cell::new(0));
    let inner = flate2::read::MultiGzDecoder::new(Counted { inner: whole, bytes: input_bytes.clone() });
    Ok(Box::new(Inflated { output: Counted { inner, bytes: Rc::default() }, input_bytes }))
}

impl Input {
    pub fn open(path: &Path) -> Result<Input> {
        let stdin = path == Path::new("-");
        let name = if stdin { STANDARD_INPUT.into() } else { path.display().to_string() };
        if stdin && io::stdin().is_terminal() {
            bail!("standard input is a terminal; pipe the objects in, or name a file");
        }
        let raw: Box<dyn Read> = if stdin {
            Box::new(io::stdin())
        } else if path.is_dir() {
            bail!("{name} is a folder; name a file");
        } else {
            Box::new(File::open(path).map_err(|error| anyhow!("cannot open {name} ({error}); check the path"))?)
        };
        let bytes = decompressing(raw).map_err(|error| anyhow!("{name}: {error}"))?;
        // The text decoder reads only a few kilobytes at a time, so its input is buffered too.
        let text = decoding(BufReader::with_capacity(BUFFER, bytes));
        Ok(Input { name, reader: Box::new(BufReader::with_capacity(BUFFER, text)) })
    }

    /// Whether the first character that is not blank opens a JSON value.
    pub fn looks_like_json(&mut self) -> io::Result<bool> {
        let mut start = Vec::new();
        self.reader.by_ref().take(4096).read_to_end(&mut start)?;
        let is_json = matches!(start.trim_ascii_start().first(), Some(b'{' | b'['));
        self.reader = Box::new(Cursor::new(start).chain(std::mem::replace(&mut self.reader, Box::new(io::empty()))));
        Ok(is_json)
    }

    /// Reads all of the input, and fails if it exceeds `max_bytes`. `format` names the kind of file in that error.
    pub fn text(&mut self, max_bytes: u64, format: &str) -> Result<String> {
        let mut bytes = Vec::new();
        self.reader.by_ref().take(max_bytes + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > max_bytes {
            bail!("larger than {} MiB, the limit for {format}", max_bytes / MIB);
        }
        Ok(String::from_utf8(bytes)?)
    }
}
