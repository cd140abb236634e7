//! The workloads of an app in its cluster.

mod blueprint;
mod condition;
mod controlled;
mod listing;
mod plain;
mod pods;

use serde_json::Value;

pub use self::blueprint::{Analysis, Blueprint, Shape};
pub use self::controlled::Controlled;
pub use self::listing::Listing;
pub use self::plain::{Plain, State};
pub use self::pods::{Build, FLAP, GRACE, KILLS_AFTER, Moment};
use super::git::Manifest;
use crate::model::{Health, Time};

#[derive(Clone, Debug)]
pub enum Workload {
    Plain(Plain),
    Controlled(Box<Controlled>),
}

/// The pods of one version that get traffic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub manifest: Manifest,
    pub pods: i64,
    pub ready: i64,
}

impl Workload {
    /// As a first sync leaves it, before it has pods.
    pub fn new(blueprint: Blueprint, name: &str, build: Build) -> Self {
        if blueprint.shape != Shape::Deployment {
            return Self::Controlled(Box::new(Controlled::new(blueprint, name, build)));
        }
        let mut plain = Plain::running(build.manifest);
        plain.set_template(build.manifest);
        Self::Plain(plain)
    }

    /// It has had the first version since `since`.
    pub fn running(blueprint: Blueprint, name: &str, since: Time) -> Self {
        if blueprint.shape == Shape::Deployment {
            return Self::Plain(Plain::running(Manifest::FIRST));
        }
        let build = Build { image: super::git::FIRST.to_owned(), ..Build::default() };
        Self::Controlled(Box::new(Controlled::new(blueprint, name, build).foreseen(since)))
    }

    pub fn controlled(&self) -> Option<&Controlled> {
        match self {
            Self::Plain(_) => None,
            Self::Controlled(controlled) => Some(controlled),
        }
    }

    pub fn controlled_mut(&mut self) -> Option<&mut Controlled> {
        match self {
            Self::Plain(_) => None,
            Self::Controlled(controlled) => Some(controlled),
        }
    }

    pub fn template(&self) -> Manifest {
        match self {
            Self::Plain(plain) => plain.template,
            Self::Controlled(controlled) => controlled.summary.template,
        }
    }

    pub fn set_template(&mut self, build: Build) {
        match self {
            Self::Plain(plain) => plain.set_template(build.manifest),
            Self::Controlled(controlled) => controlled.set_template(build),
        }
    }

    /// What its newest pods run.
    pub fn serving(&self) -> Manifest {
        self.controlled().map_or(self.template(), Controlled::serving)
    }

    pub fn shares(&self) -> Vec<Share> {
        match self {
            Self::Plain(plain) => plain.shares(),
            Self::Controlled(controlled) => controlled.shares(),
        }
    }

    /// Every pod runs its template and is ready.
    pub fn is_well(&self) -> bool {
        match self {
            Self::Plain(plain) => plain.is_well(),
            Self::Controlled(controlled) => controlled.summary.is_well,
        }
    }

    /// What Argo CD makes of it, which is often not how it is.
    pub fn health(&self) -> Health {
        match self {
            Self::Plain(plain) => plain.health(),
            Self::Controlled(controlled) => controlled.summary.health,
        }
    }

    /// Argo CD's health says nothing of its pods.
    pub fn is_misread(&self) -> bool {
        let summary = self.controlled().map(|controlled| controlled.summary);
        summary.is_some_and(|it| it.hides_its_pods || (it.is_well && it.health != Health::Healthy))
    }

    pub fn is_marked(&self) -> bool {
        match self {
            Self::Plain(plain) => !plain.marks.is_empty(),
            Self::Controlled(controlled) => controlled.marks().next().is_some(),
        }
    }

    /// Changes of its size whose new pods are not ready yet.
    pub fn scalings(&mut self) -> &mut u32 {
        match self {
            Self::Plain(plain) => &mut plain.scalings,
            Self::Controlled(controlled) => &mut controlled.scalings,
        }
    }
}

/// The annotation is echelon's.
fn is_mark(key: &str) -> bool {
    key.starts_with("echelon.dev/")
}

/// An object from its fields. `json!` would copy each of them.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Object(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}
