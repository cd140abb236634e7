//! The reasons why this replica is not ready.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::logs::printable;

/// Ready while no part has a problem. Clones share their state.
#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<BTreeMap<String, String>>>);

impl Health {
    /// Returns true if this is news, so that a problem that lasts is logged once.
    pub fn fail(&self, part: &str, problem: impl Display) -> bool {
        let problem = problem.to_string();
        self.parts().insert(part.to_owned(), problem.clone()) != Some(problem)
    }

    /// Returns true if the part had a problem.
    pub fn clear(&self, part: &str) -> bool {
        self.parts().remove(part).is_some()
    }

    /// One line for each part that has a problem.
    pub fn problems(&self) -> Option<String> {
        let line = |(part, problem)| printable(&format!("{part}: {problem}")) + "\n";
        Some(self.parts().iter().map(line).collect::<String>()).filter(|text| !text.is_empty())
    }

    fn parts(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_is_ready_once_every_part_is() {
        let health = Health::default();
        assert!(health.fail("lease", "timed out"));
        assert!(!health.fail("lease", "timed out"));
        health.fail("applications", "two\nlines");
        let both = "applications: two\\nlines\nlease: timed out\n";
        assert_eq!(health.problems().as_deref(), Some(both));
        assert!(health.clear("lease") && health.clear("applications"));
        assert_eq!(health.problems(), None);
    }
}
