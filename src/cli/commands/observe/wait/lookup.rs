//! Reads the apps, and what may edit them.

use anyhow::Result;
use serde_json::Value;

use super::editors::{self, Editors, Survey};
use crate::cli::client::Session;
use crate::cli::client::fleet::{self, Forbidden, USUAL_ARGOCD_NAMESPACE};
use crate::cli::output::{self, Line, Tone};
use crate::hub::Kind;
use crate::model::App;
use crate::view::Rollout;

/// Remembers what the user may not list, so that it is asked for and warned of once.
#[derive(Default)]
pub struct Lookup {
    pub lacks_apps: bool,
    lacks_sets: bool,
    lacks_argocds_apps: bool,
}

impl Lookup {
    /// `None` if the Applications may not be read. Only a wait for a revision needs the editors.
    pub async fn read(
        &mut self,
        session: &Session,
        rollout: &Rollout,
        with_editors: bool,
    ) -> Result<Option<(Vec<App>, Editors)>> {
        let (namespace, mut survey) = (rollout.namespace.as_str(), Survey::default());
        // Parents are read first, so that the apps show whatever a parent is seen to have applied.
        if with_editors && namespace != USUAL_ARGOCD_NAMESPACE && !self.lacks_argocds_apps {
            let listed = fleet::list(session, Kind::APPLICATION, USUAL_ARGOCD_NAMESPACE, |json| survey.add(json)).await;
            let loss = "a parent Application in Argo CD's namespace is not noticed";
            self.lacks_argocds_apps = allowed(listed, loss)?.is_none();
        }
        let note = |json: &str| {
            if with_editors {
                survey.add(json);
            }
        };
        let listed = fleet::apps_among(session, rollout, note).await;
        let loss = "only runs are watched, so neither a revision that changes no app nor a parent's edit is noticed";
        let Some(apps) = allowed(listed, loss)? else {
            self.lacks_apps = true;
            return Ok(None);
        };
        let mut generators = Vec::new();
        if with_editors && !self.lacks_sets && apps.iter().any(|app| app.set.is_some()) {
            let keep = |json: &str| {
                let found = editors::generators(&serde_json::from_str::<Value>(json).unwrap_or_default());
                let is_ours = |set: &str| apps.iter().any(|app| app.set.as_deref() == Some(set));
                generators.extend(found.into_iter().filter(|generator| is_ours(&generator.set)));
            };
            let listed = fleet::list(session, Kind::APPLICATION_SET, namespace, keep).await;
            let loss = "a revision that changes no app is given the time that a Git generator would need";
            self.lacks_sets = allowed(listed, loss)?.is_none();
        }
        let editors = survey.editors(namespace, &apps, (!self.lacks_sets).then_some(generators));
        Ok(Some((apps, editors)))
    }
}

/// Turns a lack of permission into a warning, which says what is lost by it.
fn allowed<T>(read: Result<T>, loss: &str) -> Result<Option<T>> {
    match read {
        Err(error) if error.is::<Forbidden>() => {
            output::remark(Line::toned(Tone::Warn, "warning: ").and(format!("{loss}: {error}")));
            Ok(None)
        }
        other => other.map(Some),
    }
}
