//! While several runs are under way, each command finds the one that it is for.

use super::*;

#[test]
fn each_command_reaches_its_own_run_and_only_spares_the_older() {
    shared(async |test| {
        let mut spec = stages(json!({"bake": "1h"}), json!({"approval": "Manual", "bake": "1h"}));
        spec["onNewRelease"] = "Pipeline".into();
        let fleet = test.fleet(FleetSpec::small().rollout(spec)).await?;
        let cli = async |line: &str| on(test, &fleet, line).await;
        let until = async |pointer: &str, value: Value| {
            let holds = |seen: &Record| seen.rollout()["status"].pointer(pointer) == Some(&value);
            fleet.until(&format!("{pointer} is {value}"), holds).await
        };
        let v2 = fleet.release("v2").await?;
        until_run_waits(&fleet, 2, "Bake").await?;
        cli("promote --stage canary").await?.success()?;
        until_run_waits(&fleet, 2, "Approval").await?;
        let v3 = fleet.release("v3").await?;
        until("/run/number", json!(3)).await?;
        until("/stages/0/state", json!("Baking")).await?;

        let status = cli("status -o wide").await?;
        for words in ["done in run 3", "pending in run 2", "--run 2 --only", "--stage prod --run 2"] {
            assert_ends(&status, 0, words);
        }
        assert_ends(&cli("history").await?, 0, "in stage prod");
        assert_ends(&cli(&format!("wait --revision {v2} --stage canary")).await?, 0, "has passed stage canary");
        assert_refused_at_once(test, &fleet, "abort --run 1", "under way: 2, 3").await?;
        assert_ends(&cli("abort --only").await?, 2, "--run");

        assert_ends(&cli("pause --run 3 --only").await?, 0, "This pauses run 3");
        assert_refused_at_once(test, &fleet, "pause --run 2 --only", "only one run can be paused").await?;
        assert_ends(&cli("approve").await?, 0, "This lets run 2");
        until("/earlierRuns/0/stages/1/state", json!("Baking")).await?;
        assert_ends(&cli("pause").await?, 0, "with runs 2");
        cli("resume").await?.success()?;

        let rollback = cli("rollback --run 3 --only").await?;
        assert_ends(&rollback, 0, "1 of 1 app returned");
        assert_ends(&rollback, 0, &format!("Run 2 ({}) goes on", &v2[..7]));
        assert_all_run(&fleet, &fleet.record().await?, "v2");
        assert_ends(&cli(&format!("wait --revision {v3}")).await?, 3, "run 3");
        assert_ends(&cli("promote --stage prod").await?, 0, "for run 2");
        assert_ends(&cli(&format!("wait --revision {v2}")).await?, 0, "succeeded");
        Ok(())
    });
}
