//! How runs, names, numbers and times are put into words, the same wherever they are shown.

use chrono::TimeDelta;

use crate::api::status::{Acknowledgement, Release, Rollback, Run, WaitReason, WaitingOn, WorkloadStatus};
use crate::model::Time;
pub use crate::model::revision::short;

/// `3f2a1bc, 1.4.0`.
pub fn revisions(run: &Run) -> String {
    let revisions: Vec<_> = run.pins.iter().map(|pin| short(&pin.revision)).collect();
    some_of(&revisions, 3)
}

/// The same for the revisions of one app's sources.
pub fn shortened(revisions: &[String]) -> String {
    some_of(&Vec::from_iter(revisions.iter().map(|revision| short(revision))), 3)
}

/// What sets a run apart from an ordinary one: `, hotfix, from stage prod`.
pub fn manner(run: &Run) -> String {
    let mut text = String::from(match (run.hotfix, run.expedited) {
        (true, _) => ", hotfix",
        (false, true) => ", expedited",
        (false, false) => "",
    });
    text.extend(run.first_stage.iter().map(|stage| format!(", from stage {stage}")));
    text
}

/// `approve prod, by oncall: "dashboards are clean"`.
pub fn request(request: &Acknowledgement) -> String {
    let mut text = request.verb.clone();
    text.extend(request.value.split_once('/').map(|(_, argument)| format!(" {argument}")));
    text += &signature(request.by.as_deref(), request.reason.as_deref());
    text.extend((!request.accepted).then(|| format!(" (refused: {})", request.message)));
    text
}

/// `, by oncall: "dashboards are clean"`, as far as it is known.
pub fn signature(by: Option<&str>, reason: Option<&str>) -> String {
    by.map(|by| format!(", by {by}")).into_iter().chain(reason.map(|why| format!(": \"{why}\""))).collect()
}

/// `run 7 (3f2a1bc)`.
pub fn run(run: &Run) -> String {
    match run.pins.is_empty() {
        true => format!("run {}", run.number),
        false => format!("run {} ({})", run.number, revisions(run)),
    }
}

/// `run 7 (3f2a1bc)`, or `runs 5 (9c41d07) and 7 (3f2a1bc)`.
pub fn runs(runs: &[&Run]) -> String {
    let each: Vec<_> = runs.iter().map(|it| run(it).trim_start_matches("run ").to_owned()).collect();
    match each.as_slice() {
        [] => "no run".to_owned(),
        [one] => format!("run {one}"),
        [others @ .., last] => format!("runs {} and {last}", others.join(", ")),
    }
}

/// `needs an approval`, if only a person ends this wait of a run's.
pub fn need(reason: WaitReason) -> Option<&'static str> {
    reason.needs_a_person().then_some(match reason {
        WaitReason::Approval | WaitReason::StepApproval => "needs an approval",
        WaitReason::Resume => "is paused",
        _ => "needs a person",
    })
}

/// Why a run ended, for one that did not succeed.
pub fn ending(run: &Run) -> String {
    match run.stopped_by {
        Some(failed) if !run.message.contains(&format!("run {failed} ")) => {
            format!("stopped by the failure of run {failed}: {}", run.message)
        }
        _ => run.message.clone(),
    }
}

/// `3f2a1bc on 4 clusters`.
pub fn release(release: &Release) -> String {
    let name = if release.revisions.is_empty() { "not known".to_owned() } else { shortened(&release.revisions) };
    format!("{name} on {}", count(release.clusters as usize, "cluster"))
}

/// `run 7, for 4m10s`.
pub fn age(run: &Run, now: Time) -> String {
    let (number, manner) = (run.number, manner(run));
    match run.ended_at {
        Some(end) => format!("run {number}{manner}, ended {} ago", span(now - end)),
        None => format!("run {number}{manner}, for {}", span(now - run.started_at)),
    }
}

/// A near end is a countdown. A far one is a time, to set an alarm by.
pub fn waiting(wait: &WaitingOn, now: Time) -> String {
    let mut text = format!("{:?}", wait.reason);
    text.extend(wait.stage.iter().map(|name| format!(" of stage {name}")));
    text.extend(wait.budget.iter().map(|name| format!(" {name}")));
    text.extend(
        wait.rollout.iter().map(|name| format!(" {} {name}", if wait.budget.is_some() { "behind" } else { "on" })),
    );
    text.extend(wait.cluster.iter().map(|name| format!(" ({name})")));
    text.extend(wait.run.map(|run| format!(" in run {run}")));
    text += &format!(", for {} so far", span(now - wait.since));
    text.extend(wait.until.map(|until| match until - now {
        left if left.num_hours() < 1 => format!(", at most {} more", span(left)),
        left => format!(", until {} (in {})", time(until), span(left)),
    }));
    text
}

/// `3 of 4 apps returned to run 5, 1 failed`.
pub fn rollback(back: &Rollback) -> String {
    let mut text = format!("{} of {} returned", thousands(back.returned as usize), count(back.total as usize, "app"));
    text.extend(back.to.map(|run| format!(" to run {run}")));
    text.extend((back.failed > 0).then(|| format!(", {} failed", back.failed)));
    text
}

/// Its pods by version, its analysis and its controller's words, as far as it has them.
pub fn workload_details(workload: &WorkloadStatus) -> impl Iterator<Item = String> {
    // The registry and the path are the same in every version, and would push the tags off the line.
    let short =
        |images: &str| Vec::from_iter(images.split(", ").filter_map(|image| image.rsplit('/').next())).join(", ");
    let pods = workload.pods.iter().map(|it| format!("{}/{} ready on {}", it.ready, it.count, short(&it.images)));
    let analysis = workload.analysis.as_ref().map(|analysis| format!("analysis {analysis}"));
    let all = [Vec::from_iter(pods).join("; "), analysis.unwrap_or_default(), workload.message.clone()];
    all.into_iter().filter(|detail| !detail.is_empty())
}

/// In UTC, like the times in a status and in the controller's log.
pub fn time(time: Time) -> String {
    time.format("%Y-%m-%d %H:%M:%SZ").to_string()
}

/// `a, b, c and 7 more`, in about `width` columns.
pub fn names_within(names: &[String], width: usize) -> String {
    let mut used = 0;
    let fits = |name: &&String| {
        used += name.len() + 2;
        used <= width
    };
    let shown = names.iter().take_while(fits).count().max(1);
    some_of(names, shown)
}

/// `10,000`.
pub fn thousands(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

/// `1 cluster`, `10,000 clusters`.
pub fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", thousands(number))
}

/// `a, b, c and 7 more`.
pub fn some_of<T: AsRef<str>>(names: &[T], most: usize) -> String {
    let shown: Vec<_> = names.iter().take(most).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), thousands(more)),
    }
}

/// The two largest units: `45s`, `4m10s`, `2h`, `3d4h`.
pub fn span(length: TimeDelta) -> String {
    let seconds = length.num_seconds().max(0);
    let (large, unit, small, subunit) = match seconds {
        0..60 => return format!("{seconds}s"),
        60..3600 => (seconds / 60, 'm', seconds % 60, 's'),
        3600..86_400 => (seconds / 3600, 'h', seconds % 3600 / 60, 'm'),
        _ => (seconds / 86_400, 'd', seconds % 86_400 / 3600, 'h'),
    };
    match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{subunit}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_times_read_at_a_glance() {
        assert_eq!(count(1, "app"), "1 app");
        assert_eq!(count(1_000_020, "app"), "1,000,020 apps");
        let spans = [-5, 59, 250, 7200, 273_600].map(|it| span(TimeDelta::seconds(it)));
        assert_eq!(spans, ["0s", "59s", "4m10s", "2h", "3d4h"]);
    }
}
