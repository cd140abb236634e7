//! What echelon reads of argocd-cm.

use serde::Deserialize;
use serde_json::Value;

use crate::api::spec::LabelSelector;

const DEFAULT_LABEL: &str = "app.kubernetes.io/instance";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub global_projects: Vec<GlobalProject>,
    pub tracking: Tracking,
    pub impersonation: Impersonation,
}

/// An entry of `globalProjects`: the projects that it selects inherit from the one it names.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GlobalProject {
    pub(super) project_name: String,
    #[serde(default)]
    pub(super) label_selector: LabelSelector,
}

/// How Argo CD marks the objects of an Application.
#[derive(Clone, Debug, PartialEq)]
pub struct Tracking {
    pub method: TrackingMethod,
    pub label: String,
    /// Tells this Argo CD's annotations from those of another that shares the cluster.
    pub installation: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrackingMethod {
    /// Argo CD 2 then uses the label, and Argo CD 3 the annotation.
    Unset,
    Label,
    /// Also `annotation+label`, whose label is only there for other tools.
    Annotation,
}

/// Whether a sync acts as one of its AppProject's `destinationServiceAccounts`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Impersonation {
    #[default]
    Off,
    /// An app for which no account is named syncs with the cluster's own credentials.
    Optional,
    Enforced,
}

impl Default for Tracking {
    fn default() -> Self {
        Self { method: TrackingMethod::Unset, label: DEFAULT_LABEL.to_owned(), installation: None }
    }
}

/// As for Argo CD, a setting that does not parse is as good as absent.
pub fn settings(json: &str) -> Settings {
    let map: Value = serde_json::from_str(json).unwrap_or_default();
    let entry = |key: &str| map.get("data")?.get(key)?.as_str().filter(|value| !value.is_empty());
    let global_projects = entry("globalProjects").and_then(|yaml| serde_saphyr::from_str(yaml).ok());
    let switches = ["application.sync.impersonation.enabled", "application.sync.impersonation.enforced"];
    Settings {
        global_projects: global_projects.unwrap_or_default(),
        tracking: Tracking {
            method: match entry("application.resourceTrackingMethod") {
                Some("label") => TrackingMethod::Label,
                Some("annotation" | "annotation+label") => TrackingMethod::Annotation,
                _ => TrackingMethod::Unset,
            },
            label: entry("application.instanceLabelKey").unwrap_or(DEFAULT_LABEL).to_owned(),
            installation: entry("installationID").map(str::to_owned),
        },
        impersonation: match switches.map(entry) {
            [Some("true"), Some("false")] => Impersonation::Optional,
            [Some("true"), _] => Impersonation::Enforced,
            _ => Impersonation::Off,
        },
    }
}
