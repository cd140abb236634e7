//! Cluster secrets, without their credentials.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

use super::{SKIP_RECONCILE, is_true};
use crate::api::selector::Labels;
use crate::model::Cluster;

/// Annotations are read for a time zone. Longer ones are often a tool's copy of the whole secret.
const LONGEST_ANNOTATION: usize = 64;
const AGENT_NAME: &str = "argocd-agent.argoproj-labs.io/agent-name";

pub fn cluster(json: &str) -> Cluster {
    let secret: Value = serde_json::from_str(json).unwrap_or_default();
    let secret_name = secret.pointer("/metadata/name").and_then(Value::as_str).unwrap_or("");
    let mut annotations = strings(secret.pointer("/metadata/annotations"));
    annotations.retain(|_, value| value.len() <= LONGEST_ANNOTATION);
    let server = entry(&secret, "server").unwrap_or_default().trim_end_matches('/').to_owned();
    let config = entry(&secret, "config");
    let labels = strings(secret.pointer("/metadata/labels"));
    let problem = if server.is_empty() {
        Some("has no server; set that key to the cluster's URL")
    } else if config.is_some_and(|config| !matches!(serde_json::from_str(&config), Ok(Value::Object(_) | Value::Null)))
    {
        Some("has a config that is not a JSON object, so Argo CD ignores it; correct that key")
    } else if labels.contains_key(AGENT_NAME) || server.contains("?agentName=") {
        // Its skip-reconcile annotation must stay, or two controllers would sync the agent's apps.
        Some("belongs to argocd-agent, which echelon does not support; leave its apps out of the rollout")
    } else if annotations.get(SKIP_RECONCILE).is_some_and(|value| is_true(value)) {
        Some(
            "is ignored by Argo CD; remove its annotation argocd.argoproj.io/skip-reconcile, \
             unless another controller syncs that cluster",
        )
    } else {
        None
    };
    Cluster {
        name: entry(&secret, "name").unwrap_or_else(|| secret_name.to_owned()),
        secret: secret_name.to_owned(),
        server,
        labels,
        annotations,
        problem: problem.map(|problem| format!("cluster secret {secret_name} {problem}")),
    }
}

/// `None` if it is absent or empty. Only a manifest that has not been applied has `stringData`.
fn entry(secret: &Value, key: &str) -> Option<String> {
    let field = |part| secret.get(part)?.get(key)?.as_str();
    let decoded = || Some(String::from_utf8_lossy(&BASE64.decode(field("data")?).ok()?).into_owned());
    field("stringData").map(str::to_owned).or_else(decoded).filter(|text| !text.is_empty())
}

pub(super) fn strings(map: Option<&Value>) -> Labels {
    let pairs = map.and_then(Value::as_object).into_iter().flatten();
    pairs.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}
