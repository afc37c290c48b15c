//! Opens a file or standard input as UTF-8, whatever it was saved or compressed as.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufRead, BufReader, Cursor, IsTerminal, Read},
    path::Path,
    rc::Rc,
};

use anyhow::{Result, anyhow, bail};

pub const MIB: u64 = 1 << 20;
pub const STANDARD_INPUT: &str = "standard input";
/// Real snapshots stay well under this ratio. A decompression bomb is near 1,000.
const MOST_EXPANSION: u64 = 400;
const LARGEST_UTF16: u64 = 1024 * MIB;

pub struct Input {
    /// For error messages.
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

struct Inflated<R> {
    output: Counted<R>,
    input_bytes: Rc<Cell<u64>>,
}

impl<R: Read> Read for Inflated<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.output.bytes.get() > (32 * MIB).max(MOST_EXPANSION * self.input_bytes.get()) {
            let advice = format!("it expands more than {MOST_EXPANSION} times; if it is genuine, decompress it first");
            return Err(io::Error::other(advice));
        }
        self.output.read(buffer).map_err(|error| {
            io::Error::other(format!("the gzip data is cut short or damaged ({error}); copy the file again"))
        })
    }
}

/// The first bytes, and a reader that still has them.
fn peek(mut reader: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    reader.by_ref().take(3).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}

impl Input {
    pub fn open(path: &Path) -> Result<Input> {
        let stdin = path == Path::new("-");
        let name = if stdin { STANDARD_INPUT.into() } else { path.display().to_string() };
        if stdin && io::stdin().is_terminal() {
            bail!("standard input is a terminal; pipe the objects in, or name a file");
        }
        let raw: Box<dyn Read> = match stdin {
            true => Box::new(io::stdin()),
            false if path.is_dir() => bail!("{name} is a folder; name a file"),
            false => {
                Box::new(File::open(path).map_err(|error| anyhow!("cannot open {name} ({error}); check the path"))?)
            }
        };
        let reader = Self::decode(raw).map_err(|error| anyhow!("{name}: {error}"))?;
        Ok(Input { name, reader: Box::new(BufReader::with_capacity(1 << 18, reader)) })
    }

    fn decode(raw: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
        let (mut start, mut reader) = peek(raw)?;
        if start.starts_with(&[0x1f, 0x8b]) {
            let input_bytes = Rc::new(Cell::new(0));
            let inner = flate2::read::MultiGzDecoder::new(Counted { inner: reader, bytes: input_bytes.clone() });
            (start, reader) =
                peek(Box::new(Inflated { output: Counted { inner, bytes: Rc::default() }, input_bytes }))?;
        }
        let unit: fn([u8; 2]) -> u16 = match start[..] {
            [0xef, 0xbb, 0xbf] => return reader.read_exact(&mut [0; 3]).map(|()| reader),
            [0xff, 0xfe, ..] | [1..=255, 0, ..] => u16::from_le_bytes,
            [0xfe, 0xff, ..] | [0, 1..=255, ..] => u16::from_be_bytes,
            _ => return Ok(reader),
        };
        let bytes = read_up_to(reader, LARGEST_UTF16, "UTF-16")?;
        let chars = char::decode_utf16(bytes.as_chunks().0.iter().map(|pair| unit(*pair)));
        let text: String =
            chars.map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).skip_while(|c| *c == '\u{feff}').collect();
        Ok(Box::new(Cursor::new(text)))
    }

    /// Whether the first character that is not blank opens a JSON value.
    pub fn looks_like_json(&mut self) -> io::Result<bool> {
        let mut start = Vec::new();
        self.reader.by_ref().take(4096).read_to_end(&mut start)?;
        let is_json = matches!(start.trim_ascii_start().first(), Some(b'{' | b'['));
        self.reader = Box::new(Cursor::new(start).chain(std::mem::replace(&mut self.reader, Box::new(io::empty()))));
        Ok(is_json)
    }

    /// Bytes that are not UTF-8, as in a comment saved in a Windows code page, are replaced.
    pub fn text(&mut self, most: u64, format: &str) -> io::Result<String> {
        let bytes = read_up_to(&mut self.reader, most, format)?;
        Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()))
    }
}

fn read_up_to(reader: impl Read, most: u64, format: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(most + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > most {
        return Err(io::Error::other(format!("larger than {} MiB, the limit for {format}", most / MIB)));
    }
    Ok(bytes)
}
