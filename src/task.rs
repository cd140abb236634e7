//! What tasks share: joining them so that a panic goes to whoever waits, and how long to wait after a failure.

use std::time::Duration;

use tokio::task::JoinError;

/// The result of a task that nobody aborts.
pub fn joined<T>(result: Result<T, JoinError>) -> T {
    result.unwrap_or_else(|error| {
        // Without a panic, the runtime is shutting down, and this ends the waiting task quietly.
        std::panic::resume_unwind(error.try_into_panic().unwrap_or_else(|error| Box::new(error)))
    })
}

/// Runs work that is long enough to delay the other tasks of its thread.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work).await)
}

/// The wait after this many failures in a row: doubling from `first`, up to `longest`, less up to
/// a quarter so that those who failed together do not return together.
pub fn backoff(failures: u32, first: Duration, longest: Duration) -> Duration {
    let wait = first.saturating_mul(1 << failures.saturating_sub(1).min(20));
    wait.min(longest).mul_f32(1.0 - fastrand::f32() / 4.0)
}
