//! Reads the output of `kubectl cluster-info dump`, which has container logs between its lists of objects.

use std::{
    fs,
    io::BufRead,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, bail};

const LOG_START: &str = "==== START logs for ";

/// Returns the path itself or, for a folder, the JSON and YAML files in and below it, sorted by path.
pub fn files_of(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    collect(path, &mut files).map_err(|error| anyhow!("cannot read the folder {} ({error})", path.display()))?;
    if files.is_empty() {
        bail!("the folder {} holds no .json or .yaml file", path.display());
    }
    files.sort();
    Ok(files)
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Archives made on macOS hold a hidden `._NAME` file of metadata beside every file.
        if name.starts_with('.') {
            continue;
        }
        let name = name.trim_end_matches(".gz");
        if entry.file_type()?.is_dir() {
            collect(&entry.path(), files)?;
        } else if [".json", ".yaml", ".yml"].iter().any(|ending| name.ends_with(ending)) {
            files.push(entry.path());
        }
    }
    Ok(())
}

/// Skips the container log that starts at the reader's position, and returns its length in bytes. Only the end marker
/// can be relied on, since a log may hold anything, including JSON.
pub fn skip_log(reader: &mut impl BufRead) -> Result<usize> {
    let mut line = Vec::new();
    let mut length = reader.read_until(b'\n', &mut line)?;
    let Some(container) = line.trim_ascii_end().strip_prefix(LOG_START.as_bytes()) else {
        bail!("a line starts with \"=\" and is not the start of a container's log");
    };
    let end = [b"==== END logs for ", container].concat();
    // If the log does not end with a newline, the marker is on the same line as the log's last text.
    while !line.trim_ascii_end().ends_with(&end) {
        line.clear();
        match reader.read_until(b'\n', &mut line)? {
            0 => bail!("the dump is cut short within a container's log; take or copy it again"),
            read => length += read,
        }
    }
    Ok(length)
}

/// Removes the container logs from a dump in YAML.
pub fn without_logs(mut text: &str) -> Result<String> {
    let mut kept = String::new();
    while let Some(newline) = text.find(&format!("\n{LOG_START}")) {
        let (before, log) = text.split_at(newline + 1);
        kept += before;
        let length = skip_log(&mut log.as_bytes())?;
        // Keep the log's last newline, since the search for the next log begins with a newline.
        text = if log.as_bytes()[..length].ends_with(b"\n") { &log[length - 1..] } else { "" };
    }
    Ok(kept + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dump_that_is_cut_anywhere_gives_its_objects_or_an_error() {
        let log = "==== START logs for é\nnaïve\n==== END logs for é\n";
        let dump = format!("kind: List\n{log}{log}");
        for (end, _) in dump.char_indices() {
            without_logs(&dump[..end]).ok();
        }
        assert_eq!(without_logs(dump.trim_end()).unwrap().trim_end(), "kind: List");
    }
}
