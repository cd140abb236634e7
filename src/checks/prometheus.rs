//! An instant query, and the verdict on its result.

use std::collections::BTreeMap;

use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use super::{Outcome, Reply};
use crate::api::check::Bounds;
use crate::api::status::Verdict;

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Response {
    Success {
        data: Data,
        warnings: Option<Vec<String>>,
        /// VictoriaMetrics says so instead of warning.
        #[serde(rename = "isPartial")]
        is_partial: Option<bool>,
    },
    Error {
        error: String,
    },
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Scalar((IgnoredAny, String)),
    Vector(Vec<Series>),
    Matrix(IgnoredAny),
    String(IgnoredAny),
}

#[derive(Deserialize)]
struct Series {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    /// A native histogram has none.
    value: Option<(IgnoredAny, String)>,
}

pub fn request(client: &Client, url: Url, query: &str) -> RequestBuilder {
    client.get(url).query(&[("query", query)])
}

/// Thanos would otherwise answer without the stores that are down. Most others ignore the parameter.
pub fn insisting_on_all_data(request: RequestBuilder) -> RequestBuilder {
    request.query(&[("partial_response", "false")])
}

pub fn judge(reply: &Reply, bounds: Bounds) -> Outcome {
    let response = serde_json::from_slice(&reply.body);
    if let Ok(Response::Error { error }) = &response {
        return Err(format!("query: Prometheus refused it: {error}"));
    }
    reply.require_success()?;
    let Ok(Response::Success { data, warnings, is_partial }) = response else {
        return Err("the reply is not one of Prometheus; check the url".to_owned());
    };
    // The store that is down may be the one with the canary's errors, or the one with its successes.
    if is_partial == Some(true) {
        return Err("the store has only part of the data; check its storage nodes".to_owned());
    }
    // Older versions put their advice on a query among the warnings. Any other may mean lost samples.
    if let Some(warning) = warnings.iter().flatten().find(|warning| !warning.starts_with("PromQL info:")) {
        return Err(format!("data may be missing: {warning}"));
    }
    match data {
        Data::Scalar(value) => compare(&[Series { metric: BTreeMap::new(), value: Some(value) }], bounds),
        Data::Vector(series) => compare(&series, bounds),
        Data::Matrix(_) | Data::String(_) => {
            Err("query: must give a scalar or an instant vector, not a range or a string".to_owned())
        }
    }
}

/// Every series must pass. The value shown is the one nearest to failing, or furthest past it.
fn compare(all: &[Series], Bounds { min, max }: Bounds) -> Outcome {
    let margin = |value: f64| {
        let above_min = min.map_or(f64::INFINITY, |min| value - min);
        above_min.min(max.map_or(f64::INFINITY, |max| max - value))
    };
    let values = || all.iter().map(|series| (series.number(), series));
    let show = |value: f64, series: &Series| {
        let labels = series.metric.iter().filter(|(name, _)| *name != "__name__");
        let labels: Vec<_> = labels.map(|(name, value)| format!("{name}={value:?}")).collect();
        match all.len() {
            1 => value.to_string(),
            count => format!("{value} for {{{}}}, the worst of {count}", labels.join(",")),
        }
    };
    let numbers = values().filter(|(value, _)| !value.is_nan());
    let worst = numbers.min_by(|(a, _), (b, _)| margin(*a).total_cmp(&margin(*b)));
    // A division by zero says nothing good, whichever side of the threshold it lands on.
    let meaningless = values().find(|(value, _)| !value.is_finite());
    match (worst, meaningless) {
        (Some((value, series)), _) if margin(value) < 0.0 => Ok((Verdict::Fail, show(value, series))),
        (_, Some((value, series))) => Err(show(value, series)),
        (Some((value, series)), None) => Ok((Verdict::Pass, show(value, series))),
        (None, None) => Err("no data".to_owned()),
    }
}

impl Series {
    fn number(&self) -> f64 {
        self.value.as_ref().and_then(|(_, text)| text.parse().ok()).unwrap_or(f64::NAN)
    }
}
