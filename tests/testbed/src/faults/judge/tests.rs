use serde_json::json;

use super::*;
use crate::faults::team::{BAKE, Drain};
use crate::json_api::{APPLICATION, DEPLOYMENT, Seen};
use crate::manifests::{deployment, merged};

/// Each word is a cluster, and what happens to it:
///
/// - `=VERSION/RUN` is a sync that has ended, and `?VERSION/RUN` a dry run. `+VERSION/` is set by hand.
/// - `!` makes its pods ready, `*` crashes them, and `~` is Argo CD's news of that.
///
/// A bake's worth of time passes at the word `later`.
fn play(script: &str) -> Result<Ruling> {
    let mut story = Story { max_unavailable: 1, ..Story::default() };
    for version in ["v1", "v2", "v2-bad", "v3-fragile"] {
        story.commit(version.to_owned(), version.to_owned());
    }
    story.drains.push(Drain { cluster: "prod-9".to_owned(), after_versions: 1, ended: None });
    let (mut record, mut revision) = (Record::new("f"), 0);
    for word in script.split(' ') {
        if word == "later" {
            record.age(BAKE);
            continue;
        }
        let (cluster, rest) = word.split_at(word.find(['=', '?', '+', '!', '*', '~']).unwrap());
        let (sign, rest) = rest.split_at(1);
        let (version, run) = rest.split_once('/').unwrap_or((record.version(cluster), ""));
        let app = json!({"spec": {"destination": {"namespace": cluster}}});
        let info = ["uid", run, "1"].map(|value| json!({"value": value}));
        let sync = json!({"revision": version, "dryRun": sign == "?"});
        let asked = merged(app.clone(), &json!({"operation": {"info": info, "sync": sync}}));
        let ready = json!({"status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}});
        let changes = match sign {
            "=" => vec![(APPLICATION, asked), (DEPLOYMENT, deployment("web", version)), (APPLICATION, app)],
            "?" => vec![(APPLICATION, asked), (APPLICATION, app)],
            "+" | "*" => vec![(DEPLOYMENT, deployment("web", version))],
            "~" => vec![(APPLICATION, merged(app, &json!({"status": {"health": {"status": "Progressing"}}})))],
            _ => vec![(DEPLOYMENT, merged(deployment("web", version), &ready))],
        };
        for (kind, object) in changes {
            revision += 1;
            let metadata = json!({"name": cluster, "namespace": cluster, "resourceVersion": revision.to_string()});
            record.add(kind, Seen::Applied(merged(object, &json!({"metadata": metadata}))));
        }
    }
    judge(&record, &story)
}

#[test]
fn each_broken_promise_is_named() {
    let good = "canary=v2/2 canary! later prod-1=v2/2 prod-1! prod-2=v2/2";
    assert_eq!(play(good).unwrap(), Ruling { syncs: 3, excused: 0 });
    for (promise, script) in [
        ("Order", "canary=v2/2 prod-1=v2/2"),
        ("Budget", "canary=v2/2 canary! later prod-1=v2/2 prod-2=v2/2"),
        ("Drained", "canary=v2/2 canary! later prod-9=v2/2"),
        ("Once", "canary=v2/2 canary=v2/2"),
        ("Stops", "canary=v3-fragile/2 canary! later prod-1=v3-fragile/2 prod-2=v3-fragile/3"),
        ("Proof", "canary=v2/2 canary! prod-1=v2/2"),
        ("Proof", "canary=v2/2 later canary! prod-1=v2/2"),
        ("Proof", "canary=v2/2 canary! canary=v3-fragile/3 later prod-1=v2/2"),
        ("Proof", "canary=v2/2 canary! canary* canary~ later prod-1=v2/2"),
        ("Proof", "canary=v2/2 canary~ canary! canary* later prod-1=v2/2"),
        ("Proof", "canary=v2/2 canary! canary* later canary~ canary?v2/2 prod-1=v2/2"),
    ] {
        let ruling = play(script).unwrap_err().to_string();
        assert!(ruling.starts_with(promise), "{script}: {ruling}");
    }
}

#[test]
fn a_crash_that_argo_cd_reports_after_the_bake_is_excused_and_counted() {
    let ruling = play("canary=v2/2 canary! canary* later canary~ prod-1=v2/2");
    assert_eq!(ruling.unwrap(), Ruling { syncs: 2, excused: 1 });
}

#[test]
fn only_a_cluster_that_is_unwell_needs_no_slot() {
    let first = "canary=v2/2 canary! later prod-2=v2/2 prod-2! prod-3=v2/2 prod-3!";
    let second = "canary=v3-fragile/3 canary! later prod-2=v3-fragile/3 prod-3=v3-fragile/3";
    for mishap in ["prod-2*", "prod-3*", "prod-3+v2-bad/"] {
        assert_eq!(play(&format!("{first} {mishap} {second}")).unwrap().syncs, 6);
    }
    assert!(play(&format!("{first} {second}")).unwrap_err().to_string().starts_with("Budget"));
}

#[test]
fn a_dry_run_is_no_sync() {
    let ruling = play("canary=v2/2 canary! canary?v2/2 canary?v2/2 prod-1?v2/2");
    assert_eq!(ruling.unwrap(), Ruling { syncs: 1, excused: 0 });
}
