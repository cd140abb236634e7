//! An app's record within one plan.

use std::ops::Deref;
use std::sync::Arc;

use crate::model::Record;

/// The roster's own until something changes it. Unlike a `Cow` it is small, and a plan holds one for each app and run.
#[derive(Clone)]
pub enum Draft<'a> {
    Stored(&'a Arc<Record>),
    Changed(Arc<Record>),
}

impl Draft<'_> {
    pub fn new(record: Record) -> Self {
        Self::Changed(Arc::new(record))
    }

    pub fn to_mut(&mut self) -> &mut Record {
        match self {
            Self::Changed(record) => Arc::make_mut(record),
            Self::Stored(stored) => {
                *self = Self::Changed(Arc::clone(stored));
                self.to_mut()
            }
        }
    }

    /// For the next roster.
    pub fn shared(&self) -> &Arc<Record> {
        match self {
            Self::Stored(record) => record,
            Self::Changed(record) => record,
        }
    }
}

impl Deref for Draft<'_> {
    type Target = Record;

    fn deref(&self) -> &Record {
        self.shared()
    }
}
