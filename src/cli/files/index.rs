//! Following a reference from one document to another.

use std::collections::HashMap;

use super::Document;

/// The documents by kind and name.
pub struct Index<'a>(HashMap<(&'a str, &'a str), Vec<&'a Document>>);

impl<'a> Index<'a> {
    pub fn new(documents: &'a [Document]) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for document in documents {
            index.entry((document.kind(), document.name())).or_default().push(document);
        }
        Self(index)
    }

    /// The object that `from` means by that kind and name. A missing namespace matches any, since it
    /// is filled in when the file is applied.
    pub fn find(&self, from: &Document, kind: &str, name: &str) -> Option<&'a Document> {
        let together = |it: &&Document| it.namespace().zip(from.namespace()).is_none_or(|(a, b)| a == b);
        self.0.get(&(kind, name))?.iter().copied().find(together)
    }
}
