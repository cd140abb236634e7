//! Keeps the cost of a rehearsal in step with the size of the fleet.
//!
//! Each plan reads the whole fleet, so 10,000 waves of 10,000 clusters would cost their product. A stage
//! with too many waves takes several in one stride instead: its budget is that many times wider,
//! and its clusters take that many times longer. The same goes for the turns that one cluster's apps take under `maxParallel`.

use chrono::TimeDelta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::PODS;
use crate::api::spec;
use crate::api::strategy::Stage;
use crate::api::value::{Budget, MAX_DURATION};

/// Syncs in a row times apps that one rehearsal can afford, and the fewest strides that it takes anyway.
const AFFORDABLE: usize = 200_000;
const FEWEST_STRIDES: usize = 20;

/// How often a check is called during a bake, at most. Its answer stays the same.
const CALLS: i32 = 4;

/// A way through a stage: all of it, or as much as is played at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stride {
    /// Of clusters.
    pub waves: usize,
    /// Of one cluster's apps, in each wave.
    pub turns: usize,
}

impl Stride {
    pub const EXACT: Self = Self { waves: 1, turns: 1 };

    /// How many syncs it has in a row.
    pub fn length(self) -> usize {
        self.waves.saturating_mul(self.turns)
    }
}

/// How much of each stage is played at once, given the whole of it.
pub fn strides(stages: &[Stride], apps: usize) -> Vec<Stride> {
    let affordable = (AFFORDABLE / apps.max(1)).max(FEWEST_STRIDES);
    if stages.iter().map(|stage| stage.length()).sum::<usize>() <= affordable {
        return vec![Stride::EXACT; stages.len()];
    }
    let each = affordable.div_ceil(stages.iter().filter(|stage| stage.length() > 1).count().max(1));
    // Turns are gathered first, since that changes no count of clusters.
    let stride = |whole: &Stride| Stride {
        turns: whole.turns.div_ceil((each / whole.waves.max(1)).max(1)).max(1),
        waves: whole.waves.div_ceil(each).max(1),
    };
    stages.iter().map(stride).collect()
}

pub fn widen(written: &mut spec::Stage, stage: &Stage, stride: Stride) {
    for (written, check) in written.checks.iter_mut().flatten().zip(&stage.checks) {
        written.interval = Some(spell(check.interval.max(stage.bake / CALLS)));
    }
    if stride == Stride::EXACT {
        return;
    }
    written.max_unavailable = Some(times(stage.max_unavailable, stride.waves));
    if let Some(clusters) = &mut written.clusters {
        clusters.max_unavailable_per_domain =
            stage.max_unavailable_per_domain.map(|budget| times(budget, stride.waves));
    }
    if let Some(applications) = &mut written.applications {
        applications.max_parallel = Some(times(stage.max_parallel, stride.turns));
    }
    let others =
        i32::try_from(stride.length() - 1).ok().and_then(|others| (PODS + stage.min_healthy).checked_mul(others));
    let others = others.unwrap_or(MAX_DURATION);
    written.min_healthy = Some(spell(stage.min_healthy + others));
    written.progress_deadline = Some(spell(stage.progress_deadline + others));
}

fn times(budget: Budget, factor: usize) -> IntOrString {
    IntOrString::String(match budget {
        Budget::Count(count) => (count as usize).saturating_mul(factor).min(999_999_999).to_string(),
        Budget::Percent(percent) => {
            format!("{}%", (percent as usize).saturating_mul(factor).min(100))
        }
    })
}

fn spell(length: TimeDelta) -> String {
    format!("{}ms", length.min(MAX_DURATION).num_milliseconds())
}
