//! The controllers inside the member clusters, real or doubles, and a record of what they did.

mod pods;
mod real;
mod witness;

use anyhow::Result;

pub use self::pods::Pods;
pub use self::real::are_real;
pub use self::witness::{Happening, Step, Witness};
use crate::doubles::Doubles;
use crate::{Bed, Process};

/// Argo Rollouts, Kruise and Kruise Rollouts.
pub struct InCluster {
    pub witness: Witness,
    /// Empty if doubles stand in for them.
    pub programs: Vec<Process>,
    _doubles: Option<Doubles>,
}

impl InCluster {
    /// Installs the CRDs too, which must be there before Argo CD meets a cluster that uses them.
    pub async fn start(bed: &Bed) -> Result<Self> {
        let (programs, doubles) = match real::folder() {
            Some(folder) => (real::start(bed, &folder).await?, None),
            None => (Vec::new(), Some(Doubles::start(bed).await?)),
        };
        Ok(Self { witness: Witness::start(&bed.member.api), programs, _doubles: doubles })
    }
}
