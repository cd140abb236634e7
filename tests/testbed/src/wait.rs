//! Waiting on conditions.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

/// How long any one wait may take. Long, since only a failing test waits it out;
/// `TESTBED_PATIENCE` (seconds) shortens it for debugging.
pub fn patience() -> Duration {
    let seconds = std::env::var("TESTBED_PATIENCE").ok();
    Duration::from_secs(seconds.and_then(|s| s.parse().ok()).unwrap_or(120))
}

/// Asks `probe` until it answers `Ok`. A timeout reports its last error.
pub async fn eventually<T, F>(what: &str, mut probe: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + patience();
    loop {
        let error = match tokio::time::timeout(patience(), probe()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error,
            Err(_) => anyhow!("no answer"),
        };
        if Instant::now() > deadline {
            return Err(error.context(format!("gave up waiting until {what}")));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Waits until a cheap `condition` holds.
pub async fn until(what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
    let deadline = Instant::now() + patience();
    while !condition() {
        anyhow::ensure!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Ok(())
}
