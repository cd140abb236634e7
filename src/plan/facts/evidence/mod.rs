//! For each app: what does it run, how do we know, and has that been proved?
//!
//! The rule behind every answer is that only evidence counts: the absence of bad news proves nothing.
//! These are pure functions of one app. No other part of the planner reads what was witnessed of an
//! app (`Seen`) or its operations, so a question about either is added here.

mod arrival;
pub mod assumed;
mod debt;
mod dry_runs;
mod first_sight;
mod glance;
mod need;
mod operations;
mod readiness;
mod running;
mod timing;
mod vouching;
mod wellness;

pub use self::arrival::{Arrival, NEXT_COMPARISON, Steps};
pub use self::debt::{Account, Vitals};
pub use self::dry_runs::{Answer, Question};
pub use self::first_sight::{first_sight, is_as_recorded, were_synced_alike};
pub use self::glance::Glance;
pub use self::need::Need;
pub use self::operations::{Aftermath, SyncProgress};
pub use self::readiness::{Lack, Prerequisite, Readiness, Requirement, newest_at};

#[cfg(test)]
mod tests {
    use std::path::Path;

    fn trespassers(folder: &Path) -> Vec<String> {
        let private = [".seen", ".operation.", ".operation;", ".operation ", ".last_sync", ".dry_run."];
        let mut found = Vec::new();
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() && !path.ends_with("evidence") && !path.ends_with("tests") {
                found.extend(trespassers(&path));
            } else if path.is_file() {
                let text = std::fs::read_to_string(&path).unwrap();
                let lines = text.lines().filter(|line| private.iter().any(|field| line.contains(field)));
                found.extend(lines.map(|line| format!("{}: {}", path.display(), line.trim())));
            }
        }
        found
    }

    #[test]
    fn no_other_part_of_the_planner_reads_operations_or_what_was_witnessed() {
        assert_eq!(trespassers(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/plan")), Vec::<String>::new());
    }
}
