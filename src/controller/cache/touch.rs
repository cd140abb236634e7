//! How a rollout learns that it must be planned again.

use tokio::sync::watch;
use tokio::time::Instant;

/// From least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// An app's status has moved in a way that frees no slot and calls off no write. A run begins with a flood of these.
    Chatter,
    Routine,
    /// News of something that the rollout has asked for, which may free a slot.
    Progress,
    /// The rollout or its policy was edited: someone may have pulled a brake.
    Edit,
}

/// The most urgent change since the last plan, and when the first of that urgency came.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Touched {
    pub urgency: Urgency,
    pub at: Instant,
}

/// Any number of changes collapse into one. Clones share their state.
#[derive(Clone, Default)]
pub struct Touch(watch::Sender<Option<Touched>>);

impl Touch {
    pub fn raise(&self, urgency: Urgency) {
        self.0.send_if_modified(|touched| {
            let rises = touched.is_none_or(|touched| touched.urgency < urgency);
            if rises {
                *touched = Some(Touched { urgency, at: Instant::now() });
            }
            rises
        });
    }

    /// False for that of a later rollout of the same name.
    pub fn is(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0)
    }

    pub fn take(&self) -> Option<Touched> {
        self.0.send_replace(None)
    }

    pub fn urgency(&self) -> Option<Urgency> {
        self.0.borrow().map(|touched| touched.urgency)
    }

    /// Returns once it is more urgent than this.
    pub async fn above(&self, urgency: Option<Urgency>) {
        let mut changes = self.0.subscribe();
        // It cannot fail, since `self` is a sender.
        let _ = changes.wait_for(|touched| touched.map(|touched| touched.urgency) > urgency).await;
    }
}
