//! The doubles' names for pod templates.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

#[derive(Default)]
pub(super) struct Journal;

impl Journal {
    /// A controller's name for a pod template.
    pub fn hash(&self, template: &Value) -> String {
        let mut hasher = DefaultHasher::new();
        template.hash(&mut hasher);
        format!("h{:08x}", hasher.finish() as u32)
    }
}
