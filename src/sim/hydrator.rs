//! Lets a story play Argo CD's source hydrator, one branch at a time.

use super::git::FIRST;
use super::scenario::{Change, Fleet, Layout, Scenario};
use crate::model::{App, Hydrated, Hydration, PinKey, PinKind};

fn branch(app: &App) -> &str {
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

impl Fleet {
    /// The apps of `prod-1` and `prod-2` follow the branch `prod`.
    pub fn with_a_branch_for_each_env(self) -> Self {
        self.each_app(|app| {
            app.sources = Layout::Branch(app.name.split('-').next().unwrap().into()).sources(FIRST);
        })
    }
}

impl Scenario {
    /// As [`Scenario::new`], with every app's branch hydrated from `main`.
    pub fn hydrated(fleet: Fleet, spec: &str) -> Self {
        let mut scenario = Self::unstarted(fleet, spec, Default::default());
        for name in Vec::from_iter(scenario.world.app_ids.keys().cloned()) {
            scenario.edit_app(&name, |app| app.hydration = Some(Box::new(Hydration::of_main())));
        }
        scenario.run("1m");
        scenario
    }

    pub fn edit_hydration(&mut self, on: &str, edit: impl Fn(&mut Hydration)) -> &mut Self {
        let apps = self.world.apps.iter().map(|app| &app.object).filter(|app| branch(app) == on);
        for name in Vec::from_iter(apps.map(|app| app.name.clone())) {
            self.edit_app(&name, |app| edit(app.hydration.as_mut().unwrap()));
        }
        self
    }

    /// Hydrates the dry commit for one branch. Without a change, that makes no commit there.
    pub fn hydrate(&mut self, on: &str, dry: &str, change: Option<Change>) -> &mut Self {
        if let Some(change) = change {
            self.commit(change.on(on));
        }
        let head = self.world.git.head(&Layout::Branch(on.into()).sources(FIRST)).revisions[0].clone();
        self.edit_hydration(on, |hydration| {
            hydration.last = Some(Hydrated { dry: dry.into(), commit: head.clone() });
            (hydration.is_pending, hydration.failure) = (false, None);
        })
    }

    /// The branches whose hydration has been asked for and not answered.
    pub fn hydrations_asked(&self) -> String {
        let apps = self.world.apps.iter().map(|app| &app.object);
        Vec::from_iter(apps.filter(|app| app.hydration.as_ref().is_some_and(|it| it.is_pending)).map(branch)).join(" ")
    }
}
