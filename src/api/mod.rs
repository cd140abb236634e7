//! The resources: [`ProgressiveRollout`] and [`RolloutPolicy`].

pub(crate) mod check;
pub(crate) mod crd;
pub(crate) mod decode;
pub(crate) mod request;
mod run;
pub(crate) mod schedule;
pub(crate) mod selector;
pub(crate) mod spec;
pub(crate) mod status;
pub(crate) mod strategy;
pub(crate) mod template;
#[cfg(test)]
mod tests;
pub(crate) mod validate;
pub(crate) mod value;
pub(crate) mod window;

pub use self::spec::*;
pub use self::status::*;
