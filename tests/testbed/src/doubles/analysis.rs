//! Takes the measurements of Argo Rollouts' analyses, from the templates of [`super::manifests::analysis_template`].

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::Result;
use chrono::{TimeDelta, Utc};
use serde_json::Value;

use super::model::Time;
use super::model::analysis::{Analysis, Verdict};
use super::model::json::Json;
use crate::{JsonApi, Kind};

const TEMPLATE: Kind = Kind("argoproj.io/v1alpha1", "AnalysisTemplate");
const INTERVAL: TimeDelta = TimeDelta::seconds(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct RunId {
    namespace: String,
    template: String,
    began: Time,
}

/// How each run stands, and how many measurements it has had.
#[derive(Default)]
pub(super) struct Runs(Mutex<HashMap<RunId, (Verdict, i64)>>);

impl Runs {
    /// The verdict so far. A run whose next measurement is due is added to `due`.
    pub fn verdict(&self, namespace: &str, run: &Analysis, due: &mut Vec<RunId>) -> Verdict {
        let template = run.spec["templates"][0].text("templateName").to_owned();
        let id = RunId { namespace: namespace.to_owned(), template, began: run.began };
        let known = self.0.lock().unwrap().get(&id).map(|(verdict, _)| verdict.clone());
        let verdict = known.unwrap_or(Verdict::Running(Some(run.began)));
        if matches!(verdict, Verdict::Running(Some(next)) if next <= Utc::now()) {
            due.push(id);
        }
        verdict
    }

    pub async fn measure(&self, api: &JsonApi, id: RunId) -> Result<()> {
        let template = api.get(TEMPLATE, &id.namespace, &id.template).await?;
        let metric = &template["spec"]["metrics"][0];
        let call =
            reqwest::Client::new().post(metric.text("provider/web/url")).json(metric.at("provider/web/jsonBody"));
        let answer: Value = call.send().await?.json().await?;
        let mut runs = self.0.lock().unwrap();
        let taken = runs.get(&id).map_or(0, |(_, taken)| *taken) + 1;
        let verdict = match answer.text("verdict") {
            "Pass" if taken < metric.count("count") => Verdict::Running(Some(Utc::now() + INTERVAL)),
            "Pass" => Verdict::Successful,
            "Fail" => Verdict::Failed(metric.text("name").to_owned()),
            _ => Verdict::Inconclusive,
        };
        runs.insert(id, (verdict, taken));
        Ok(())
    }
}
