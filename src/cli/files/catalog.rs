//! The objects of some files that a command may need: rollouts, policies, budgets and ApplicationSets.
//!
//! As a tree, even a tiny object takes a kilobyte, and a file can hold a million of them. So other
//! kinds are dropped as they are read, and these are kept packed until one is asked for.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::document::Document;
use super::error::FileError;
use super::read::{MAX_MANIFEST_BYTES, read};

#[derive(Default)]
pub struct Catalog {
    files: Vec<Arc<str>>,
    /// For each object its header, its value as JSON and its lines, in postcard's encoding.
    packed: Vec<u8>,
    /// Where each object begins in `packed`, in the order of the files.
    starts: Vec<usize>,
    /// The same positions, in order of kind and name.
    by_name: Vec<usize>,
}

#[derive(Default, Serialize, Deserialize)]
struct Header<'a> {
    kind: &'a str,
    name: &'a str,
    namespace: Option<&'a str>,
    /// Its position in `files`.
    file: usize,
}

impl Catalog {
    /// A file with an error adds none of its objects.
    pub fn read(paths: &[impl AsRef<Path>]) -> (Self, Vec<FileError>) {
        let (mut catalog, mut errors) = (Self::default(), Vec::new());
        for path in paths {
            let kept = catalog.starts.len();
            if let Err(error) = read(path.as_ref(), MAX_MANIFEST_BYTES, &mut |document| catalog.add(&document)) {
                catalog.starts.truncate(kept);
                errors.push(error);
            }
        }
        (catalog.indexed(), errors)
    }

    /// The objects of these bytes, as if they were the file `f`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let mut catalog = Self::default();
        super::read::parse("f", bytes, &mut |document| catalog.add(&document))?;
        Ok(catalog.indexed())
    }

    #[cfg(test)]
    pub fn from_text(text: &str) -> Self {
        Self::from_bytes(text.as_bytes()).unwrap()
    }

    /// In the order of the files.
    pub fn documents(&self) -> impl Iterator<Item = Document> {
        self.starts.iter().filter_map(|&start| self.unpack(start))
    }

    /// The object that `from` means by that kind and name.
    pub fn find(&self, from: &Document, kind: &str, name: &str) -> Option<Document> {
        let first = self.by_name.partition_point(|&start| self.key(start) < (kind, name));
        let mut named = self.by_name.get(first..)?.iter().take_while(|&&start| self.key(start) == (kind, name));
        self.unpack(*named.find(|&&start| from.is_near(self.header(start).namespace))?)
    }

    pub fn has_any(&self, kind: &str) -> bool {
        self.by_name.binary_search_by(|&start| self.key(start).0.cmp(kind)).is_ok()
    }

    fn add(&mut self, document: &Document) {
        if !matches!(document.kind(), "ApplicationSet" | "RolloutPolicy") && !document.is_meant_for_echelon() {
            return;
        }
        if self.files.last() != Some(&document.file) {
            self.files.push(document.file.clone());
        }
        let file = self.files.len() - 1;
        let header = Header { kind: document.kind(), name: document.name(), namespace: document.namespace(), file };
        // This cannot fail: it writes plain data to memory.
        let packed = postcard::to_allocvec(&(header, document.value.to_string(), &document.lines));
        self.starts.push(self.packed.len());
        self.packed.extend(packed.unwrap_or_default());
    }

    fn indexed(self) -> Self {
        let mut by_name = self.starts.clone();
        by_name.sort_by_key(|&start| self.key(start));
        Self { by_name, ..self }
    }

    fn key(&self, start: usize) -> (&str, &str) {
        let header = self.header(start);
        (header.kind, header.name)
    }

    fn header(&self, start: usize) -> Header<'_> {
        self.packed.get(start..).and_then(|bytes| postcard::from_bytes(bytes).ok()).unwrap_or_default()
    }

    fn unpack(&self, start: usize) -> Option<Document> {
        let (header, json, lines): (Header<'_>, &str, _) = postcard::from_bytes(self.packed.get(start..)?).ok()?;
        Some(Document { value: serde_json::from_str(json).ok()?, file: self.files.get(header.file)?.clone(), lines })
    }
}
