//! Which objects echelon may touch: only those that carry their Application's own mark.

use super::object::{Fields, Object};

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
/// The key that Argo CD's Helm chart configures, then the default one, which Helm charts set too.
const TRACKING_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];
const SKIP_RESUME: [&str; 2] = ["echelon.dev/skip-resume", "controller.core.oam.dev/skip-resume"];

/// An Application, as its marks name it.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub app: String,
    instance: String,
}

impl Owner {
    pub fn new(app: &str, namespace: &str, argocd_namespace: &str) -> Self {
        Self {
            app: app.to_owned(),
            instance: match namespace == argocd_namespace {
                true => app.to_owned(),
                false => format!("{namespace}_{app}"),
            },
        }
    }

    /// The error says why the object is left alone, and what would change that.
    pub fn may_drive(&self, object: &Object) -> Result<(), String> {
        let (id, app) = (&object.id, &self.app);
        match tracked_by(object) {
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
fn tracked_by(object: &Object) -> Option<&str> {
    let Some(mark) = object.annotation(TRACKING_ID) else {
        return TRACKING_LABELS.iter().find_map(|key| object.label(key));
    };
    let (group, _) = object.text("/apiVersion").split_once('/')?;
    let (kind, id) = (object.text("/kind"), &object.id);
    mark.strip_suffix(&format!(":{group}/{kind}:{}/{}", id.namespace, id.name))
}
