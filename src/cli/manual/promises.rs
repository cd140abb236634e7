//! No name that the manual has ever shown may disappear. `tests/promises/` lists them, and tests the commands' JSON.

#[path = "../../../tests/promises/list.rs"]
mod list;

use std::fs;
use std::path::Path;

use clap::CommandFactory;
use serde_json::{Value, json};

use self::list::{Names, assert_kept, promised};
use super::page::{Mistake, Page, root};
use crate::api::request::{RESUME, Signature, Verb};
use crate::api::status::Verdict;
use crate::cli::Cli;
use crate::telemetry::Metrics;

/// Each field below `path`, and each value of those that have a fixed set.
fn add_fields(path: &str, schema: &Value, whole: &Value, names: &mut Names) {
    let target = schema["$ref"].as_str().map(|reference| whole.pointer(&reference[1..]).unwrap());
    let schema = target.unwrap_or(schema);
    let values = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
    names.extend(values.map(|value| format!("{path}={value}")));
    if let Some(items) = schema.get("items") {
        add_fields(&format!("{path}[]"), items, whole, names);
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        add_fields(&path, field, whole, names);
        names.insert(path);
    }
}

#[test]
fn every_promised_field_of_a_resource_exists() {
    let mut names = Names::new();
    for definition in crate::api::crd::definitions() {
        let Value::Object(own) = &definition["spec"]["names"] else { panic!("it has no names") };
        let kind = own["kind"].as_str().unwrap();
        let aliases = own.values().flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        names.extend(aliases.filter_map(Value::as_str).map(|alias| format!("{kind} as {alias}")));
        for version in definition["spec"]["versions"].as_array().unwrap() {
            names.insert(format!("{kind} in {}", version["name"].as_str().unwrap()));
            add_fields(kind, &version["schema"]["openAPIV3Schema"], &Value::Null, &mut names);
        }
    }
    assert_kept("fields", &names);
}

#[test]
fn every_promised_value_and_alert_of_the_chart_exists() {
    let read = |file| fs::read_to_string(root().join("charts/echelon").join(file)).unwrap();
    let (schema, mut names) = (serde_json::from_str(&read("values.schema.json")).unwrap(), Names::new());
    add_fields("Values", &schema, &schema, &mut names);
    let alerts = read("templates/alerts.yaml");
    names.extend(alerts.lines().filter_map(|line| Some(format!("alert {}", line.split_once("- alert: ")?.1))));
    assert_kept("chart", &names);
}

#[test]
fn every_promised_command_and_flag_exists() {
    fn add(path: &str, command: &clap::Command, names: &mut Names) {
        for argument in command.get_arguments() {
            let longs = argument.get_long().into_iter().chain(argument.get_all_aliases().unwrap_or_default());
            let shorts = argument.get_short().into_iter().chain(argument.get_all_short_aliases().unwrap_or_default());
            let place = argument.get_index().map(|index| format!("<{index}>"));
            let values = argument.get_possible_values();
            for spelling in longs.map(|it| format!("--{it}")).chain(shorts.map(|it| format!("-{it}"))).chain(place) {
                let values = values.iter().flat_map(|value| value.get_name_and_aliases());
                names.extend(values.map(|value| format!("{path} {spelling}={value}")));
                names.insert(format!("{path} {spelling}"));
            }
        }
        for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
            for name in [inner.get_name()].into_iter().chain(inner.get_all_aliases()) {
                names.insert(format!("{path} {name}"));
                add(&format!("{path} {name}"), inner, names);
            }
        }
    }
    let (mut cli, mut names) = (Cli::command(), Names::new());
    cli.build();
    add("echelon", &cli, &mut names);
    assert_kept("commands", &names);
}

/// A scrape has only the series that apply, so this makes them all apply.
fn scrape_of_everything() -> String {
    let with_every_field = |resource| -> Value {
        let file = root().join(format!("tests/e2e/stored/format-2/{resource}-status.json"));
        serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
    };
    let mut waiting = with_every_field("rollout");
    waiting["latestWaitingOn"]["reason"] = json!("Dependency");
    waiting["waitingOn"]["reason"] = json!("Dependency");
    let moving = crate::view::fixtures::pipeline(&[(2, "canary", "Drained")]).status;

    let metrics = Metrics::new("default", true).unwrap();
    metrics.observe("argocd", "waiting", &serde_json::from_value(waiting).unwrap());
    metrics.observe("argocd", "moving", &moving);
    let budget = serde_json::from_value(with_every_field("budget")).unwrap();
    metrics.observe_budgets([(["argocd", "one"].map(str::to_owned), budget)].into());
    let notifier = metrics.of_notifier("argocd", "one");
    notifier.describe(&Default::default(), false);
    metrics.checked(Verdict::Pass);
    metrics.requested("get", "applications", None);
    metrics.render().unwrap()
}

#[test]
fn every_promised_metric_and_label_exists() {
    let mut names = Names::new();
    let mut metric = "";
    let scrape = scrape_of_everything();
    for line in scrape.lines() {
        if let Some(declared) = line.strip_prefix("# TYPE ") {
            metric = declared.split(' ').next().unwrap();
            names.insert(declared.to_owned());
        } else if !line.starts_with('#') {
            // Every other part is a label's value.
            let before_values = line.split('"').step_by(2).filter_map(|part| part.strip_suffix('='));
            let labels = before_values.filter_map(|part| part.rsplit(['{', ',']).next());
            names.extend(labels.map(|label| format!("{metric} {{{label}}}")));
        }
    }
    assert_kept("metrics", &names);
}

/// The keys that are spelt out in the product's own code.
fn add_keys(path: &Path, names: &mut Names) {
    if ["sim", "fuzz", "manual", "tests", "tests.rs", "fixtures.rs"].iter().any(|name| path.ends_with(name)) {
    } else if path.is_dir() {
        path.read_dir().unwrap().for_each(|entry| add_keys(&entry.unwrap().path(), names));
    } else if path.extension().is_some_and(|it| it == "rs") {
        let code = fs::read_to_string(path).unwrap();
        let texts = code.split("mod tests {").next().unwrap().split('"');
        names.extend(texts.filter(|text| keys_in(text).next() == Some(text)).map(str::to_owned));
    }
}

fn keys_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"./-".contains(c));
    words.filter(|word| {
        let name = ["echelon.dev/", "controller.core.oam.dev/"].iter().find_map(|domain| word.strip_prefix(domain));
        name.is_some_and(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c == '-'))
    })
}

#[test]
fn every_promised_annotation_and_label_exists() {
    let mut names = Names::new();
    add_keys(&root().join("src"), &mut names);
    for request in Verb::ALL.map(Verb::annotation).into_iter().chain([RESUME]) {
        let keys = ["by", "reason", "id"].map(|part| format!("{request}-{part}"));
        let Signature { by, reason, id } = Signature::read(request, &keys.map(|key| (key.clone(), key)).into());
        names.extend([by, reason, id].into_iter().flatten());
    }
    assert_kept("keys", &names);
}

/// The other kinds of name are held against the product, and so against the lists, by the manual's other tests.
pub fn check(page: &Page) -> Vec<Mistake> {
    let (keys, metrics) = (promised("keys"), promised("metrics"));
    let is_promised = |series: &str| {
        let histograms = ["_bucket", "_sum", "_count"].into_iter().filter_map(|suffix| series.strip_suffix(suffix));
        histograms.chain([series]).any(|name| metrics.iter().any(|line| line.split(' ').next() == Some(name)))
    };
    let mut mistakes = Vec::new();
    for passage in page.spans.iter().chain(page.blocks.iter().map(|(_, block)| block)) {
        let words = passage.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let series = words.filter(|word| word.starts_with("echelon_") && !word.ends_with('_') && !is_promised(word));
        let unknown = series.chain(keys_in(&passage.text).filter(|key| !keys.contains(*key)));
        mistakes.extend(unknown.map(|name| passage.mistake(format!("{name} is in no list of tests/promises/"))));
    }
    mistakes
}
