//! A busy branch on which nothing goes wrong, to see that every stage keeps getting its commits.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::draw::Draw;
use super::{Busy, Trial};
use crate::model::STALE_STATUS;
use crate::sim::judge::{Commit, Lengths, Ruling, Traffic, ensure};
use crate::sim::{Action, Change, Timing};

/// While the pipeline is measured. No app is then Synced at its pin for long, as on any busy branch.
const GAP: TimeDelta = TimeDelta::seconds(20);
const LONGEST: TimeDelta = TimeDelta::hours(1);
/// The branch stays busy for so many times the pipeline's length, which is long enough to miss a deadline.
const LENGTHS: i32 = 3;

/// Takes out whatever waits for a person or for a time of day. The first run is to have the fleet to itself.
pub fn open_the_gates(spec: &mut Value) {
    spec["onNewRelease"] = json!("Finish");
    spec.as_object_mut().map(|spec| [spec.remove("windows"), spec.remove("reapplyEvery")]);
    for stage in spec["stages"].as_array_mut().into_iter().flatten() {
        stage.as_object_mut().map(|stage| [stage.remove("approval"), stage.remove("windows")]);
        stage.get_mut("workloads").and_then(Value::as_object_mut).map(|workloads| workloads.remove("resume"));
    }
}

impl Trial {
    /// `mode` is `Pipeline`, except to show that the others starve a stage.
    pub(super) fn stay_calm(&mut self, busy: &mut Busy, mode: &str) -> Ruling {
        self.wait(TimeDelta::minutes(2))?;
        let Some(lengths) = self.measure()? else {
            ensure!(false, Flow, "a good release has not come through in {LONGEST}");
            return Ok(());
        };
        self.chaos.spec["onNewRelease"] = json!(mode);
        self.act(self.chaos.edit())?;
        self.come_to_rest()?;

        let (mut traffic, end) = (Traffic::default(), self.world.now() + lengths.pipeline * LENGTHS);
        let longest_gap = lengths.pipeline.num_milliseconds() / busy.random.pick(&[2, 3, 5]);
        let mut crashes = busy.random.pick(&[0, 0, 1, 3]);
        while self.world.now() < end {
            let change = busy.change(&mut self.chaos, &self.world);
            self.commit(&mut traffic, change)?;
            self.wait(TimeDelta::milliseconds(busy.random.i64(0..longest_gap)))?;
            if crashes > 0 && busy.random.one_in(5) {
                let outage = TimeDelta::milliseconds(busy.random.i64(0..20_000));
                traffic.outages.push((self.world.now(), outage));
                self.act([Action::Crash(outage)])?;
                crashes -= 1;
            }
        }
        let last = self.chaos.good_change();
        self.commit(&mut traffic, last)?;
        self.come_to_rest()?;
        self.judge.has_kept_moving(&self.world, &traffic, lengths)
    }

    /// Times one release under `Finish`, with every part of the world at its slowest.
    fn measure(&mut self) -> Ruling<Option<Lengths>> {
        let slowest = self.world.agenda.timing.slowest();
        // A sync that changes nothing starts no pods, and is judged by time instead.
        let more = (STALE_STATUS - TimeDelta::milliseconds(*slowest.pods.end())).max(TimeDelta::zero());
        let usual = std::mem::replace(&mut self.world.agenda.timing, slowest);
        let (mut traffic, end) = (Traffic::default(), self.world.now() + LONGEST);
        while self.world.now() < end && (traffic.commits.is_empty() || self.judge.lengths(&traffic, more).is_none()) {
            let change = self.chaos.good_change();
            self.commit(&mut traffic, change)?;
            self.wait(GAP)?;
        }
        self.world.agenda.timing = usual;
        Ok(self.judge.lengths(&traffic, more))
    }

    fn commit(&mut self, traffic: &mut Traffic, change: Change) -> Ruling {
        let (at, revision) = (self.world.now(), change.version.clone());
        traffic.commits.push(Commit { at, revision, touches_all: change.apps.is_none() });
        self.act([Action::Commit(change)])
    }
}

impl Timing {
    fn slowest(&self) -> Self {
        let [watch, compare, pass, member_watch, pods, call] =
            [&self.watch, &self.compare, &self.pass, &self.member_watch, &self.pods, &self.call]
                .map(|range| *range.end()..=*range.end());
        Self { watch, compare, pass, member_watch, pods, call, ..*self }
    }
}
