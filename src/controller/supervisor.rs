//! Keeps one worker running for each rollout of the shard.

use std::collections::HashMap;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::{AbortHandle, JoinSet};
use tracing::Instrument;

use super::Shell;
use super::cache::{RolloutId, Touch};
use super::shard::Shard;
use super::worker::Worker;

const AFTER_PANIC: Duration = Duration::from_secs(30);

/// A worker may be stopped at any point, since that is no worse than a crash.
pub async fn supervise(shell: Arc<Shell>, shard: &Shard, tasks: &mut JoinSet<()>) -> Infallible {
    let mut workers: HashMap<(String, String), (Touch, AbortHandle)> = HashMap::new();
    loop {
        let mut wanted: HashMap<_, _> = (shell.cache.rollouts(shard).into_iter())
            .map(|(id, touch)| ((id.namespace.clone(), id.name.clone()), (id, touch)))
            .collect();
        workers.retain(|key @ (namespace, name), (touch, task)| {
            if task.is_finished() {
                shell.metrics.forget(namespace, name);
                return false;
            }
            // A namesake waits until this one has ended.
            if !wanted.remove(key).is_some_and(|(_, current)| current.is(touch)) {
                task.abort();
            }
            true
        });
        for (key, (id, touch)) in wanted {
            let span = crate::telemetry::logs::of_rollout(&id.namespace, &id.name);
            let task = tasks.spawn(work(shell.clone(), id, touch.clone()).instrument(span));
            workers.insert(key, (touch, task));
        }
        tokio::select! {
            () = shell.cache.rollouts_changed.notified() => {}
            Some(_) = tasks.join_next() => {}
        }
    }
}

/// A fault that one rollout brings out must not stop the others.
async fn work(shell: Arc<Shell>, id: RolloutId, touch: Touch) {
    loop {
        let worker = Worker::new(shell.clone(), id.clone(), touch.clone());
        let _ = AssertUnwindSafe(worker.run()).catch_unwind().await;
        shell.cache.with_arbiter(&id, |arbiter, _| arbiter.withdraw(&id.name));
        tracing::error!("this rollout met a bug in echelon, and is tried again in {AFTER_PANIC:?}");
        tokio::time::sleep(AFTER_PANIC).await;
    }
}
