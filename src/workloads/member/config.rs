//! The `config` of a cluster secret, read as Go reads it: a key matches in any case, and the last one wins.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// The keys that echelon reads, and those within each. What has none within, such as `env`, is kept as it is.
type Keys = &'static [(&'static str, &'static [&'static str])];

const KEYS: Keys = &[
    ("username", &[]),
    ("password", &[]),
    ("bearerToken", &[]),
    ("proxyUrl", &[]),
    ("disableCompression", &[]),
    ("tlsClientConfig", &["insecure", "serverName", "certData", "keyData", "caData"]),
    ("awsAuthConfig", &["clusterName", "roleARN", "profile"]),
    ("execProviderConfig", &["command", "args", "env", "apiVersion", "provideClusterInfo", "config"]),
];

/// With each key spelt as Argo CD's manual spells it.
pub fn read(json: &str) -> serde_json::Result<Value> {
    let mut config = Map::new();
    for (key, value) in entries(serde_json::from_str(json)?) {
        let Some((key, within)) = KEYS.iter().find(|(known, _)| known.eq_ignore_ascii_case(key.as_str())) else {
            continue;
        };
        if within.is_empty() {
            config.insert((*key).to_owned(), serde_json::from_str(value.get())?);
        } else if let Value::Object(section) = config.entry(*key).or_insert_with(|| Map::new().into()) {
            for (key, value) in entries(value) {
                if let Some(key) = within.iter().find(|known| known.eq_ignore_ascii_case(&key)) {
                    section.insert((*key).to_owned(), serde_json::from_str(value.get())?);
                }
            }
        }
    }
    Ok(config.into())
}

/// In the order in which they are written, which a `Value` forgets. Those that are `null` are left out.
fn entries(object: &RawValue) -> Vec<(String, &RawValue)> {
    struct InOrder;

    impl<'de> Visitor<'de> for InOrder {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    let mut entries = object.deserialize_map(InOrder).unwrap_or_default();
    entries.retain(|(_, value)| value.get() != "null");
    entries
}
