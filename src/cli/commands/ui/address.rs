//! The URL of each screen and filter. Links are relative to the page's base, so that a proxy may give it a path.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::form_urlencoded;

use crate::view::Rollout;

const FILTERS: [&str; 9] = ["q", "show", "namespace", "cluster", "state", "region", "by", "run", "page"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(rollout: &Rollout) -> Self {
        Self::new(&rollout.namespace, &rollout.name)
    }
}

#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub enum Place {
    Rollouts,
    /// Notifications link here.
    Rollout(Key),
    Runs(Key),
    Cluster(String),
    Fleet,
    History,
    Nowhere,
}

impl Place {
    pub fn parse(path: &str) -> Self {
        let parts = Vec::from_iter(path.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy()));
        match Vec::from_iter(parts.iter().map(AsRef::as_ref))[..] {
            [""] | ["rollouts"] => Self::Rollouts,
            ["rollouts", namespace, name] => Self::Rollout(Key::new(namespace, name)),
            ["rollouts", namespace, name, "history"] => Self::Runs(Key::new(namespace, name)),
            ["clusters", name] => Self::Cluster(name.to_owned()),
            ["fleet"] => Self::Fleet,
            ["history"] => Self::History,
            _ => Self::Nowhere,
        }
    }

    pub fn with(self, filter: &'static str, value: impl ToString) -> Address {
        Address { place: self, filters: BTreeMap::new() }.with(filter, value)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |text| utf8_percent_encode(text, ESCAPED);
        match self {
            Self::Rollouts | Self::Nowhere => f.write_str("./"),
            Self::Rollout(key) => write!(f, "rollouts/{}/{}", part(&key.namespace), part(&key.name)),
            Self::Runs(key) => write!(f, "rollouts/{}/{}/history", part(&key.namespace), part(&key.name)),
            Self::Cluster(name) => write!(f, "clusters/{}", part(name)),
            Self::Fleet => f.write_str("fleet"),
            Self::History => f.write_str("history"),
        }
    }
}

#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct Address {
    pub place: Place,
    filters: BTreeMap<&'static str, String>,
}

impl Address {
    pub fn parse(path: &str, query: &str) -> Self {
        let known = form_urlencoded::parse(query.as_bytes()).filter_map(|(name, value)| {
            Some((FILTERS.into_iter().find(|filter| *filter == name)?, value.into_owned()))
        });
        Self { place: Place::parse(path), filters: known.filter(|(_, value)| !value.is_empty()).collect() }
    }

    /// Empty if it is not set.
    pub fn filter(&self, name: &str) -> &str {
        self.filters.get(name).map_or("", String::as_str)
    }

    pub fn filters(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.filters.iter().map(|(name, value)| (*name, value.as_str()))
    }

    /// An empty value lifts the filter. Any other filter begins at the first page again.
    pub fn with(&self, filter: &'static str, value: impl ToString) -> Self {
        let mut filters = self.filters.clone();
        filters.remove("page");
        filters.insert(filter, value.to_string());
        filters.retain(|_, value| !value.is_empty());
        Self { place: self.place.clone(), filters }
    }

    /// Tells whether each word of a search is in one of some texts, in any case.
    pub fn search(&self, filter: &str) -> impl Fn(&[&str]) -> bool + use<> {
        let words = Vec::from_iter(self.filter(filter).split_whitespace().map(str::to_lowercase));
        move |texts| words.iter().all(|word| texts.iter().any(|text| text.to_lowercase().contains(word)))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.filters).finish().as_str() {
            "" => write!(f, "{}", self.place),
            query => write!(f, "{}?{query}", self.place),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_its_url() {
        for name in ["eu-1", "arn:aws:eks:eu-west-1:1:cluster/prod", "a b?c#d&e=%2F", "javascript:alert(1)", "東京"] {
            for place in [Place::Cluster(name.into()), Place::Rollout(Key::new("argocd", name))] {
                let address = place.with("region", name);
                let url = url::Url::parse("http://localhost/").unwrap().join(&address.to_string()).unwrap();
                assert_eq!(Address::parse(&url.path()[1..], url.query().unwrap()), address);
            }
        }
    }
}
