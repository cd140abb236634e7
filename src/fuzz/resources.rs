//! Budgets, notifiers with the replies of their sinks, and a status as the command line reads it.

use chrono::TimeDelta;
use http::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::{Tried, lines};
use crate::api::notifier::NotifierStatus;
use crate::api::{decode, foreign};
use crate::model::Time;
use crate::notify::{Desk, Job, Next, Outcome, Receipt};
use crate::outbound::Reply;
use crate::quote::is_control;
use crate::store::{Budget, Notifier};
use crate::view::{Invocation, Report, Rollout};

/// Enough for a message, its edits, its replies and a few tries of each.
const CALLS: usize = 12;

/// A RolloutBudget. It is valid exactly if `validate` says so, and a mistake in its selector frees no rollout.
pub fn budget(json: &str) -> Tried {
    let Budget { shared, status, .. } = Budget::decode(json);
    assert_eq!(Budget::decode(&json!({"status": status}).to_string()).status, status);

    let written = serde_json::from_str::<Value>(json).ok()?.get("spec")?.clone();
    let (spec, errors) = decode::budget_spec(&written);
    let read = decode::budget(&shared.name, &written);
    assert_eq!(read.limits.is_ok(), errors.is_empty());
    assert!(read.rollouts.is_everything() || errors.iter().all(|error| !error.path.starts_with("spec.rollouts")));
    errors.is_empty().then(|| assert_eq!(decode::budget(&shared.name, &json!(spec)), read))
}

/// A status with anything unknown in it. What is left of it is known in full, and can be shown.
pub fn newer_status(json: &str) -> Tried {
    let rollout = rollout_with(json)?;
    let (again, unknown) = foreign::read_status(json!(rollout.status)).unwrap();
    assert_eq!((&again, &unknown[..]), (&rollout.status, &[][..]));
    let invocation = Invocation { program: "echelon", kubeconfig: None, context: None, namespace: "argocd".into() };
    serde_json::to_string(&Report::new(&rollout, &Ok(Default::default()), &invocation)).unwrap();
    Some(())
}

fn rollout_with(status: &str) -> Option<Rollout> {
    let (status, _) = foreign::read_status(serde_json::from_str(status).ok()?).ok()?;
    Some(Rollout { name: "web".into(), namespace: "argocd".into(), uid: "r-1".into(), status, ..Rollout::default() })
}

/// A line each for a RolloutNotifier with its status and for a rollout's status, and then the replies that its calls
/// get in turn. The desk never spins, and what it stores reads back.
pub fn notifier(text: &str) -> Tried {
    let [json, rollout, replies] = lines(text);
    let stored = serde_json::from_str::<Value>(json).ok()?.get("status").cloned().unwrap_or(json!({}));
    let mut now = Time::from_timestamp(1_800_000_000, 0)?;
    let mut desk = Desk::new(Notifier::decode(json), serde_json::from_value(stored).ok()?, None, now);
    desk.see(&rollout_with(rollout)?, now);
    let mut replies = replies.lines().filter_map(reply);
    let mut has_called = false;
    for _ in 0..2 * CALLS {
        match desk.next(now) {
            Next::Wait(None) => break,
            Next::Wait(Some(until)) => assert!(std::mem::replace(&mut now, until) < until),
            Next::Do(job) => {
                has_called |= job.is_a_call();
                let outcome = call(&job, &mut replies, now)?;
                desk.done(*job, outcome, now);
            }
        }
        let status = desk.status(now);
        assert_eq!(serde_json::from_value::<NotifierStatus>(json!(status)).unwrap(), *status);
    }
    has_called.then_some(())
}

/// No text leads a call away from the sink's address, and no reply stops the notifier for long or reaches a terminal.
fn call(job: &Job, replies: &mut impl Iterator<Item = Reply>, now: Time) -> Option<Outcome> {
    let Some(letter) = &job.letter else { return Some(Ok(Receipt::Taken)) };
    let keys = [("url", "https://hook.test/a"), ("hmacKey", "key"), ("routingKey", "key")];
    let keys = keys.map(|(key, value)| (key, value.to_owned())).into();
    let address = job.route.address(&keys).ok()?;
    let url = job.route.sink.request(letter, address.clone(), &keys).url;
    assert!(url.origin() == address.origin() && url.path().starts_with(address.path().trim_end_matches('/')), "{url}");

    let outcome = job.route.read(letter, &replies.next().unwrap_or_default(), now);
    if let Err(failure) = &outcome {
        assert!((TimeDelta::zero()..=TimeDelta::hours(1)).contains(&failure.retry_after.unwrap_or_default()));
        assert!(!failure.message.contains(is_control), "{failure:?}");
    }
    Some(outcome)
}

/// `CODE|HEADER: VALUE|…|BODY`
fn reply(line: &str) -> Option<Reply> {
    let (head, body) = line.rsplit_once('|')?;
    let mut parts = head.split('|');
    let status = parts.next()?.parse().ok()?;
    let headers = parts.filter_map(|header| {
        let (name, value) = header.split_once(": ")?;
        Some((name.parse::<HeaderName>().ok()?, value.parse::<HeaderValue>().ok()?))
    });
    Some(Reply { status, headers: headers.collect(), body: body.into() })
}
