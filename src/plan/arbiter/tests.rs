use super::*;

/// Each budget is the letters of its rollouts, and its limits. The clusters are x, y and z.
fn arbiter(budgets: &[(&str, &str)]) -> Arbiter {
    let budget = |&(rollouts, limits): &(&str, &str)| {
        let names = Vec::from_iter(rollouts.chars().map(String::from)).join(",");
        let selector = format!("{{matchExpressions: [{{key: name, operator: In, values: [{names}]}}]}}");
        let spec = serde_saphyr::from_str(&format!("{{rollouts: {{selector: {selector}}}, {limits}}}")).unwrap();
        Arc::new(SharedBudget::new(rollouts, &spec))
    };
    let cluster = |name: &str| Arc::new(Cluster { name: name.into(), server: name.into(), ..Cluster::default() });
    let labels = ["a", "b", "c"].map(|name| (name, Labels::from([("name".to_owned(), name.to_owned())])));
    let members = labels.iter().map(|(name, labels)| Member { name, uid: name, shard: "", labels });
    let mut arbiter = Arbiter::default();
    let budgets = Vec::from_iter(budgets.iter().map(budget));
    arbiter.configure(&budgets, members, &Clusters::new(["x", "y", "z"].map(cluster)));
    arbiter
}

fn demand(changing: &str, wished: &str) -> Demand {
    let wish = Wish { clusters: wished.chars().map(String::from).collect(), count: 1, ..Wish::default() };
    Demand { changing: changing.chars().map(String::from).collect(), found: None, wish }
}

fn second(count: u64) -> Time {
    Time::UNIX_EPOCH + TimeDelta::seconds(count as i64)
}

impl Arbiter {
    /// Stores a plan at this second, which is also its version.
    fn store(&mut self, at: u64, rollout: &str, changing: &str, wished: &str) {
        let (seen, demand) = (self.share(rollout).unwrap(), demand(changing, wished));
        self.reserve(rollout, &demand, at - 1, second(at));
        self.settle(rollout, &seen, &demand, at, second(at));
    }

    fn grants(&self) -> String {
        let grants =
            self.accounts.iter().flat_map(|it| it.granted.iter().map(|cluster| format!("{}{cluster}", it.name)));
        Vec::from_iter(grants).join(" ")
    }
}

#[test]
fn nothing_is_granted_until_every_rollout_has_been_counted() {
    let mut arbiter = arbiter(&[("ab", "maxRolloutsPerCluster: 1")]);
    arbiter.store(1, "a", "", "xy");
    assert_eq!((arbiter.grants().as_str(), arbiter.share("a").unwrap().hold_up.unwrap().limit), ("", None));
    arbiter.store(2, "b", "x", "");
    assert_eq!(arbiter.grants(), "ay");
}

#[test]
fn a_slot_stays_reserved_while_a_write_may_yet_land() {
    for (version, at, want) in [(1, 20, ""), (2, 20, "bx"), (1, 40, "bx")] {
        let mut arbiter = arbiter(&[("ab", "maxRolloutsPerCluster: 1")]);
        arbiter.store(1, "a", "", "x");
        arbiter.store(2, "b", "", "x");
        // The write gets no answer, and the next plan no longer wants the cluster.
        let seen = arbiter.share("a").unwrap();
        arbiter.reserve("a", &demand("x", ""), 1, second(3));
        arbiter.reserve("a", &demand("", ""), version, second(at));
        let again = arbiter.settle("a", &seen, &demand("", ""), version, second(at));
        assert_eq!((arbiter.grants().as_str(), again), (want, want.is_empty().then(|| second(33))));
    }
}

#[test]
fn nobody_joins_a_changing_cluster_while_another_waits_for_it_to_end() {
    let mut arbiter = arbiter(&[("abc", "maxUnavailable: 1")]);
    arbiter.store(1, "a", "x", "");
    arbiter.store(2, "b", "", "y");
    arbiter.store(3, "c", "", "x");
    assert_eq!(arbiter.grants(), "");
    arbiter.store(4, "a", "", "");
    assert_eq!(arbiter.grants(), "by");
}

#[test]
fn a_release_does_not_follow_a_rollback_past_a_limit() {
    for limit in ["maxUnavailable: 1", "maxUnavailablePerDomain: 1, clusters: {topologyKey: region}"] {
        let mut arbiter = arbiter(&[("ab", limit)]);
        arbiter.store(1, "a", "xy", "");
        arbiter.store(2, "b", "", "xy");
        assert_eq!(arbiter.grants(), "", "{limit}");
        arbiter.store(3, "a", "y", "");
        assert_eq!(arbiter.grants(), "by", "{limit}");
    }
}

#[test]
fn a_rollout_under_two_budgets_is_not_overtaken_in_one_while_it_waits_for_the_other() {
    let mut arbiter = arbiter(&[("ab", "maxUnavailable: 1"), ("bc", "maxUnavailable: 1")]);
    arbiter.store(1, "a", "x", "");
    arbiter.store(2, "b", "", "y");
    arbiter.store(3, "c", "", "z");
    assert_eq!(arbiter.grants(), "");
    arbiter.store(4, "a", "", "x");
    assert_eq!(arbiter.grants(), "by");
}

#[test]
fn a_turn_wakes_only_the_head_of_the_queue() {
    let mut arbiter = arbiter(&[("abc", "maxRolloutsPerCluster: 1")]);
    arbiter.store(1, "a", "x", "");
    arbiter.store(2, "b", "", "x");
    arbiter.store(3, "c", "", "x");
    arbiter.take_woken();
    arbiter.store(4, "a", "", "");
    assert_eq!(Vec::from_iter(arbiter.take_woken()), ["b"]);
}

#[test]
fn a_busy_queue_costs_one_plan_a_turn_and_its_waiters_are_told_later() {
    let mut arbiter = arbiter(&[("abc", "maxRolloutsPerCluster: 1")]);
    arbiter.store(1, "a", "x", "");
    arbiter.store(2, "b", "", "x");
    arbiter.store(3, "c", "", "x");
    arbiter.take_woken();
    let mut plans = 0;
    for (turn, (holder, next)) in (2..32).zip([("a", "b"), ("b", "c"), ("c", "a")].into_iter().cycle()) {
        arbiter.store(2 * turn, holder, "", "x");
        plans += arbiter.take_woken().len();
        assert_eq!(arbiter.grants(), format!("{next}x"));
        arbiter.store(2 * turn + 1, next, "x", "");
        plans += arbiter.take_woken().len();
    }
    assert_eq!(plans, 30);
    for (is_put_off, want) in [(true, &[][..]), (false, &["b", "c"]), (false, &[])] {
        assert_eq!(arbiter.wake_the_misinformed(), is_put_off);
        assert_eq!(Vec::from_iter(arbiter.take_woken()), want);
    }
    assert_eq!(["b", "c"].map(|it| arbiter.share(it).unwrap().hold_up.unwrap().behind), ["a", "b"]);
}

#[test]
fn turns_elsewhere_leave_a_waiter_misinformed_only_for_a_while() {
    let mut arbiter = arbiter(&[("abc", "maxRolloutsPerCluster: 1")]);
    arbiter.store(1, "a", "x", "");
    arbiter.store(2, "b", "", "x");
    arbiter.take_woken();
    let looks = (1..100).find(|look| {
        arbiter.store(2 * look + 1, "c", "", "y");
        arbiter.store(2 * look + 2, "c", "y", "");
        arbiter.wake_the_misinformed();
        arbiter.take_woken().contains("b")
    });
    assert_eq!(looks, Some(31));
}

#[test]
fn a_rollout_that_cannot_write_after_a_restart_holds_only_what_it_has_stored_or_may_have() {
    let mut arbiter = arbiter(&[("ab", "maxRolloutsPerCluster: 1")]);
    arbiter.store(1, "b", "", "xyz");
    // Its plan ends the flight on x and begins a rollback on y, and the write fails.
    arbiter.reserve("a", &Demand { found: Some(["x".to_owned()].into()), ..demand("y", "") }, 1, second(2));
    assert_eq!(arbiter.grants(), "");
    arbiter.withdraw("a");
    assert_eq!(arbiter.grants(), "bz");
}

#[test]
fn a_rollout_that_cannot_plan_gives_up_its_grant() {
    let mut arbiter = arbiter(&[("ab", "maxRolloutsPerCluster: 1")]);
    arbiter.store(1, "a", "", "x");
    arbiter.store(2, "b", "", "x");
    arbiter.withdraw("a");
    assert_eq!(arbiter.grants(), "bx");
}

#[test]
fn a_rollout_whose_every_write_fails_keeps_nobody_waiting_for_long() {
    let mut arbiter = arbiter(&[("ab", "maxRolloutsPerCluster: 1")]);
    arbiter.store(1, "a", "", "x");
    arbiter.store(2, "b", "", "x");
    for at in [3, 18, 33] {
        assert!(!arbiter.grants().contains('b'), "at {at}");
        arbiter.ask("a", &arbiter.share("a").unwrap(), &demand("", "x").wish, second(at));
        let changing = if arbiter.grants() == "ax" { "x" } else { "" };
        arbiter.reserve("a", &demand(changing, ""), 1, second(at));
        arbiter.withdraw("a");
    }
    assert_eq!(arbiter.grants(), "bx");
}
