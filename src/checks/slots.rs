//! The limit on calls in flight.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const IN_ALL: usize = 256;
const PER_ROLLOUT: usize = 64;

/// A call queues first for its rollout's share, and only then for the common pool. So a rollout
/// with 1,000 slow calls holds 64 slots, and has nothing in the queue that the others stand in.
pub struct Slots {
    all: Arc<Semaphore>,
    shares: Mutex<HashMap<(String, String), Weak<Semaphore>>>,
}

impl Default for Slots {
    fn default() -> Self {
        Self { all: Arc::new(Semaphore::new(IN_ALL)), shares: Mutex::default() }
    }
}

impl Slots {
    /// The slot is free again when the result is dropped.
    pub async fn acquire(&self, namespace: &str, rollout: &str) -> [Option<OwnedSemaphorePermit>; 2] {
        let own = self.share(namespace, rollout).acquire_owned().await.ok();
        [own, self.all.clone().acquire_owned().await.ok()]
    }

    fn share(&self, namespace: &str, rollout: &str) -> Arc<Semaphore> {
        let mut shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (namespace.to_owned(), rollout.to_owned());
        shares.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            shares.retain(|_, share| share.strong_count() > 0);
            let share = Arc::new(Semaphore::new(PER_ROLLOUT));
            shares.insert(key, Arc::downgrade(&share));
            share
        })
    }
}
