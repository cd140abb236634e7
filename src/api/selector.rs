//! Label selectors, ready to match.

use std::collections::BTreeMap;
use std::fmt;

use super::spec::{LabelSelector, Operator};

pub type Labels = BTreeMap<String, String>;

/// The default has no requirement, and so matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.holds(labels))
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }
}

impl Requirement {
    fn holds(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = || value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

impl From<&LabelSelector> for Selector {
    fn from(spec: &LabelSelector) -> Self {
        let labels = spec.match_labels.iter().flatten().map(|(key, value)| Requirement {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.clone()],
        });
        let expressions = spec.match_expressions.iter().flatten().map(|term| Requirement {
            key: term.key.clone(),
            operator: term.operator,
            values: term.values.clone().unwrap_or_default(),
        });
        Self(labels.chain(expressions).collect())
    }
}

/// As `kubectl get -l` takes it.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_everything() {
            return f.write_str("everything");
        }
        for (index, Requirement { key, operator, values }) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            match (operator, values.as_slice()) {
                (Operator::In, [value]) => write!(f, "{key}={value}"),
                (Operator::NotIn, [value]) => write!(f, "{key}!={value}"),
                (Operator::In, _) => write!(f, "{key} in ({})", values.join(",")),
                (Operator::NotIn, _) => write!(f, "{key} notin ({})", values.join(",")),
                (Operator::Exists, _) => write!(f, "{key}"),
                (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            }?;
        }
        Ok(())
    }
}

/// Whether Kubernetes would take this as the key of a label or an annotation.
pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(p, n)| (Some(p), n));
    prefix.is_none_or(is_object_name) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(value: &str) -> bool {
    let punctuation = ['-', '_', '.'];
    value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(&c))
        && value.trim_matches(punctuation) == value
}

pub fn is_object_name(name: &str) -> bool {
    let punctuation = ['-', '.'];
    (1..=253).contains(&name.len())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9') || punctuation.contains(&c))
        && name.trim_matches(punctuation) == name
}
