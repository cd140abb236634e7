//! Standard error, written by a thread of its own, so that a reader who stops cannot stop the controller.

use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};

/// Lines that may wait. Later ones are dropped, and counted.
const BACKLOG: usize = 8192;
/// For the last lines, on the way out.
const FLUSH: Duration = Duration::from_secs(2);

/// Dropping it writes the lines that wait, if somebody takes them.
pub struct Stderr {
    lines: NonBlocking,
    thread: Option<WorkerGuard>,
}

impl Stderr {
    pub fn open() -> Self {
        Self::over(std::io::stderr())
    }

    fn over(output: impl Write + Send + 'static) -> Self {
        let (lines, thread) = NonBlockingBuilder::default().lossy(true).buffered_lines_limit(BACKLOG).finish(output);
        Self { lines, thread: Some(thread) }
    }

    /// Takes each write as one line, and never waits.
    pub(super) fn writer(&self) -> NonBlocking {
        self.lines.clone()
    }

    /// Tells how many lines have been dropped so far.
    pub fn dropped(&self) -> impl Fn() -> u64 + Send + Sync + use<> {
        let counter = self.lines.error_counter();
        move || counter.dropped_lines() as u64
    }
}

impl Drop for Stderr {
    fn drop(&mut self) {
        // With the backlog full, the guard complains on standard output, which may be just as stuck.
        let (guard, (done, until_done)) = (self.thread.take(), mpsc::channel::<()>());
        if std::thread::Builder::new().spawn(move || drop((guard, done))).is_ok() {
            until_done.recv_timeout(FLUSH).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::Metrics;

    #[test]
    fn lines_that_nobody_takes_are_dropped_and_counted() {
        let (_reader, pipe) = std::io::pipe().unwrap();
        let stderr = Stderr::over(pipe);
        let metrics = Metrics::new("default", false).unwrap().with_dropped_lines(stderr.dropped());
        // No pipe holds the first line, so the thread takes at most that one.
        stderr.writer().write_all(&vec![b'x'; 4 << 20]).unwrap();
        for _ in 0..BACKLOG + 10 {
            stderr.writer().write_all(b"line\n").unwrap();
        }
        let dropped = stderr.dropped()();
        assert!((10..=11).contains(&dropped), "{dropped}");
        for _ in 0..2 {
            assert!(metrics.render().unwrap().contains(&format!("\nechelon_log_lines_dropped_total {dropped}\n")));
        }
    }
}
