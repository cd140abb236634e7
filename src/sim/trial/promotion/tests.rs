//! Promotion fails if the rollouts are given something other than what the judge was told.

use serde_json::{Value, json};

use super::*;
use crate::sim::judge::Invariant;

fn is_found(plant: impl Fn(&mut Value)) -> bool {
    let adjust = |setting: &mut Setting| setting.rollouts.iter_mut().for_each(|(_, spec)| plant(spec));
    (0..10).filter_map(|seed| Trial::draw(seed, adjust).play().err()).any(|it| it.invariant == Invariant::Promotion)
}

#[test]
fn a_rollout_that_follows_no_other_is_found() {
    assert!(is_found(|spec| spec["after"] = Value::Null));
}

#[test]
fn hydrated_branches_in_the_wrong_order_are_found() {
    assert!(is_found(|spec| spec["stages"].as_array_mut().unwrap().reverse()));
}

#[test]
fn a_bake_that_is_left_out_is_found() {
    assert!(is_found(|spec| spec["stages"][0]["bake"] = json!("0s")));
}

/// The usual seeds' trials of this kind run with the others. This runs only these, for `ECHELON_SEED=0..50000`.
#[test]
#[ignore = "a soak"]
fn every_invariant_holds_from_one_environment_to_the_next() {
    crate::sim::trial::tests::soak(is_drawn_for, run);
}
