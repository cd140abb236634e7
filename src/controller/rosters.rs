//! The rosters that one rollout's plans read. They never change, so each is loaded once.

use std::collections::HashMap;
use std::sync::Arc;

use crate::hub::{Hub, HubError};
use crate::model::{App, Obstacle, Roster};
use crate::store::{self, RosterError};

enum Loaded {
    Roster(Arc<Roster>),
    Lost,
    Newer(String),
}

#[derive(Default)]
pub struct Rosters(HashMap<Vec<String>, Loaded>);

impl Rosters {
    /// Keeps exactly those that are wanted. Returns true if it had to wait for the API server.
    pub async fn load(
        &mut self,
        hub: &Hub,
        namespace: &str,
        wanted: &[(&[String], &[Arc<App>])],
    ) -> Result<bool, HubError> {
        self.0.retain(|held, _| wanted.iter().any(|(names, _)| names == held));
        let mut waited = false;
        for (names, apps) in wanted {
            if names.is_empty() || self.0.contains_key(*names) {
                continue;
            }
            let loaded = match store::load_roster(hub, namespace, names, apps).await {
                Ok(mut roster) => {
                    self.0.keys().filter_map(|held| self.get(held)).for_each(|held| roster.share_records_with(&held));
                    Loaded::Roster(Arc::new(roster))
                }
                Err(RosterError::Unavailable(error)) => return Err(error),
                Err(error @ RosterError::Newer(_)) => Loaded::Newer(error.to_string()),
                Err(error @ RosterError::Lost(_)) => {
                    tracing::warn!("{error}");
                    Loaded::Lost
                }
            };
            self.0.insert(names.to_vec(), loaded);
            waited = true;
        }
        Ok(waited)
    }

    pub fn insert(&mut self, names: Vec<String>, roster: Arc<Roster>) {
        self.0.insert(names, Loaded::Roster(roster));
    }

    pub fn get(&self, names: &[String]) -> Option<Arc<Roster>> {
        match self.0.get(names)? {
            Loaded::Roster(roster) => Some(roster.clone()),
            Loaded::Lost | Loaded::Newer(_) => None,
        }
    }

    /// A roster that a newer echelon wrote must not be rebuilt as if it were lost.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let newer = self.0.values().filter_map(|loaded| match loaded {
            Loaded::Newer(message) => Some(message),
            _ => None,
        });
        newer.min().map(|message| Obstacle { message: message.clone(), stalls: true })
    }
}
