//! A check, parsed.

use chrono::TimeDelta;

use super::template::{Placeholder, Template};

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub interval: TimeDelta,
    pub failure_limit: u8,
    pub url: Template,
    /// The name of a Secret in the rollout's namespace.
    pub secret: Option<String>,
    pub probe: Probe,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    Prometheus { query: Template, bounds: Bounds },
    Webhook,
}

/// Inclusive. At least one is set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Check {
    /// Whether it runs once for each cluster, rather than once for the stage.
    pub fn per_cluster(&self) -> bool {
        self.placeholders().next().is_some()
    }

    /// Whether, in each cluster, it runs once for each app.
    pub fn per_app(&self) -> bool {
        self.placeholders().any(|placeholder| *placeholder == Placeholder::App)
    }

    /// What passes, such as "<= 0.01".
    pub fn threshold(&self) -> Option<String> {
        let Probe::Prometheus { bounds, .. } = &self.probe else {
            return None;
        };
        match (bounds.min, bounds.max) {
            (Some(min), Some(max)) => Some(format!("{min} to {max}")),
            (Some(min), None) => Some(format!(">= {min}")),
            (None, Some(max)) => Some(format!("<= {max}")),
            (None, None) => None,
        }
    }

    fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        let query = match &self.probe {
            Probe::Prometheus { query, .. } => Some(query),
            Probe::Webhook => None,
        };
        query.into_iter().chain([&self.url]).flat_map(Template::placeholders)
    }
}
