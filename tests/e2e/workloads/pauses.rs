//! Timed pauses and analysis: they use up no deadline, and keep every gate that was asked for.

use std::time::Instant;

use super::prelude::*;

/// Long enough for echelon to hold it on a busy machine.
const PAUSE: u64 = 6;

/// An Argo and a Kruise Rollout whose only pause ends by itself.
fn timed(seconds: u64) -> [(&'static str, App); 2] {
    let pause = json!({"duration": seconds});
    [
        ("prod-argo", Runs::Argo.app().with_steps(json!([{"setWeight": 25}, {"pause": pause}]))),
        ("prod-kruise", Runs::Kruise.app().with_steps(json!([{"replicas": 1, "pause": pause}]))),
    ]
}

/// Releases `v2`, and sees these clusters stay at their pause for longer than it lasts.
async fn outlast_the_pause(fleet: &Mixed, clusters: &[&str]) -> Result<()> {
    fleet.release("v2").await?;
    for cluster in clusters {
        fleet.until_pauses(cluster, fleet.runs(cluster).first_stop().0).await?;
    }
    fleet.holds_first_steps(PAUSE + 3, "v2").await
}

#[test]
fn a_timed_pause_waits_for_a_person() {
    shared(async |test| {
        let fleet = Mixed::start(test, &timed(PAUSE), manual()).await?;
        outlast_the_pause(&fleet, &["prod-argo", "prod-kruise"]).await?;
        fleet.until_first_steps("v2").await?;
        fleet.command("approve", &[]).await?.success()?;
        fleet.until_all("v2", "Healthy").await?;
        fleet.until_unmarked().await
    });
}

#[test]
fn a_timed_pause_waits_for_the_wave() {
    shared(async |test| {
        let [(_, argo), _] = timed(PAUSE);
        let clusters = [("prod-1", argo.clone()), ("prod-2", argo)];
        let fleet = Mixed::start(test, &clusters, all_at_once(json!({"lockstep": true}))).await?;
        fleet.set_fate("prod-2", "v2", Fate::Hangs).await?;
        outlast_the_pause(&fleet, &["prod-1"]).await?;
        fleet.set_fate("prod-2", "v2", Fate::Works).await?;
        fleet.until_all("v2", "Healthy").await.map(drop)
    });
}

#[test]
fn a_timed_pause_waits_for_the_checks() {
    shared(async |test| {
        let fleet = Mixed::start_apart(test, &timed(PAUSE), automatic()).await?;
        let mut rollout = automatic();
        rollout["stages"][0]["checks"] =
            json!([{"name": "smoke", "interval": "2s", "failureLimit": 100, "webhook": {"url": fleet.verdicts.url}}]);
        fleet.edit_rollout(rollout).await?;
        fleet.verdicts.answer("Fail");
        outlast_the_pause(&fleet, &["prod-argo", "prod-kruise"]).await?;
        fleet.verdicts.answer("Pass");
        fleet.until_all("v2", "Healthy").await.map(drop)
    });
}

#[test]
fn the_deadline_stands_still_in_a_timed_pause_and_in_an_analysis() {
    shared(async |test| {
        let [paused, _] = timed(3600);
        let analysed = ("prod-analysis", Runs::Argo.app().with_steps(json!([{"setWeight": 25}, analysis("endless")])));
        let fleet = Mixed::start(test, &[paused, analysed], automatic()).await?;
        let released = Instant::now();
        fleet.release("v2").await?;
        fleet.until_pauses("prod-argo", 2).await?;
        testbed::wait::until("the analysis runs", || fleet.verdicts.calls().len() > 1).await?;

        // It covers the way to the pause, however slow that was, and little more.
        let deadline = released.elapsed().as_secs() + 4;
        fleet.edit_rollout(json!({"progressDeadline": format!("{deadline}s")})).await?;
        let admitted = fleet.record().await?.syncs().last().map_or(released, |sync| sync.requested_at);
        let goes_on = |seen: &Record| {
            ensure!(seen.phase() != "Failed", "{}", seen.message());
            Ok(())
        };
        fleet.throughout((deadline + 3).saturating_sub(admitted.elapsed().as_secs()), goes_on).await?;

        let seen = fleet.record().await?;
        assert!(fleet.listed(&seen, "prod-argo")[0]["pauseEnds"].is_string());
        assert!(!fleet.listed(&seen, "prod-analysis")[0]["analysis"].is_null());
        Ok(())
    });
}

#[test]
fn promote_and_expedite_end_holds_and_timed_pauses() {
    shared(async |test| {
        let [argo, kruise] = timed(3600);
        let clusters = [argo, kruise, ("prod-set", Runs::CloneSet.app())];
        let fleet = Mixed::start(test, &clusters, all_at_once(json!({"stepHold": "1h"}))).await?;
        fleet.release_to_first_steps("v2").await?;
        fleet.command("promote", &["--stage", "prod"]).await?.success()?;
        fleet.until_all("v2", "Healthy").await?;

        fleet.release_to_first_steps("v3").await?;
        fleet.command("expedite", &["--reason", "a fix"]).await?.success()?;
        fleet.until_all("v3", "Healthy").await.map(drop)
    });
}

#[test]
fn only_a_full_promotion_passes_a_person_and_an_analysis() {
    shared(async |test| {
        let steps = json!([{"setWeight": 25}, {"pause": {"duration": "1h"}}, analysis("endless"), {"pause": {}}]);
        let clusters = [
            ("prod-argo", Runs::Argo.app().with_steps(steps)),
            ("prod-kruise", Runs::Kruise.app()),
            ("prod-set", Runs::CloneSet.app()),
        ];
        let fleet = at_first_steps(test, &clusters).await?;
        fleet.command("promote", &["--stage", "prod"]).await?.success()?;
        fleet.holds_first_steps(2, "v2").await?;
        fleet.command("expedite", &["--reason", "a fix"]).await?.success()?;
        fleet.until_first_steps("v2").await?;
        fleet.holds_first_steps(2, "v2").await?;
        assert_eq!(fleet.approvals("prod-argo"), [""; 0]);

        fleet.command("promote", &["--stage", "prod", "--full"]).await?.success()?;
        fleet.until_all("v2", "Healthy").await?;
        fleet.until_unmarked().await
    });
}
