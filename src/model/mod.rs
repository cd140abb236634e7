//! What the planner reads and returns: plain data, with no client and no clock.

mod app;
mod check;
mod cluster;
mod dry_run;
mod effect;
pub mod glob;
mod hydration;
mod kind;
mod log;
mod peers;
pub mod revision;
mod roster;
mod seen;
mod snapshot;
pub mod state;
mod target;
mod workload;

pub use app::*;
pub use check::*;
pub use cluster::*;
pub use dry_run::*;
pub use effect::*;
pub use hydration::*;
pub use kind::*;
pub use log::*;
pub use peers::*;
pub use roster::*;
pub use seen::*;
pub use snapshot::*;
pub use target::*;
pub use workload::*;

/// A moment on echelon's own clock. Argo CD's clock is never compared with it.
pub type Time = chrono::DateTime<chrono::Utc>;

/// Takes a cluster secret or an app out of every quota, when it is `"true"`.
pub const SKIP_LABEL: &str = "echelon.dev/skip";

pub fn is_skipped(labels: &crate::api::selector::Labels) -> bool {
    labels.get(SKIP_LABEL).is_some_and(|value| value == "true")
}

/// FNV-1a. Stored fingerprints rest on it, so it must give the same answer in every release.
pub fn fingerprint<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> u64 {
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    parts.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, part| part.as_ref().iter().chain(&[0xff]).fold(hash, mix))
}
