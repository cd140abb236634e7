//! A webhook's request and answer. `docs/checks.md` documents both, and both must stay as they are.

use reqwest::{Client, RequestBuilder};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Outcome, Reply};
use crate::api::status::{Pin, Verdict};
use crate::model::CheckCall;

#[derive(Serialize)]
struct Question<'a> {
    namespace: &'a str,
    rollout: &'a str,
    run: u32,
    stage: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    split: Option<&'a str>,
    check: &'a str,
    pins: &'a [Pin],
    clusters: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    app: Option<&'a str>,
}

#[derive(Deserialize)]
struct Answer {
    verdict: String,
    message: Option<String>,
}

pub fn request(client: &Client, url: Url, call: &CheckCall) -> RequestBuilder {
    let context = &call.context;
    client.post(url).json(&Question {
        namespace: &context.namespace,
        rollout: &context.rollout,
        run: context.run,
        stage: &context.stage,
        split: context.split.as_deref(),
        check: &call.check.name,
        pins: &context.pins,
        clusters: match &call.cluster {
            Some(cluster) => std::slice::from_ref(&cluster.name),
            None => &context.clusters,
        },
        app: call.app.as_deref().filter(|_| call.check.per_app()),
    })
}

/// A bare 200 is no pass: a login page or a catch-all route would give one.
pub fn judge(reply: &Reply) -> Outcome {
    reply.require_success()?;
    let unreadable = || r#"the reply must be JSON with a "verdict" of Pass, Fail or Pending"#.to_owned();
    let Answer { verdict, message } = serde_json::from_slice(&reply.body).map_err(|_| unreadable())?;
    let (verdict, word) = match verdict.to_ascii_lowercase().as_str() {
        "pass" => (Verdict::Pass, "pass"),
        "fail" => (Verdict::Fail, "fail"),
        "pending" => (Verdict::NoAnswer, "not yet"),
        _ => return Err(unreadable()),
    };
    Ok((verdict, message.filter(|it| !it.is_empty()).unwrap_or_else(|| word.to_owned())))
}
