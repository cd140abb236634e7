//! Following a wait from one rollout to the next, to its cause.

use std::borrow::Borrow;
use std::collections::HashSet;

use serde::Serialize;

use super::invocation::Invocation;
use super::report::Summary;
use super::rollout::Rollout;
use crate::api::status::WaitingOn;

/// A rollout that another waits for.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Awaited {
    pub name: String,
    pub phase: String,
    pub message: String,
    pub waiting_on: Option<WaitingOn>,
    pub commands: Vec<String>,
}

/// The rollout that this one waits for, as a dependency or under a budget.
pub fn awaited_by(rollout: &Rollout) -> Option<&str> {
    let waits = rollout.status.waiting_on.iter().chain(rollout.status.lanes().filter_map(|lane| lane.waiting_on));
    waits.into_iter().find_map(|wait| wait.rollout.as_deref())
}

/// The one that `first` waits for, the one that this waits for, and so on. The last is the cause.
pub fn chain(first: &Rollout, namespace: &[impl Borrow<Rollout>], invocation: &Invocation) -> Vec<Awaited> {
    let find = |name: &str| namespace.iter().map(Borrow::borrow).find(|other| other.name == name);
    // One that is busy with something more urgent is itself the cause.
    let next = |rollout: &&Rollout| find(rollout.status.waiting_on.as_ref()?.rollout.as_deref()?);
    // Statuses that were written at different times may name each other.
    let mut seen = HashSet::from([first.name.as_str()]);
    let all = std::iter::successors(awaited_by(first).and_then(find), next).take_while(|it| seen.insert(&it.name));
    all.map(|rollout| {
        let Summary { name, phase_name, message, waiting_on, commands, .. } = Summary::new(rollout, invocation);
        Awaited { name, phase: phase_name, message, waiting_on, commands }
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::fixtures::{at, invocation, rollout};

    #[test]
    fn a_chain_ends_at_its_cause_at_a_rollout_that_is_gone_or_where_it_began() {
        let cases = [("ab bc c", "b c"), ("ab bc", "b"), ("ab bc ca", "b c"), ("ab bc cb", "b c"), ("a b", "")];
        for (waits, want) in cases {
            let rollouts = Vec::from_iter(waits.split(' ').map(|pair| {
                let (name, awaited) = pair.split_at(1);
                let awaited = Some(awaited).filter(|it| !it.is_empty());
                let mut it = rollout(json!({"waitingOn": {"reason": "Budget", "since": at(0), "rollout": awaited}}));
                it.name = name.to_owned();
                it
            }));
            let names = Vec::from_iter(chain(&rollouts[0], &rollouts, &invocation()).into_iter().map(|it| it.name));
            assert_eq!(names.join(" "), want, "{waits}");
        }
    }
}
