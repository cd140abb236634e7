//! An app's record within one plan.

use std::ops::Deref;

use crate::model::Record;

/// The roster's own until something changes it. Unlike a `Cow` it is small, and a plan holds one for each app and run.
#[derive(Clone)]
pub enum Draft<'a> {
    Stored(&'a Record),
    Changed(Box<Record>),
}

impl Draft<'_> {
    pub fn new(record: Record) -> Self {
        Self::Changed(Box::new(record))
    }

    pub fn to_mut(&mut self) -> &mut Record {
        match self {
            Self::Changed(record) => record,
            Self::Stored(stored) => {
                *self = Self::new(Record::clone(stored));
                self.to_mut()
            }
        }
    }
}

impl Deref for Draft<'_> {
    type Target = Record;

    fn deref(&self) -> &Record {
        match self {
            Self::Stored(record) => record,
            Self::Changed(record) => record,
        }
    }
}
