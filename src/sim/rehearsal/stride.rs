//! Keeps the cost of a rehearsal in step with the size of the fleet.
//!
//! Each plan reads the whole fleet, so 10,000 waves of 10,000 clusters would cost their product. A stage
//! with too many waves takes several in one stride instead: its budget is that many times wider,
//! and its clusters take that many times longer.

use chrono::TimeDelta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::PODS;
use crate::api::spec;
use crate::api::strategy::Stage;
use crate::api::value::{Budget, MAX_DURATION};

/// Waves times apps that one rehearsal can afford, and the fewest strides that it takes anyway.
const AFFORDABLE: usize = 200_000;
const FEWEST_STRIDES: usize = 20;

/// How often a check is called during a bake, at most. Its answer stays the same.
const CALLS: i32 = 4;

/// How many waves each stage takes in one stride, given how many it has.
pub fn strides(waves: &[usize], apps: usize) -> Vec<usize> {
    let affordable = (AFFORDABLE / apps.max(1)).max(FEWEST_STRIDES);
    let total: usize = waves.iter().sum();
    let long = waves.iter().filter(|waves| **waves > 1).count();
    let stride = |waves: &usize| match total <= affordable {
        true => 1,
        false => waves.div_ceil(affordable.div_ceil(long.max(1))).max(1),
    };
    waves.iter().map(stride).collect()
}

pub fn widen(written: &mut spec::Stage, stage: &Stage, stride: usize) {
    for (written, check) in written.checks.iter_mut().flatten().zip(&stage.checks) {
        written.interval = Some(spell(check.interval.max(stage.bake / CALLS)));
    }
    if stride == 1 {
        return;
    }
    written.max_unavailable = Some(times(stage.max_unavailable, stride));
    if let Some(clusters) = &mut written.clusters {
        clusters.max_unavailable_per_domain = stage.max_unavailable_per_domain.map(|budget| times(budget, stride));
    }
    let others = i32::try_from(stride - 1).ok().and_then(|others| (PODS + stage.min_healthy).checked_mul(others));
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
