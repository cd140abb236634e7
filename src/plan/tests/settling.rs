//! A plan always comes to an end, and each round sees what the one before has done.

use super::*;

#[test]
fn many_clusters_that_catch_up_without_a_sync_all_get_through() {
    let names: Vec<_> = (0..40).map(|n| format!("c{n:02}")).collect();
    let mut s = Scenario::new(Fleet::of(&format!("a {}", names.join(" "))), "stages: [{name: all, maxUnavailable: 1}]");
    names.iter().for_each(|name| _ = s.label(name, "echelon.dev/skip=true"));
    s.release("v2").settle();
    names.iter().for_each(|name| _ = s.sync_by_hand(name));
    s.run("10m").act(Action::Crash(span("1s")));
    names.iter().for_each(|name| _ = s.label(name, "echelon.dev/skip-"));
    s.settle();
    assert_eq!((s.status().progress.as_deref(), s.status().phase), (Some("41/41"), Phase::Healthy));
}
