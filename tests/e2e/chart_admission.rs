//! The chart's roles for people, and the admission policy that says who approved.

use anyhow::ensure;
use serde_json::Value;
use testbed::chart::Release;
use testbed::json_api::ROLLOUT;
use testbed::manifests::{self, merged};
use testbed::wait::eventually;
use testbed::{Hub, Output};

use crate::chart::namespace;
use crate::prelude::*;

const ALLOWED: &str = "";
const NOT_YOURS: &str = "must be signed with your own name";
const ONLY_APPROVE: &str = "an approver may only approve, pause, resume";

/// A namespace with its own release, and a rollout that `oncall` has approved and paused.
async fn prepare(test: &Test, name: &str, policy: Value) -> Result<()> {
    test.echelon().await?;
    let hub = &test.bed.hub;
    hub.api.apply(&namespace(name)).await?;
    let spec = json!({"applicationSelector": {"matchLabels": {"team": "web"}}, "stages": [{"name": "prod", "approval": "Manual"}]});
    let rollout = merged(manifests::rollout("web", &spec), &json!({"metadata": {"namespace": name}}));
    let requests = notes(json!({"approve": "1/prod", "approve-by": "oncall", "pause": "1", "pause-by": "oncall"}));
    hub.api.create(&merged(rollout, &requests)).await?;
    let users = |names: &[&str]| names.iter().map(|name| json!({"kind": "User", "name": name})).collect::<Value>();
    let team = |name, rollout| json!({"name": name, "rollouts": [rollout], "approvers": users(&[name])});
    let teams = [team("owner", "web"), team("neighbour", "search")];
    let rbac = json!({"approvers": users(&["oncall", "deputy"]), "viewers": users(&["developer"]), "teams": teams});
    Release::install(hub, name, json!({"argocdNamespace": name, "rbac": rbac, "admissionPolicy": policy})).await?;
    eventually("the policy is in force", || async {
        let answer = patch(hub, name, "deputy", &json!({"spec": {"paused": true}})).await?;
        ensure!(answer.stderr.contains("an approver may only"), "{answer:?}");
        Ok(())
    })
    .await
}

fn notes(requests: Value) -> Value {
    let requests = requests.as_object().into_iter().flatten();
    let annotations: Value = requests.map(|(key, value)| (format!("echelon.dev/{key}"), value.clone())).collect();
    json!({"metadata": {"annotations": annotations}})
}

/// A dry run, so that each case meets the same rollout.
async fn patch(hub: &Hub, namespace: &str, user: &str, patch: &Value) -> Result<Output> {
    let patch = patch.to_string();
    let mut args = vec!["patch", "progressiverollouts.echelon.dev", "web", "--dry-run=server", "--type=merge"];
    args.extend(["--namespace", namespace, "--patch", &patch]);
    if user != "admin" {
        args.extend(["--as", user]);
    }
    hub.server.kubectl(&args, "").await
}

async fn assert_answers(test: &Test, namespace: &str, cases: &[(&str, Value, &str)]) -> Result<()> {
    for (user, change, refusal) in cases {
        let answer = patch(&test.bed.hub, namespace, user, change).await?;
        let as_expected = (answer.code == Some(0)) == (*refusal == ALLOWED) && answer.stderr.contains(refusal);
        assert!(as_expected, "{user} writes {change}, expecting {refusal:?}: {answer:?}");
    }
    Ok(())
}

#[test]
fn a_request_bears_its_authors_name_and_an_approver_can_change_nothing_else() {
    shared(async |test| {
        prepare(test, "signed", json!({})).await?;
        let approve = |by: Value| notes(json!({"approve": "2/prod", "approve-by": by}));
        let resume = |by| notes(json!({"pause": null, "pause-by": null, "resume-by": by, "resume-id": "1"}));
        let stages = json!({"spec": {"stages": [{"name": "prod"}]}});
        let cases = [
            ("deputy", approve("deputy".into()), ALLOWED),
            ("deputy", approve(Value::Null), ALLOWED),
            ("deputy", approve("admin".into()), "set the annotation echelon.dev/approve-by to deputy"),
            ("admin", notes(json!({"abort": "1", "abort-by": "oncall"})), NOT_YOURS),
            // The last approver's name must not come to stand beside another's request.
            ("deputy", notes(json!({"approve": "2/prod"})), NOT_YOURS),
            ("deputy", notes(json!({"approve-id": "again"})), NOT_YOURS),
            ("deputy", notes(json!({"approve-reason": "reworded"})), NOT_YOURS),
            ("oncall", notes(json!({"approve": "2/prod"})), ALLOWED),
            ("deputy", resume("deputy"), ALLOWED),
            ("deputy", resume("oncall"), NOT_YOURS),
            ("deputy", notes(json!({"pause": "1/only", "pause-by": "deputy"})), ALLOWED),
            ("admin", notes(json!({"pause": null})), ALLOWED),
            ("admin", stages.clone(), ALLOWED),
            ("deputy", merged(stages.clone(), &approve("deputy".into())), ONLY_APPROVE),
            ("owner", approve("owner".into()), ALLOWED),
            ("owner", stages, ONLY_APPROVE),
            ("neighbour", approve("neighbour".into()), "cannot patch"),
            ("admin", notes(json!({"skip": "1/eu-1", "skip-by": "oncall"})), NOT_YOURS),
            ("admin", notes(json!({"unskip": "1/eu-1", "unskip-by": "oncall"})), NOT_YOURS),
            ("admin", notes(json!({"promote": "1/prod", "promote-by": "oncall"})), NOT_YOURS),
            ("deputy", notes(json!({"promote": "1/prod", "promote-by": "deputy"})), ONLY_APPROVE),
            ("deputy", notes(json!({"witness": "true"})), ONLY_APPROVE),
            ("deputy", notes(json!({"expedite": "1", "expedite-by": "deputy"})), ONLY_APPROVE),
            ("deputy", json!({"metadata": {"labels": {"echelon.dev/shard": "none"}}}), ONLY_APPROVE),
            ("deputy", json!({"metadata": {"finalizers": ["example.invalid/hold"]}}), ONLY_APPROVE),
            ("deputy", json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "x"}}}), ONLY_APPROVE),
            ("developer", approve("developer".into()), "cannot patch"),
        ];
        assert_answers(test, "signed", &cases).await?;
        let get = ["get", "progressiverollouts.echelon.dev", "web", "--namespace=signed", "--as=developer"];
        test.bed.hub.server.kubectl(&get, "").await?.success().map(drop)
    });
}

#[test]
fn the_policy_can_demand_a_signature_and_choose_an_approvers_requests() {
    shared(async |test| {
        prepare(test, "strict", json!({"requireSignature": true, "approverRequests": ["pause", "abort", "skip"]}))
            .await?;
        let controller = testbed::chart::user("strict");
        let cases = [
            ("admin", notes(json!({"abort": "1"})), NOT_YOURS),
            ("admin", notes(json!({"approve-by": null})), NOT_YOURS),
            ("deputy", notes(json!({"abort": "1", "abort-by": "deputy"})), ALLOWED),
            ("deputy", notes(json!({"pause": null, "pause-by": null})), "may only pause, abort"),
            ("deputy", notes(json!({"pause": "2", "pause-by": "deputy"})), ALLOWED),
            // It would let every other run go on.
            ("deputy", notes(json!({"pause": "1/only", "pause-by": "deputy"})), "may only pause, abort"),
            ("deputy", notes(json!({"skip": "1/eu-1", "skip-by": "deputy"})), ALLOWED),
            ("deputy", notes(json!({"unskip": "1/eu-1", "unskip-by": "deputy"})), "may only pause, abort, skip"),
            (&controller, notes(json!({"witness": "true"})), ALLOWED),
            (&controller, notes(json!({"abort": "1"})), NOT_YOURS),
        ];
        assert_answers(test, "strict", &cases).await?;

        let wipe = notes(json!({"pause": null, "pause-by": null}));
        test.bed.hub.api.patch(ROLLOUT, "strict", "web", &wipe).await?;
        let put_back = notes(json!({"pause": "1", "witness": "true"}));
        assert_answers(test, "strict", &[(&controller, put_back.clone(), ALLOWED), ("admin", put_back, NOT_YOURS)])
            .await
    });
}

#[test]
fn an_approvers_role_is_enough_for_the_command_line() {
    shared(async |test| {
        let stages = json!({"stages": [manifests::stage("canary", json!({"approval": "Manual"}))]});
        let fleet = test.fleet(FleetSpec::default().clusters(&["canary"]).rollout(stages)).await?;
        let hub = &test.bed.hub;
        // Without roles of its own, this release's account stands in for a person.
        let person =
            Release::install(hub, "person", json!({"rbac": {"create": false}, "admissionPolicy": {"enabled": false}}))
                .await?;
        let bind = "create rolebinding person --role=echelon.echelon.approver --serviceaccount=echelon:person";
        hub.server.kubectl(&bind.split(' ').collect::<Vec<_>>(), "").await?.success()?;
        let echelon = test.echelon().await?;
        let cli = async |verb| {
            let mut command = echelon.command(&[verb, &fleet.name]);
            command.env("KUBECONFIG", &person.kubeconfig);
            testbed::run(command, "").await
        };

        fleet.release("v2").await?;
        fleet.until_says("needs an approval").await?;
        assert!(cli("status").await?.success()?.contains(&fleet.full_name("canary")));
        assert!(cli("abort").await?.failure()?.contains(ONLY_APPROVE));
        cli("approve").await?.success()?;
        assert!(fleet.until_released("v2").await?.reports(&testbed::chart::user("person")));
        Ok(())
    });
}
