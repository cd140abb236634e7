//! Reading single fields, and collecting what is wrong with them.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use chrono::TimeDelta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{FieldError, limits};
use crate::api::selector::{Selector, is_label_key, is_label_value, is_object_name};
use crate::api::spec::{LabelSelector, Operator};
use crate::api::value::{self, Budget};

/// A place in a resource, and the list that its errors go to.
///
/// A reader that finds an error records it and returns a stand-in, so that one pass finds them all.
/// The path is spelt out only then: a valid spec costs no allocation here.
#[derive(Clone, Copy)]
pub struct At<'a> {
    errors: &'a RefCell<Vec<FieldError>>,
    parent: Option<&'a At<'a>>,
    step: Step<'a>,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl Display for At<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.parent, self.step) {
            (Some(parent), Step::Key(key)) => write!(f, "{parent}.{}", key.escape_debug()),
            (Some(parent), Step::Index(index)) => write!(f, "{parent}[{index}]"),
            (None, Step::Key(key)) => f.write_str(key),
            (None, Step::Index(index)) => write!(f, "[{index}]"),
        }
    }
}

/// Runs a reader from `root`, and keeps its result only if it recorded no error.
pub fn collect<T>(root: &str, read: impl FnOnce(At<'_>) -> T) -> Result<T, Vec<FieldError>> {
    let errors = RefCell::default();
    let value = read(At { errors: &errors, parent: None, step: Step::Key(root) });
    let errors: Vec<_> = errors.into_inner();
    if errors.is_empty() { Ok(value) } else { Err(errors) }
}

impl<'a> At<'a> {
    pub fn key<'b>(&'b self, key: &'b str) -> At<'b> {
        At { errors: self.errors, parent: Some(self), step: Step::Key(key) }
    }

    pub fn index(&self, index: usize) -> At<'_> {
        At { errors: self.errors, parent: Some(self), step: Step::Index(index) }
    }

    /// The top of another resource, with the same list of errors.
    pub fn root(self, root: &'a str) -> Self {
        At { errors: self.errors, parent: None, step: Step::Key(root) }
    }

    pub fn refuse(self, message: impl Display) {
        // Users' text is quoted in messages, and these end up in a status.
        let error = FieldError { path: shorten(self.to_string()), message: shorten(message.to_string()) };
        self.errors.borrow_mut().push(error);
    }

    pub fn require(self, holds: bool, message: impl Display) {
        if !holds {
            self.refuse(message);
        }
    }

    pub fn accept<T>(self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.refuse(error)).ok()
    }

    /// Reads each item of a list of at most `max`.
    pub fn list<T, U>(self, items: Option<&[T]>, max: usize, mut read: impl FnMut(At<'_>, &T) -> Option<U>) -> Vec<U> {
        let items = items.unwrap_or_default();
        let count = items.len();
        self.require(count <= max, format_args!("has {count} entries; the limit is {max}"));
        let within = items.iter().take(max).enumerate();
        within.filter_map(|(index, item)| read(self.index(index), item)).collect()
    }

    /// Refuses a list whose entries share a `name`.
    pub fn unique_names<'n>(self, names: impl Iterator<Item = &'n str>) {
        let mut seen = HashSet::new();
        for (index, name) in names.enumerate() {
            let message = format_args!("{name:?} is used twice; give each its own name");
            self.index(index).key("name").require(seen.insert(name), message);
        }
    }

    pub fn duration(self, text: Option<&str>) -> Option<TimeDelta> {
        self.accept(value::duration(text?))
    }

    pub fn positive_duration(self, text: Option<&str>) -> Option<TimeDelta> {
        let length = self.duration(text)?;
        self.require(!length.is_zero(), "must be longer than zero, such as 30s");
        Some(length)
    }

    pub fn budget_or_zero(self, value: Option<&IntOrString>) -> Option<Budget> {
        self.accept(Budget::try_from(value?))
    }

    pub fn budget(self, value: Option<&IntOrString>) -> Option<Budget> {
        let budget = self.budget_or_zero(value)?;
        self.require(!budget.is_zero(), "must be a count from 1, or a percentage from 1% to 100%");
        Some(budget)
    }

    pub fn number<T: TryFrom<i64>>(self, value: Option<impl Into<i64>>, range: RangeInclusive<i64>) -> Option<T> {
        let (value, min, max) = (value?.into(), range.start(), range.end());
        self.require(range.contains(&value), format_args!("{value} must be from {min} to {max}"));
        T::try_from(value).ok()
    }

    /// Free text of one line.
    pub fn text(self, text: &str, max: usize) -> String {
        let fits = (1..=max).contains(&text.chars().count())
            && text.trim_matches(' ') == text
            && !text.contains(char::is_control);
        let rule = "characters on one line, with no space at either end";
        self.require(fits, format_args!("must be 1 to {max} {rule}"));
        text.to_owned()
    }

    pub fn object_name(self, name: &str) -> String {
        let rule = "must be an object's name: lower-case letters, digits, '-' and '.'";
        self.require(is_object_name(name), format_args!("{name:?} {rule}"));
        name.to_owned()
    }

    pub fn label_key(self, key: &str) -> String {
        let rule = "must be a label key, such as region or example.com/region";
        self.require(is_label_key(key), format_args!("{key:?} {rule}"));
        key.to_owned()
    }

    pub fn label_value(self, value: &str) -> String {
        let rule = "must be a label value: up to 63 letters and digits, with '-', '_' or '.' inside";
        self.require(is_label_value(value), format_args!("{value:?} {rule}"));
        value.to_owned()
    }

    pub fn selector(self, selector: Option<&LabelSelector>) -> Selector {
        let Some(selector) = selector else {
            return Selector::default();
        };
        if let Some(labels) = &selector.match_labels {
            let (at, max) = (self.key("matchLabels"), limits::SELECTOR_TERMS);
            at.require(labels.len() <= max, format_args!("has more than {max} labels"));
            for (key, value) in labels {
                at.key(key).label_key(key);
                at.key(key).label_value(value);
            }
        }
        let terms = selector.match_expressions.as_deref();
        self.key("matchExpressions").list(terms, limits::SELECTOR_TERMS, |at, term| {
            at.key("key").label_key(&term.key);
            let at = at.key("values");
            let values = at.list(term.values.as_deref(), limits::LABEL_VALUES, |at, value| Some(at.label_value(value)));
            let compares = matches!(term.operator, Operator::In | Operator::NotIn);
            let rule = "In and NotIn need values; Exists and DoesNotExist take none";
            at.require(compares != values.is_empty(), rule);
            Some(())
        });
        selector.into()
    }
}

/// Drops the middle of a long text, since a message ends with its cure.
fn shorten(mut text: String) -> String {
    const KEPT: usize = 200;
    if text.len() > 2 * KEPT {
        let middle = text.floor_char_boundary(KEPT)..text.ceil_char_boundary(text.len() - KEPT);
        text.replace_range(middle, "…");
    }
    text
}
