//! A bare HTTP/1.1 client. It decodes and retries nothing, and can stop halfway.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn read(stream: impl Read) -> io::Result<Answer> {
        let mut reader = BufReader::new(stream);
        let mut answer = Answer::read_head(&mut reader)?;
        answer.body = vec![0; answer.header("content-length").parse().unwrap()];
        reader.read_exact(&mut answer.body)?;
        Ok(answer)
    }

    pub fn read_head(reader: &mut impl BufRead) -> io::Result<Answer> {
        let mut lines = reader.lines();
        let first = lines.next().ok_or(ErrorKind::UnexpectedEof)??;
        let status = first.strip_prefix("HTTP/1.1 ").and_then(|rest| rest.get(..3)?.parse().ok());
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
        let headers = lines.map_while(Result::ok).map_while(header).collect();
        Ok(Answer { status: status.ok_or(ErrorKind::InvalidData)?, headers, body: Vec::new() })
    }

    /// Empty if there is none. `name` is in lower case.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

pub fn connect(address: &str) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    Ok(stream)
}

/// `line` is such as `GET /metrics`.
pub fn send(mut stream: impl Write, line: &str, headers: &[&str]) -> io::Result<()> {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    stream.write_all(format!("{line} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").as_bytes())
}

pub fn ask(mut stream: impl Read + Write, line: &str, headers: &[&str]) -> io::Result<Answer> {
    send(&mut stream, line, headers)?;
    Answer::read(stream)
}

#[track_caller]
pub fn get(address: &str, path: &str, headers: &[&str]) -> Answer {
    ask(connect(address).unwrap(), &format!("GET {path}"), headers).unwrap()
}

pub fn basic(user: &str, password: &str) -> String {
    format!("Authorization: Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Whether the server has neither answered nor hung up.
pub fn is_waiting(stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    let waiting = stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    stream.set_nonblocking(false).unwrap();
    waiting
}
