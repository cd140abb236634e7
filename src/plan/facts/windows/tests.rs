use chrono::TimeDelta;
use serde_json::{Value, json};

use super::*;
use crate::api::validate::resolve;
use crate::model::Destination;

/// A time in 2027, such as "03-28 01:00". London's clocks change on 28 March and 31 October.
fn utc(text: &str) -> Time {
    format!("2027-{}:00Z", text.replace(' ', "T")).parse().unwrap()
}

fn show(closed: Option<Closed>) -> String {
    match closed {
        None => "open".into(),
        Some(Closed { until: None, .. }) => "never".into(),
        Some(Closed { until: Some(time), .. }) => time.format("%m-%d %H:%M").to_string(),
    }
}

fn windows(list: &Value) -> Vec<Window> {
    let spec = json!({"applicationSelector": {}, "windows": list, "stages": [{"name": "all"}]});
    let mut strategy = resolve(&serde_json::from_value(spec).unwrap(), None).unwrap();
    strategy.stages.remove(0).windows
}

fn london(kind: &str, schedule: &str, duration: &str) -> Value {
    json!({"kind": kind, "schedule": schedule, "duration": duration, "timeZone": "Europe/London"})
}

fn cluster_in(zone: &str) -> Cluster {
    let annotations = [("zone".to_owned(), zone.to_owned())].into();
    Cluster { name: "c".into(), annotations, ..Cluster::default() }
}

#[test]
fn a_closed_stage_says_when_it_opens() {
    let office = london("Allow", "0 9 * * MON-THU", "7h");
    let night = london("Deny", "0 22 * * *", "8h");
    let small_hours = london("Allow", "30 1 * * *", "1h");
    let short = london("Allow", "15 1 * * *", "30m");
    let freeze = json!({"kind": "Deny", "from": "2027-11-25T00:00:00Z", "until": "2027-11-30T00:00:00Z"});
    let cases = [
        ("opens on the dot", json!([office]), "01-04 09:00", "open"),
        ("not a minute before", json!([office]), "01-04 08:59", "01-04 09:00"),
        ("closes on the dot", json!([office]), "01-04 16:00", "01-05 09:00"),
        ("waits out a weekend", json!([office]), "01-07 16:00", "01-11 09:00"),
        ("across the spring change", json!([office]), "03-26 12:00", "03-29 08:00"),
        ("across the autumn change", json!([office]), "10-29 12:00", "11-01 09:00"),
        ("before midnight", json!([night]), "01-04 23:59", "01-05 06:00"),
        ("after midnight", json!([night]), "01-05 00:00", "01-05 06:00"),
        ("the short night ends at six", json!([night]), "03-27 23:00", "03-28 05:00"),
        ("the long night ends at six", json!([night]), "10-30 22:00", "10-31 06:00"),
        ("a skipped start opens at the change", json!([small_hours]), "03-28 00:00", "03-28 01:00"),
        ("a skipped window never opens", json!([short]), "03-28 00:00", "03-29 00:15"),
        ("a repeated window opens once", json!([short]), "10-30 23:30", "10-31 00:15"),
        ("and then again", json!([short]), "10-31 00:50", "10-31 01:15"),
        ("deny beats allow", json!([office, freeze]), "11-25 10:00", "11-30 09:00"),
        ("a freeze ahead moves the opening", json!([office, freeze]), "11-24 17:00", "11-30 09:00"),
        ("denials chain", json!([night, london("Deny", "0 5 * * *", "3h")]), "01-04 23:00", "01-05 08:00"),
        ("a window overlaps itself", json!([london("Deny", "0 1-3 * * *", "90m")]), "01-04 01:10", "01-04 04:30"),
        ("any allow will do", json!([office, small_hours]), "01-04 17:00", "01-05 01:30"),
        ("a freeze that is over", json!([freeze]), "12-01 00:00", "open"),
        ("a freeze with no end", json!([{"kind": "Deny", "from": "2027-01-01T00:00:00Z"}]), "02-01 00:00", "never"),
        ("an allow that is over", json!([{"kind": "Allow", "until": "2027-01-01T00:00:00Z"}]), "02-01 00:00", "never"),
        ("every minute", json!([london("Deny", "* * * * *", "1m")]), "02-01 00:00", "never"),
        ("every minute for weeks", json!([london("Deny", "* * 1-20 * *", "1m")]), "02-01 00:00", "02-21 00:00"),
        ("an allow inside a deny", json!([night, small_hours]), "02-01 12:00", "never"),
        ("the next leap day", json!([london("Allow", "0 0 29 2 *", "1h")]), "01-01 00:00", "02-29 00:00"),
    ];
    for (rule, list, now, want) in cases {
        let closed = Calendar::new(utc(now)).stage_closed(&windows(&list), &Cluster::default());
        assert_eq!(show(closed), want, "{rule}");
    }
}

#[test]
fn each_cluster_keeps_its_own_time() {
    let office =
        windows(&json!([{"kind": "Allow", "schedule": "0 9 * * *", "duration": "8h", "timeZoneFrom": "zone"}]));
    let holiday = windows(&json!([{"kind": "Deny", "until": "2027-01-05T00:00:00", "timeZoneFrom": "zone"}]));
    let mut calendar = Calendar::new(utc("01-04 10:00"));
    let mut ask = |windows, zone| show(calendar.stage_closed(windows, &cluster_in(zone)));
    assert_eq!(ask(&office, "Europe/Paris"), "open");
    assert_eq!(ask(&office, "America/New_York"), "01-04 14:00");
    assert_eq!(ask(&office, "Asia/Tokyo"), "01-05 00:00");
    assert_eq!(ask(&holiday, "Asia/Tokyo"), "01-04 15:00");

    for (cluster, want) in [(cluster_in("Mars"), "\"Mars\" must be"), (Cluster::default(), "annotate")] {
        let Closed { until, why } = calendar.stage_closed(&office, &cluster).unwrap();
        assert!(until.is_none() && why.contains(want), "{why}");
    }
}

#[test]
fn the_opening_is_the_first_open_minute() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..150 {
        let list = (0..random.usize(1..4)).map(|_| {
            let schedule = format!("{} {}/{} * * *", random.u8(0..4) * 15, random.u8(0..4), random.u8(1..24));
            london(["Allow", "Deny"][random.usize(0..2)], &schedule, &format!("{}m", random.u32(1..20) * 15))
        });
        let list: Value = list.collect();
        let windows = windows(&list);
        let now = utc(["03-27 22:00", "10-30 22:00"][random.usize(0..2)]) + TimeDelta::minutes(random.i64(0..20) * 15);
        // The definition, with no search: a window is on if it began less than its duration ago.
        let is_open = |time: &Time| {
            let clock = time.with_timezone(&Tz::Europe__London).naive_local();
            let on = |window: &&Window| {
                let When::Recurring { schedule, duration } = window.when else { unreachable!() };
                schedule.next(clock - duration).is_some_and(|start| start <= clock)
            };
            let of = |kind| windows.iter().filter(move |window| window.kind == kind);
            of(WindowKind::Deny).find(on).is_none()
                && (of(WindowKind::Allow).count() == 0 || of(WindowKind::Allow).find(on).is_some())
        };
        let want = (0..300).map(|step| now + TimeDelta::minutes(15 * step)).find(is_open);
        if want.is_some() {
            let closed = Calendar::new(now).stage_closed(&windows, &Cluster::default());
            assert_eq!(closed.map_or(Some(now), |closed| closed.until), want, "{list} at {now}");
        }
    }
}

#[test]
fn a_project_is_read_as_argo_cd_reads_it() {
    let window = |kind: &str, hour: u8, extra: Value| {
        let mut window =
            json!({"kind": kind, "schedule": format!("0 {hour} * * *"), "duration": "2h", "applications": ["*"]});
        window.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        window
    };
    let deny = |extra| window("deny", 9, extra);
    let later = |extra| window("allow", 15, extra);
    let (plain, manual) = (|| json!({}), || json!({"manualSync": true}));
    let cases = [
        ("an active deny", vec![deny(plain())], "01-04 11:00"),
        ("an inactive allow", vec![later(plain())], "01-04 15:00"),
        ("manual syncs pass a deny", vec![deny(manual())], "open"),
        ("and an allow", vec![later(manual())], "open"),
        ("but only if every deny lets them", vec![deny(manual()), deny(plain())], "01-04 11:00"),
        ("or every allow", vec![later(manual()), window("allow", 18, plain())], "01-04 15:00"),
        ("a manual deny hides the allows", vec![deny(manual()), later(plain())], "open"),
        ("another app's", vec![deny(json!({"applications": ["api-*"]}))], "open"),
        ("nobody's", vec![deny(json!({"applications": []}))], "open"),
        ("any list is enough", vec![deny(json!({"applications": ["x"], "namespaces": ["shop"]}))], "01-04 11:00"),
        ("unless all must match", vec![deny(json!({"namespaces": ["x"], "andOperator": true}))], "open"),
        ("by cluster name", vec![deny(json!({"applications": [], "clusters": ["prod-?"]}))], "01-04 11:00"),
        ("by server", vec![deny(json!({"applications": [], "clusters": ["https://*"]}))], "01-04 11:00"),
        ("in its time zone", vec![later(json!({"timeZone": "Asia/Dubai"}))], "01-04 11:00"),
        ("or its schedule's", vec![later(json!({"schedule": "CRON_TZ=Asia/Dubai 0 15 * * *"}))], "01-04 11:00"),
        ("an unknown zone is UTC", vec![later(json!({"timeZone": "Mars"}))], "01-04 15:00"),
        ("an unknown kind is ignored", vec![window("Deny", 9, plain())], "open"),
        ("a bad schedule closes", vec![later(json!({"schedule": "@daily", "manualSync": true}))], "never"),
        ("so does a duration in days", vec![deny(json!({"duration": "1d"}))], "never"),
        ("what never fires is always on", vec![deny(json!({"schedule": "0 0 30 2 *"}))], "never"),
    ];
    let to = Destination { name: "prod-1".into(), namespace: "shop".into(), ..Destination::default() };
    let cluster = Cluster { server: "https://prod-1".into(), ..Cluster::default() };
    for (rule, list, want) in cases {
        let project = Project { name: "p".into(), windows: serde_json::from_value(list.into()).unwrap() };
        let matching = project::matching(&project, "web-1", &to, &cluster);
        assert_eq!(show(project::closed(&project, &matching, true, utc("01-04 10:00"))), want, "{rule}");
    }
}

#[test]
fn patterns_match_whole_names() {
    let many_stars = "*a".repeat(40) + "b";
    let cases = [
        ("web", "web-1", false),
        ("web-*", "web-1", true),
        ("*-prod-*", "web-prod-1", true),
        ("*.com", "https://a/b.com", true),
        ("web-?", "web-12", false),
        ("web-[1-3]", "web-2", true),
        ("web-[!12]", "web-2", false),
        ("{api,w{e,a}b}-*", "web-1", true),
        ("{api,db}-*", "web-1", false),
        ("{web", "web", false),
        (r"a\*", "a*", true),
        (r"a\*", "ab", false),
        (&many_stars, &"a".repeat(200), false),
    ];
    for (pattern, text, want) in cases {
        assert_eq!(crate::model::glob::matches(pattern, text), want, "{pattern} on {text}");
    }
}
