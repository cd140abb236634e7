//! A person's word over the stages: taking a cluster out of the rollout, and ending a bake.

use super::requests::Answer;
use crate::api::request::{Promotion, Signature, Verb};
use crate::api::status::Skip;
use crate::model::count_fitting;
use crate::plan::text::unknown;
use crate::plan::{Context, Decision, Event, StageEvent};

/// Each has an entry in the status, which must stay small.
const SKIPS_BYTES: usize = 12 * 1024;

pub fn skip(cx: &Context<'_>, out: &mut Decision<'_>, cluster: &str) -> Answer {
    let clusters = cx.apps.iter().filter_map(|app| Some(app.cluster?.name.as_str()));
    if clusters.clone().all(|name| name != cluster) {
        return Err(unknown("cluster of this rollout", cluster, clusters));
    }
    let mut skips: Vec<_> = cx.shared.skips.iter().filter(|skip| skip.cluster != cluster).cloned().collect();
    let Signature { by, reason, .. } = Signature::read(Verb::Skip.annotation(), cx.snapshot.annotations());
    skips.push(Skip { cluster: cluster.to_owned(), by, reason, since: cx.now });
    if count_fitting(skips.iter(), SKIPS_BYTES) < skips.len() {
        return Err(
            "the status has no room for another skip: unskip a cluster, or label the secrets echelon.dev/skip=true"
                .to_owned(),
        );
    }
    out.emit(Event::SkipsChanged(skips));
    Ok(Some(format!("cluster {cluster} gets no sync from this rollout until it is unskipped")))
}

pub fn unskip(cx: &Context<'_>, out: &mut Decision<'_>, cluster: &str) -> Answer {
    let skips = cx.shared.skips.iter();
    if skips.clone().all(|skip| skip.cluster != cluster) {
        return Err(unknown(
            "cluster that echelon skip has taken out",
            cluster,
            skips.map(|skip| skip.cluster.as_str()),
        ));
    }
    out.emit(Event::SkipsChanged(skips.filter(|skip| skip.cluster != cluster).cloned().collect()));
    Ok(Some(format!("cluster {cluster} is back in the rollout, and catches up")))
}

pub fn promote(cx: &Context<'_>, out: &mut Decision<'_>, argument: &str) -> Answer {
    let stages = cx.strategy.stages.iter().map(|stage| stage.name.as_str());
    let Promotion { stage, full } = Promotion::parse(argument, |name| stages.clone().any(|stage| stage == name));
    let stage = stage.as_str();
    if stages.clone().all(|name| name != stage) {
        return Err(unknown("stage", stage, stages));
    }
    let leg = cx.open_leg().filter(|leg| leg.stage.name == stage);
    let leg = leg.ok_or_else(|| format!("stage {stage} is not under way, so it has no bake to end"))?;
    let (has_steps, title) = (leg.stage.workloads.is_some(), cx.status_of(leg).title());
    if cx.bake_of(leg).is_zero() && !has_steps {
        return Err(format!("stage {stage} has no bake in this run"));
    }
    out.emit(Event::stage(leg.index, StageEvent::Promoted { in_full: full && has_steps }));
    let steps = match (has_steps, full) {
        (false, _) => "",
        (true, false) => ", and so do its stepHold and timed pauses",
        (true, true) => ", and its in-cluster steps are skipped",
    };
    Ok(Some(format!("the bake of stage {title} ends now{steps}; its health and checks still count")))
}
