//! Reads Kubernetes objects from files as people save them, and remembers each field's line.

mod encoding;
mod finding;
mod index;
mod lines;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::{fmt, panic, thread};

use serde_json::Value;

pub use self::finding::Finding;
pub use self::index::Index;
use self::lines::Lines;
use crate::api::validate::FieldError;

const MIB: u64 = 1 << 20;
/// For files whose objects are all kept in memory.
const MAX_MANIFEST_BYTES: u64 = 32 * MIB;
/// For files that are read a few objects at a time.
const MAX_FLEET_BYTES: u64 = 1024 * MIB;
/// Objects that pass from one thread to the other together.
const BATCH: usize = 32;

/// One object: a document of a file, or an item of a List.
#[derive(Clone, Debug)]
pub struct Document {
    pub value: Value,
    pub file: Arc<str>,
    lines: Lines,
}

#[derive(Debug, PartialEq)]
pub struct FileError {
    pub file: String,
    pub line: Option<usize>,
    pub cause: String,
}

/// What is wrong at a line of a text.
#[derive(Debug)]
struct Flaw {
    line: usize,
    cause: String,
}

/// Every object of a file, or of standard input for `-`.
pub fn read(path: &Path) -> Result<Vec<Document>, FileError> {
    let mut documents = Vec::new();
    visit(path, MAX_MANIFEST_BYTES, &mut |document| documents.push(document))?;
    Ok(documents)
}

/// Like [`read`], holding a few objects at a time. Objects before an error have been handed over.
pub fn for_each(path: &Path, mut each: impl FnMut(Document)) -> Result<(), FileError> {
    // Parsing is most of the work, and has a core to itself.
    let (send, batches) = mpsc::sync_channel(2);
    let parse = move || {
        let mut batch = Vec::new();
        let result = visit(path, MAX_FLEET_BYTES, &mut |document| {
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

/// The objects of all the files that can be read, and a finding for each that cannot.
pub fn read_all(paths: &[impl AsRef<Path>]) -> (Vec<Document>, Vec<Finding>) {
    let (mut documents, mut findings) = (Vec::new(), Vec::new());
    for path in paths {
        match read(path.as_ref()) {
            Ok(more) => documents.extend(more),
            Err(error) => findings.push(error.into()),
        }
    }
    (documents, findings)
}

fn visit(path: &Path, limit: u64, each: &mut dyn FnMut(Document)) -> Result<(), FileError> {
    let file = match path.to_str() {
        Some("-") => "<stdin>".to_owned(),
        _ => path.display().to_string(),
    };
    match load(path, limit) {
        Ok(bytes) => parse(&file, bytes, each),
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

pub(super) fn parse(file: &str, bytes: Vec<u8>, each: &mut dyn FnMut(Document)) -> Result<(), FileError> {
    let file: Arc<str> = file.into();
    let mut emit = |value, lines| each(Document { value, file: file.clone(), lines });
    encoding::decode(bytes).and_then(|text| yaml::objects(&text, &mut emit)).map_err(|Flaw { line, cause }| FileError {
        file: file.to_string(),
        line: Some(line),
        cause,
    })
}

impl Document {
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.text("/apiVersion").split_once('/').map_or("", |(group, _)| group)
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.text("/metadata/namespace")).filter(|namespace| !namespace.is_empty())
    }

    /// The line of a field such as `spec.stages[0].bake`, or else of the nearest one above it.
    pub fn line_of(&self, path: &str) -> usize {
        self.lines.find(path)
    }

    /// The error, after its file and line.
    pub fn locate(&self, error: &FieldError) -> String {
        format!("{}:{}: {error}", self.file, self.line_of(&error.path))
    }

    fn text(&self, pointer: &str) -> &str {
        self.value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for FileError {}

/// The objects of a text, as if it were the file `f`.
#[cfg(test)]
pub fn from_text(text: &str) -> Vec<Document> {
    let mut documents = Vec::new();
    parse("f", text.into(), &mut |document| documents.push(document)).unwrap();
    documents
}
