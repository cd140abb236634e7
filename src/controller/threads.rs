//! The threads on which large plans are made.
//!
//! The allocator keeps what each thread has freed for that thread. Tokio's blocking threads take turns, so each of them
//! came to hold the memory of a whole plan. Here the thread that finished last takes the next one.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError, mpsc};

use tokio::sync::oneshot;

/// More threads than this end when their plan is made.
const KEPT: usize = 4;

type Thread = mpsc::Sender<Box<dyn FnOnce() + Send>>;

#[derive(Clone, Default)]
pub struct Threads {
    idle: Arc<Mutex<Vec<Thread>>>,
}

impl Threads {
    /// Starts another thread if all are busy, so that no rollout waits for another's plan. A panic goes to the caller.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let thread = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_else(start);
        let (threads, same, (reply, answer)) = (self.clone(), thread.clone(), oneshot::channel());
        // A thread lives as long as a sender to it does, so it gets the job, and it always replies.
        let _ = thread.send(Box::new(move || {
            let result = catch_unwind(AssertUnwindSafe(work));
            // Before the reply, or the caller's next plan could find it busy.
            threads.keep(same);
            let _ = reply.send(result);
        }));
        answer.await.unwrap_or_else(|error| Err(Box::new(error))).unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn keep(&self, thread: Thread) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < KEPT {
            idle.push(thread);
        }
    }
}

fn start() -> Thread {
    let (thread, jobs): (Thread, _) = mpsc::channel();
    std::thread::spawn(move || jobs.into_iter().for_each(|job| job()));
    thread
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;
    use std::thread::current;

    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn plans_go_side_by_side_and_those_in_a_row_share_one_thread() {
        let (threads, barrier) = (Threads::default(), Arc::new(Barrier::new(8)));
        join_all(std::iter::repeat_n(barrier, 8).map(|barrier| threads.run(move || barrier.wait()))).await;
        assert_eq!(threads.idle.lock().unwrap().len(), KEPT);
        let mut used = HashSet::new();
        for _ in 0..100 {
            used.insert(threads.run(|| current().id()).await);
        }
        assert_eq!(used.len(), 1);
    }

    #[tokio::test]
    async fn a_panic_reaches_its_caller_and_no_other() {
        let threads = Threads::default();
        let panic = AssertUnwindSafe(threads.run(|| panic!("a fault"))).catch_unwind().await.unwrap_err();
        assert_eq!((panic.downcast_ref::<&str>(), threads.run(|| 7).await), (Some(&"a fault"), 7));
    }
}
