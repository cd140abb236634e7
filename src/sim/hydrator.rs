//! What Argo CD's source hydrator does to a branch and its apps. A scenario or a trial says when.

use super::git::FIRST;
use super::{Action, Change, Layout, World};
use crate::model::{App, Hydrated, Hydration, PinKey, PinKind};

pub fn branch_of(app: &App) -> &str {
    &app.sources.keys()[0].target_revision
}

impl Hydration {
    /// Every branch begins as the result of the dry commit `d1`.
    pub fn of_main() -> Self {
        Self {
            dry: PinKey { kind: PinKind::Dry, ..Layout::Branch("main".into()).sources(FIRST).keys()[0].clone() },
            last: Some(Hydrated { dry: "d1".into(), commit: FIRST.into() }),
            ..Self::default()
        }
    }
}

#[cfg(test)]
impl super::Fleet {
    /// The apps of `prod-1` and `prod-2` follow the branch `prod`.
    pub fn with_a_branch_for_each_env(self) -> Self {
        self.each_app(|app| {
            app.sources = Layout::Branch(app.name.split('-').next().unwrap().into()).sources(FIRST);
        })
    }
}

impl World {
    /// From now on every app's branch is hydrated from `main`.
    pub fn turn_on_the_hydrator(&mut self) {
        for id in 0..self.apps.len() {
            self.apps[id].object.hydration = Some(Box::new(Hydration::of_main()));
            self.publish(id);
        }
    }

    pub fn edit_hydration(&mut self, branch: &str, edit: impl Fn(&mut Hydration)) {
        for id in 0..self.apps.len() {
            let object = &mut self.apps[id].object;
            if branch_of(object) == branch
                && let Some(hydration) = &mut object.hydration
            {
                edit(hydration);
                self.publish(id);
            }
        }
    }

    /// Without a change, a hydration makes no commit on the branch.
    pub(super) fn end_hydration(&mut self, branch: &str, result: Option<(String, Vec<Change>)>) {
        let Some((dry, changes)) = result else {
            return self.edit_hydration(branch, |it| (it.is_pending, it.failure) = (false, Some("Git is down".into())));
        };
        for change in changes {
            self.perform(Action::Commit(Change { branch: Some(branch.to_owned()), ..change }));
        }
        let commit = self.git.head(&Layout::Branch(branch.to_owned()).sources(FIRST)).revisions[0].clone();
        let last = Hydrated { dry, commit };
        self.edit_hydration(branch, |it| (it.last, it.is_pending, it.failure) = (Some(last.clone()), false, None));
    }
}
