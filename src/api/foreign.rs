//! Reads a status that a newer echelon may have written: the part that this one knows, and a list of the rest.

use std::fmt;
use std::sync::LazyLock;

use serde_json::Value;

use super::crd::status_schema;
use super::status::RolloutStatus;

static SCHEMA: LazyLock<Value> = LazyLock::new(status_schema);

/// Parts that only describe. Without one of them, the rest still says what has happened.
const DESCRIPTIONS: [&str; 3] = ["status.phase", "status.waitingOn.", "status.attention[]."];

/// A field, or a value of a field, that this echelon does not know.
#[derive(Clone, Debug, PartialEq)]
pub struct Foreign {
    pub path: String,
    /// `None` if the whole field is unknown.
    pub value: Option<String>,
}

impl Foreign {
    /// True if a run, a stage, a check or an undo had to be left out for it.
    pub fn hides_state(&self) -> bool {
        self.value.is_some() && !DESCRIPTIONS.iter().any(|part| self.path.starts_with(part))
    }
}

impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "the value {value} of {}", self.path),
            None => write!(f, "the field {}", self.path),
        }
    }
}

/// An object with an unknown value is left out whole: without only its outcome, a run would read as under way.
pub fn read_status(mut status: Value) -> serde_json::Result<(RolloutStatus, Vec<Foreign>)> {
    let mut foreign = Vec::new();
    sift(&mut status, &SCHEMA, &mut "status".to_owned(), &mut foreign);
    Ok((serde_json::from_value(status)?, foreign))
}

/// Takes out what the schema does not know. Returns false if `value` has to go too.
fn sift(value: &mut Value, schema: &Value, path: &mut String, foreign: &mut Vec<Foreign>) -> bool {
    let length = path.len();
    let mut stays = true;
    match value {
        Value::String(text) => {
            stays = schema["enum"].as_array().is_none_or(|known| known.iter().any(|known| known == text.as_str()));
            foreign.extend((!stays).then(|| Foreign { path: path.clone(), value: Some(text.clone()) }));
        }
        Value::Array(items) => {
            let count = items.len();
            // Apps name their stage by its position, so with one missing they would name another.
            let is_positional = path == "status.stages";
            path.push_str("[]");
            items.retain_mut(|item| sift(item, &schema["items"], path, foreign));
            stays = !is_positional || items.len() == count;
        }
        Value::Object(fields) if schema["properties"].is_object() => fields.retain(|name, field| {
            path.truncate(length);
            path.extend([".", name]);
            let Some(schema) = schema["properties"].get(name) else {
                foreign.push(Foreign { path: path.clone(), value: None });
                return false;
            };
            let is_known = sift(field, schema, path, foreign);
            stays &= is_known || !field.is_string();
            is_known
        }),
        _ => {}
    }
    path.truncate(length);
    stays
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_unknown_is_named_and_left_out_and_the_rest_is_read() {
        let time = "2027-01-01T00:00:00Z";
        let run = |outcome: &str| json!({"number": 1, "startedAt": time, "outcome": outcome});
        let concern = |kind: &str| json!({"kind": kind, "message": ""});
        let cases = [
            (json!({"attentionTotals": {"New": 1}}), json!({"attentionTotals": {"New": 1}}), "", false),
            (json!({"new": 1, "stage": "a"}), json!({"stage": "a"}), "the field status.new", false),
            (json!({"phase": "New", "stage": "a"}), json!({"stage": "a"}), "the value New of status.phase", false),
            (
                json!({"phase": "Waiting", "waitingOn": {"reason": "New", "since": time}}),
                json!({"phase": "Waiting"}),
                "the value New of status.waitingOn.reason",
                false,
            ),
            (
                json!({"attention": [concern("New"), concern("Failed")]}),
                json!({"attention": [concern("Failed")]}),
                "the value New of status.attention[].kind",
                false,
            ),
            (
                json!({"run": run("New"), "history": [run("Failed")]}),
                json!({"history": [run("Failed")]}),
                "the value New of status.run.outcome",
                true,
            ),
            (
                json!({"stages": [{"name": "a", "state": "New"}, {"name": "b"}]}),
                json!({}),
                "the value New of status.stages[].state",
                true,
            ),
        ];
        for (stored, known, named, hides_state) in cases {
            let (status, foreign) = read_status(stored.clone()).unwrap();
            assert_eq!(status, serde_json::from_value(known).unwrap(), "{stored}");
            assert_eq!(foreign.iter().map(Foreign::to_string).collect::<String>(), named);
            assert_eq!(foreign.iter().any(Foreign::hides_state), hides_state, "{stored}");
        }
        assert!(read_status(json!({"run": {"number": "one"}})).is_err());
    }
}
