//! Splits a stream of JSON into its Kubernetes objects without parsing them, so that only one item of a list is in
//! memory at a time.

use std::io::BufRead;

use anyhow::{Result, bail};

use super::{dump::skip_log, input::MIB};

const LARGEST_OBJECT: usize = 16 * MIB as usize;
const LARGEST_STREAM: u64 = 16 * 1024 * MIB;
pub const MAX_DEPTH: usize = 100;

pub enum Piece<'a> {
    /// One object. `list` is a JSON object of those fields of the enclosing list that came before `items`.
    Item { json: &'a [u8], list: &'a [u8] },
    /// A JSON object of all the fields of a list except `items`. It follows the list's last item.
    List(&'a [u8]),
}

pub struct Splitter<R> {
    reader: R,
    offset: u64,
}

impl<R: BufRead> Splitter<R> {
    pub fn new(reader: R) -> Self {
        Splitter { reader, offset: 0 }
    }

    /// Passes each piece of the stream to `each`. The stream may hold any sequence of lists, single objects and arrays
    /// of objects. The container logs of a `kubectl cluster-info dump` are skipped.
    pub fn split(&mut self, each: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()> {
        while let Some(first) = self.peek()? {
            match first {
                b'[' => self.items(b"{}", each)?,
                b'=' => self.offset += skip_log(&mut self.reader)? as u64,
                _ => self.document(each)?,
            }
        }
        Ok(())
    }

    fn document(&mut self, each: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()> {
        let (mut fields, mut is_list) = (b"{".to_vec(), false);
        let closed = |fields: &[u8]| [fields.strip_suffix(b",").unwrap_or(fields), b"}"].concat();
        self.expect(b'{')?;
        while self.has_next(b'}', fields.len() == 1 && !is_list)? {
            let mut key = Vec::new();
            self.value(&mut key)?;
            self.expect(b':')?;
            if key == b"\"items\"" && self.peek()? == Some(b'[') {
                is_list = true;
                self.items(&closed(&fields), each)?;
            } else {
                fields.extend(key.into_iter().chain([b':']));
                self.value(&mut fields)?;
                fields.push(b',');
            }
        }
        let json = closed(&fields);
        each(if is_list { Piece::List(&json) } else { Piece::Item { json: &json, list: b"{}" } })
    }

    fn items(&mut self, list: &[u8], each: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()> {
        let mut json = Vec::new();
        self.expect(b'[')?;
        while self.has_next(b']', json.is_empty())? {
            json.clear();
            self.value(&mut json)?;
            each(Piece::Item { json: &json, list })?;
        }
        Ok(())
    }

    /// Returns whether another element follows, and consumes the comma before it or else the `close` bracket.
    fn has_next(&mut self, close: u8, first: bool) -> Result<bool> {
        if self.peek()? == Some(close) {
            return self.expect(close).map(|()| false);
        }
        if first { Ok(true) } else { self.expect(b',').map(|()| true) }
    }

    fn consume(&mut self, bytes: usize) -> Result<()> {
        self.reader.consume(bytes);
        self.offset += bytes as u64;
        if self.offset > LARGEST_STREAM {
            bail!("larger than {} GiB, the limit for a JSON snapshot", LARGEST_STREAM / 1024 / MIB);
        }
        Ok(())
    }

    /// Skips whitespace, and returns the next byte without consuming it.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let buffer = self.reader.fill_buf()?;
            let (next, blank) =
                (buffer.trim_ascii_start().first().copied(), buffer.len() - buffer.trim_ascii_start().len());
            self.consume(blank)?;
            if next.is_some() || blank == 0 {
                return Ok(next);
            }
        }
    }

    fn expect(&mut self, wanted: u8) -> Result<()> {
        match self.peek()? {
            Some(byte) if byte == wanted => self.consume(1),
            Some(byte) => bail!(
                "not valid JSON at byte {}: expected {:?}, found {:?}",
                self.offset,
                char::from(wanted),
                char::from(byte)
            ),
            None => self.cut_short(),
        }
    }

    fn cut_short(&self) -> Result<()> {
        bail!("the JSON is cut short after {} bytes; take or copy the snapshot again", self.offset)
    }

    /// Copies the next JSON value to the end of `into`.
    fn value(&mut self, into: &mut Vec<u8>) -> Result<()> {
        if let Some(byte @ (b',' | b'}' | b']')) = self.peek()? {
            bail!("not valid JSON at byte {}: expected a value, found {:?}", self.offset, char::from(byte));
        }
        let mut scan = Scan::default();
        loop {
            let buffer = self.reader.fill_buf()?;
            let end = scan.find_end(buffer);
            let taken = end.unwrap_or(buffer.len());
            into.extend_from_slice(&buffer[..taken]);
            self.consume(taken)?;
            if scan.depth > MAX_DEPTH {
                bail!("nested more than {MAX_DEPTH} levels deep at byte {}", self.offset);
            }
            if into.len() > LARGEST_OBJECT {
                bail!("the object before byte {} is larger than 16 MiB", self.offset);
            }
            if end.is_some() {
                return Ok(());
            }
            if taken == 0 {
                return self.cut_short();
            }
        }
    }
}

#[derive(Default)]
struct Scan {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Scan {
    /// Scans the next bytes of a value. If the value ends within `bytes`, returns how many of them belong to it.
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, &byte) in bytes.iter().enumerate() {
            match (self.in_string, byte) {
                (true, _) if self.escaped => self.escaped = false,
                (true, b'\\') => self.escaped = true,
                (_, b'"') => self.in_string = !self.in_string,
                (false, b'{' | b'[') => self.depth += 1,
                (false, b',' | b'}' | b']' | b':') if self.depth == 0 => return Some(at),
                (false, b'}' | b']') => self.depth -= 1,
                _ => continue,
            }
            if self.depth == 0 && !self.in_string || self.depth > MAX_DEPTH {
                return Some(at + 1);
            }
        }
        None
    }
}
