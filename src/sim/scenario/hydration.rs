//! Lets a scenario play Argo CD's source hydrator, one branch at a time.

use super::{Change, Fleet, Scenario};
use crate::model::Hydration;
use crate::sim::Action;
use crate::sim::hydrator::branch_of;

impl Scenario {
    /// As [`Scenario::new`], with every app's branch hydrated from `main`.
    pub fn hydrated(fleet: Fleet, spec: &str) -> Self {
        let mut scenario = Self::unstarted(fleet, spec, Default::default());
        scenario.world.turn_on_the_hydrator();
        scenario.run("1m");
        scenario
    }

    pub fn edit_hydration(&mut self, on: &str, edit: impl Fn(&mut Hydration)) -> &mut Self {
        self.world.edit_hydration(on, edit);
        self
    }

    pub fn hydrate(&mut self, on: &str, dry: &str, change: Option<Change>) -> &mut Self {
        self.world.act(Action::EndHydration(on.to_owned(), Some((dry.to_owned(), Vec::from_iter(change)))));
        self
    }

    /// The branches whose hydration has been asked for and not answered.
    pub fn hydrations_asked(&self) -> String {
        let apps = self.world.apps.iter().map(|app| &app.object);
        let asked = apps.filter(|app| app.hydration.as_ref().is_some_and(|it| it.is_pending));
        Vec::from_iter(asked.map(branch_of)).join(" ")
    }
}
