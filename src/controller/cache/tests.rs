use serde_json::{Value, json};

use super::*;
use crate::api::status::{RolloutStatus, Run};

/// A cache, and the resourceVersion of its last object.
#[derive(Default)]
struct Fixture(Cache, u64);

impl Fixture {
    fn put(&mut self, kind: Kind, name: &str, mut object: Value) -> String {
        self.1 += 1;
        let metadata = &mut object["metadata"];
        for (key, value) in
            [("namespace", "ns"), ("name", name), ("uid", name), ("resourceVersion", &self.1.to_string())]
        {
            metadata[key] = value.into();
        }
        let json = object.to_string();
        self.0.put(kind, &Identity::of(&json), &json, false);
        json
    }

    fn rollout(&mut self, name: &str, spec: Value) -> String {
        self.put(Kind::ROLLOUT, name, json!({"metadata": {"generation": self.1}, "spec": spec}))
    }

    fn app(&mut self, name: &str, set: &str, health: &str) -> String {
        let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": set});
        let app = json!({
            "metadata": {"ownerReferences": [owner], "labels": {"set": set}},
            "status": {"health": {"status": health}, "reconciledAt": self.1.to_string()},
        });
        self.put(Kind::APPLICATION, name, app)
    }

    /// The rollouts that were touched since the last call.
    fn touched(&self) -> Vec<String> {
        let rollouts = self.0.rollouts(&Shard::default()).into_iter();
        let mut names: Vec<_> = rollouts.filter_map(|(id, touch)| touch.take().map(|_| id.name)).collect();
        names.sort();
        names
    }

    fn view(&self, name: &str) -> Option<View> {
        self.0.view(&RolloutId { namespace: "ns".into(), name: name.into(), uid: name.into() })
    }

    fn apps_of(&self, rollout: &str) -> Vec<String> {
        self.view(rollout).unwrap().apps.iter().map(|app| app.name.clone()).collect()
    }
}

fn of_set(set: &str) -> Value {
    json!({"sourceRef": {"name": set}})
}

fn following(rollout: &str) -> Value {
    json!({"sourceRef": {"name": "other"}, "after": {"rollout": rollout}})
}

fn feed(kind: Kind, namespace: &str) -> FeedId {
    FeedId { kind, namespace: namespace.into() }
}

#[test]
fn a_change_touches_only_the_rollouts_that_read_it() {
    let mut cache = Fixture::default();
    cache.rollout("web", of_set("web"));
    cache.rollout("api", json!({"sourceRef": {"name": "api"}, "policyRef": {"name": "standard"}}));
    cache.rollout("by-label", json!({"applicationSelector": {"matchLabels": {"set": "api"}}}));
    cache.rollout("follower", following("web"));
    cache.touched();

    cache.app("a", "web", "Healthy");
    assert_eq!(cache.touched(), ["follower", "web"]);
    cache.app("a", "web", "Healthy");
    assert_eq!(cache.touched(), [""; 0], "Argo CD only stamped it");
    cache.app("a", "api", "Healthy");
    assert_eq!(cache.touched(), ["api", "by-label", "follower", "web"]);
    assert_eq!((cache.apps_of("web").len(), cache.apps_of("api").len()), (0, 1));
    cache.put(Kind::POLICY, "standard", json!({"spec": {}}));
    assert_eq!(cache.touched(), ["api"]);

    let secret =
        |token: &str| json!({"stringData": {"server": "s", "config": json!({"bearerToken": token}).to_string()}});
    cache.put(Kind::CLUSTER_SECRET, "east", secret("old"));
    assert_eq!(cache.touched().len(), 4);
    cache.put(Kind::CLUSTER_SECRET, "east", secret("new"));
    assert_eq!(cache.touched(), [""; 0], "only its credentials changed");
}

#[test]
fn a_selector_sees_its_own_apps_and_the_older_rollouts_that_claim_them() {
    let mut cache = Fixture::default();
    let by_label = |set: &str| json!({"applicationSelector": {"matchLabels": {"set": set}}});
    cache.app("a", "web", "Healthy");
    for (name, spec) in [("1", by_label("api")), ("2", of_set("web")), ("3", by_label("web"))] {
        cache.rollout(name, spec);
    }
    cache.app("b", "api", "Healthy");
    let older = |cache: &Fixture| Vec::from_iter(cache.view("3").unwrap().older_rollouts.into_iter().map(|it| it.name));
    assert_eq!(
        (cache.apps_of("1"), cache.apps_of("3"), older(&cache)),
        (vec!["b".into()], vec!["a".into()], vec!["2".to_owned()])
    );

    // An app that is labelled out stays in view for as long as a roster has it.
    let record = crate::model::Record {
        app: "a".into(),
        uid: 0,
        cluster: String::new(),
        region: String::new(),
        sources: cache.view("3").unwrap().apps[0].sources.clone(),
        deployed: None,
        sync_mark: 0,
        operation_mark: None,
        good: None,
        proved: false,
        missed: 0,
        placements: None,
        joined: None,
        failed_in: None,
        never_synced: false,
    };
    cache.touched();
    cache.app("a", "api", "Healthy");
    assert_eq!((cache.touched().len(), cache.apps_of("3").len()), (3, 0));
    let id = RolloutId { namespace: "ns".into(), name: "3".into(), uid: "3".into() };
    assert!(cache.0.note_rosters(&id, vec![Arc::new(Roster { records: vec![record.into()], ..Roster::default() })]));
    assert_eq!((cache.apps_of("3"), older(&cache)), (vec!["a".to_owned()], vec!["1".to_owned()]));
    assert!(!cache.0.note_rosters(&id, Vec::new()) && cache.apps_of("3").is_empty());
    cache.0.remove(Kind::APPLICATION, "ns", "a");
    assert_eq!(cache.apps_of("1"), ["b"]);
}

#[test]
fn a_label_of_a_cluster_wakes_those_that_have_an_app_there_and_may_read_it() {
    let mut cache = Fixture::default();
    let stages = json!([{"name": "s", "clusters": {"topologyKey": "region"}}]);
    for (name, phase, server) in [("idle", "Healthy", "s"), ("busy", "Progressing", "s"), ("far", "Progressing", "t")] {
        let spec = json!({"applicationSelector": {"matchLabels": {"of": name}}, "stages": stages});
        cache.put(Kind::ROLLOUT, name, json!({"spec": spec, "status": {"phase": phase}}));
        let app = json!({"metadata": {"labels": {"of": name}}, "spec": {"destination": {"server": server}}});
        cache.put(Kind::APPLICATION, name, app);
    }
    let mut labels = json!({});
    for (key, want) in
        [("first", "busy far idle"), ("cost", "busy"), ("region", "busy idle"), ("echelon.dev/skip", "busy idle")]
    {
        labels[key] = "true".into();
        cache.put(Kind::CLUSTER_SECRET, "east", json!({"metadata": {"labels": labels}, "stringData": {"server": "s"}}));
        assert_eq!(cache.touched().join(" "), want, "{key}");
    }
}

#[test]
fn a_dependent_is_woken_by_its_dependencys_apps_and_status_and_by_a_budget_that_comes_or_goes() {
    let mut cache = Fixture::default();
    cache.rollout("web", json!({"sourceRef": {"name": "web"}, "dependsOn": [{"rollout": "certs"}]}));
    cache.rollout("certs", of_set("certs"));
    cache.rollout("other", of_set("other"));
    cache.touched();
    cache.app("a", "certs", "Healthy");
    assert_eq!(cache.touched(), ["certs", "web"]);
    assert_eq!(cache.view("web").unwrap().peers.dependencies[0].apps.len(), 1);
    assert_eq!(["certs", "web"].map(|name| cache.view(name).unwrap().peers.has_dependents), [true, false]);

    // A selector that cannot be read frees nobody.
    cache.put(Kind::BUDGET, "b", json!({"spec": {"rollouts": {"selector": {"matchLabels": {"a": "b"}, "typo": 1}}}}));
    let (_, status) = cache.0.budgets(&Shard::default()).remove(0);
    assert!(status.message.starts_with("spec.rollouts.selector.typo: is not a known key"), "{}", status.message);
    assert!(cache.touched().len() == 3 && cache.view("other").unwrap().peers.share.unwrap().fault.is_some());
    cache.0.remove(Kind::BUDGET, "ns", "b");
    assert!(cache.0.budgets(&Shard::default()).is_empty() && cache.touched().len() == 3);
    assert_eq!(cache.view("other").unwrap().peers.share, None);
}

#[test]
fn only_news_that_frees_no_slot_and_stops_no_write_is_chatter() {
    let own = json!({"initiatedBy": {"username": "echelon"}, "info": [
        {"name": "echelon.dev/rollout", "value": "web"},
        {"name": "echelon.dev/run", "value": "2"},
        {"name": "echelon.dev/attempt", "value": "1"},
    ]});
    let synced = |phase: &str, health: &str| json!({"status": {"health": {"status": health}, "operationState": {"phase": phase, "operation": own}}});
    let mut running = synced("Running", "Healthy");
    running["operation"] = own.clone();
    let cases = [
        ("a comparison", json!({"status": {"sync": {"status": "Unknown"}}}), Urgency::Chatter),
        ("its own sync runs", running, Urgency::Chatter),
        ("the pods are on their way", synced("Succeeded", "Progressing"), Urgency::Chatter),
        ("the pods are there", synced("Succeeded", "Healthy"), Urgency::Progress),
        ("its own sync fails", synced("Failed", "Progressing"), Urgency::Progress),
        ("someone else's sync", json!({"operation": {"sync": {}}}), Urgency::Routine),
        ("a skip", json!({"metadata": {"labels": {"echelon.dev/skip": "true"}}}), Urgency::Routine),
    ];
    for (case, app, want) in cases {
        let mut cache = Fixture::default();
        let status = RolloutStatus { run: Some(Run { number: 2, ..Run::default() }), ..RolloutStatus::default() };
        let selector = json!({"matchExpressions": [{"key": "other", "operator": "DoesNotExist"}]});
        cache.put(Kind::ROLLOUT, "web", json!({"spec": {"applicationSelector": selector}, "status": status}));
        cache.put(Kind::APPLICATION, "a", json!({}));
        cache.touched();
        cache.put(Kind::APPLICATION, "a", app);
        let touch = cache.0.rollouts(&Shard::default()).into_values().next().unwrap();
        assert_eq!(touch.urgency(), Some(want), "{case}");
    }
}

#[test]
fn neither_an_old_version_nor_a_late_answer_undoes_a_newer_change() {
    let mut cache = Fixture::default();
    cache.rollout("web", of_set("web"));
    let old = cache.app("a", "web", "Healthy");
    let answer = cache.app("a", "web", "Degraded");
    let app = cache.view("web").unwrap().apps[0].clone();
    cache.0.put(Kind::APPLICATION, &Identity::of(&old), &old, true);
    cache.0.fold_app("ns", &app, &old, false);
    assert_eq!(cache.view("web").unwrap().apps[0], app);

    cache.0.remove(Kind::APPLICATION, "ns", "a");
    cache.0.fold_app("ns", &app, &answer, false);
    assert_eq!(cache.apps_of("web"), [""; 0]);
}

#[test]
fn a_relist_removes_what_vanished_and_keeps_the_rest_as_it_is() {
    let mut cache = Fixture::default();
    cache.rollout("web", of_set("web"));
    let kept = cache.app("a", "web", "Healthy");
    cache.app("b", "web", "Healthy");
    let before = cache.view("web").unwrap().apps;
    cache.0.retain(&feed(Kind::APPLICATION, "elsewhere"), &Listed::default());
    assert_eq!(cache.apps_of("web"), ["a", "b"]);

    cache.0.put(Kind::APPLICATION, &Identity::of(&kept), &kept, true);
    let mut listed = Listed::default();
    listed.insert("ns", "a");
    cache.0.retain(&feed(Kind::APPLICATION, "*"), &listed);
    assert_eq!(cache.apps_of("web"), ["a"]);
    assert!(Arc::ptr_eq(&cache.view("web").unwrap().apps[0], &before[0]));
}

#[test]
fn nothing_is_planned_on_a_feed_that_is_down() {
    let mut cache = Fixture::default();
    cache.rollout("web", of_set("web"));
    for (down, stops) in [
        (feed(Kind::APPLICATION, "ns"), true),
        (feed(Kind::CLUSTER_SECRET, "argocd"), true),
        (feed(Kind::APPLICATION, "elsewhere"), false),
    ] {
        cache.0.set_live(&down, false);
        assert_eq!(cache.view("web").is_none(), stops, "{down}");
        cache.touched();
        cache.0.set_live(&down, true);
        assert_eq!(cache.touched().len(), usize::from(stops), "{down}");
    }
}

#[test]
fn elders_go_by_age_then_name_and_a_broken_one_keeps_its_claim() {
    let mut cache = Fixture::default();
    let broken = json!({"sourceRef": {"name": "web"}, "stages": 7});
    for (name, day, spec) in
        [("z", 1, broken), ("a", 2, of_set("web")), ("b", 2, of_set("web")), ("api", 1, of_set("api"))]
    {
        let metadata = json!({"creationTimestamp": format!("2027-01-0{day}T00:00:00Z")});
        cache.put(Kind::ROLLOUT, name, json!({"metadata": metadata, "spec": spec}));
    }
    let older_rollouts =
        |name| cache.view(name).unwrap().older_rollouts.into_iter().map(|older| older.name).collect::<Vec<_>>();
    assert_eq!([older_rollouts("z"), older_rollouts("a"), older_rollouts("b")], [vec![], vec!["z"], vec!["z", "a"]]);
    cache.touched();
    cache.0.remove(Kind::ROLLOUT, "ns", "z");
    assert_eq!(cache.touched(), ["a", "b"]);
}

#[test]
fn a_chain_that_leads_into_a_cycle_ends_and_all_of_it_hears_when_that_is_broken() {
    let mut cache = Fixture::default();
    for (name, after) in [("tail", "a"), ("a", "b"), ("b", "a")] {
        cache.rollout(name, following(after));
    }
    let chain = |cache: &Fixture| {
        let upstreams = cache.view("tail").unwrap().peers.upstreams;
        Vec::from_iter(upstreams.iter().map(|it| format!("{} {}", it.name, it.follows_another)))
    };
    assert_eq!(chain(&cache), ["a true", "b true"]);
    cache.touched();
    cache.rollout("b", of_set("web"));
    assert_eq!(cache.touched(), ["a", "b", "tail"]);
    assert_eq!(chain(&cache), ["a true", "b false"]);
}

#[test]
fn a_change_touches_the_whole_chain_that_follows_its_rollout_even_in_a_cycle() {
    let mut cache = Fixture::default();
    cache.rollout("web", json!({"sourceRef": {"name": "web"}, "after": {"rollout": "third"}}));
    cache.rollout("second", following("web"));
    cache.rollout("third", following("second"));
    cache.touched();
    cache.app("a", "web", "Healthy");
    assert_eq!(cache.touched(), ["second", "third", "web"]);
}

#[test]
fn a_rollouts_own_write_wakes_its_followers_and_not_itself() {
    let mut cache = Fixture::default();
    cache.rollout("follower", following("web"));
    let written = cache.rollout("web", of_set("web")).replace(r#""resourceVersion":"2""#, r#""resourceVersion":"3""#);
    cache.touched();
    cache.0.fold_rollout(Arc::new(Rollout::decode(&written)));
    cache.0.put(Kind::ROLLOUT, &Identity::of(&written), &written, false);
    assert_eq!(cache.touched(), ["follower"]);
}
