//! The planner's rules, each told as a story on the simulated fleet.

mod absences;
mod budgets;
mod checks;
mod choosing;
mod debt;
mod deleting;
mod dependencies;
mod dry_runs;
mod edits;
mod gates;
mod health;
mod hotfixes;
mod hydration;
mod latecomers;
mod leftovers;
mod new_apps;
mod overlaps;
mod overrides;
mod pipeline;
mod pipeline_gates;
mod pipeline_ramps;
mod pipeline_stops;
mod placement;
mod recovery;
mod releases;
mod repair;
mod reporting;
mod requests;
mod reverts;
mod rollback;
mod settling;
mod several;
mod step_proof;
mod steps;
mod timed_pauses;
mod troubled_rollbacks;
mod truthful_rollbacks;
mod undo;
mod unknown;
mod way_back;

use crate::api::request::Verb;
use crate::api::status::TransitionKind;
use crate::api::status::{Concern, Phase, StageState, WaitReason};
use crate::model::{App, Health, Time};
use crate::sim::scenario::*;

const ALL_V2: &str = "canary=v2 prod-1=v2 prod-2=v2 prod-3=v2";

/// How many new pods get traffic at its first step.
fn first_step(shape: Shape) -> i64 {
    (shape != Shape::ArgoBlueGreen).into()
}

/// Something that people do, as one case of a table.
type Move = fn(&mut Scenario) -> &mut Scenario;

fn standard(spec: &str) -> Scenario {
    Scenario::new(Fleet::standard(), spec)
}

fn stepped(workload: impl Into<Blueprint>, clusters: &str, settings: &str, stage: &str) -> Scenario {
    Scenario::new(
        Fleet::of(clusters).with_workload(workload),
        &format!("{{stages: [{{name: s, {stage}}}], {settings}}}"),
    )
}

impl Scenario {
    fn stages(&self) -> Vec<StageState> {
        self.status().stages.iter().map(|stage| stage.state).collect()
    }

    fn answer(&self) -> &crate::api::status::Acknowledgement {
        self.status().requests.last().unwrap()
    }

    /// The clusters that status lists for this concern.
    fn listed(&self, kind: Concern) -> Vec<&str> {
        let listed = self.status().attention.iter().filter(|attention| attention.kind == kind);
        listed.map(|attention| attention.cluster.as_deref().unwrap_or("")).collect()
    }

    /// What status says of the first that it lists for this concern.
    #[track_caller]
    fn explanation(&self, kind: Concern) -> &str {
        &self.status().attention.iter().find(|attention| attention.kind == kind).expect("none is listed").message
    }

    /// The wait that status names ends in so long, give or take a fifth.
    #[track_caller]
    fn assert_waits_for_about(&self, length: &str) {
        let left = self.status().waiting_on.as_ref().and_then(|wait| wait.until).map(|end| end - self.world.now());
        assert!(left.is_some_and(|left| (left - span(length)).abs() < span(length) / 5), "{left:?}");
    }

    #[track_caller]
    fn assert_says(&self, phase: Phase, words: &str) {
        let status = self.status();
        assert!(status.phase == phase && status.message.contains(words), "{:?}: {}", status.phase, status.message);
    }

    #[track_caller]
    fn assert_refused(&self, words: &str) {
        let answer = self.answer();
        assert!(!answer.accepted && answer.message.contains(words), "{answer:?}");
    }
}
