//! What the API server refuses. [`crate::api::validate`] refuses the same, and an end-to-end test
//! holds the two together.
//!
//! A rule is in CEL, whose message can give the cure, unless the server would find it too costly:
//! it multiplies each rule's worst case by the length of every list above it.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::api::notifier::validate as notifier;
use crate::api::validate::limits;
use crate::api::value::DURATION_UNITS;

const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";
const LABEL_KEY: &str = r"^([a-z\d]([-a-z\d.]*[a-z\d])?/)?[^\W_]([-\w.]{0,61}[^\W_])?$";
const OBJECT_NAME: &str = r"^[a-z\d]([-a-z\d.]*[a-z\d])?$";
const PLACEHOLDERS: &str = r"^([^$]|\$[^{]|\$\{(cluster|app|labels\.[^}]+|\d+)\})*$";

/// Adds the rules for the field `name` of `parent`, and for all below it. The entries of a list or
/// a map are the field `*`.
pub fn add(schema: &mut Value, parent: &str, name: &str) {
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        for (key, field) in fields {
            add(field, name, key);
        }
        refuse_unknown_keys(schema);
    }
    for entries in ["items", "additionalProperties"] {
        if let Some(entry) = schema.get_mut(entries) {
            add(entry, name, "*");
        }
    }
    let mut field = Field(schema);
    values(&mut field, parent, name);
    lists(&mut field, name);
    combinations(&mut field, parent, name);
    of_notifiers(&mut field, parent, name);
}

/// Only the root of an object knows its name.
pub fn add_to_root(schema: &mut Value) {
    if schema.pointer("/properties/spec/properties/dependsOn").is_some() {
        Field(schema).rule(
            "!has(self.spec.dependsOn) || self.spec.dependsOn.all(it, it.rollout != self.metadata.name)",
            "spec.dependsOn names the rollout itself, which would wait for ever; remove that entry",
        );
    }
}

/// Without strict validation the server drops an unknown key, and `aproval` would open a gate. So
/// unknown keys are kept, and then counted. A null in a nullable field is counted in the same way.
fn refuse_unknown_keys(schema: &mut Value) {
    let keys = schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
    let keys: Vec<_> = keys.cloned().collect();
    let known: Vec<_> = keys.iter().map(|key| format!("(has(self.{key})?1:0)")).collect();
    Field(schema).set("x-kubernetes-preserve-unknown-fields", true).rule(
        format!("size(dyn(self)) == {}", known.join("+")),
        format!("has an unknown or empty key; the keys here are {}", keys.join(", ")),
    );
}

fn values(field: &mut Field<'_>, parent: &str, name: &str) {
    match (parent, name) {
        (_, "minHealthy" | "maxDegraded" | "bake" | "stepHold") => field.duration(),
        (_, "progressDeadline" | "reapplyEvery" | "interval" | "duration" | "maxDuration") => {
            field.duration().rule("self.matches('[1-9]')", "must be longer than zero, such as 30s")
        }
        (_, "maxFailures") => field.budget(),
        (_, "maxClusters" | "maxUnavailable" | "maxParallel")
        | (_, "maxClustersPerDomain" | "maxUnavailablePerDomain")
        | ("batches" | "cloneSetBatches", "*") => field.budget().rule(
            "self != 0 && self != '0' && self != '0%'",
            "must be a count from 1, or a percentage from 1% to 100%",
        ),
        (_, "historyLimit") => field.range(limits::HISTORY),
        (_, "maxRolloutsPerCluster") => field.range(limits::ROLLOUTS_PER_CLUSTER),
        (_, "failureLimit") => field.range(limits::FAILURE_LIMIT),
        (_, "attempts") => field.range(limits::ATTEMPTS),
        (_, "factor") => field.range(limits::BACKOFF_FACTOR),
        (_, "limit") => field.range(limits::RETRIES),
        ("sourceRef", "apiGroup") => field.set("enum", ["argoproj.io", "argoproj.io/v1alpha1"].as_slice()),
        ("sourceRef", "kind") => field.set("enum", ["ApplicationSet"].as_slice()),
        ("*", "name") | (_, "firstStage") => field.line(limits::NAME),
        (_, "reason") => field.line(limits::REASON),
        (_, "name" | "rollout") => {
            field.text(253).matching(OBJECT_NAME, "must be an object's name: lower-case letters, digits, '-' and '.'")
        }
        ("*", "key") => field.text(317).set("pattern", LABEL_KEY),
        (_, "key" | "topologyKey" | "timeZoneFrom") => {
            field.text(317).matching(LABEL_KEY, "must be a label key, such as region or example.com/region")
        }
        ("values" | "order", "*") => field.set("maxLength", 63).set("pattern", LABEL_VALUE),
        // The server would drop these nulls, and what is left selects more than was meant.
        ("matchLabels", "*") => field.set("maxLength", 63).set("pattern", LABEL_VALUE).set("nullable", true),
        (_, "selector" | "applicationSelector" | "matchLabels" | "matchExpressions") => field.set("nullable", true),
        (_, "schedule") => field
            .text(limits::SCHEDULE)
            .matching(&schedule(), "must be minute, hour, day, month and weekday (0-6), such as \"0 9 * * MON-THU\""),
        (_, "timeZone") => field.text(64).rule(
            "self.matches('^[A-Z]') && self != 'Local' && timestamp(0).getHours(self) >= 0",
            "must be an IANA time zone, such as Europe/London or UTC",
        ),
        (_, "from" | "until") => field.text(40).rule(
            format!("{} > timestamp('0001-01-01T00:00:00Z')", instant("self")),
            "must be a time such as 2027-11-25T00:00:00Z, or without the Z for local time",
        ),
        (_, "url") => field.text(limits::URL).placeholders().matching(
            r"^https?://[^/@?#\s\\]+([/?][^#\s\\]*)?$",
            "must be a URL that starts with http:// or https://, with no credentials, space or #",
        ),
        (_, "query") => field.text(limits::QUERY).placeholders(),
        _ => field,
    };
}

fn lists(field: &mut Field<'_>, name: &str) {
    let unique = "self.all(a, self.exists_one(b, a.name == b.name))";
    match name {
        "stages" => field
            .set("maxItems", limits::STAGES)
            .rule("size(self) > 0", "add at least one stage")
            .rule(unique, "two stages have the same name; give each its own"),
        "checks" => {
            field.set("maxItems", limits::CHECKS).rule(unique, "two checks have the same name; give each its own")
        }
        "dependsOn" => field
            .set("maxItems", limits::DEPENDENCIES)
            .rule("self.all(a, self.exists_one(b, a.rollout == b.rollout))", "a rollout is named twice; remove one"),
        "windows" => field.set("maxItems", limits::WINDOWS),
        "batches" | "cloneSetBatches" => field.set("maxItems", limits::BATCHES),
        "matchExpressions" => field.set("maxItems", limits::SELECTOR_TERMS),
        "matchLabels" => field
            .set("maxProperties", limits::SELECTOR_TERMS)
            .rule("self.all(key, type(self[key]) == string)", "a label has no value; give it one")
            .rule(
                format!("self.all(key, key.matches(r'{LABEL_KEY}'))"),
                "each key must be a label key, such as region or example.com/region",
            ),
        "values" => field.set("maxItems", limits::LABEL_VALUES),
        "order" => field.set("maxItems", limits::LABEL_VALUES).set("x-kubernetes-list-type", "set"),
        _ => field,
    };
}

fn combinations(field: &mut Field<'_>, parent: &str, name: &str) {
    let is_rollout = field.0.pointer("/properties/sourceRef").is_some();
    match (parent, name) {
        ("", "spec") if is_rollout => field
            .rule(
                "has(self.sourceRef) || has(self.applicationSelector)",
                "give sourceRef, applicationSelector or both, to say which apps to govern",
            )
            .rule("has(self.stages) || has(self.policyRef)", "add at least one stage, or a policyRef"),
        ("", "spec") if field.0.pointer("/properties/maxRolloutsPerCluster").is_some() => field.rule(
            "!has(self.maxUnavailablePerDomain) || has(self.clusters) && has(self.clusters.topologyKey)",
            "maxUnavailablePerDomain needs clusters.topologyKey, the label whose values are the domains",
        ),
        ("matchExpressions", "*") => field.rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "In and NotIn need values; Exists and DoesNotExist take none",
        ),
        ("requeue", "selector") => field.rule(
            "has(self.matchLabels) && size(self.matchLabels) > 0 \
             || has(self.matchExpressions) && size(self.matchExpressions) > 0",
            "must not be empty, or every cluster would count as drained",
        ),
        ("*", "clusters") => field.rule(
            "has(self.topologyKey) \
             || !has(self.maxClustersPerDomain) && !has(self.maxUnavailablePerDomain)",
            "a limit per domain needs a topologyKey, the label whose values are the domains",
        ),
        ("windows", "*") => field
            .rule(
                "has(self.schedule) == has(self.duration) \
                 && has(self.schedule) != (has(self.from) || has(self.until))",
                "give either schedule and duration, or dates (from, until or both)",
            )
            .rule("!has(self.timeZone) || !has(self.timeZoneFrom)", "give timeZone or timeZoneFrom, not both")
            .rule(
                format!(
                    "!has(self.from) || !has(self.until) \
                     || (size(self.from) == 19) == (size(self.until) == 19) && {} < {}",
                    instant("self.from"),
                    instant("self.until"),
                ),
                "until must be later than from, and both or neither must have an offset",
            ),
        ("checks", "*") => field.rule("has(self.prometheus) != has(self.webhook)", "give either prometheus or webhook"),
        (_, "prometheus") => field
            .rule("has(self.min) || has(self.max)", "give min, max or both")
            .rule("!has(self.min) || !has(self.max) || self.min <= self.max", "max must not be below min"),
        _ => field,
    };
}

fn of_notifiers(field: &mut Field<'_>, parent: &str, name: &str) {
    let is_notifier = field.0.pointer("/properties/pagerDuty").is_some();
    match (parent, name) {
        ("", "spec") if is_notifier => {
            let sinks = notifier::SINKS.map(|sink| format!("(has(self.{sink})?1:0)")).join("+");
            let alerts = json!(notifier::ALERTS);
            field
                .rule(format!("{sinks} == 1"), notifier::ONE_SINK)
                .rule("!has(self.events) || !has(self.github) && !has(self.gitlab)", notifier::NO_EVENTS)
                .rule(
                    format!("!has(self.events) || !has(self.pagerDuty) || self.events.all(it, it in {alerts})"),
                    notifier::ALERT_RULE,
                )
        }
        ("spec", "events") => field.set("minItems", 1).set("maxItems", notifier::MAX_EVENTS),
        ("spec", "webhook") => field.rule("has(self.url) || has(self.secretRef)", notifier::URL_OR_SECRET),
        ("spec", "slack") => field.rule("!has(self.url) || has(self.channel)", notifier::URL_NEEDS_CHANNEL),
        ("slack", "channel") => field.text(32).matching(r"^[CGD][A-Z\d]{8,}$", notifier::CHANNEL_RULE),
        ("github" | "gitlab", "context") => field.line(limits::NAME),
        ("github" | "gitlab", "repository") => field.text(notifier::MAX_REPOSITORY).rule(
            r"self.matches(r'^\.*[-\w][-\w.]*(/\.*[-\w][-\w.]*)+$') && !self.endsWith('.git')",
            notifier::REPOSITORY_RULE,
        ),
        _ => field,
    };
}

/// A time without an offset has 19 characters.
fn instant(field: &str) -> String {
    format!("timestamp(size({field}) == 19 ? {field} + 'Z' : {field})")
}

/// Five fields, each a list of values in its range, stars and steps.
fn schedule() -> String {
    let values = [
        r"[0-5]?\d",
        r"[01]?\d|2[0-3]",
        r"0?[1-9]|[12]\d|3[01]",
        r"0?[1-9]|1[0-2]|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec",
        r"0?[0-6]|sun|mon|tue|wed|thu|fri|sat",
    ];
    let fields = values.map(|value| format!(r"([*?,-]|\b({value})\b|/\d+)+"));
    format!(r"(?i)^\s*{}\s*$", fields.join(r"\s+"))
}

struct Field<'a>(&'a mut Value);

impl Field<'_> {
    fn set(&mut self, keyword: &str, value: impl Into<Value>) -> &mut Self {
        self.0[keyword] = value.into();
        self
    }

    fn rule(&mut self, rule: impl Into<String>, message: impl Into<String>) -> &mut Self {
        let rule = json!({"rule": rule.into(), "message": message.into()});
        match &mut self.0["x-kubernetes-validations"] {
            Value::Array(rules) => rules.push(rule),
            none => *none = json!([rule]),
        }
        self
    }

    fn matching(&mut self, pattern: &str, message: &str) -> &mut Self {
        self.rule(format!("self.matches(r'{pattern}')"), message)
    }

    fn range(&mut self, range: RangeInclusive<i64>) -> &mut Self {
        self.set("minimum", *range.start()).set("maximum", *range.end())
    }

    fn text(&mut self, max: usize) -> &mut Self {
        self.set("minLength", 1).set("maxLength", max)
    }

    fn line(&mut self, max: usize) -> &mut Self {
        let message = "must be one line, with no space at either end";
        self.text(max).matching(r"^[^ \p{Cc}](\P{Cc}*[^ \p{Cc}])?$", message)
    }

    fn placeholders(&mut self) -> &mut Self {
        self.matching(PLACEHOLDERS, "the placeholders are ${cluster}, ${app} and ${labels.KEY}")
    }

    fn duration(&mut self) -> &mut Self {
        let term = format!(r"\d+(\.\d+)? *({})", DURATION_UNITS.join("|"));
        let pattern = format!("^(0|( *{term})+)$");
        self.text(32).matching(&pattern, "must be a duration up to 366d, such as 90s, 1h30m or 2d")
    }

    /// CEL takes an int-or-string to be as long as a whole request, and finds a regular expression
    /// or even `type(self) == int` too costly. So the form is left to a pattern, and the cure to a rule.
    fn budget(&mut self) -> &mut Self {
        self.range(0..=i32::MAX.into()).set("pattern", r"^(0|[1-9]\d{0,8}|[1-9]?\d%|100%)$").rule(
            "type(self) in [int] || !self.endsWith('%') || size(self) <= 3 || self == '100%'",
            "a percentage must be a whole number up to 100%",
        )
    }
}
