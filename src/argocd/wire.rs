//! The fields of an Application that echelon reads, borrowed from its JSON. The rest is skipped.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// A string that is copied only if it holds an escape. Null and absent are empty, as in Go.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text<'a>(Cow<'a, str>);

impl Text<'_> {
    /// Reads a timestamp, in seconds.
    pub fn seconds(&self) -> Option<i64> {
        let time = chrono::DateTime::parse_from_rfc3339(self).ok()?;
        Some(time.timestamp())
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl std::borrow::Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        self
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextVisitor;
        impl<'de> Visitor<'de> for TextVisitor {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(text.into())
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.to_owned().into())
            }

            fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
                Ok("".into())
            }
        }
        deserializer.deserialize_any(TextVisitor).map(Self)
    }
}

/// Go writes an empty list or map as null.
pub fn or_empty<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Declares structs whose fields may all be absent or null.
macro_rules! lenient {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty,)+ })+) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "an object")]
        pub struct $name<'a> {
            $($(#[$attribute])* #[serde(deserialize_with = "or_empty")] pub $field: $kind,)+
        }
    )+};
}

lenient! {
    Application {
        metadata: Metadata<'a>,
        spec: Spec<'a>,
        operation: Option<Request<'a>>,
        status: Status<'a>,
    }
    Metadata {
        namespace: Text<'a>,
        name: Text<'a>,
        uid: Text<'a>,
        resource_version: Text<'a>,
        deletion_timestamp: Text<'a>,
        labels: BTreeMap<Text<'a>, Text<'a>>,
        annotations: BTreeMap<Text<'a>, Text<'a>>,
        owner_references: Vec<Owner<'a>>,
    }
    Owner {
        api_version: Text<'a>,
        kind: Text<'a>,
        name: Text<'a>,
    }
    Spec {
        project: Text<'a>,
        destination: Destination<'a>,
        source: Option<&'a RawValue>,
        sources: Vec<&'a RawValue>,
        source_hydrator: Option<&'a RawValue>,
        sync_policy: Map<String, Value>,
    }
    Destination {
        server: Text<'a>,
        name: Text<'a>,
        namespace: Text<'a>,
    }
    Request {
        initiated_by: Initiator<'a>,
        info: Vec<Info<'a>>,
        sync: Sync<'a>,
    }
    Initiator {
        username: Text<'a>,
        automated: bool,
    }
    Info {
        name: Text<'a>,
        value: Text<'a>,
    }
    // A request, its result and an entry of the history name their target alike.
    Sync {
        source: Option<&'a RawValue>,
        sources: Vec<&'a RawValue>,
        revision: Text<'a>,
        revisions: Vec<Text<'a>>,
        resources: Vec<Resource<'a>>,
        manifests: Vec<&'a RawValue>,
        prune: bool,
        dry_run: bool,
        deploy_started_at: Text<'a>,
        deployed_at: Text<'a>,
    }
    Status {
        sync: Comparison<'a>,
        health: Health<'a>,
        conditions: Vec<Condition<'a>>,
        resources: Vec<Resource<'a>>,
        operation_state: Option<OperationState<'a>>,
        history: Vec<&'a RawValue>,
        source_hydrator: Hydrations<'a>,
    }
    Hydrations {
        current_operation: Hydration<'a>,
        last_successful_operation: Hydration<'a>,
    }
    Hydration {
        phase: Text<'a>,
        message: Text<'a>,
        #[serde(rename = "drySHA")]
        dry_sha: Text<'a>,
        #[serde(rename = "hydratedSHA")]
        hydrated_sha: Text<'a>,
        source_hydrator: Option<&'a RawValue>,
    }
    Comparison {
        status: Text<'a>,
        revision: Text<'a>,
        revisions: Vec<Text<'a>>,
        compared_to: Spec<'a>,
    }
    Health {
        status: Text<'a>,
        message: Text<'a>,
        last_transition_time: Text<'a>,
    }
    Condition {
        #[serde(rename = "type")]
        kind: Text<'a>,
        message: Text<'a>,
    }
    Resource {
        group: Text<'a>,
        kind: Text<'a>,
        namespace: Text<'a>,
        name: Text<'a>,
        status: Text<'a>,
        message: Text<'a>,
        hook: bool,
        hook_type: Text<'a>,
        hook_phase: Text<'a>,
        health: Health<'a>,
        sync_wave: i64,
        sync_phase: Text<'a>,
        requires_pruning: bool,
    }
    OperationState {
        operation: Request<'a>,
        phase: Text<'a>,
        message: Text<'a>,
        started_at: Text<'a>,
        finished_at: Text<'a>,
        sync_result: Sync<'a>,
    }
}

impl Resource<'_> {
    pub fn identity(&self) -> [&str; 4] {
        [&self.group, &self.kind, &self.namespace, &self.name]
    }

    /// "Deployment shop/web", or "ClusterRole admin".
    pub fn title(&self) -> String {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{separator}{}", &*self.kind, &*self.namespace, &*self.name)
    }

    pub fn workload(&self) -> Option<crate::model::ObjectRef> {
        let kind = crate::workloads::kinds::of(&self.group, &self.kind)?;
        (!self.hook && self.hook_type.is_empty()).then(|| crate::model::ObjectRef {
            kind,
            namespace: self.namespace.to_string(),
            name: self.name.to_string(),
        })
    }
}

/// Decodes, or names the field that does not.
pub fn decode<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    // Tracking the path costs time, so it is done only once there is something to find.
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
            // The value itself is left out: it may be a credential.
            let text = error.inner().to_string();
            let expected = text.rsplit_once(", expected ").map(|(_, expected)| expected);
            let expected = expected.and_then(|text| text.split(" at line ").next());
            format!("{} must be {}", error.path(), expected.unwrap_or("valid JSON"))
        })
    })
}
