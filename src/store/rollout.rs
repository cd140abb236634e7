//! Rollouts and policies as they are stored, valid or not.

use kube::ResourceExt;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::selector::Labels;
use crate::api::spec::{ProgressiveRollout, RolloutPolicySpec};
use crate::api::status::RolloutStatus;
use crate::api::{decode, foreign};
use crate::hub::{self, Hub, HubError, Kind, Patch};
use crate::model::FINALIZER;

#[derive(Clone, Debug)]
pub struct Rollout {
    /// Its own `status` is `None`. Of a spec that does not decode, it has only the claim.
    pub object: ProgressiveRollout,
    pub status: RolloutStatus,
    /// Its resourceVersion, which guards every write.
    pub version: u64,
    pub spec_errors: Vec<String>,
    /// Set unless all of the status is understood. It is then not this echelon's to act on or overwrite.
    pub status_error: Option<String>,
}

/// A RolloutPolicy's spec, or why it does not decode.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy(pub Result<RolloutPolicySpec, Vec<String>>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts<'a> {
    metadata: ObjectMeta,
    spec: Value,
    #[serde(borrow)]
    status: Option<&'a serde_json::value::RawValue>,
}

impl Rollout {
    pub fn decode(json: &str) -> Self {
        let Parts { mut metadata, spec, status } = serde_json::from_str(json).unwrap_or_default();
        metadata.managed_fields = None;
        let (spec, spec_errors) = match decode::rollout(&spec) {
            Ok(spec) => (spec, Vec::new()),
            Err(errors) => (decode::claim_only(&spec), errors.iter().map(ToString::to_string).collect()),
        };
        let status = status.map(|status| whole_status(status.get())).transpose();
        let mut object = ProgressiveRollout::new("", spec);
        object.metadata = metadata;
        Self {
            version: object.metadata.resource_version.as_deref().map_or(0, hub::version),
            object,
            spec_errors,
            status_error: status.as_ref().err().map(|error| {
                format!("its status cannot be read ({error}); if a newer echelon wrote it, upgrade this one")
            }),
            status: status.ok().flatten().unwrap_or_default(),
        }
    }

    pub fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or("")
    }

    /// Its name, cut to leave room for a suffix in the name of another object.
    pub fn name_prefix(&self) -> &str {
        self.name().get(..200).unwrap_or(self.name()).trim_end_matches(['.', '-'])
    }

    pub fn namespace(&self) -> &str {
        self.object.metadata.namespace.as_deref().unwrap_or("")
    }

    pub fn uid(&self) -> &str {
        self.object.metadata.uid.as_deref().unwrap_or("")
    }

    /// How an owner reference or an Event names it.
    pub fn reference(&self) -> Value {
        json!({"apiVersion": API_VERSION, "kind": KIND, "name": self.name(), "uid": self.uid()})
    }
}

impl AsRef<RolloutStatus> for Rollout {
    fn as_ref(&self) -> &RolloutStatus {
        &self.status
    }
}

/// A field or a value that is not known here may stand for a rule that this echelon would break.
fn whole_status(json: &str) -> Result<RolloutStatus, String> {
    let read = serde_json::from_str(json).and_then(foreign::read_status);
    let (status, foreign) = read.map_err(|error| error.to_string())?;
    foreign.first().map_or(Ok(status), |first| Err(format!("{first} is unknown")))
}

const API_VERSION: &str = "echelon.dev/v1alpha1";
const KIND: &str = "ProgressiveRollout";

impl Policy {
    pub fn decode(json: &str) -> Self {
        let Parts { metadata, spec, .. } = serde_json::from_str(json).unwrap_or_default();
        let name = metadata.name.unwrap_or_default();
        Self(
            decode::policy(&spec)
                .map_err(|errors| errors.iter().map(|error| format!("RolloutPolicy {name}: {error}")).collect()),
        )
    }
}

pub async fn read_rollout(hub: &Hub, namespace: &str, name: &str) -> Result<Option<Rollout>, HubError> {
    let json = hub.get(Kind::ROLLOUT, namespace, name).await?;
    Ok(json.as_deref().map(Rollout::decode))
}

/// Fails with a conflict unless `rollout` is the latest version. Returns the version that it made.
pub async fn write_status(hub: &Hub, rollout: &Rollout, status: RolloutStatus) -> Result<Rollout, HubError> {
    let object = json!({
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": {
            "name": rollout.name(),
            "namespace": rollout.namespace(),
            "resourceVersion": rollout.version.to_string(),
        },
        "status": status,
    });
    let reply = hub.update_status(Kind::ROLLOUT, rollout.namespace(), rollout.name(), &object).await?;
    // What was sent is kept, not what came back: an outdated CRD prunes fields, and the
    // difference would be written again for ever.
    Ok(Rollout {
        object: rollout.object.clone(),
        status,
        version: hub::Identity::of(&reply).version(),
        spec_errors: rollout.spec_errors.clone(),
        status_error: None,
    })
}

/// Guarded like [`write_status`], since the patch replaces other controllers' finalizers too.
pub async fn set_finalizer(hub: &Hub, rollout: &Rollout, wanted: bool) -> Result<Rollout, HubError> {
    let others = rollout.object.finalizers().iter().map(String::as_str).filter(|name| *name != FINALIZER);
    let finalizers: Vec<_> = others.chain(wanted.then_some(FINALIZER)).collect();
    patch_metadata(hub, rollout, "finalizers", json!(finalizers)).await
}

/// Guarded like [`write_status`], so that it brings back no pause that someone has just lifted.
pub async fn annotate(hub: &Hub, rollout: &Rollout, annotations: &Labels) -> Result<Rollout, HubError> {
    patch_metadata(hub, rollout, "annotations", json!(annotations)).await
}

async fn patch_metadata(hub: &Hub, rollout: &Rollout, field: &str, value: Value) -> Result<Rollout, HubError> {
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": rollout.version.to_string(), field: value}}));
    let reply = hub.patch(Kind::ROLLOUT, rollout.namespace(), rollout.name(), &patch).await?;
    Ok(Rollout { status: rollout.status.clone(), ..Rollout::decode(&reply) })
}
