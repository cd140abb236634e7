//! `docs/reference.md`, from the schema.

use std::fmt::Write;

use serde_json::Value;

use crate::api::validate::limits;

pub fn page(rollout: &Value, budget: &Value, notifier: &Value) -> String {
    let schema = &rollout["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    let mut page = format!(
        "\
# Reference

<!-- Generated from the types in src/api. To regenerate: UPDATE=1 cargo test --lib api::crd -->

Look here for what a field means, and for its default. [Stages](stages.md) and [Gates](gates.md) show the fields in use.

All resources are namespaced, in `echelon.dev/v1alpha1`. `kubectl explain progressiverollout.spec` shows the same text.
A `RolloutPolicy` has the spec of a `ProgressiveRollout` without `sourceRef`, `applicationSelector`, `after`, `dependsOn`,
`policyRef` and `paused`, and has no status. The fields of a [`RolloutBudget`](#rolloutbudgetspec) and a
[`RolloutNotifier`](#rolloutnotifierspec) come last.

## Words

The tables use these words. [The glossary](glossary.md) has the rest.

| Word | Meaning |
|---|---|
| release, pin | A change that has to reach the apps, and the commit or chart version that it is fixed to |
| stage, quota | A group of clusters that gets a release before the next group, and how many of them must have it |
| run | One release's trip through the stages. A run is *owed* when it must start, and *superseded* when a newer one replaces it |
| admitted, in flight, done | A cluster is admitted when echelon decides to sync it. It is then in flight until it is done: synced and Healthy |
| budget | How many clusters may be in flight at once |
| bake | The time that a stage must run a release without trouble before it passes |
| good release | What the apps had when a run last succeeded |
| drained | Labelled as out of service, and so not synced |
| member, in-cluster step | A cluster that Argo CD deploys to, and a pause in the update of its pods |
| roster | echelon's stored list of a rollout's apps, with what each runs and last ran well |

[Status](status.md) explains each phase and each kind of `attention`, and [the runbook](runbook.md#what-a-rollout-waits-for) each reason to wait.

## Values

| Kind | Written as |
|---|---|
| duration | `90s`, `1h30m`, `1.5h`, `2d`, `90 min`, `1w`; at most 366 days. There are no months, so `5M` is refused. Zero is `0s`. |
| count or percentage | `3`, `\"3\"` or `25%`; percentages are whole numbers up to 100. |
| selector | `matchLabels` and `matchExpressions`, as everywhere in Kubernetes: up to {terms} of each, and {values} values in an expression. `{{}}` matches everything; a null is refused. |

An unknown key anywhere in a spec is refused, also when Argo CD applies it without strict validation.

The API server refuses most mistakes when the manifest is applied. These pass it, and are reported by `echelon validate`
and in the rollout's status: a duration above the limit, a schedule that never fires or whose ranges are malformed, a
host name that cannot be parsed, and a placeholder outside a quoted string of a query.
",
        terms = limits::SELECTOR_TERMS,
        values = limits::LABEL_VALUES,
    );
    let mut seen = Vec::new();
    section(&mut page, "spec", &schema["spec"], &mut seen);
    section(&mut page, "status", &schema["status"], &mut seen);
    for (kind, definition) in [("RolloutBudget", budget), ("RolloutNotifier", notifier)] {
        let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        section(&mut page, &format!("{kind}.spec"), &schema["spec"], &mut seen);
        section(&mut page, &format!("{kind}.status"), &schema["status"], &mut seen);
    }
    page
}

/// Writes an object's table, then those of the objects in it. One that recurs is written once.
fn section<'a>(page: &mut String, path: &str, object: &'a Value, seen: &mut Vec<(&'a Value, String)>) {
    write!(page, "\n## `{path}`\n\n| Field | Type | Meaning |\n|---|---|---|\n").unwrap();
    let mut nested = Vec::new();
    for (name, field) in object["properties"].as_object().unwrap() {
        let (entry, list) = field.get("items").map_or((field, ""), |entry| (entry, "[]"));
        let kind = match entry.get("properties") {
            Some(fields) if fields.get("matchLabels").is_some() => "selector".to_owned(),
            Some(fields) => {
                if seen.iter().all(|(known, _)| *known != fields) {
                    seen.push((fields, format!("{path}.{name}{list}")));
                    nested.push((format!("{path}.{name}{list}"), entry));
                }
                let (_, home) = seen.iter().find(|(known, _)| *known == fields).unwrap();
                format!("[object](#{})", home.to_lowercase().replace(['.', '[', ']'], ""))
            }
            None => scalar(entry),
        };
        let kind = match (list, field.get("maxItems")) {
            ("", _) => kind,
            (_, Some(max)) => format!("list (up to {max}) of {kind}"),
            (_, None) => format!("list of {kind}"),
        };
        let required = object["required"].as_array().is_some_and(|keys| keys.contains(&name.as_str().into()));
        let required = if required && path.starts_with("spec") { " (required)" } else { "" };
        let meaning = field["description"].as_str().unwrap_or_default().replace('|', "\\|");
        writeln!(page, "| `{name}`{required} | {kind} | {meaning} |").unwrap();
    }
    for (path, object) in nested {
        section(page, &path, object, seen);
    }
}

fn scalar(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
        return format!("`{}`", choices.join("`, `"));
    }
    let first_rule = schema["x-kubernetes-validations"][0]["message"].as_str();
    match schema["type"].as_str() {
        None => "count or percentage",
        Some(_) if first_rule.is_some_and(|it| it.contains("a duration")) => "duration",
        Some(_) if schema["format"] == "date-time" => "time",
        Some("object") => "map",
        Some(other) => other,
    }
    .to_owned()
}
