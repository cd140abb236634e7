//! The resources: `ProgressiveRollout` and `RolloutPolicy`.
