//! Reads Kubernetes objects from files as people save them, and remembers each field's line.

mod catalog;
mod document;
mod error;
mod finding;
mod lines;
mod read;
#[cfg(test)]
mod tests;
mod yaml;

pub use self::catalog::Catalog;
pub use self::document::Document;
pub use self::finding::Finding;
pub use self::read::read_fleet;
