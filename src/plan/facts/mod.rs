//! What holds for one run throughout a plan: the spec, the apps, the stages laid over them, the windows.

pub mod app;
pub mod arrangement;
pub mod dependencies;
pub mod draft;
pub mod evidence;
pub mod fleet;
pub mod layout;
pub mod limits;
pub mod link;
pub mod memo;
pub mod pause;
pub mod position;
pub mod windows;

use std::cell::RefCell;
use std::sync::Arc;

use typed_index_collections::TiVec;

use self::app::GovernedApp;
use self::layout::Leg;
use self::position::LegIndex;
use self::windows::Calendar;
use crate::api::status::StoredLane;
use crate::api::strategy::Strategy;
use crate::model::{App, Snapshot, Time};

pub struct Facts<'a> {
    pub snapshot: &'a Snapshot<'a>,
    /// What the snapshot holds of this run.
    pub stored: StoredLane<'a>,
    pub strategy: &'a Strategy,
    /// Never empty.
    pub legs: TiVec<LegIndex, Leg<'a>>,
    pub now: Time,
    pub uid: Arc<str>,
    pub paused: bool,
    /// Apps that belong to an older rollout, each with that rollout's name.
    pub claimed: Vec<(&'a str, &'a str)>,
    /// Apps that sync by themselves, and are not skipped.
    pub automated: Vec<&'a App>,
    /// It only remembers answers that do not change within a plan.
    pub calendar: RefCell<Calendar>,
    /// One for each dependency.
    pub prerequisites: Vec<dependencies::Prerequisites<'a>>,
}

impl<'a> Facts<'a> {
    /// The leg whose settings apply to an app's flight.
    pub fn leg_of(&self, app: &GovernedApp<'_>) -> &Leg<'a> {
        &self.legs[app.leg().or(app.last_leg).or(self.legs.last_key()).unwrap_or(LegIndex::FIRST)]
    }
}
