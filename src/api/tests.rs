use chrono::{NaiveDateTime, TimeDelta};
use serde_json::{Value, json};

use super::schedule::Schedule;
use super::selector::{Labels, Selector};
use super::strategy::Strategy;
use super::template::Template;
use super::validate::{FieldError, Policies, claim, resolve};
use super::value::{Budget, duration, span};
use super::window::Moment;
use super::{OnFailure, decode};

/// A spec that uses every field.
const FULL: &str = r#"
sourceRef: {apiGroup: argoproj.io, kind: ApplicationSet, name: web}
applicationSelector: {matchLabels: {team: web}}
after: {rollout: staging}
paused: false
sync: {prune: true, retry: {limit: 1, backoff: {duration: 90 sec, factor: 2, maxDuration: 1d}}}
onNewRelease: Finish
onFailure: RollbackAll
afterRollback: Continue
drift: Repair
historyLimit: 5
minHealthy: 1s
maxDegraded: 1m
progressDeadline: 1h
requeue: {selector: {matchLabels: {drained: "true"}}, interval: 1m, attempts: 2, onExhausted: Skip}
windows:
  - {kind: Allow, schedule: "0 9 * * MON-THU", duration: 7h, timeZone: Europe/London}
  - {kind: Deny, from: "2027-11-25T00:00:00", until: "2027-11-30T00:00:00", timeZoneFrom: zone, reason: sale}
stages:
  - name: canary
    maxClusters: "3"
    maxUnavailable: 50%
    maxFailures: 1
    approval: Manual
    clusters:
      selector: {matchExpressions: [{key: env, operator: In, values: [prod]}]}
      topologyKey: region
      maxClustersPerDomain: 1
      maxUnavailablePerDomain: 1
      splitBy: {key: region, order: [eu]}
    applications: {selector: {}, maxParallel: 1}
    workloads: {resume: Manual, stepHold: 1m, lockstep: true, cloneSetBatches: [1, 100%]}
    bake: 30m
    checks:
      - {name: a, prometheus: {url: "http://p", query: 'up{c="${cluster}"}', min: 0, max: 1}, interval: 1s, failureLimit: 1}
      - {name: b, webhook: {url: "https://w/${app}", secretRef: {name: token}}}
"#;

fn full() -> Value {
    serde_saphyr::from_str(FULL).unwrap()
}

fn strategy(spec: &Value) -> Result<Strategy, Vec<FieldError>> {
    resolve(&decode::rollout(spec)?, None)
}

fn under_policy(own: Value, of_run: &Value, current: &Value) -> Result<Strategy, Vec<FieldError>> {
    let mut spec = own;
    spec["applicationSelector"] = json!({});
    spec["policyRef"] = json!({"name": "standard"});
    let (of_run, current) = (&decode::policy(of_run)?, &decode::policy(current)?);
    resolve(&decode::rollout(&spec)?, Some(Policies { of_run, current }))
}

fn deny(reason: &str) -> Value {
    json!({"kind": "Deny", "from": "2027-01-01T00:00:00Z", "reason": reason})
}

fn window_labels(strategy: &Strategy) -> Vec<Vec<&str>> {
    let stages = strategy.stages.iter();
    stages.map(|stage| stage.windows.iter().map(|it| it.label.as_str()).collect()).collect()
}

#[test]
fn a_percentage_rounds_down_but_not_to_nothing() {
    let of = |text: &str, total| text.parse::<Budget>().map(|it| (it.of(total), it.of_or_zero(total))).ok();
    assert_eq!(of("25%", 11), Some((2, 2)));
    assert_eq!(of("25%", 3), Some((1, 0)));
    assert_eq!(of("7", 3), Some((7, 7)));
    for bad in ["101%", "2.5%", "-1", "+1", "010", "1 ", "%", "", "9999999999"] {
        assert_eq!(of(bad, 10), None, "{bad:?}");
    }
}

#[test]
fn durations_take_both_spellings() {
    let cases = [
        ("0", "0s"),
        ("1h30m", "1h30m"),
        ("1.5h", "1h30m"),
        ("90 min", "1h30m"),
        ("1h 30m", "1h30m"),
        ("2d", "2d"),
        ("1w", "7d"),
        ("250ms", "250ms"),
        ("366d", "366d"),
    ];
    for (text, want) in cases {
        assert_eq!(duration(text).map(span).as_deref(), Ok(want), "{text}");
    }
    for bad in ["5M", "1H", "1y", "30", "1 30m", "-1s", "367d", "", "s", "99999999999999999999h"] {
        assert!(duration(bad).is_err(), "{bad:?}");
    }
    let overflowing = "18446744073709551615s1000ms";
    assert!(duration(overflowing).is_err() && super::value::go_duration(overflowing).is_none());
}

#[test]
fn schedules_fire_as_argo_cds_do() {
    // From a Friday.
    let start: NaiveDateTime = "2027-01-01T10:00:00".parse().unwrap();
    let cases = [
        ("0 10 * * *", "01-02 10:00"),
        ("5/20 * * * *", "01-01 10:05"),
        ("0 9 * * mon-THU", "01-04 09:00"),
        ("0 0 ? feb,dec *", "02-01 00:00"),
        ("0 0 15 * MON", "01-04 00:00"),
        ("0 0 */10 * WED", "01-06 00:00"),
        ("0 0 */1 * WED", "01-06 00:00"),
    ];
    for (text, want) in cases {
        let schedule: Schedule = text.parse().unwrap();
        let next = schedule.next(start).unwrap();
        assert_eq!(next.format("%m-%d %H:%M").to_string(), want, "{text}");
        assert_eq!(schedule.last(next + TimeDelta::seconds(59), start), Some(next), "{text}");
    }
    for bad in ["@daily", "0 0 0 * * *", "60 * * * *", "* * * * 7", "* * * * FRI-MON", "*/0 * * * *", "0 0 L * *"] {
        assert!(bad.parse::<Schedule>().is_err(), "{bad}");
    }
}

#[test]
fn selectors_match_as_in_kubernetes() {
    let labels = Labels::from([("env".to_owned(), "prod".to_owned())]);
    let cases = [
        (json!({"key": "env", "operator": "In", "values": ["qa", "prod"]}), "env in (qa,prod)", true),
        (json!({"key": "ring", "operator": "In", "values": [""]}), "ring=", false),
        (json!({"key": "env", "operator": "NotIn", "values": ["prod"]}), "env!=prod", false),
        (json!({"key": "ring", "operator": "NotIn", "values": ["1"]}), "ring!=1", true),
        (json!({"key": "ring", "operator": "Exists"}), "ring", false),
        (json!({"key": "ring", "operator": "DoesNotExist"}), "!ring", true),
    ];
    for (term, shown, matches) in cases {
        let selector = Selector::from(&serde_json::from_value(json!({"matchExpressions": [term]})).unwrap());
        assert_eq!((selector.to_string().as_str(), selector.matches(&labels)), (shown, matches));
    }
}

#[test]
fn a_placeholder_stays_text_wherever_it_stands() {
    let query = |text, value| Template::promql(text)?.expand(|_| Some(value));
    assert_eq!(query(r#"up{c="${cluster}"}"#, r#"a"} or x{y="\"#).unwrap(), r#"up{c="a\"} or x{y=\"\\"}"#);
    assert_eq!(query("up{c='${app}'}", "a'\"\n").unwrap(), r#"up{c='a\'"\u000a'}"#);
    assert_eq!(query(r#"up{a="\"", c =~ "${app}-.*"}"#, "a.b|c").unwrap(), r#"up{a="\"", c =~ "a\\.b\\|c-.*"}"#);
    assert_eq!(
        query(r#"label_replace(up, "a", "${1}", "b", "(.*)")"#, "").unwrap(),
        r#"label_replace(up, "a", "${1}", "b", "(.*)")"#
    );
    for bad in [
        "up > ${labels.limit}",
        "up{c=`${app}`}",
        "up # \"\n${app}",
        r#"up{c="\${app}"}"#,
        r#"up{c="${clustr}"}"#,
        r#"up{c="${app"#,
    ] {
        assert!(query(bad, "x").is_err(), "{bad}");
    }

    let url = |text, value| Template::url(text)?.expand(|_| Some(value));
    assert_eq!(url("http://h/${app}?c=${app}", "a/b?&#").unwrap(), "http://h/a%2Fb%3F%26%23?c=a%2Fb%3F%26%23");
    assert_eq!(url("http://${cluster}.h/", "eu-1").unwrap(), "http://eu-1.h/");
    for (text, value) in [
        ("http://${cluster}.h/", "other/"),
        ("http://h/a/${app}", ".."),
        ("${labels.url}", "x"),
        ("http://h:${app}", "1"),
        ("http://u:p@h", ""),
        ("ftp://h", ""),
    ] {
        assert!(url(text, value).is_err(), "{text} with {value}");
    }
}

#[test]
fn defaults_are_filled_in_and_a_stage_replaces_them_whole() {
    let requeue = |interval: Option<&str>| json!({"selector": {"matchLabels": {"a": "b"}}, "interval": interval});
    let strategy = strategy(&json!({
        "sourceRef": {"name": "web"}, "maxDegraded": "1m", "requeue": requeue(Some("1s")), "windows": [deny("all")],
        "stages": [{"name": "a"}, {"name": "b", "maxDegraded": "3m", "requeue": requeue(None), "windows": []}],
    }))
    .unwrap();
    let times = strategy.stages.iter().map(|it| {
        [it.min_healthy, it.max_degraded, it.progress_deadline, it.requeue.as_ref().unwrap().interval].map(span)
    });
    assert_eq!(times.collect::<Vec<_>>(), [["5s", "1m", "10m", "1s"], ["5s", "3m", "10m", "5m"]]);
    assert_eq!(window_labels(&strategy), [vec!["all"], vec![]]);
    let first = &strategy.stages[0];
    let budgets = [first.max_clusters, first.max_unavailable, first.max_failures, first.max_parallel];
    assert_eq!(budgets.map(|it| it.to_string()), ["100%", "1", "0", "100%"]);
}

#[test]
fn a_retry_is_respelt_for_argo_cd() {
    let want = json!({"limit": 1, "backoff": {"duration": "1m30s", "factor": 2, "maxDuration": "86400000ms"}});
    assert_eq!(json!(strategy(&full()).unwrap().retry), want);
}

#[test]
fn a_freeze_applies_at_once_and_other_edits_from_the_next_run() {
    let before =
        json!({"onFailure": "RollbackAll", "windows": [deny("lifted")], "stages": [{"name": "a"}, {"name": "b"}]});
    let now =
        json!({"windows": [deny("freeze")], "stages": [{"name": "b", "bake": "1h", "windows": [deny("only b")]}]});
    let (old, new) =
        (under_policy(json!({}), &before, &before).unwrap(), under_policy(json!({}), &before, &now).unwrap());
    assert_eq!(window_labels(&new), [vec!["freeze"], vec!["only b", "freeze"]]);
    assert_eq!((new.on_failure, new.stages[1].bake), (OnFailure::RollbackAll, TimeDelta::zero()));
    assert_eq!(old.hash, new.hash, "a freeze must not cost a stage its approval");

    let own = json!({"onFailure": "Halt", "stages": [{"name": "c", "windows": [deny("own")]}]});
    let own = under_policy(own, &before, &now).unwrap();
    assert_eq!((own.on_failure, window_labels(&own)), (OnFailure::Halt, vec![vec!["own", "freeze"]]));
}

#[test]
fn a_bad_or_missing_policy_is_named() {
    let broken = json!({"stages": [{"name": "a", "bake": "soon"}]});
    let errors = under_policy(json!({}), &broken, &broken).unwrap_err();
    assert_eq!(errors[0].path, "RolloutPolicy standard: spec.stages[0].bake");
    let errors = strategy(&json!({"applicationSelector": {}, "policyRef": {"name": "standard"}})).unwrap_err();
    assert_eq!(errors[0].path, "spec.policyRef.name");
}

/// Stored hashes are compared with new ones: if these change, an upgrade voids every approval.
#[test]
fn hashes_are_the_same_in_every_version() {
    let strategy = strategy(&full()).unwrap();
    assert_eq!([&strategy.hash, &strategy.stages[0].hash], ["6f3541b89e16", "53b7d194df77"]);
}

#[test]
fn an_edit_changes_the_hashes_of_what_it_touches() {
    let hashes = |edit: fn(&mut Value)| {
        let mut spec = json!({"applicationSelector": {}, "stages": [{"name": "a"}, {"name": "b", "minHealthy": "1s"}]});
        edit(&mut spec);
        let Strategy { hash, stages, .. } = strategy(&spec).unwrap();
        [hash, stages[0].hash.clone(), stages[1].hash.clone()]
    };
    let changed = |edit| [0, 1, 2].map(|index| hashes(edit)[index] != hashes(|_| ())[index]);
    assert_eq!(changed(|spec| spec["paused"] = json!(true)), [false, false, false]);
    assert_eq!(changed(|spec| spec["drift"] = json!("Repair")), [true, false, false]);
    assert_eq!(changed(|spec| spec["minHealthy"] = json!("9s")), [true, true, false]);
    assert_eq!(changed(|spec| spec["stages"][1]["bake"] = json!("1h")), [true, false, true]);
}

#[test]
fn a_claim_outlives_bad_stages_but_not_a_bad_selector() {
    let claims = |spec: Value| claim(&decode::claim_only(&spec)).is_some();
    assert!(claims(json!({"sourceRef": {"name": "web"}, "stages": 7})));
    assert!(!claims(json!({"sourceRef": {"name": "web"}, "applicationSelector": {"matchLabel": {}}})));
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, it)| pointers(it, format!("{at}/{key}"), all)),
        Value::Array(items) => items.iter().enumerate().for_each(|(n, it)| pointers(it, format!("{at}/{n}"), all)),
        _ => {}
    }
    all.push(at);
}

#[test]
fn any_value_in_any_field_is_accepted_or_named() {
    let odd =
        json!([null, true, -1, 0, 1e300, 4_294_967_296_u64, "", "é\u{1b}${", "x".repeat(5000), [null], {"k": null}]);
    let (spec, mut all) = (full(), Vec::new());
    pointers(&spec, String::new(), &mut all);
    for pointer in &all {
        for value in odd.as_array().unwrap() {
            let mut spec = spec.clone();
            *spec.pointer_mut(pointer).unwrap() = value.clone();
            let errors = decode::all_rollout_errors(&spec);
            assert_eq!(errors.is_empty(), strategy(&spec).is_ok(), "{pointer} = {value}");
            for FieldError { path, message } in errors {
                assert!(message.len() < 500 && !message.contains(char::is_control), "{pointer}: {message}");
                assert!(path != "spec" || pointer.is_empty(), "{pointer} = {value} has no path: {message}");
            }
        }
    }
}

#[test]
fn no_text_makes_a_parser_panic() {
    let pieces = [
        "0",
        "1",
        "59",
        "99999999999",
        ".",
        " ",
        "*",
        "/",
        "-",
        ",",
        "%",
        "h",
        "µs",
        "é",
        "T",
        "Z",
        ":",
        "${",
        "}",
        "app",
        "\"",
        "\\",
        "http://",
        "2027-01-01",
        "* * * * ",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    let mut accepted = [0; 5];
    for _ in 0..30_000 {
        let text: String = (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let _ = text.parse::<Moment>();
        let round_trips =
            |length: TimeDelta| duration(&span(length)).is_ok_and(|it| it.num_seconds() == length.num_seconds());
        let outcomes = [
            text.parse::<Budget>().is_ok_and(|it| {
                assert_eq!(it.to_string(), text);
                true
            }),
            duration(&text).is_ok_and(|it| {
                assert!(round_trips(it), "{text}");
                true
            }),
            text.parse::<Schedule>().is_ok_and(|it| it.ever_fires()),
            Template::url(&text).is_ok(),
            Template::promql(&text).is_ok_and(|it| it.expand(|_| Some("\"")).is_ok()),
        ];
        accepted.iter_mut().zip(outcomes).for_each(|(count, ok)| *count += usize::from(ok));
    }
    assert!(accepted.iter().all(|count| *count > 5), "the inputs reach too little: {accepted:?}");
}
