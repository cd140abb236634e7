use super::*;
use crate::model::CheckCall;

const CHECK: &str = "{name: errors, interval: 1m, webhook: {url: 'http://gate/${cluster}'}}";

impl Scenario {
    fn calls(&self) -> Vec<(Time, &CheckCall)> {
        let calls = self.world.timeline.iter().filter_map(|(at, fact)| match fact {
            Fact::Checked { call, .. } => Some((*at, &**call)),
            _ => None,
        });
        calls.collect()
    }

    /// The seconds from each call to the next.
    fn pauses(&self) -> Vec<i64> {
        self.calls().windows(2).map(|pair| ((pair[1].0 - pair[0].0).num_milliseconds() + 500) / 1000).collect()
    }
}

#[test]
fn a_check_is_called_at_its_interval_and_once_more_when_the_bake_ends() {
    let mut s = Scenario::new(Fleet::of("a"), &format!("stages: [{{name: s, bake: 150s, checks: [{CHECK}]}}]"));
    s.release("v2").until_waiting(WaitReason::Bake).run("10s").refresh("a").settle();
    assert_eq!(s.pauses(), [60, 60, 30]);
}

#[test]
fn a_silent_check_is_repeated_sooner_and_says_until_when() {
    let mut s = Scenario::new(Fleet::of("a"), &format!("stages: [{{name: s, checks: [{CHECK}]}}]"));
    s.act(Action::ChecksAnswer(false)).release("v2").until_waiting(WaitReason::Check).run("55s");
    assert!(s.pauses().len() >= 3 && s.pauses().iter().all(|pause| *pause == 10), "{:?}", s.pauses());
    s.assert_says(Phase::Waiting, "on cluster a; its last answer: ");
    s.assert_waits_for_about("9m");
}

#[test]
fn only_clusters_that_have_the_release_are_checked() {
    let whole = CHECK.replace("errors", "whole").replace("${cluster}", "all");
    let spec = format!("stages: [{{name: s, maxClusters: 2, checks: [{CHECK}, {whole}]}}]");
    let mut s = Scenario::new(Fleet::of("a b c"), &spec);
    s.release("v2").settle();
    let covered: Vec<_> = s.calls().iter().map(|(_, call)| call.context.clusters.join("+")).collect();
    assert_eq!(covered, ["a", "b", "a+b"]);
}

#[test]
fn a_check_on_one_cluster_fails_that_cluster_alone_and_its_verdict_stays() {
    let check = "{name: errors, prometheus: {url: 'http://prometheus', query: 'e{c=\"${cluster}\"}', max: 1}}";
    let spec = format!("stages: [{{name: s, maxFailures: 1, bake: 5m, checks: [{check}]}}]");
    let mut s = Scenario::new(Fleet::of("a b"), &spec);
    s.commit(Change::flawed("v2", Flaw::BadMetric).only_in("b")).settle();
    assert_eq!((s.status().phase, s.listed(Concern::Failed)), (Phase::Healthy, vec!["b"]));
    let check = &s.status().stages[0].checks[0];
    assert_eq!((check.verdict, check.cluster.as_deref()), (crate::api::status::Verdict::Fail, Some("b")));
    assert!(check.threshold.is_some());
}

#[test]
fn clusters_at_one_step_share_a_call_to_a_check_on_the_whole_stage() {
    let whole = CHECK.replace("${cluster}", "all");
    let spec = format!("stages: [{{name: s, maxUnavailable: 2, workloads: {{}}, checks: [{whole}]}}]");
    let mut s = Scenario::new(Fleet::of("a b").with_workload(Shape::ArgoCanary), &spec);
    s.release("v2").settle();
    assert!(s.calls().len() >= 3 && s.calls().windows(2).all(|pair| pair[0].0 != pair[1].0));
}
