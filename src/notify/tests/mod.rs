//! A desk between the simulated fleet and the doubles of the services, on a virtual clock.

mod bad_input;
mod crashes;
mod releases;
mod trouble;

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Value, json};
use testbed::manifests::merged;
use testbed::services::{Services, TOKEN, notifier_for};

use super::letter::{Fault, Receipt};
use super::sinks::{KEYS, Keys};
use super::{Desk, Job, Next, Outcome};
use crate::api::notifier::NotifierStatus;
use crate::api::status::{Phase, RolloutStatus};
use crate::model::Time;
use crate::outbound::Reply;
use crate::sim::scenario::{Fleet, Scenario, span};
use crate::store::Notifier;
use crate::view::Rollout;

/// Requests are only built, and handed to the doubles.
const BASE: &str = "https://services.test";
const LATENCY: TimeDelta = TimeDelta::milliseconds(50);
const TIMEOUT: TimeDelta = TimeDelta::seconds(10);

/// A notifier, run as the controller runs it.
struct Rig {
    desk: Desk,
    keys: Keys,
    services: Services,
    now: Time,
    /// The latest version of each.
    rollouts: Vec<Rollout>,
    stored: NotifierStatus,
    status_writes: usize,
    /// The call under way, when it ends and how.
    call: Option<(Time, Job, Outcome)>,
}

fn notifier(sink: &str, patch: &Value, created: Time) -> Notifier {
    let metadata =
        json!({"name": "releases", "namespace": "argocd", "uid": "n-1", "generation": 1, "creationTimestamp": created});
    Notifier::decode(
        &json!({"metadata": metadata, "spec": merged(notifier_for(sink, BASE, "keys").0, patch)}).to_string(),
    )
}

impl Rig {
    /// A commit status goes to `acme/shop`, unless the patch says otherwise.
    fn new(sink: &str, patch: Value, now: Time) -> Self {
        let usual = if sink.starts_with("git") { json!({sink: {"repository": "acme/shop"}}) } else { json!({}) };
        let data = notifier_for(sink, BASE, "keys").1;
        let mut services = Services::default();
        services.repositories.insert("acme/shop".to_owned());
        Self {
            desk: desk(notifier(sink, &merged(usual, &patch), now), NotifierStatus::default(), now),
            keys: KEYS.iter().filter_map(|key| Some((*key, data[key].as_str()?.to_owned()))).collect(),
            services,
            now,
            rollouts: Vec::new(),
            stored: NotifierStatus::default(),
            status_writes: 0,
            call: None,
        }
    }

    fn show(&mut self, rollout: Rollout) {
        self.desk.see(&rollout, self.now);
        self.rollouts.retain(|known| known.uid != rollout.uid);
        self.rollouts.push(rollout);
    }

    /// Shows it each version at its time. It stops at the last.
    fn play(&mut self, versions: &[(Time, Rollout)]) -> &mut Self {
        for (at, rollout) in versions {
            self.run_until(*at);
            self.show(rollout.clone());
        }
        self
    }

    fn run(&mut self, length: &str) -> &mut Self {
        self.run_until(self.now + span(length));
        self
    }

    fn run_until(&mut self, end: Time) {
        loop {
            if let Some((_, job, outcome)) = self.call.take_if(|(ends, ..)| *ends <= self.now) {
                self.desk.done(job, outcome, self.now);
            }
            let next = match &self.call {
                Some((ends, ..)) => Next::Wait(Some(*ends)),
                None => self.desk.next(self.now),
            };
            self.store();
            match next {
                Next::Do(job) => self.begin(*job),
                Next::Wait(Some(until)) if until <= end => self.now = until,
                Next::Wait(_) => return self.now = self.now.max(end),
            }
        }
    }

    fn store(&mut self) {
        let status = self.desk.status(self.now);
        if *status != self.stored {
            self.stored = serde_json::from_value(json!(status)).unwrap();
            self.status_writes += 1;
        }
    }

    fn begin(&mut self, job: Job) {
        let Some(letter) = &job.letter else {
            return self.call = Some((self.now, job, Ok(Receipt::Taken)));
        };
        let request = job.route.sink.request(letter, job.route.address(&self.keys).unwrap(), &self.keys);
        let call = http::Request::builder().method(request.method).uri(request.url.as_str());
        let headers = request.headers.into_iter().chain([("authorization", format!("Bearer {TOKEN}"))]);
        let call = headers.fold(call, |call, (name, value)| call.header(name, value)).body(request.body).unwrap();
        let (takes, outcome) = match self.services.answer(&call, self.now).map(http::Response::into_parts) {
            Some((head, body)) => {
                let reply = Reply { status: head.status, headers: head.headers, body: body.into() };
                (LATENCY, job.route.read(letter, &reply, self.now))
            }
            None => (TIMEOUT, Err(Fault::Uncertain.because("no reply within 10s"))),
        };
        self.call = Some((self.now + takes, job, outcome));
    }

    /// The next process has only what was stored. A call under way has reached its service.
    fn crash(&mut self) -> &mut Self {
        (self.desk, self.call) = (desk(self.desk.notifier().clone(), self.stored.clone(), self.now), None);
        self.desk.keep_only(|uid| self.rollouts.iter().any(|rollout| rollout.uid == uid));
        self.rollouts.iter().for_each(|rollout| self.desk.see(rollout, self.now));
        self
    }

    fn edit(&mut self, change: impl FnOnce(&mut Notifier)) -> &mut Self {
        let mut notifier = self.desk.notifier().clone();
        let before = notifier.spec.clone();
        change(&mut notifier);
        notifier.metadata.generation = notifier.metadata.generation.map(|it| it + i64::from(notifier.spec != before));
        if self.desk.edit(notifier, self.now) {
            self.rollouts.iter().for_each(|rollout| self.desk.see(rollout, self.now));
        }
        self
    }

    /// The answer to `echelon notify test`.
    fn test(&mut self) -> (bool, String) {
        let id = self.now.to_rfc3339();
        self.edit(|it| it.metadata.annotations = Some([("echelon.dev/test".to_owned(), id.clone())].into())).run("30s");
        let result = self.stored.test.clone().filter(|result| result.id == id).expect("the test has no answer");
        (result.delivered, result.message)
    }

    /// The message of a Ready that is False.
    fn trouble(&self) -> &str {
        &self.stored.conditions[0].message
    }

    /// What Slack shows of each message that is no reply.
    fn cards(&self) -> Vec<String> {
        self.services.slack.iter().filter(|it| it.thread.is_none()).map(|it| it.shown()).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        assert!(self.services.violations.is_empty() || std::thread::panicking(), "{:#?}", self.services.violations);
    }
}

fn desk(notifier: Notifier, status: NotifierStatus, now: Time) -> Desk {
    Desk::new(notifier, status, Some("https://echelon.example.com/".parse().unwrap()), now)
}

/// Every version that the planner stores while a scenario is played.
struct Story {
    scenario: Scenario,
    /// The first is the rollout at rest, before anything has happened.
    versions: Vec<(Time, Rollout)>,
    read: usize,
}

impl Story {
    fn new(fleet: Fleet, spec: &str) -> Self {
        let scenario = Scenario::new(fleet, spec);
        let (read, first) = (scenario.world.timeline.len(), (scenario.world.now(), as_seen(scenario.status())));
        let mut story = Self { scenario, versions: vec![first], read };
        story.then(|it| it.run("5s"));
        story
    }

    fn then(&mut self, happen: impl FnOnce(&mut Scenario) -> &mut Scenario) -> &mut Self {
        happen(&mut self.scenario);
        let timeline = &self.scenario.world.timeline;
        for (at, fact) in &timeline[std::mem::replace(&mut self.read, timeline.len())..] {
            if let crate::sim::Fact::Status { status, .. } = fact {
                self.versions.push((*at, as_seen(Arc::as_ref(status))));
            }
        }
        self
    }

    fn release(&mut self, version: &str, phase: Phase) -> &mut Self {
        let run = self.scenario.run_number();
        self.then(|it| it.release(version).until(|it| it.run_number() > run).until_phase(phase).run("1m"))
    }

    /// A notifier that was made when the story began, and has been shown nothing yet.
    fn rig(&self, sink: &str) -> Rig {
        Rig::new(sink, json!({}), self.versions[0].0)
    }

    /// One that has been shown all of it, and has had time to say so.
    fn told(&self, sink: &str) -> Rig {
        let mut rig = self.rig(sink);
        rig.play(&self.versions).run("1m");
        rig
    }

    fn commit_of(&self, run: u32) -> String {
        let last = &self.versions.last().unwrap().1;
        last.runs().find(|it| it.number == run).unwrap().pins[0].revision.clone()
    }
}

/// As if its repository were on GitHub, and its revisions were commits.
fn as_seen(status: &RolloutStatus) -> Rollout {
    let mut status = status.clone();
    let commit = |revision: &str| format!("{:016x}{:024}", crate::model::fingerprint([revision]).swap_bytes(), 0);
    for number in Vec::from_iter(status.runs().map(|run| run.number)) {
        for pin in &mut status.run_mut(number).unwrap().pins {
            pin.repository = "https://github.com/acme/shop.git".to_owned();
            (pin.revision, pin.from) = (commit(&pin.revision), pin.from.as_deref().map(commit));
        }
    }
    Rollout { name: "web".into(), namespace: "argocd".into(), uid: "r-1".into(), status, ..Rollout::default() }
}

/// Run 2 is approved and succeeds, run 3 fails at the canary and is rolled back, and run 4 mends that.
fn good_and_bad() -> Story {
    use crate::api::request::Verb;
    use crate::api::status::WaitReason;
    use crate::sim::scenario::{Change, Flaw};
    let spec =
        "{onFailure: RollbackAll, stages: [{name: canary, env: canary}, {name: prod, env: prod, approval: Manual}]}";
    fn approve(it: &mut Scenario) -> &mut Scenario {
        it.until_waiting(WaitReason::Approval)
            .run("2m")
            .request(Verb::Approve, "prod")
            .until_phase(Phase::Healthy)
            .run("1m")
    }
    let mut story = Story::new(Fleet::standard(), spec);
    story.then(|it| approve(it.release("v2")));
    story.then(|it| it.commit(Change::flawed("v3", Flaw::Degraded)).until_phase(Phase::RolledBack).run("5m"));
    story.then(|it| approve(it.release("v4").request(Verb::Retry, "")));
    story
}
