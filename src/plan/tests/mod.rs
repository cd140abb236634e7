//! The planner's rules, each told as a story on the simulated fleet.

mod choosing;
mod gates;
mod health;
mod latecomers;
mod leftovers;
mod overlaps;
mod releases;
mod rollback;
mod steps;

use crate::api::request::Verb;
use crate::api::status::{Concern, Phase, StageState, WaitReason};
use crate::model::{EventKind, WorkloadKind};
use crate::sim::scenario::*;

const ALL_V2: &str = "canary=v2 prod-1=v2 prod-2=v2 prod-3=v2";

fn standard(spec: &str) -> Scenario {
    Scenario::new(Fleet::standard(), spec)
}

impl Scenario {
    fn stages(&self) -> Vec<StageState> {
        self.status().stages.iter().map(|stage| stage.state).collect()
    }

    /// The clusters that status lists for this concern.
    fn listed(&self, kind: Concern) -> Vec<&str> {
        let listed = self.status().attention.iter().filter(|attention| attention.kind == kind);
        listed.map(|attention| attention.cluster.as_deref().unwrap_or("")).collect()
    }

    #[track_caller]
    fn assert_says(&self, phase: Phase, words: &str) {
        let status = self.status();
        assert!(status.phase == phase && status.message.contains(words), "{:?}: {}", status.phase, status.message);
    }

    #[track_caller]
    fn assert_refused(&self, words: &str) {
        let answer = self.status().requests.last().unwrap();
        assert!(!answer.accepted && answer.message.contains(words), "{answer:?}");
    }
}
