//! What a run of faults has exercised.

use std::collections::BTreeMap;
use std::fmt;

use super::judge::Ruling;

#[derive(Debug, Default)]
pub struct Report {
    pub faults: usize,
    /// Those that struck while a run or a rollback was under way.
    pub in_mid_run: usize,
    pub releases: usize,
    /// Faults that waited for a bake, and got one.
    pub in_bake: usize,
    /// Releases whose canary lost its pods after it was ready.
    pub late_crashes: usize,
    /// How often the Lease passed from one replica to the other.
    pub changes_of_leader: usize,
    /// How often a rollout's status began to say that it waits for the budget.
    pub budget_waits: usize,
    /// What the judge has counted.
    pub ruling: Ruling,
    /// What the proxy did or saw.
    pub tally: BTreeMap<&'static str, usize>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { faults, in_mid_run, releases, in_bake, late_crashes, changes_of_leader, budget_waits, .. } = self;
        let Ruling { syncs, excused, returns, most_runs, shared_syncs, steps, approved_steps, stopped } = self.ruling;
        writeln!(f, "{faults} faults, {in_mid_run} of them in mid-run, {releases} releases, {syncs} syncs")?;
        writeln!(f, "{in_bake} deletions in a bake, {late_crashes} late crashes, {excused} syncs excused from Proof")?;
        writeln!(
            f,
            "{changes_of_leader} changes of leader, at most {most_runs} runs at once, {returns} clusters rolled back"
        )?;
        writeln!(f, "{shared_syncs} syncs under the shared budget, {budget_waits} waits for it")?;
        writeln!(
            f,
            "{steps} steps passed, {approved_steps} of them approved by a person, {stopped} bad releases held at a step"
        )?;
        let tally: Vec<_> = self.tally.iter().map(|(what, count)| format!("{count} {what}")).collect();
        writeln!(f, "{}\nevery promise held", tally.join(", "))
    }
}
