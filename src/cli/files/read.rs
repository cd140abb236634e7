//! From a file to its objects, a few at a time.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::{panic, thread};

use super::document::Document;
use super::error::{FileError, LineError};
use super::yaml;

const MIB: u64 = 1 << 20;
pub const MAX_MANIFEST_BYTES: u64 = 32 * MIB;
const MAX_FLEET_BYTES: u64 = 1024 * MIB;
/// So many objects pass from one thread to the other together.
const BATCH: usize = 32;

/// As [`read`], with the larger limit that a list of a fleet's objects needs.
pub fn read_fleet(path: &Path, mut each: impl FnMut(Document)) -> Result<(), FileError> {
    // Parsing is most of the work, and has a core to itself.
    let (send, batches) = mpsc::sync_channel(2);
    let parse = move || {
        let mut batch = Vec::new();
        let result = read(path, MAX_FLEET_BYTES, &mut |document| {
            batch.push(document);
            if batch.len() == BATCH {
                let _ = send.send(std::mem::take(&mut batch));
            }
        });
        let _ = send.send(batch);
        result
    };
    thread::scope(|scope| {
        let parser = scope.spawn(parse);
        batches.into_iter().flatten().for_each(&mut each);
        parser.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

/// Hands over each object of a file, or of standard input for `-`. After an error, the objects
/// before it have been handed over.
pub fn read(path: &Path, limit: u64, each: &mut dyn FnMut(Document)) -> Result<(), FileError> {
    let file = match path.to_str() {
        Some("-") => "<stdin>".to_owned(),
        _ => path.display().to_string(),
    };
    match load(path, limit) {
        Ok(bytes) => parse(&file, &bytes, each),
        Err(error) => Err(FileError { file, line: None, cause: error.to_string() }),
    }
}

fn load(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("is larger than the limit of {} MiB", limit / MIB));
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        io::stdin().take(limit + 1).read_to_end(&mut bytes)?;
    } else {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::Error::other("is a directory; name the files in it"));
        }
        if metadata.len() > limit {
            return Err(too_large());
        }
        bytes.reserve_exact(metadata.len() as usize);
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

pub fn parse(file: &str, bytes: &[u8], each: &mut dyn FnMut(Document)) -> Result<(), FileError> {
    let file: Arc<str> = file.into();
    let mut emit = |value, lines| each(Document { value, file: file.clone(), lines });
    let parsed = decode(bytes).and_then(|text| yaml::objects(&text, &mut emit));
    parsed.map_err(|LineError { line, cause }| FileError { file: file.to_string(), line: Some(line), cause })
}

/// Reads UTF-8, or UTF-16 that begins with a byte order mark.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, LineError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // The parser would take a NUL for the end of the file.
    match text.split_once(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some((before, _)) => {
            Err(LineError::new(before.split('\n').count(), "is not UTF-8 or UTF-16 text; save the file as UTF-8"))
        }
        None => Ok(text),
    }
}
