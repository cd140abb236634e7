//! What is wrong only between several of the files' rollouts and budgets.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::rules::{BUDGET, ROLLOUT};
use crate::api::decode;
use crate::api::selector::Labels;
use crate::api::spec::ProgressiveRolloutSpec;
use crate::cli::files::{Catalog, Document, Finding};
use crate::controller::Shard;
use crate::model::cycle_through;

/// So many rollouts are followed in search of a cycle, so that a long chain does not cost its square.
const FOLLOWED: usize = 200;

type Namespace = Option<String>;

/// Read once, since each rollout and each budget asks about all the others.
#[derive(Default)]
pub struct Neighbours {
    /// By name, the rollouts that wait for another. Each spec has only `after` and `dependsOn`.
    waiting: HashMap<String, Vec<(Namespace, ProgressiveRolloutSpec)>>,
    /// The first rollout of each namespace with each set of labels.
    labelled: BTreeMap<(Namespace, Labels), String>,
}

impl Neighbours {
    pub fn of(catalog: &Catalog) -> Self {
        let mut neighbours = Self::default();
        let has_budgets = catalog.has_any(BUDGET);
        for rollout in catalog.documents().filter(|it| it.kind() == ROLLOUT) {
            let (name, namespace) = (rollout.name().to_owned(), rollout.namespace().map(str::to_owned));
            let spec = ProgressiveRolloutSpec {
                after: Deserialize::deserialize(&rollout.value["spec"]["after"]).unwrap_or_default(),
                depends_on: Deserialize::deserialize(&rollout.value["spec"]["dependsOn"]).unwrap_or_default(),
                ..ProgressiveRolloutSpec::default()
            };
            if spec.awaited().next().is_some() {
                neighbours.waiting.entry(name.clone()).or_default().push((namespace.clone(), spec));
            }
            if has_budgets {
                neighbours.labelled.entry((namespace, rollout.labels())).or_insert(name);
            }
        }
        neighbours
    }

    pub fn cycle(&self, rollout: &Document, spec: &ProgressiveRolloutSpec) -> Option<Finding> {
        let followed = Cell::new(0);
        let cycle = cycle_through(rollout.name(), |name| match followed.replace(followed.get() + 1) {
            0 => Some(spec),
            FOLLOWED.. => None,
            _ => self
                .waiting
                .get(name)?
                .iter()
                .find(|(namespace, _)| rollout.is_near(namespace.as_deref()))
                .map(|it| &it.1),
        })?;
        let message =
            format!("is a cycle ({}), so none would start; remove one after or dependsOn", cycle.join(" after "));
        Some(rollout.error(&spec.field_into(&cycle), message))
    }

    /// Of a budget that is valid by itself.
    pub fn check_budget(&self, document: &Document) -> Option<Finding> {
        let budget = decode::budget(document.name(), &document.value["spec"]);
        let mut near =
            self.labelled.iter().filter(|((namespace, _), _)| document.is_near(namespace.as_deref())).peekable();
        near.peek()?;
        let selected = near.filter(|((_, labels), _)| budget.rollouts.matches(labels));
        let mut shards = selected.map(|((_, labels), name)| (name, Shard::named_by(labels)));
        let Some((first, shard)) = shards.next() else {
            let message = "selects none of the rollouts in these files, so it would not limit them; it matches their metadata.labels";
            return Some(document.warning("spec.rollouts.selector", message));
        };
        let (other, theirs) = shards.find(|(_, theirs)| *theirs != shard)?;
        let message = format!(
            "selects rollout {first} of shard {shard} and rollout {other} of shard {theirs}, so both would be Stalled; \
             give them the same label {}, or give each shard a budget of its own",
            Shard::LABEL
        );
        Some(document.error("spec.rollouts", message))
    }
}

/// It may be in the cluster already, so this is no error.
pub fn missing_dependencies(rollout: &Document, spec: &ProgressiveRolloutSpec, catalog: &Catalog) -> Vec<Finding> {
    let missing = spec.dependencies().enumerate().filter(|(_, name)| catalog.find(rollout, ROLLOUT, name).is_none());
    let finding = |(at, name)| {
        let message =
            format!("rollout {name} is not among the files; unless its namespace has one, this rollout is Stalled");
        rollout.warning(&format!("spec.dependsOn[{at}].rollout"), message)
    };
    missing.map(finding).collect()
}
