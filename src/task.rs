//! Joining tasks so that a panic goes to whoever waits for them.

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
