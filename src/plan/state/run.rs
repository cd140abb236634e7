//! One run and its stages. Anyone may read it, and only [`Run::apply`] changes it.
//!
//! `ARCHITECTURE.md` has the table of these transitions.

use typed_index_collections::{TiSlice, TiVec};

use crate::api::status::{self, Acknowledgement, CheckStatus, Outcome, Rollback, StageState, StageStatus};
use crate::model::Time;
use crate::model::state::Illegal;
use crate::plan::{GovernedApp, LegIndex};

const ACTIONS_KEPT: usize = 12;

#[derive(Clone)]
pub struct Run {
    life: Life,
    /// What does not depend on how far it has come: its number, its pins and what people did to it.
    identity: status::Run,
    stages: TiVec<LegIndex, StageStatus>,
}

#[derive(Clone)]
enum Life {
    /// The rollout has had no run yet. The stages are laid out all the same.
    NotStarted,
    UnderWay,
    Ended(Ending),
}

#[derive(Clone)]
struct Ending {
    outcome: Outcome,
    at: Option<Time>,
    why: String,
    held: bool,
    rollback: Option<Rollback>,
}

pub enum RunEvent {
    /// A superseded run can still fail, by an abort: the next one would have finished its work.
    Ended(Outcome, String),
    /// Only a person starts the next run.
    Held,
    /// The failure of that earlier run has ended it.
    StoppedBy(u32),
    /// Says what befell a run that had ended without a word.
    Explained(String),
    /// It has left the fleet on the release of that earlier run, or on its own.
    SameAs(Option<u32>),
    RollbackBegan(Rollback),
    RollbackCounted(Rollback),
    HealthSeen(Option<i64>),
    Acted(Acknowledgement),
    Stage(LegIndex, StageEvent),
}

pub enum StageEvent {
    Opened {
        quota: u32,
    },
    /// It has lost all its clusters, and opens again when it has some.
    Reopened,
    Approved,
    Promoted {
        in_full: bool,
    },
    /// Some cluster needs something again.
    Resumed,
    AppDone,
    JudgedByTime,
    BakeBegan {
        done_at: Time,
    },
    Checked(Vec<CheckStatus>),
    /// The release may go on. The state says on what grounds.
    Cleared(StageState, &'static str),
    Failed(String),
    /// An earlier run has failed in it so, and this one answers for that.
    FailedAs(Box<StageStatus>),
}

impl Run {
    pub fn restore(stored: Option<status::Run>, stages: Vec<StageStatus>) -> Self {
        let has_started = stored.is_some();
        let mut identity = stored.unwrap_or_default();
        let life = match identity.outcome {
            _ if !has_started => Life::NotStarted,
            None => Life::UnderWay,
            Some(outcome) => {
                let (why, rollback) = (std::mem::take(&mut identity.message), identity.rollback.take());
                Life::Ended(Ending { outcome, at: identity.ended_at, why, held: identity.held, rollback })
            }
        };
        Self { life, identity, stages: stages.into() }
    }

    pub fn stored(&self) -> Option<status::Run> {
        let identity = self.identity.clone();
        match &self.life {
            Life::NotStarted => None,
            Life::UnderWay => Some(identity),
            Life::Ended(Ending { outcome, at, why, held, rollback }) => Some(status::Run {
                outcome: Some(*outcome),
                ended_at: *at,
                message: why.clone(),
                held: *held,
                rollback: rollback.clone(),
                health_seen: None,
                ..identity
            }),
        }
    }

    pub(super) fn apply(&mut self, event: RunEvent, now: Time) -> Result<(), Illegal> {
        match (event, &mut self.life) {
            (RunEvent::Ended(outcome, why), Life::UnderWay)
            | (
                RunEvent::Ended(outcome @ Outcome::Failed, why),
                Life::Ended(Ending { outcome: Outcome::Superseded, .. }),
            ) => {
                let rollback = self.rollback().cloned();
                self.life = Life::Ended(Ending { outcome, at: Some(now), why, held: false, rollback });
            }
            (RunEvent::Held, Life::Ended(ending)) => ending.held = true,
            (RunEvent::StoppedBy(run), Life::Ended(_)) => self.identity.stopped_by = Some(run),
            (RunEvent::SameAs(run), Life::Ended(_)) => self.identity.same_as = run,
            (RunEvent::Explained(why), Life::Ended(ending)) if ending.why.is_empty() => ending.why = why,
            (RunEvent::Explained(_), Life::Ended(_)) => {}
            (RunEvent::RollbackBegan(rollback), Life::Ended(ending))
            | (RunEvent::RollbackCounted(rollback), Life::Ended(ending @ Ending { rollback: Some(_), .. })) => {
                ending.rollback = Some(rollback);
            }
            (RunEvent::HealthSeen(changed), Life::UnderWay) => {
                self.identity.health_seen = changed.max(self.identity.health_seen)
            }
            (RunEvent::Acted(action), Life::UnderWay | Life::Ended(_)) => {
                let actions = &mut self.identity.actions;
                actions.push(action);
                actions.drain(..actions.len().saturating_sub(ACTIONS_KEPT));
            }
            (RunEvent::Stage(leg, event), Life::UnderWay | Life::Ended(_)) => {
                return apply_to_stage(self.stages.get_mut(leg).ok_or(Illegal)?, event, now);
            }
            _ => return Err(Illegal),
        }
        Ok(())
    }

    fn ending(&self) -> Option<&Ending> {
        if let Life::Ended(ending) = &self.life { Some(ending) } else { None }
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.life, Life::NotStarted)
    }

    pub fn is_under_way(&self) -> bool {
        matches!(self.life, Life::UnderWay)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.ending().map(|ending| ending.outcome)
    }

    /// It succeeded, and nobody has taken it back.
    pub fn stands(&self) -> bool {
        self.outcome() == Some(Outcome::Succeeded) && self.rollback().is_none()
    }

    /// It failed, or was rolled back.
    pub fn is_halted(&self) -> bool {
        self.outcome() == Some(Outcome::Failed) || self.rollback().is_some()
    }

    pub fn is_rolling_back(&self) -> bool {
        self.rollback().is_some_and(|rollback| rollback.ended_at.is_none())
    }

    pub fn is_held(&self) -> bool {
        self.ending().is_some_and(|ending| ending.held)
    }

    pub fn ended_at(&self) -> Option<Time> {
        self.ending()?.at
    }

    pub fn rollback(&self) -> Option<&Rollback> {
        self.ending()?.rollback.as_ref()
    }

    /// The latest change of a done app's health that it has accounted for, on Argo CD's clock. A run that ends keeps it
    /// for the rest of the plan, for the run that goes on watching its apps.
    pub fn health_seen(&self) -> Option<i64> {
        self.identity.health_seen
    }

    pub fn started_at(&self) -> Option<Time> {
        self.has_started().then_some(self.identity.started_at)
    }

    /// 0 before the first run.
    pub fn number(&self) -> u32 {
        self.identity.number
    }

    pub fn was_requested(&self) -> bool {
        self.identity.trigger == Some(status::Trigger::Request)
    }

    pub fn is_expedited(&self) -> bool {
        self.identity.expedited
    }

    pub fn stopped_by(&self) -> Option<u32> {
        self.identity.stopped_by
    }

    pub fn restarts(&self) -> u32 {
        self.identity.restarts
    }

    /// It has opened or cleared a leg of the stage with this name.
    pub fn has_begun(&self, stage: &str) -> bool {
        self.stages.iter().any(|leg| leg.name == stage && leg.state != StageState::Pending)
    }

    pub fn has_reached_its_last_stage(&self) -> bool {
        self.stages.last().is_some_and(|last| self.has_begun(&last.name))
    }

    pub fn is_hotfix(&self) -> bool {
        self.identity.hotfix
    }

    pub fn first_stage(&self) -> Option<&String> {
        self.identity.first_stage.as_ref()
    }

    /// The run that it follows, if that is one of the rollout with this UID.
    pub fn follows(&self, uid: &str) -> Option<u32> {
        self.identity.follows.filter(|_| self.identity.follows_uid.as_ref().is_none_or(|own| own == uid))
    }

    /// An expedited run began after the last stage that selects the app.
    pub fn leaves_out(&self, app: &GovernedApp<'_>) -> bool {
        app.last_leg.is_some_and(|leg| self.stages[leg].state == StageState::Skipped)
    }

    pub fn stages(&self) -> &TiSlice<LegIndex, StageStatus> {
        &self.stages
    }
}

fn apply_to_stage(stage: &mut StageStatus, event: StageEvent, now: Time) -> Result<(), Illegal> {
    use StageState::{Baking, Pending, Progressing};
    match (event, stage.state) {
        (StageEvent::Opened { quota }, Pending) => {
            (stage.state, stage.started_at, stage.quota) = (Progressing, Some(now), quota)
        }
        (StageEvent::Reopened, _) => (stage.state, stage.quota) = (Pending, 0),
        (StageEvent::Approved, _) => stage.approved_at = stage.approved_at.or(Some(now)),
        (StageEvent::Promoted { in_full }, Progressing | Baking) => {
            stage.promoted_at = stage.promoted_at.or(Some(now));
            stage.promoted_in_full |= in_full;
        }
        (StageEvent::Resumed, Baking | StageState::Failed) => stage.state = Progressing,
        (StageEvent::JudgedByTime, _) => stage.judged_by_time = true,
        (StageEvent::AppDone, _) => stage.done_at = Some(now),
        (StageEvent::BakeBegan { done_at }, Progressing | Baking) => {
            (stage.state, stage.done_at) = (Baking, Some(done_at))
        }
        (StageEvent::Checked(checks), _) => stage.checks = checks,
        (StageEvent::Cleared(state, remark), Pending | Progressing | Baking) => {
            (stage.state, stage.ended_at, stage.message) = (state, stage.started_at.and(Some(now)), remark.to_owned());
        }
        (StageEvent::FailedAs(failed), _) => *stage = StageStatus { hash: std::mem::take(&mut stage.hash), ..*failed },
        // One that has passed still fails if too many of its clusters do.
        (StageEvent::Failed(why), _) => {
            (stage.state, stage.ended_at, stage.message) = (StageState::Failed, Some(now), why)
        }
        _ => return Err(Illegal),
    }
    Ok(())
}
