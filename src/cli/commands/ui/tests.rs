//! The server and its screens together, on a simulated fleet whose clock stands still.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, BodyDataStream, to_bytes};
use clap::Parser;
use futures::StreamExt;
use http::{Request, StatusCode};
use serde_json::{Value, json};
use tower::ServiceExt;

use super::address::Address;
use super::broadcast::MOST_VIEWERS;
use super::door::TOKEN_HEADER;
use super::order::Fields;
use super::screens::{Scene, Screen};
use super::watch::{Board, Entry, Link, Rights};
use super::*;
use crate::cli::client::Session;
use crate::sim::rehearsal::live::{Live, Push};
use crate::view::fixtures::{self, at, invocation};
use crate::view::{Holding, RunApps};

const HOST: &str = "127.0.0.1:7433";
/// Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(120);
const GATED: &str =
    "stages: [{name: canary, maxClusters: 1, bake: 1h}, {name: prod, approval: Manual, maxUnavailable: 100%}]";

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    args: Args,
}

struct Site {
    router: Router,
    token: String,
    simulation: Simulation,
    watches: Arc<AtomicUsize>,
}

/// A browser's tab, as far as the stream goes.
struct Tab {
    stream: BodyDataStream,
    parts: HashMap<String, String>,
    /// The parts that the last update carried.
    sent: Vec<String>,
}

fn flags(line: &str) -> FleetFlags {
    Line::parse_from(["ui", "--simulate"].into_iter().chain(line.split_whitespace())).args.fleet
}

/// The rollout `web` on three clusters, with run 2 on its way.
fn web(spec: &str) -> Live {
    let head = "apiVersion: echelon.dev/v1alpha1, kind: ProgressiveRollout, metadata: {name: web}";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{{{head}, spec: {{sourceRef: {{name: web}}, {spec}}}}}")).unwrap();
    live::stage(&[file.path().to_owned()], &flags("--clusters 3"), at(0)).unwrap()
}

impl Site {
    async fn start(live: Live, is_read_only: bool) -> Self {
        let (simulation, watches) = (Simulation::start(live), Arc::<AtomicUsize>::default());
        simulation.steer(&Fields::parse(b"speed=0")).await.unwrap();
        let counter = watches.clone();
        let api =
            simulated::api::router(simulation.clone()).map_request(move |request: Request<kube::client::Body>| {
                counter.fetch_add(usize::from(request.uri().to_string().contains("watch=true")), Ordering::Relaxed);
                request
            });
        let session = Session::within(kube::Client::new(api, "argocd"), "a test");
        let source =
            Source::open(vec!["argocd".into()], session, Some(simulation.clone()), is_read_only).await.unwrap();
        let door = Door::new(false, Vec::new()).unwrap();
        let token = door.entrance(USUAL_ADDRESS).split_once("#token=").unwrap().1.to_owned();
        Self { router: server::router(door, Arc::new(source)), token, simulation, watches }
    }

    async fn pass(&self, minutes: i64) {
        self.simulation.with(move |live| live.advance(chrono::TimeDelta::minutes(minutes), || true)).await;
    }

    fn request(&self, method: &str, path: &str) -> http::request::Builder {
        let request = Request::builder().method(method).uri(format!("/{path}")).header("host", HOST);
        request.header("origin", format!("http://{HOST}")).header(TOKEN_HEADER, &self.token)
    }

    async fn send(&self, request: http::request::Builder, body: &str) -> http::Response<Body> {
        self.router.clone().oneshot(request.body(Body::from(body.to_owned())).unwrap()).await.unwrap()
    }

    async fn post(&self, path: &str, fields: &str) -> (StatusCode, String) {
        let response = self.send(self.request("POST", path), fields).await;
        (response.status(), text(response).await)
    }

    async fn open(&self, path: &str) -> Tab {
        let response = self.send(self.request("GET", path).header("accept", "text/event-stream"), "").await;
        assert_eq!(response.status(), StatusCode::OK);
        Tab { stream: response.into_body().into_data_stream(), parts: HashMap::new(), sent: Vec::new() }
    }

    /// Presses a button, and gives the form of its dialog.
    async fn ask(&self, tab: &mut Tab, label: &str) -> String {
        let end = format!("\">{label}</button>");
        let part = tab.until(&end).await;
        let fields = part.split_once(&end).unwrap().0.rsplit_once("data-ask=\"").unwrap().1.replace("&amp;", "&");
        let (_, dialog) = self.post("ask", &fields).await;
        let shown = dialog.split_once("name=\"shown\" value=\"").unwrap_or_else(|| panic!("{dialog}")).1;
        format!("{fields}&shown={}", shown.split_once('"').unwrap().0)
    }

    /// Presses a button, confirms with a reason, and expects the controller to accept it with these words.
    async fn act(&self, tab: &mut Tab, label: &str, answer: &str) {
        let (_, dialog) = self.post("act", &format!("{}&reason=why+not", self.ask(tab, label).await)).await;
        assert!(dialog.contains("The controller accepted it") && dialog.contains(answer), "{label}: {dialog}");
    }
}

impl Tab {
    async fn update(&mut self) {
        let Ok(event) = tokio::time::timeout(PATIENCE, self.stream.next()).await else { panic!("{:#?}", self.parts) };
        let Some(json) = event.unwrap().unwrap().strip_prefix(b"data: ").map(serde_json::from_slice::<Value>) else {
            return;
        };
        let parts: Vec<(String, Option<String>)> = serde_json::from_value(json.unwrap()["parts"].take()).unwrap();
        self.sent = parts.iter().filter(|(_, html)| html.is_some()).map(|(id, _)| id.clone()).collect();
        self.parts =
            parts.into_iter().map(|(id, html)| (id.clone(), html.unwrap_or_else(|| self.parts[&id].clone()))).collect();
    }

    /// Waits for the part that holds the text.
    async fn until(&mut self, text: &str) -> String {
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            if let Some(part) = self.parts.values().find(|html| html.contains(text)) {
                return part.clone();
            }
            assert!(tokio::time::Instant::now() < deadline, "no {text:?} in {:#?}", self.parts);
            self.update().await;
        }
    }
}

async fn text(response: http::Response<Body>) -> String {
    String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap()
}

#[tokio::test]
async fn every_button_gets_the_controllers_answer() {
    let site = Site::start(web(GATED), false).await;
    let (mut tab, mut cluster) = (site.open("rollouts/argocd/web").await, site.open("clusters/cluster-1").await);
    site.pass(5).await;
    site.act(&mut tab, "Pause at run 2", "Paused: nothing more").await;
    site.act(&mut tab, "Resume run 2", "Resumed").await;
    site.act(&mut tab, "Promote run 2", "bake of stage canary ends now").await;
    site.pass(1).await;
    site.act(&mut tab, "Approve run 2 for prod", "approved for run 2").await;
    site.act(&mut cluster, "Skip cluster-1", "gets no sync").await;
    site.act(&mut tab, "Unskip cluster-1", "back in the rollout").await;
    site.act(&mut tab, "Abort run 2", "admit").await;
    site.pass(5).await;
    let (_, keeping) = site.post("ask", &format!("{}&prune=no", site.ask(&mut tab, "Roll back run 2").await)).await;
    assert!(keeping.contains("It deletes no resource."), "{keeping}");
    site.act(&mut tab, "Roll back run 2", "Returning 3 apps").await;
    site.pass(10).await;
    cluster.until(">v1</code> since").await;
    assert_eq!(site.post("simulation", "push=good&name=web").await.1, "Pushed v3, a good release, to web.");
    site.pass(1).await;
    site.act(&mut tab, "Retry after run 2", "Run 3 starts").await;
    site.pass(5).await;
    let (_, unreasoned) = site.post("act", &site.ask(&mut tab, "Expedite after run 3").await).await;
    assert!(unreasoned.contains("needs a reason"), "{unreasoned}");
    site.act(&mut cluster, "Undo run 3 in cluster-1", "Undoing 1 app").await;
    site.pass(5).await;
    cluster.until("undone in run 3").await;
    site.open("rollouts/argocd/web/history?run=2").await.until("approve prod, by you: &quot;why not&quot;").await;
}

#[tokio::test]
async fn an_expedited_run_skips_the_bake() {
    let site = Site::start(web(GATED), false).await;
    let mut tab = site.open("rollouts/argocd/web").await;
    site.pass(5).await;
    site.act(&mut tab, "Expedite after run 2", "skips bakes").await;
    site.pass(5).await;
    tab.until("Approve run 3 for prod").await;
}

#[tokio::test]
async fn a_dialog_acts_only_on_what_it_showed() {
    let site =
        Site::start(web("progressDeadline: 9h, stages: [{name: all, workloads: {resume: Manual}}]"), false).await;
    let mut tab = site.open("rollouts/argocd/web").await;
    site.pass(5).await;
    let first_step = site.ask(&mut tab, "Approve the step of run 2").await;
    assert!(site.post("act", &first_step).await.1.contains("The controller accepted it"));
    site.pass(5).await;
    let cases = [
        ("the next step waits by now", first_step.clone(), "Nothing was sent"),
        ("another run", first_step.replace("run=2", "run=1"), "meant for run 1"),
        ("a namesake", first_step.replace("uid=uid-web", "uid=older"), "deleted and made again"),
        ("a name that would leave its URL", first_step.replace("name=web", "name=..%2Fsecrets"), "The field name"),
        ("no run", first_step.replace("run=2", "run="), "names no run"),
        (
            "a long reason",
            format!("{}&reason={}", site.ask(&mut tab, "Abort run 2").await, "x".repeat(201)),
            "200 bytes",
        ),
    ];
    let version = site.simulation.with(|live| live.version()).await;
    for (rule, fields, words) in cases {
        let (_, dialog) = site.post("act", &fields).await;
        assert!(dialog.contains(words) && !dialog.contains("accepted"), "{rule}: {dialog}");
    }
    assert_eq!(site.simulation.with(|live| live.version()).await, version);
}

#[tokio::test]
async fn nothing_is_read_or_done_without_the_token_or_from_another_site() {
    let site = Site::start(web(GATED), false).await;
    for (method, path) in [("GET", "rollouts/argocd/web"), ("POST", "ask"), ("POST", "act"), ("POST", "simulation")] {
        let faults = [
            (TOKEN_HEADER, "", 401),
            (TOKEN_HEADER, "guess", 401),
            ("host", "other.example", 403),
            ("origin", "http://127.0.0.1:1", 403),
        ];
        for (header, value, code) in faults {
            let mut request = site.request(method, path).header("accept", "text/event-stream");
            request.headers_mut().unwrap().insert(header, value.parse().unwrap());
            assert_eq!(site.send(request, "push=good").await.status(), code, "{path} with {header}: {value}");
        }
    }
    let frame = site.send(Request::get("/rollouts/argocd/web").header("host", HOST), "").await;
    let policy = frame.headers()["content-security-policy"].to_str().unwrap();
    assert!(
        policy.starts_with("default-src 'none'")
            && !policy.contains("unsafe")
            && policy.contains("frame-ancestors 'none'")
    );
    let frame = text(frame).await;
    assert!(!frame.contains("argocd") && !frame.contains(&site.token), "{frame}");
}

#[tokio::test]
async fn a_read_only_copy_has_no_button_and_takes_no_request() {
    let site = Site::start(web(GATED), true).await;
    site.pass(120).await;
    let mut tab = site.open("rollouts/argocd/web").await;
    tab.until("<code>echelon approve web --stage prod --run 2</code>").await;
    assert!(!tab.parts.values().any(|html| html.contains("<button")));
    assert_eq!(site.post("act", "action=pause&namespace=argocd&name=web&uid=uid-web&run=2").await.0, 403);
}

#[tokio::test]
async fn viewers_add_no_watch_get_only_what_changed_and_are_limited() {
    let site = Site::start(web(GATED), false).await;
    site.pass(5).await;
    let (began, mut tabs) = (tokio::time::Instant::now(), Vec::new());
    for number in 0..MOST_VIEWERS {
        tabs.push(site.open(&format!("rollouts/argocd/web?cluster=cluster-{}", number % 3 + 1)).await);
    }
    for tab in &mut tabs[..50] {
        tab.until("Find a cluster").await;
    }
    // There is one for the rollouts and one for the budgets, and each is renewed every 20 s.
    let renewals = began.elapsed().as_secs() as usize / 20 + 1;
    assert!(site.watches.load(Ordering::Relaxed) <= 2 + 2 * renewals);

    site.pass(1).await;
    tabs[0].until("for 6m").await;
    assert!(tabs[0].sent.contains(&"head".to_owned()) && !tabs[0].sent.contains(&"clusters".to_owned()));

    let one_more = || site.send(site.request("GET", "").header("accept", "text/event-stream"), "");
    assert_eq!(one_more().await.status(), 503);
    tabs.pop();
    assert_eq!(one_more().await.status(), 200);
    assert_eq!(site.post("act", &"x".repeat(9_000)).await.0, 413);
    assert_eq!(site.send(site.request("GET", &format!("?q={}", "x".repeat(3_000))), "").await.status(), 414);
}

#[tokio::test]
async fn the_tour_needs_no_file_and_has_something_on_every_screen() {
    let site = Site::start(live::stage(&[], &flags("--clusters 4"), at(0)).unwrap(), false).await;
    site.simulation.with(|live| live.advance(chrono::TimeDelta::seconds(10), || true)).await;
    let mut ingress = site.open("rollouts/argocd/ingress").await;
    assert!(ingress.until("Because ").await.contains("href=\"rollouts/argocd/cert-manager\""));
    ingress.until("Budget <b>addons</b>").await;
    site.pass(30).await;
    site.simulation.with(|live| live.push(Push::Good, Some("web"))).await.unwrap();
    site.pass(30).await;
    let cases = [
        ("", "Needs a person: waiting for approval"),
        ("rollouts/argocd/web", "Approve run 6 for production"),
        ("rollouts/argocd/web", "Abort only run 6"),
        ("rollouts/argocd/web", "<b>error rate</b>"),
        ("rollouts/argocd/checkout", "step 1 of"),
        ("rollouts/argocd/web/history", "1 of 3 releases failed or went back"),
        ("clusters/cluster-4", ">v6</code> with run 6"),
        ("fleet", "Stragglers"),
        ("fleet?by=clusters&cluster=ap-south", "cluster-3"),
        ("history", "Lead time"),
        ("rollouts/argocd/wbe", "No rollout wbe"),
        ("rollouts/shop/web", "echelon ui -n shop"),
        ("?q=no-such", "No rollout matches"),
    ];
    for (path, words) in cases {
        site.open(path).await.until(words).await;
    }
}

fn scene(query: &str, entries: &[&Arc<Entry>]) -> Scene {
    let rollouts = entries.iter().map(|entry| (entry.key(), Arc::clone(entry))).collect();
    Scene {
        address: Address::parse("rollouts/argocd/web", query),
        board: Board { rollouts, links: [("argocd".to_owned(), Link::Live)].into(), ..Board::default() },
        now: at(0),
        speed: None,
        server: "hub".to_owned(),
        user: None,
        is_read_only: false,
        invocation: invocation(),
    }
}

fn html(screen: Screen) -> String {
    screen.parts.into_iter().map(|part| part.html).collect()
}

fn entry(status: Value) -> Arc<Entry> {
    Arc::new(Entry::new(fixtures::rollout(status), 1, None, &invocation()))
}

#[test]
fn other_peoples_text_stays_text_on_every_screen() {
    const TEXT: &str = "\"'><img src=x onerror=alert(1)>`<b x>`\u{202e}";
    let pin = |repository| json!({"repository": repository, "revision": fixtures::commit(2), "from": fixtures::commit(1), "chart": ""});
    let pins =
        [pin("javascript://github.com/%0aalert(1)"), pin("https://me:hunter2@github.com/acme/shop.git"), pin(TEXT)];
    let request = json!({"verb": TEXT, "by": TEXT, "reason": TEXT, "at": at(0), "accepted": true, "message": TEXT});
    let entry = entry(json!({
        "phase": "Waiting", "message": TEXT, "progress": TEXT,
        "waitingOn": {"reason": "Approval", "stage": TEXT, "cluster": TEXT, "since": at(0)},
        "run": fixtures::run(2, &[json!({"pins": pins, "actions": [request]})]),
        "stages": [{"name": TEXT, "split": TEXT, "state": "Baking", "message": TEXT, "checks": [{"name": TEXT, "value": TEXT}]}],
        "attention": [{"kind": "Failed", "cluster": TEXT, "message": TEXT}],
        "skips": [{"cluster": TEXT, "by": TEXT, "reason": TEXT, "since": at(0)}],
        "workloads": [{"cluster": TEXT, "object": TEXT, "state": TEXT, "message": TEXT, "needsApproval": true}],
        "releases": [{"revisions": [TEXT], "clusters": 1}],
    }));
    let run_apps = RunApps::example([(TEXT.to_owned(), TEXT.to_owned(), '✗')].into_iter()).unwrap();
    let clusters = Arc::new(Ok(Holding::all(&run_apps, &entry.rollout.status)));
    let (all, rights) = ([(entry.clone(), Some(clusters.clone()))], Rights(order::Action::all().collect()));
    let (plain, by_clusters) = (scene("", &[&entry]), scene("by=clusters", &[&entry]));
    let screens = [
        screens::rollouts::draw(&plain),
        screens::rollouts::draw(&scene(&Fields::default().with("q", Some(TEXT)).encoded(), &[&entry])),
        screens::rollout::draw(&plain, &entry, Some(&clusters), Some(&rights)),
        screens::history::of_one(&plain, &entry),
        screens::history::of_all(&plain),
        screens::fleet::draw(&plain, &all),
        screens::fleet::draw(&by_clusters, &all),
        screens::cluster::draw(&plain, TEXT, &screens::cluster::find(TEXT, &all), &all),
    ];
    let pages = screens.map(html);
    for page in &pages {
        assert!(page.contains("&lt;img"), "{page}");
        for forbidden in ["<img", "<b x", "\u{202e}", "hunter2", "href=\"javascript"] {
            assert!(!page.contains(forbidden), "{forbidden} in {page}");
        }
    }
    assert_eq!(pages[2].matches("See the commits").count(), 1);
    assert!(pages[2].contains("href=\"https://github.com/acme/shop/compare/"));
}

#[test]
fn each_of_ten_thousand_clusters_has_a_cell_and_a_filter_names_the_one_that_failed() {
    let cluster =
        |number| (format!("c-{number:05}"), format!("region-{}", number % 4), if number == 7_001 { '✗' } else { '✓' });
    let entry = entry(json!({"run": fixtures::run(2, &[])}));
    let clusters = Ok(Holding::all(&RunApps::example((0..10_000).map(cluster)).unwrap(), &entry.rollout.status));
    let draw = |query| html(screens::rollout::draw(&scene(query, &[&entry]), &entry, Some(&clusters), None));
    let (whole, failed) = (draw(""), draw("state=failed"));
    assert_eq!(whole.matches(" title=\"c-").count(), 10_000);
    assert!(whole.contains("2,500 clusters: 2,499 done, 1 failed") && whole.len() < 450_000, "{}", whole.len());
    assert_eq!((failed.matches("href=\"clusters/").count(), failed.contains("href=\"clusters/c-07001\"")), (1, true));
}

#[test]
fn the_list_puts_those_that_need_a_person_first_and_claims_emptiness_only_when_it_knows() {
    let named = |name: &str, status| {
        Arc::new(Entry::new(
            crate::view::Rollout { name: name.into(), ..fixtures::rollout(status) },
            1,
            None,
            &invocation(),
        ))
    };
    let (calm, failed) = (named("api", json!({"phase": "Healthy"})), named("web", json!({"phase": "Failed"})));
    let names = |query| {
        let page = html(screens::rollouts::draw(&scene(query, &[&calm, &failed])));
        Vec::from_iter(page.split("id=\"rollout/argocd/").skip(1).map(|rest| rest[..3].to_owned())).join(" ")
    };
    assert_eq!(
        ["", "show=person", "show=rest", "q=AP", "namespace=shop"].map(names),
        ["web api", "web", "api", "api", ""]
    );

    let lost = Link::Lost { since: at(0), why: String::new() };
    for (link, words) in [
        (Link::Live, "No rollouts in"),
        (Link::Loading, "Reading"),
        (Link::Forbidden(String::new()), "You may not"),
        (lost, "does not answer"),
    ] {
        let mut scene = scene("", &[]);
        scene.board.links.insert("argocd".to_owned(), link.clone());
        let page = html(screens::frame::around(&scene, screens::rollouts::draw(&scene)));
        assert!(page.contains(words) && page.contains("No rollouts in") == (link == Link::Live), "{page}");
    }
}
