//! `status`, `history` and `wait`, through one incident.

use testbed::NAMESPACE;
use testbed::json_api::{APPLICATION_SET, items, text};
use testbed::manifests::config_map;

use super::{assert_ends, cli, json_of};
use crate::prelude::*;

#[test]
fn the_commands_say_what_runs_where_what_changed_and_what_failed() {
    shared(async |test| {
        let settings =
            json!({"sync": {"retry": {"limit": 0}}, "expedite": {"firstStage": "prod", "anyRevision": true}});
        let fleet =
            test.fleet(FleetSpec::default().clusters(&["canary", "prod-1", "prod-2"]).rollout(settings)).await?;
        let run = async |line: &str| cli(test, &fleet, line).await;
        let [canary, prod, skipped] = ["canary", "prod-1", "prod-2"].map(|cluster| fleet.full_name(cluster));
        let v1 = fleet.git.head().await?;

        // Run 2 gives way to run 3, which goes round a skipped cluster.
        fleet.set_fate("prod-1", "v2", Fate::Hangs).await?;
        let v2 = fleet.release("v2").await?;
        fleet.until_given("prod-1", "v2").await?;
        let skip = json!({
            "echelon.dev/skip": format!("2/{skipped}"), "echelon.dev/skip-by": "admin",
            "echelon.dev/skip-reason": "its disks are full\u{1b}[2J",
        });
        fleet.annotate_rollout(skip).await?;
        fleet.until_concern("Skipped", "prod-2").await?;
        let overtake = async {
            let v3 = fleet.release("v3").await?;
            assert_ends(&run(&format!("wait --revision {v2}")).await?, 4, &["Superseded"]);
            fleet.set_fate("prod-1", "v2", Fate::Works).await?;
            anyhow::Ok(v3)
        };
        let or_later = format!("wait --revision {v2} --or-later");
        let (followed, v3) = tokio::try_join!(run(&or_later), overtake)?;
        assert_ends(&followed, 0, &[&format!("Done: run 3 ({}) succeeded", &v3[..7])]);
        assert!(fleet.record().await?.runs("prod-1", "v3"));

        let status = json_of(test, &fleet, "status -o wide-json").await?;
        let (pin, skip) = (&status["run"]["pins"][0], &status["skips"][0]);
        assert_eq!((text(&status, "/run/trigger"), text(pin, "/from"), text(pin, "/revision")), ("Commit", &*v1, &*v3));
        assert_eq!(status["releases"], json!([{"revisions": [v3], "clusters": 2}, {"revisions": [v1], "clusters": 1}]));
        assert_eq!((text(skip, "/cluster"), text(skip, "/by")), (&*skipped, "admin"));
        let clusters = items(&status, "/clusters");
        let rows = Vec::from_iter(clusters.iter().map(|it| (text(it, "/state"), text(it, "/apps/0/revisions/0"))));
        assert_eq!(rows, [("Done", &*v3), ("Done", &*v3), ("Skipped", &*v1)]);
        assert!(text(&clusters[2], "/apps/0/since") < text(&clusters[1], "/apps/0/since"));
        let wide = run("status -o wide").await?;
        let (old, new) = (&v1[..7], &v3[..7]);
        let phrases = [
            format!("{old} → {new}"),
            format!("Running {new} on 2 clusters; {old} on 1 cluster"),
            format!("{skipped} {skipped}-web {old}"),
            "by admin: \"its disks are full\"".to_owned(),
        ];
        assert_ends(&wide, 0, &phrases.each_ref().map(String::as_str));
        assert!(!wide.stdout.contains('\u{1b}'));

        // The API server refuses this name, so run 4 fails in its first sync.
        fleet.git.write("web/settings.json", config_map("Not_A_Name", "1"))?;
        let v4 = fleet.release("v4").await?;
        let resource = format!("ConfigMap {canary}/Not_A_Name");
        assert_ends(&run(&format!("wait --revision {v4}")).await?, 3, &[&resource]);
        let status = json_of(test, &fleet, "status -o json").await?;
        let suggested = ["rollback", "retry"].map(|verb| format!("echelon {verb} {} --run 4", fleet.name));
        assert_eq!(status["commands"], json!(suggested));
        assert_ends(&run("status").await?, 0, &[&resource, "Cause a commit"]);

        // Run 5 takes a fix that is cut from v3 to production alone.
        fleet.git.git(&["checkout", "-b", "fix", &v3]).await?;
        let fix = fleet.commit_version("fix").await?;
        fleet.git.git(&["checkout", "main"]).await?;
        let expedite = json!({
            "echelon.dev/expedite": format!("4/from/prod/revision/{fix}"), "echelon.dev/expedite-by": "admin",
            "echelon.dev/expedite-reason": "checkout is down",
        });
        fleet.annotate_rollout(expedite).await?;
        assert_ends(&run(&format!("wait --revision {fix}")).await?, 0, &["without the stages before prod"]);
        assert!(fleet.record().await?.runs("prod-1", "fix"));
        let (of_stage, of_head) = (format!("wait --revision {fix} --stage canary"), format!("wait --revision {v4}"));
        let (of_stage, of_head, of_newest) = tokio::try_join!(run(&of_stage), run(&of_head), run("wait"))?;
        assert_ends(&of_stage, 3, &["left stage canary out"]);
        assert_ends(&of_head, 3, &["starts no run"]);
        assert_ends(&of_newest, 3, &["was a hotfix"]);
        assert_ends(&run("status").await?, 0, &["run 5, hotfix, from stage prod", "Skipped", "a request: expedite"]);

        let kinds = async |number: u32| {
            let history = json_of(test, &fleet, &format!("history --run {number} -o json")).await?;
            anyhow::Ok(Vec::from_iter(items(&history, "/timeline").iter().map(|it| text(it, "/kind"))).join(" "))
        };
        assert_eq!(kinds(2).await?, "RunStarted StagePassed RequestAccepted RunSuperseded");
        assert_eq!(kinds(4).await?, "RunStarted ClusterFailed RunFailed RequestAccepted");
        assert_eq!(kinds(5).await?, "RunStarted StageSkipped StagePassed RunSucceeded");
        assert_ends(&run("history --run 2").await?, 0, &[&format!("skip {skipped}, by admin")]);
        assert_ends(&run("history").await?, 0, &["Started by a commit", "by admin: \"checkout is down\""]);
        assert_ends(&run("history --run 9").await?, 1, &["the nearest are: 5, 4, 3"]);

        // No stage holds a removal back, so the status must at least tell of it.
        let mut generators =
            fleet.hub().get(APPLICATION_SET, NAMESPACE, &fleet.name).await?["spec"]["generators"].take();
        generators[0]["matrix"]["generators"][0]["clusters"]["selector"]["matchLabels"]["env"] = "canary".into();
        let narrowed = json!({"spec": {"generators": generators}});
        fleet.hub().patch(APPLICATION_SET, NAMESPACE, &fleet.name, &narrowed).await?;
        fleet.until("both are listed", |seen| seen.rollout()["status"]["attentionTotals"]["Removed"] == 2).await?;
        let removal = format!("app {prod}-web on cluster {prod} was deleted");
        assert_ends(&run("status").await?, 0, &["Removed", &removal]);
        assert_ends(&run("history --run 5").await?, 0, &[&removal]);
        Ok(())
    });
}
