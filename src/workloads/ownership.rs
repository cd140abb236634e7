//! Which objects echelon may touch: only those that carry their Application's own mark.

use super::object::{Fields, Object};
use crate::argocd::{Tracking, TrackingMethod};

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";
const SKIP_RESUME: [&str; 2] = ["echelon.dev/skip-resume", "controller.core.oam.dev/skip-resume"];

/// An Application, as its marks name it.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub app: String,
    instance: String,
    tracking: Tracking,
}

impl Owner {
    /// Under an argocd-cm that says nothing of tracking.
    pub fn new(app: &str, namespace: &str, argocd_namespace: &str) -> Self {
        Self {
            app: app.to_owned(),
            instance: match namespace == argocd_namespace {
                true => app.to_owned(),
                false => format!("{namespace}_{app}"),
            },
            tracking: Tracking::default(),
        }
    }

    pub fn tracked(self, tracking: &Tracking) -> Self {
        Self { tracking: tracking.clone(), ..self }
    }

    /// The error says why the object is left alone, and what would change that.
    pub fn may_drive(&self, object: &Object) -> Result<(), String> {
        let (id, app) = (&object.id, &self.app);
        let by_label = match self.tracking.method {
            TrackingMethod::Unset => object.annotation(TRACKING_ID).is_none(),
            method => method == TrackingMethod::Label,
        };
        let instance = if by_label { object.label(&self.tracking.label) } else { annotated_instance(object) };
        let ours = self.tracking.installation.as_deref();
        match instance {
            Some(_) if !by_label && ours.is_some() && object.annotation(INSTALLATION_ID) != ours => {
                return Err(format!(
                    "{id} lacks this Argo CD's installationID, and is left alone: \
                     sync {app} to adopt it, unless another Argo CD manages it"
                ));
            }
            Some(instance) if instance == self.instance => {}
            Some(other) => {
                return Err(format!(
                    "{id} belongs to Application {other:?}, not {app}, and is left alone: \
                     keep it in the manifests of only one"
                ));
            }
            None => {
                return Err(format!("{id} has no tracking mark of its own, and is left alone: sync {app} to adopt it"));
            }
        }
        let mut opt_outs = SKIP_RESUME.iter();
        match opt_outs.find(|key| object.annotation(key) == Some("true")) {
            Some(key) => Err(format!("{id} is left alone: step it yourself, or remove its annotation {key}")),
            None => Ok(()),
        }
    }
}

/// The annotation is `APP:GROUP/KIND:NAMESPACE/NAME`. One that names another object was copied.
fn annotated_instance(object: &Object) -> Option<&str> {
    let mark = object.annotation(TRACKING_ID)?;
    let (group, _) = object.text("/apiVersion").split_once('/')?;
    let (kind, id) = (object.text("/kind"), &object.id);
    mark.strip_suffix(&format!(":{group}/{kind}:{}/{}", id.namespace, id.name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::ObjectRef;
    use crate::workloads::kinds;

    #[test]
    fn an_object_is_the_apps_own_by_the_mark_that_argocd_cm_names() {
        let (method, key) = ("application.resourceTrackingMethod", "application.instanceLabelKey");
        let (helm, own) = ("app.kubernetes.io/instance", "shop.test/app");
        let [web, other] = ["web", "other"].map(|app| format!("{app}:apps/Deployment:shop/web"));
        let (none, eu) = (json!({}), json!({"installationID": "eu"}));
        let cases = [
            ("the default label", &none, json!({helm: "web"}), json!({}), ""),
            ("the annotation before it", &none, json!({helm: "web"}), json!({TRACKING_ID: other}), "belongs to"),
            ("a label of one's own", &json!({key: own}), json!({own: "web", helm: "chart"}), json!({}), ""),
            ("and then no other", &json!({key: own}), json!({helm: "web"}), json!({}), "no tracking mark"),
            ("labels alone", &json!({method: "label"}), json!({helm: "web"}), json!({TRACKING_ID: other}), ""),
            ("annotations alone", &json!({method: "annotation+label"}), json!({helm: "web"}), json!({}), "no tracking"),
            ("this installation", &eu, json!({}), json!({TRACKING_ID: web, INSTALLATION_ID: "eu"}), ""),
            ("another", &eu, json!({}), json!({TRACKING_ID: web, INSTALLATION_ID: "us"}), "installationID"),
            ("or none", &eu, json!({}), json!({TRACKING_ID: web}), "installationID"),
        ];
        for (rule, data, labels, annotations, want) in cases {
            let metadata = json!({"labels": labels, "annotations": annotations});
            let object = Object {
                id: ObjectRef {
                    kind: kinds::of("apps", "Deployment").unwrap(),
                    namespace: "shop".into(),
                    name: "web".into(),
                },
                api_version: "apps/v1",
                json: json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}).into(),
            };
            let tracking = crate::argocd::settings(&json!({"data": data}).to_string()).tracking;
            let note = Owner::new("web", "argocd", "argocd").tracked(&tracking).may_drive(&object).err();
            assert!(
                note.as_ref().map_or(want.is_empty(), |note| !want.is_empty() && note.contains(want)),
                "{rule}: {note:?}"
            );
        }
    }
}
