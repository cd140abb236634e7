//! A fleet on loopback: real etcd, API servers, Redis and Argo CD, without containers.
//!
//! It comes in layers. A [`Hub`] is etcd and one API server. A [`Bed`] adds a member API server
//! and Argo CD. A [`Fleet`] is one test's clusters, repository, ApplicationSet and rollout on a
//! bed. [`harness`] shares one bed and one [`Echelon`] among the tests of a binary.
//!
//! This crate knows echelon only as a program that speaks JSON, as a user does. All that it shares
//! with the product is the simulation's [`doubles::model`] of the in-cluster controllers.

pub mod argocd;
mod bed;
pub mod bench;
pub mod browser;
pub mod chart;
mod control_plane;
pub mod doubles;
mod echelon;
pub mod faults;
mod fleet;
mod gauge;
mod git;
pub mod harness;
mod helm;
mod hub;
pub mod in_cluster;
pub mod json_api;
mod kubelet;
pub mod manifests;
pub mod playground;
mod port;
mod process;
mod prometheus;
mod record;
mod recorder;
mod reminder;
mod sandbox;
pub mod services;
mod ui;
pub mod wait;
mod webhook;

pub use bed::Bed;
pub use control_plane::{ApiServer, Etcd, User};
pub use echelon::Echelon;
pub use fleet::{Fleet, FleetSpec};
pub use gauge::Gauge;
pub use git::GitRepo;
pub use helm::HelmRepo;
pub use hub::{Hub, NAMESPACE};
pub use json_api::{JsonApi, Kind};
pub use kubelet::Fate;
pub use port::{Port, free_port};
pub use process::{Output, Process, Signal, run};
pub use prometheus::Prometheus;
pub use record::{Change, Ran, Record, SyncRequest};
pub use sandbox::{Sandbox, Task, folder_of, missing_programs};
pub use ui::Ui;
pub use webhook::{Webhook, WebhookCall};
