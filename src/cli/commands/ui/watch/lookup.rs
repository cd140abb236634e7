//! One answer of the API server, shared by all who need it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// A screen is drawn with what there is after this long, so that a silent server freezes none.
const PATIENCE: Duration = Duration::from_millis(800);

pub struct Lookup<T>(watch::Sender<State<T>>);

struct State<T> {
    answer: Option<Arc<T>>,
    /// The question that the answer is to, and until when it holds.
    holds: Option<(u64, Instant)>,
    is_asking: bool,
}

impl<T> Default for Lookup<T> {
    fn default() -> Self {
        Self(watch::Sender::new(State { answer: None, holds: None, is_asking: false }))
    }
}

impl<T: Send + Sync + 'static> Lookup<T> {
    /// The answer to `question`, or an older one while that takes long. `ask` also says how long its answer holds.
    pub async fn get<F>(&self, question: u64, ask: impl FnOnce() -> F) -> Option<Arc<T>>
    where
        F: Future<Output = (T, Duration)> + Send + 'static,
    {
        let must_ask = self.0.send_if_modified(|state| {
            let holds = state.holds.is_some_and(|(answered, until)| answered == question && Instant::now() < until);
            !holds && !std::mem::replace(&mut state.is_asking, true)
        });
        if must_ask {
            let (state, asked) = (self.0.clone(), ask());
            tokio::spawn(async move {
                let (answer, length) = asked.await;
                let holds = Some((question, Instant::now() + length));
                state.send_replace(State { answer: Some(Arc::new(answer)), holds, is_asking: false });
            });
        }
        let mut state = self.0.subscribe();
        drop(timeout(PATIENCE, state.wait_for(|state| !state.is_asking)).await);
        state.borrow().answer.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test]
    async fn many_share_one_call_and_a_silent_server_leaves_them_the_last_answer() {
        let (lookup, calls) = (Lookup::default(), AtomicU32::new(0));
        let ask = || std::future::ready((calls.fetch_add(1, Ordering::Relaxed), Duration::from_secs(3600)));
        let answers = futures::future::join_all((0..50).map(|_| lookup.get(7, ask))).await;
        assert!(answers.iter().all(|answer| answer.as_deref() == Some(&0)));
        assert_eq!(lookup.get(8, ask).await.as_deref(), Some(&1));
        assert_eq!(lookup.get(9, std::future::pending).await.as_deref(), Some(&1));
    }
}
