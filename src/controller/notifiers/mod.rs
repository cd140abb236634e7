//! Runs a [`clerk`] for each notifier of the shard.
//!
//! A notifier belongs to the shard of its own label, and follows rollouts of every shard. So it has one writer and
//! one sender. No worker ever waits for it.

mod clerk;
mod reader;

use std::collections::HashMap;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;
use tracing::Instrument;

use super::Shell;
use super::shard::Shard;
use crate::store::Notifier;

const AFTER_TROUBLE: Duration = Duration::from_secs(30);

/// Dropping it stops every notifier, which is no worse than a crash.
pub async fn supervise(shell: Arc<Shell>, shard: &Shard) -> Infallible {
    let (mut tasks, mut running) = (JoinSet::new(), HashMap::<(String, String), (String, AbortHandle)>::new());
    loop {
        let owned = shell.cache.notifiers().into_iter().filter(|notifier| owns(shard, notifier));
        let mut wanted: HashMap<_, _> =
            owned.map(|it| ((it.namespace().to_owned(), it.name().to_owned()), it)).collect();
        running.retain(|key, (uid, task)| {
            // A namesake waits until this one has ended, since they share their metrics.
            if !task.is_finished() && wanted.remove(key).is_none_or(|notifier| notifier.uid() != uid) {
                task.abort();
            }
            !task.is_finished()
        });
        for (key, notifier) in wanted {
            let span = crate::telemetry::logs::of_notifier(&key.0, &key.1);
            let uid = notifier.uid().to_owned();
            running.insert(key, (uid, tasks.spawn(attend(shell.clone(), shard.clone(), notifier).instrument(span))));
        }
        tokio::select! {
            () = shell.cache.notifiers_changed.notified() => {}
            Some(_) = tasks.join_next() => {}
        }
    }
}

fn owns(shard: &Shard, notifier: &Notifier) -> bool {
    shard.owns(&notifier.metadata.labels.clone().unwrap_or_default())
}

async fn attend(shell: Arc<Shell>, shard: Shard, notifier: Arc<Notifier>) {
    let metrics = shell.metrics.of_notifier(notifier.namespace(), notifier.name());
    if AssertUnwindSafe(clerk::run(&shell, &shard, &notifier, &metrics)).catch_unwind().await.is_err() {
        tracing::error!("this notifier met a bug in echelon, and is tried again in {AFTER_TROUBLE:?}");
    }
    metrics.set_failing(true);
    sleep(AFTER_TROUBLE).await;
}
