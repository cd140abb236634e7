//! The promises, as assertions on a record.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Record;

impl Record {
    /// Exactly these clusters were given `version`, and each group only after all of the group
    /// before it were ready on it.
    #[track_caller]
    pub fn assert_order(&self, version: &str, groups: &[&[&str]]) {
        let (mut reached, mut expected) = (self.reached(version), groups.concat());
        reached.sort_unstable();
        reached.dedup();
        expected.sort_unstable();
        assert_eq!(reached, expected, "the clusters that were given {version}");

        let ran = self.ran();
        let of = |group: &[&str]| {
            let given = ran.iter().filter(|ran| ran.version == version);
            given.filter(|ran| group.contains(&ran.cluster.as_str())).collect::<Vec<_>>()
        };
        for (earlier, later) in groups.iter().zip(groups.iter().skip(1)) {
            for first in of(earlier) {
                for then in of(later) {
                    assert!(
                        first.ready.is_some_and(|ready| ready < then.started),
                        "{} was given {version} before {} was ready on it",
                        then.cluster,
                        first.cluster,
                    );
                }
            }
        }
    }

    /// Exactly these clusters were given `version`, one after the other.
    #[track_caller]
    pub fn assert_sequence(&self, version: &str, clusters: &[&str]) {
        self.assert_order(version, &clusters.chunks(1).collect::<Vec<_>>());
    }

    /// No other cluster was given `version` until `canary` had been ready on it for `bake`.
    #[track_caller]
    pub fn assert_baked(&self, version: &str, canary: &str, bake: Duration) {
        let given = self.ran().into_iter().filter(|ran| ran.version == version);
        let (first, later): (Vec<_>, Vec<_>) = given.partition(|ran| ran.cluster == canary);
        assert!(!later.is_empty(), "{version} has not gone past {canary}");
        for then in later {
            let baked = first.iter().map(|ran| self.time_on(ran, then.started_at)).max().unwrap_or_default();
            assert!(baked >= bake, "{} was given {version} after {baked:.1?} of a bake of {bake:?}", then.cluster);
        }
    }

    #[track_caller]
    pub fn assert_never_ran(&self, version: &str, clusters: &[&str]) {
        for cluster in clusters {
            assert!(!self.versions(cluster).contains(&version), "{cluster} ran {version}");
        }
    }

    /// No sync was requested of these clusters, and nothing changed on them.
    #[track_caller]
    pub fn assert_untouched(&self, clusters: &[&str]) {
        for cluster in clusters {
            assert_eq!(self.syncs_of(cluster).len(), 0, "syncs of {cluster}");
            assert_eq!(self.versions(cluster), [""; 0], "versions of {cluster}");
        }
    }

    /// Every app of the fleet was asked to sync exactly `count` times, each time to a pin.
    #[track_caller]
    pub fn assert_syncs_each(&self, count: usize) {
        let names = self.apps.keys().map(String::as_str);
        let expected: BTreeMap<_, _> = names.clone().map(|app| (app, count)).collect();
        let syncs = self.syncs();
        let counted = names.map(|app| (app, syncs.iter().filter(|sync| sync.app == app).count()));
        assert!(!expected.is_empty(), "the fleet has no apps");
        assert_eq!(counted.collect::<BTreeMap<_, _>>(), expected, "syncs of each app");
        for sync in syncs {
            assert!(!sync.pins().is_empty(), "a sync of {} has no pin", sync.app);
        }
    }
}
