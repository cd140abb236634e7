//! The objects that a list has held.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;

/// Keeps 64-bit hashes: the names of a large fleet would add megabytes to every relist.
#[derive(Default)]
pub struct Listed(HashSet<u64>);

impl Listed {
    pub fn insert(&mut self, namespace: &str, name: &str) {
        self.0.insert(self.hash(namespace, name));
    }

    /// The namespace and name of each of `cached` that was not listed.
    pub(super) fn missing<K: AsRef<str>, V>(&self, namespace: &str, cached: &BTreeMap<K, V>) -> Vec<(String, String)> {
        let names = cached.keys().map(K::as_ref);
        let missing = names.filter(|name| !self.0.contains(&self.hash(namespace, name)));
        missing.map(|name| (namespace.to_owned(), name.to_owned())).collect()
    }

    fn hash(&self, namespace: &str, name: &str) -> u64 {
        self.0.hasher().hash_one((namespace, name))
    }
}
