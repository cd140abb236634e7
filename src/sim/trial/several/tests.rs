//! Each invariant fails if the world is given something other than what the judge was told.

use serde_json::json;

use super::setting::{Amount, Limits};
use super::*;
use crate::sim::judge::{Invariant, Violation};

/// The first violation in a few trials of such settings, after `plant` has tampered with each.
fn found(adjust: impl Fn(&mut Setting), plant: impl Fn(&mut Trial), play: fn(&mut Trial) -> Ruling) -> Violation {
    let violation = (0..20).find_map(|seed| {
        let mut trial = Trial::draw(seed, &adjust);
        trial.install();
        plant(&mut trial);
        trial.wait(TimeDelta::minutes(1)).and_then(|()| play(&mut trial)).err()
    });
    violation.expect("the fault was not found")
}

fn respec(trial: &mut Trial, rollout: usize, key: &str, value: serde_json::Value) {
    let mut spec = trial.setting.add_ons[rollout].written();
    spec[key] = value;
    trial.world.act(Action::EditSpec(rollout, from_value(spec).unwrap()));
}

fn a_pair(setting: &mut Setting) {
    setting.add_ons.truncate(2);
    setting.add_ons[1].depends_on = vec![0];
    setting.budgets.clear();
}

#[test]
fn a_dependency_that_is_not_waited_for_is_found() {
    let violation = found(a_pair, |trial| respec(trial, 1, "dependsOn", json!(null)), Trial::mend);
    assert_eq!(violation.invariant, Invariant::Dependency, "{violation}");
}

#[test]
fn each_limit_of_a_budget_that_is_one_too_wide_is_found() {
    let limits = |field: &str, most| Limits {
        name: "shared".to_owned(),
        only_core: false,
        only_prod: false,
        per_cluster: (field == "one cluster").then_some(most),
        total: (field == "in all").then_some(Amount::Count(most)),
        per_region: (field == "in its region").then_some(Amount::Count(most)),
    };
    for field in ["one cluster", "in all", "in its region"] {
        let adjust = |setting: &mut Setting| setting.budgets = vec![limits(field, 2)];
        let violation = found(adjust, |trial| trial.judge.budgets = vec![limits(field, 1)], Trial::mend);
        assert!(violation.invariant == Invariant::SharedBudget && violation.detail.contains(field), "{violation}");
    }
}

#[test]
fn a_wait_that_nothing_will_end_is_found() {
    let plant = |trial: &mut Trial| {
        let without_apps = json!({"sourceRef": {"name": "none"}, "stages": [{"name": "all"}]});
        trial.world.add_rollout("ghost", from_value(without_apps).unwrap());
        respec(trial, 1, "dependsOn", json!([{"rollout": "ghost"}]));
    };
    let violation = found(a_pair, plant, Trial::mend);
    assert_eq!(violation.invariant, Invariant::Deadlock, "{violation}");
}

/// Under `Restart`, a busy dependency never gets past its first bake.
#[test]
fn a_rollout_that_a_busy_one_starves_is_found() {
    let adjust = |setting: &mut Setting| {
        a_pair(setting);
        setting.add_ons[0].spec["onNewRelease"] = json!("Finish");
        setting.add_ons[0].spec["stages"] =
            json!([{"name": "first", "maxClusters": 1, "bake": "2m"}, {"name": "rest"}]);
    };
    let violation = found(adjust, |trial| respec(trial, 0, "onNewRelease", json!("Restart")), Trial::crowd);
    assert_eq!(violation.invariant, Invariant::Starvation, "{violation}");
}

/// The usual seeds' trials of this kind run with the others. This runs only these, for `ECHELON_SEED=0..50000`.
#[test]
#[ignore = "a soak"]
fn every_invariant_holds_among_several_rollouts() {
    crate::sim::trial::tests::soak(is_drawn_for, run);
}

/// In this seed a new run overtakes a joiner, which still reads Missing when its sync ends.
#[test]
fn an_overtaken_joiner_keeps_its_turn_until_its_pods_are_ready() {
    let mut trial = Trial::draw(120, |_| {});
    trial.install();
    trial.wait(TimeDelta::minutes(1)).and_then(|()| trial.storm()).unwrap();
}
