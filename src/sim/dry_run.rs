//! How Argo CD carries out a dry run: it renders the target, asks the member, and changes nothing.

use chrono::TimeDelta;

use super::agenda::{AppId, Due};
use super::argocd::Depth;
use super::git::Flaw;
use super::{Fact, Reach, World};
use crate::model::{Blocked, DryRun, DryRunRequest, OperationPhase};

const UNREACHABLE: &str = "failed to discover server resources";

impl World {
    pub(super) fn request_dry_run(&mut self, id: AppId, DryRunRequest { id: asked, target, .. }: DryRunRequest) {
        self.record(Fact::DryRunRequested { app: id, target: target.clone(), replaces: self.apps[id].is_occupied() });
        let app = &mut self.apps[id];
        app.rehearsing = Some((target, false));
        app.object.dry_run = Some(DryRun {
            id: asked,
            phase: OperationPhase::Requested,
            blocked: None,
            message: String::new(),
            is_unreachable: false,
            empties: false,
        });
        self.publish(id);
        self.dry_run_pass_after(id, TimeDelta::zero());
    }

    pub(super) fn terminate_dry_run(&mut self, id: AppId) {
        if self.apps[id].object.dry_run.as_ref().is_some_and(|dry_run| dry_run.phase == OperationPhase::Running) {
            self.edit_dry_run(id, |dry_run| dry_run.phase = OperationPhase::Terminating);
        }
    }

    pub(super) fn work_on_dry_run(&mut self, id: AppId, number: u32) {
        let app = &self.apps[id];
        let current = app.rehearsing.clone().filter(|_| app.passes == number && !app.deleted);
        let Some(((target, has_hung), phase)) = current.zip(app.object.dry_run.as_ref().map(|it| it.phase)) else {
            return;
        };
        let (now, manifest) = (self.agenda.now, self.git.render(&app.object.name, &target));
        if phase == OperationPhase::Requested {
            self.edit_dry_run(id, |dry_run| dry_run.phase = OperationPhase::Running);
            return self.dry_run_pass_after(id, TimeDelta::zero());
        }
        if let Some(opens) = self.hub.sync_window_opens(now).filter(|_| !has_hung) {
            self.edit_dry_run(id, |dry_run| dry_run.blocked = Some(Blocked::SyncWindow));
            return self.dry_run_pass_after(id, opens - now);
        }
        let failure = match self.member_of(id).reach {
            _ if phase == OperationPhase::Terminating => Some("Operation terminated"),
            _ if self.has_flaw(id, manifest, Flaw::DoesNotRender) || !self.git.has(&target, now) => {
                Some("ComparisonError: failed to generate manifest")
            }
            Reach::Silent if !has_hung => {
                self.apps[id].rehearsing = Some((target, true));
                self.edit_dry_run(id, |dry_run| dry_run.blocked = None);
                let hangs = TimeDelta::seconds(self.agenda.random.i64(10..=150));
                return self.dry_run_pass_after(id, hangs);
            }
            Reach::Silent | Reach::Refusing => Some(UNREACHABLE),
            Reach::Up => None,
        };
        let empties = self.has_flaw(id, manifest, Flaw::Empties) && self.apps[id].live.manifest().is_some();
        self.apps[id].rehearsing = None;
        self.edit_dry_run(id, |dry_run| {
            dry_run.phase = if failure.is_some() { OperationPhase::Failed } else { OperationPhase::Succeeded };
            (dry_run.blocked, dry_run.message) = (None, failure.unwrap_or_default().to_owned());
            (dry_run.is_unreachable, dry_run.empties) = (failure == Some(UNREACHABLE), empties && failure.is_none());
        });
        self.record(Fact::DryRunEnded { app: id, succeeded: failure.is_none() });
        self.compare(id, Depth::Git);
    }

    fn edit_dry_run(&mut self, id: AppId, edit: impl FnOnce(&mut DryRun)) {
        if let Some(dry_run) = &mut self.apps[id].object.dry_run {
            edit(dry_run);
            self.publish(id);
        }
    }

    fn dry_run_pass_after(&mut self, id: AppId, wait: TimeDelta) {
        self.apps[id].passes += 1;
        let delay = wait + self.agenda.draw(|timing| &timing.pass);
        self.agenda.after(delay, Due::DryRun(id, self.apps[id].passes));
    }
}
