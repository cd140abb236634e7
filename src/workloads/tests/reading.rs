//! Lists and watches: what is asked of a member, and what is made of its answers.

use super::*;
use crate::workloads::kinds::{ARGO_ROLLOUT, CLONE_SET};

/// The Rollout, the Deployment, its ReplicaSets and its pods.
const WATCHES: usize = 4;

fn has_ready(pods: u32) -> impl Fn(&Reading) -> bool {
    move |reading| reading.workloads.iter().map(|workload| workload.pods.of_template().ready).eq([pods])
}

#[tokio::test]
async fn a_cluster_that_waits_gets_no_request_and_wakes_nobody() {
    let mut stage = Stage::waiting().await;
    let mut app = App::clone(stage.app.as_ref().unwrap());
    app.version += 1;
    stage.app = Some(Arc::new(app));
    stage.plan(&[]);
    stage.edit(ROLLOUT, json!({"status": {"somethingElse": 1}}));
    let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "900"}}});
    stage.server().watches.iter().for_each(|watch| watch.say(&bookmark));
    sleep(A_WHILE).await;
    assert_eq!(stage.server().requests, [""; 0]);
    assert!(stage.woken.is_empty());

    assert_eq!(stage.server().open_watches(), WATCHES);
    stage.observer.stop();
    until("the watches have ended", || stage.server().open_watches() == 0).await.unwrap();
}

#[tokio::test]
async fn a_fresher_reading_takes_one_list_of_everything_and_no_new_watch() {
    let mut stage = Stage::new().await;
    let first = stage.read_until(&[], is(WorkloadState::Waiting)).await;
    assert_eq!(first.workloads[0].template_holder, named(DEPLOYMENT));
    let second = stage.read().await;
    assert_eq!(second.workloads, first.workloads, "`since` stands still");
    assert!(first.read_at < second.read_at);
    assert_eq!(["list pods", "watch"].map(|request| stage.server().count(request)), [2, WATCHES]);
}

#[tokio::test]
async fn pods_are_counted_from_the_watch_and_only_their_readiness_is_urgent() {
    let mut stage = Stage::waiting().await;
    stage.set_pod("web-1", true);
    assert_eq!(stage.woken.recv().await, Some(Change::Counts));
    stage.set_pod("web-1", false);
    assert_eq!(stage.woken.recv().await, Some(Change::Progress));
    stage.edit(&format!("{PODS}/web-0"), Value::Null);
    stage.until(has_ready(0)).await;
    assert_eq!(stage.server().requests, [""; 0]);
}

#[tokio::test]
async fn a_new_step_is_never_reported_with_the_pods_of_a_watch_that_lags() {
    let mut stage = Stage::waiting().await;
    stage.silence("pods");
    stage.set_pod("web-0", false);
    stage.set_step(2, "StepPaused");
    let reading = stage.until(|reading| reading.workloads[0].progress.step == 2).await;
    assert!(has_ready(0)(&reading), "{reading:?}");
}

#[tokio::test]
async fn an_event_that_a_list_has_overtaken_is_ignored() {
    let mut stage = Stage::waiting().await;
    let late = json!({"type": "DELETED", "object": {"metadata": {"name": "web-0", "resourceVersion": "2"}}});
    stage.server().watches.iter().for_each(|watch| watch.say(&late));
    stage.set_pod("web-1", true);
    assert!(has_ready(2)(&stage.until(|_| true).await));
}

#[tokio::test]
async fn a_watch_that_expires_or_breaks_is_replaced_without_a_word() {
    let expired = json!({"type": "ERROR", "object": {"code": 410}}).to_string();
    for line in [Some(expired), Some("<html>".to_owned()), Some("x".repeat(5 << 20)), None] {
        let mut stage = Stage::waiting().await;
        stage.silence("pods");
        stage.set_pod("web-1", true);
        for watch in stage.server().watches.iter().filter(|watch| watch.is_silent) {
            line.as_ref().map_or_else(|| watch.lines.close_channel(), |line| watch.say(line));
        }
        assert!(has_ready(2)(&stage.until(|_| true).await));
        stage.set_pod("web-2", true);
        stage.until(has_ready(3)).await;
        assert_eq!(stage.server().count("watch"), 1);
    }
}

#[tokio::test]
async fn watches_that_have_fallen_silent_are_noticed_and_replaced() {
    let mut stage = Stage::probed_every(Duration::from_millis(100)).await;
    stage.read().await;
    stage.silence("");
    stage.set_step(1, "StepReady");
    stage.until(is(WorkloadState::Moving)).await;
    let is_heard = || stage.server().watches.iter().filter(|watch| !watch.is_silent).count() == WATCHES;
    until("every watch is new", is_heard).await.unwrap();
}

#[tokio::test]
async fn the_apps_of_a_cluster_share_its_probes() {
    let interval = Duration::from_millis(100);
    let mut stage = Stage::probed_every(interval).await;
    let others = ["a", "b", "c"].map(|app| Observe { app: app.into(), ..stage.observe[0].clone() });
    stage.observe.extend(others);
    stage.read().await;
    until("all have been read", || stage.observer.readings().len() == 4).await.unwrap();
    let (began, before) = (std::time::Instant::now(), stage.server().requests.len());
    until("it has been probed", || stage.server().requests.len() >= before + 8).await.unwrap();
    assert!(began.elapsed() >= interval * 6, "{:?}", began.elapsed());
}

#[tokio::test]
async fn a_forbidden_list_or_watch_is_named_approves_nothing_and_is_tried_again_at_leisure() {
    for (request, object) in [
        ("list pods", "the pods of KruiseRollout shop/web"),
        ("watch replicasets", "the revisions of KruiseRollout shop/web"),
        ("watch rollouts", "KruiseRollout shop/web"),
    ] {
        let mut stage = Stage::new().await;
        stage.server().forbidden.push(request);
        let error = stage.read_until(APPROVE, |_| true).await.read_error.unwrap_or_default();
        let cure = "grant that to the credentials that Argo CD has for the cluster";
        assert_eq!(error, format!("cluster prod: cannot read {object}: 403 Forbidden, no, Bearer ***: {cure}"));
        let began = std::time::Instant::now();
        until("it has tried again", || stage.server().count(request) >= 2).await.unwrap();
        assert!(began.elapsed() >= A_WHILE && stage.woken.is_empty());
        assert_eq!(stage.server().writes, 0);

        stage.server().forbidden.clear();
        stage.until(is(WorkloadState::Moving)).await;
    }
}

#[tokio::test]
async fn many_pods_are_listed_in_pages() {
    let mut stage = Stage::new().await;
    (1..600).for_each(|pod| stage.set_pod(&format!("web-{pod}"), true));
    assert!(has_ready(600)(&stage.read().await));
    assert_eq!(stage.server().count("list pods"), 3);
}

#[tokio::test]
async fn too_many_pods_are_named_with_the_cure() {
    let mut stage = Stage::new().await;
    (0..member::MAX_OBJECTS).for_each(|pod| stage.edit(&format!("{PODS}/other-{pod}"), json!({})));
    assert!(stage.read().await.read_error.unwrap().ends_with("give the workload a narrower selector"));
}

#[tokio::test]
async fn a_missing_crd_is_told_from_a_missing_object_and_no_answer_outlives_its_question() {
    let mut stage = Stage::new().await;
    stage.observe[0].objects = [named(CLONE_SET)].into();
    assert!(stage.read().await.notes[0].contains("does not exist"));

    stage.observe[0].objects = [named(ARGO_ROLLOUT)].into();
    stage.plan(&[]);
    assert!(stage.observer.readings().is_empty());
    assert!(stage.until(|_| true).await.notes[0].contains("is not served: install its CRD"));
    until("the other watch has ended", || stage.server().open_watches() == 0).await.unwrap();
}

#[tokio::test]
async fn an_app_that_has_gone_is_reached_by_the_name_of_its_cluster() {
    let mut stage = Stage::new().await;
    (stage.app, stage.observe[0].left_in) = (None, Some("other".into()));
    for _ in 0..2 {
        assert!(stage.read().await.read_error.unwrap().starts_with("no cluster secret is named other"));
    }
    stage.observe[0].left_in = Some("prod".into());
    stage.read_until(APPROVE, is(WorkloadState::Moving)).await;
}
