//! Positions in a plan's lists. Each has a type of its own, so that one cannot be taken for another.
//!
//! A plan holds several for each app and run, so they have 32 bits. The limits on a rollout's size are far below that.

macro_rules! position {
    ($($(#[$doc:meta])* $name:ident,)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl From<usize> for $name {
            fn from(position: usize) -> Self {
                Self(u32::try_from(position).unwrap_or(u32::MAX))
            }
        }

        impl From<$name> for usize {
            fn from(position: $name) -> Self {
                position.0 as usize
            }
        }
    )+};
}

position! {
    /// Among the apps that the rollout governs, which are in order of name.
    AppIndex,
    /// Among the legs, and so among `status.stages`.
    LegIndex,
    /// Among the runs that have stages, oldest first.
    LaneIndex,
    /// Among all clusters, which are in order of name.
    ClusterIndex,
    /// Among the records of the stored roster.
    RecordIndex,
}

impl LegIndex {
    pub const FIRST: Self = Self(0);

    pub fn from_stored(stage: Option<u16>) -> Option<Self> {
        stage.map(|stage| Self(stage.into()))
    }

    pub fn stored(self) -> Option<u16> {
        u16::try_from(self.0).ok()
    }
}

impl ClusterIndex {
    /// For an app that no cluster secret matches.
    pub const NONE: Self = Self(u32::MAX);
}
