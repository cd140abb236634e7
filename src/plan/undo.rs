//! Undoing workloads in their cluster, with neither Git nor Argo CD.

use chrono::TimeDelta;

use crate::api::request::Undo;
use crate::api::spec::AfterRollback;
use crate::api::status::{UndoState, UndoStatus};
use crate::model::ledger::{Back, Cause, Flight, Purpose, Standing, Step};
use crate::model::{Reading, Workload, WorkloadKind, WorkloadState, WorkloadVerb};

use super::Planner;
use super::output::{clip, counted};
use super::steps::is_finished;

/// How long a sync that is being terminated may hold the undo up.
const OPERATION_PATIENCE: TimeDelta = TimeDelta::seconds(15);
const PATIENCE: TimeDelta = TimeDelta::seconds(60);
/// Each has an entry in the status, which must stay small.
const UNDER_WAY_AT_ONCE: usize = 10;
const KEPT: usize = 20;

fn is_under_way(undo: &UndoStatus) -> bool {
    matches!(undo.state, UndoState::Reading | UndoState::Writing)
}

impl<'a> Planner<'a> {
    pub(super) fn is_undoing(&self) -> bool {
        self.status.undos.iter().any(is_under_way) || self.members.iter().any(|member| member.entry.owes_undo)
    }

    pub(super) fn undo_on_request(&mut self, argument: &str) -> Result<String, String> {
        let is_cluster = |name: &str| {
            self.members
                .iter()
                .any(|member| member.enrolled && member.cluster.is_some_and(|cluster| cluster.name == name))
        };
        let Undo { cluster, revision, dry_run } = Undo::parse(argument, is_cluster).ok_or_else(|| {
            format!("{argument:?} names no cluster of this rollout; write RUN/CLUSTER[/revision/N][/dry-run]")
        })?;
        let is_here = |undo: &&UndoStatus| undo.cluster == cluster && !undo.dry_run;
        let earlier: Vec<_> = self.status.undos.iter().filter(is_here).collect();
        if earlier.iter().any(|undo| is_under_way(undo)) {
            return Err(format!("an undo is under way in cluster {cluster}: wait for it to end"));
        }
        // Going to "the previous revision" twice would bring the bad one back.
        let done: Vec<_> =
            earlier.into_iter().filter(|undo| undo.state == UndoState::Done && revision.is_none()).cloned().collect();
        let apps =
            (0..self.members.len()).filter(|&i| self.members[i].enrolled && self.members[i].cluster_name() == cluster);
        let apps: Vec<_> = apps.filter(|&i| !self.members[i].app.workloads.is_empty()).collect();
        if apps.is_empty() {
            return Err(format!("no app of cluster {cluster} lists a Deployment, CloneSet or Rollout"));
        }
        self.status.undos.retain(|undo| undo.cluster != cluster || done.contains(undo) || (dry_run && !undo.dry_run));
        for &i in &apps {
            self.queue_undo(i, UndoStatus { revision, dry_run, ..UndoStatus::default() });
        }
        let verb = if dry_run { "looking at what an undo would change in" } else { "undoing" };
        Ok(format!("{verb} {} on cluster {cluster}", counted(apps.len(), "app")))
    }

    fn queue_undo(&mut self, i: usize, undo: UndoStatus) {
        let member = &self.members[i];
        let (cluster, app) = (member.cluster_name().to_owned(), member.app.name.clone());
        self.status.undos.push(UndoStatus { cluster, app, since: self.now, ..undo });
        self.out.store_first = true;
    }

    /// From here on the run asks nothing of the cluster. If it had the release, it has failed.
    fn leave_alone(&mut self, site: usize) {
        let active = self.is_active();
        for i in 0..self.members.len() {
            let member = &mut self.members[i];
            if member.site != site || member.entry.undone {
                continue;
            }
            let had_it = member.entry.standing == Standing::Done
                || (member.is_pending() && member.entry.flies_for(Purpose::Release));
            (member.entry.undone, member.entry.back) = (true, Back::No);
            let flight = member.entry.flight.filter(|flight| flight.step != Step::Queued);
            member.entry.flight = flight.map(|flight| Flight {
                purpose: Purpose::Earlier,
                step: Step::Ending,
                since: self.now,
                held: None,
                ..flight
            });
            if had_it && active {
                self.fail_app(i, Cause::Undone);
            }
        }
        let held = self.is_halted() && self.is_held_by_undo();
        self.status.run.iter_mut().for_each(|run| run.held |= held);
        self.out.plan_again();
    }

    /// An undone app stays OutOfSync, so a fix and an unrelated commit look alike, as after a rollback.
    pub(super) fn is_held_by_undo(&self) -> bool {
        self.strategy.after_rollback == AfterRollback::Hold
            && self.members.iter().any(|member| member.entry.undone && member.failed_a_stage())
    }

    pub(super) fn carry_out_undos(&mut self) {
        let room = UNDER_WAY_AT_ONCE.saturating_sub(self.status.undos.iter().filter(|undo| is_under_way(undo)).count());
        let owing: Vec<_> = (0..self.members.len()).filter(|&i| self.members[i].entry.owes_undo).take(room).collect();
        for i in owing {
            let member = &mut self.members[i];
            member.entry.owes_undo = false;
            if member.is_in_play() && !member.drained_somewhere {
                self.queue_undo(i, UndoStatus { for_rollback: true, ..UndoStatus::default() });
            }
        }
        let before = std::mem::take(&mut self.status.undos);
        let mut undos = Vec::new();
        for undo in &before {
            let found = self.members.binary_search_by(|member| member.app.name.cmp(&undo.app));
            match (undo.state, found) {
                (UndoState::Reading, Ok(i)) => undos.extend(self.pin_undo(i, undo, &before)),
                (UndoState::Writing, Ok(i)) => undos.push(self.write_undo(i, undo)),
                (UndoState::Reading | UndoState::Writing, Err(_)) => {
                    undos.push(ended(undo, UndoState::Failed, "the app is gone".to_owned()))
                }
                _ => undos.push(undo.clone()),
            }
        }
        let mut surplus = undos.len().saturating_sub(KEPT);
        undos.retain(|undo| {
            let goes = surplus > 0 && !is_under_way(undo);
            surplus -= usize::from(goes);
            !goes
        });
        if undos != before {
            self.out.store_first = true;
            self.out.plan_again();
        }
        self.status.undos = undos;
    }

    /// Reads the cluster, and fixes for each workload where it goes.
    fn pin_undo(&mut self, i: usize, undo: &UndoStatus, all: &[UndoStatus]) -> Vec<UndoStatus> {
        // A sync that goes on would apply the release again.
        if !undo.dry_run && self.own_running(i).is_some() && !self.out.reached(undo.since + OPERATION_PATIENCE) {
            self.terminate(i);
            return vec![undo.clone()];
        }
        let reading = self.read(i, undo.since, true);
        let Some(reading) = reading.filter(|reading| reading.read_error.is_none()) else {
            return vec![self.give_up_or_wait(undo, reading)];
        };
        let member = &self.members[i];
        let was_changed = |workload: &&Workload| {
            if undo.for_rollback {
                return member.entry.one_step_from_good || !is_finished(workload);
            }
            let unchanged = member.was_workload_changed(&workload.template_holder) == Some(false);
            reading.workloads.len() == 1 || !unchanged || !is_finished(workload)
        };
        let is_repeat = |workload: &Workload| {
            let same = |done: &&UndoStatus| done.app == undo.app && done.object == workload.object.to_string();
            undo.revision.is_none()
                && all.iter().filter(same).any(|done| done.state == UndoState::Done && !done.dry_run)
        };
        let chosen: Vec<_> = reading.workloads.iter().filter(was_changed).collect();
        if chosen.is_empty() {
            let why = reading.notes.first().map_or("none of its workloads is known to have changed", String::as_str);
            return vec![ended(undo, UndoState::Failed, format!("nothing was undone: {why}"))];
        }
        let pinned: Vec<_> =
            chosen.into_iter().filter(|workload| !is_repeat(workload)).map(|workload| pin(undo, workload)).collect();
        if !undo.for_rollback && !undo.dry_run && pinned.iter().any(|undo| undo.state != UndoState::Failed) {
            self.leave_alone(member.site);
        }
        pinned
    }

    fn write_undo(&mut self, i: usize, undo: &UndoStatus) -> UndoStatus {
        let reading = self.read(i, undo.since, true);
        let workloads = reading.map_or(&[][..], |reading| &reading.workloads);
        let Some(workload) = workloads.iter().find(|workload| workload.object.to_string() == undo.object) else {
            return self.give_up_or_wait(undo, reading);
        };
        let is_restored = workload.template == undo.to;
        // A stepped workload takes several writes, since it may replay its steps on the way back.
        let is_back = match workload.object.kind {
            WorkloadKind::ArgoRollout if workload.state == WorkloadState::RolledBack => true,
            kind if kind.has_steps() => is_restored && is_finished(workload),
            _ => is_restored && !matches!(workload.state, WorkloadState::Held | WorkloadState::Stale),
        };
        if is_back {
            return UndoStatus { state: UndoState::Done, ..undo.clone() };
        }
        if workload.template != undo.from && workload.template != undo.to {
            return ended(undo, UndoState::Failed, "its template changed meanwhile, so it was left alone".to_owned());
        }
        let pinned = Workload { template: undo.from.clone(), ..workload.clone() };
        self.act_on(i, &pinned, WorkloadVerb::Undo { to: undo.to.clone() });
        let is_on_its_way = is_restored || workload.state == WorkloadState::Moving;
        if is_on_its_way && !self.out.reached(undo.since + self.stage_of(i).progress_deadline) {
            return undo.clone();
        }
        self.give_up_or_wait(undo, reading)
    }

    fn give_up_or_wait(&mut self, undo: &UndoStatus, reading: Option<&Reading>) -> UndoStatus {
        let error = reading.and_then(|reading| reading.read_error.as_ref().or(reading.write_error.as_ref()));
        let patience = if error.is_some() { OPERATION_PATIENCE } else { PATIENCE };
        if !self.out.reached(undo.since + patience) {
            return undo.clone();
        }
        ended(
            undo,
            UndoState::Failed,
            error.map_or(
                "the cluster did not confirm it in time: look at the workload, and ask again".to_owned(),
                String::clone,
            ),
        )
    }
}

fn pin(undo: &UndoStatus, workload: &Workload) -> UndoStatus {
    let undo = UndoStatus { object: workload.object.to_string(), from: workload.template.clone(), ..undo.clone() };
    let mut revisions = workload.revisions.iter();
    let Some(revision) =
        revisions.find(|revision| undo.revision.map_or(revision.previous, |number| number == revision.number))
    else {
        let known: Vec<_> = workload.revisions.iter().map(|revision| revision.number.to_string()).collect();
        let wanted = undo.revision.map_or("previous revision".to_owned(), |number| format!("revision {number}"));
        let cure = if known.is_empty() {
            "it keeps no revisions".to_owned()
        } else {
            format!("name one of {}", known.join(", "))
        };
        return ended(&undo, UndoState::Failed, format!("it has no {wanted}: {cure}"));
    };
    let whither = format!("revision {} ({})", revision.number, revision.images);
    let undo = UndoStatus { to: revision.template.clone(), ..undo };
    if revision.template == workload.template && is_finished(workload) {
        ended(&undo, UndoState::Done, format!("already at {whither}"))
    } else if undo.dry_run {
        ended(&undo, UndoState::Done, format!("would go back to {whither}"))
    } else {
        ended(&undo, UndoState::Writing, format!("back to {whither}"))
    }
}

fn ended(undo: &UndoStatus, state: UndoState, message: String) -> UndoStatus {
    UndoStatus { state, message: clip(message, 300), ..undo.clone() }
}
