//! Dividing the rollouts among sets of replicas, by a label.

use std::collections::BTreeMap;
use std::str::FromStr;

/// The rollouts that one set of replicas looks after.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard(String);

impl Shard {
    pub const LABEL: &str = "echelon.dev/shard";
    const DEFAULT: &str = "default";

    pub fn name(&self) -> &str {
        &self.0
    }

    /// A rollout without the label belongs to the default shard.
    pub fn named_by(labels: &BTreeMap<String, String>) -> &str {
        labels.get(Self::LABEL).filter(|label| !label.is_empty()).map_or(Self::DEFAULT, String::as_str)
    }

    pub fn owns(&self, labels: &BTreeMap<String, String>) -> bool {
        Self::named_by(labels) == self.0
    }

    pub fn lease_name(&self) -> String {
        Self::lease_of(&self.0)
    }

    pub fn lease_of(name: &str) -> String {
        format!("echelon-{name}")
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self(Self::DEFAULT.to_owned())
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        (plain && (1..=63).contains(&name.len()) && name.trim_matches('-') == name)
            .then(|| Self(name.to_owned()))
            .ok_or("a shard's name is up to 63 lower-case letters, digits and inner dashes, such as team-a")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rollout_has_one_shard() {
        let shards = [Shard::default(), "team-a".parse().unwrap()];
        for (label, want) in [(None, [true, false]), (Some(""), [true, false]), (Some("team-a"), [false, true])] {
            let labels = label.map(|value| (Shard::LABEL.to_owned(), value.to_owned())).into_iter().collect();
            assert_eq!(shards.each_ref().map(|shard| shard.owns(&labels)), want, "{label:?}");
        }
        for name in ["", "-a", "A", "a/b", &"a".repeat(64)] {
            assert!(name.parse::<Shard>().is_err(), "{name}");
        }
    }
}
