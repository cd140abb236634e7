//! Rollouts that are applied again, or put back from a backup.

use super::World;
use super::agenda::RolloutId;
use super::cache::Notice;
use super::hub::{Backup, Stored};

impl World {
    /// Only a status names a roster, so those of the old rollout are out of reach from here on.
    pub(super) fn apply_rollout(&mut self, id: RolloutId, name: &str) {
        let version = self.hub.next_version();
        let spec = self.hub.rollouts[id].object.spec.clone();
        let stored = Stored::new(name, format!("uid-{name}-{version}"), spec, version);
        self.hub.rollouts[id] = stored.clone();
        self.notify(Notice::Rollout(id, stored));
    }

    pub(super) fn back_up(&mut self, id: RolloutId) {
        let backup = Backup { status: self.hub.rollouts[id].status.clone(), rosters: self.hub.rosters.clone() };
        self.hub.backups.insert(id, backup);
    }

    pub(super) fn restore(&mut self, id: RolloutId) -> Option<()> {
        let Backup { status, rosters } = self.hub.backups.get(&id)?.clone();
        self.hub.rosters.extend(rosters);
        self.edit_rollout(id, |stored| {
            stored.status = status;
            stored.status_version = stored.version;
        });
        Some(())
    }
}
