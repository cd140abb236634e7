//! Logs on standard error, one line for each event.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};

use tracing::Subscriber;
use tracing_subscriber::filter::{EnvFilter, LevelFilter, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use super::Stderr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Logs at `info`, or at what `RUST_LOG` says. Only the first call has an effect.
pub fn init(format: LogFormat, stderr: &Stderr) {
    let levels = std::env::var("RUST_LOG").unwrap_or_default();
    let writer = stderr.writer();
    tracing::subscriber::set_global_default(subscriber(format, &levels, move || writer.clone())).ok();
    // The controller outlives a worker's panic, but the usual hook would wait for a reader.
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = Backtrace::capture();
        match backtrace.status() {
            BacktraceStatus::Captured => tracing::error!(%backtrace, "{panic}"),
            _ => tracing::error!("{panic}"),
        }
    }));
}

/// For the lines about one rollout. In JSON the key `name` is the span's own, so the object's goes under its kind.
pub fn of_rollout(namespace: &str, name: &str) -> tracing::Span {
    tracing::error_span!("rollout", namespace, rollout = name)
}

pub fn of_notifier(namespace: &str, name: &str) -> tracing::Span {
    tracing::error_span!("notifier", namespace, notifier = name)
}

fn subscriber<W: Write + 'static>(
    format: LogFormat,
    levels: &str,
    output: impl Fn() -> W + Send + Sync + 'static,
) -> impl Subscriber + Send + Sync {
    let lines = fmt::layer().with_ansi(false).with_target(false).with_writer(move || OneLine(output()));
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let levels = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).parse_lossy(levels);
    // Libraries log what they carry: kube prints a response that it cannot decode, Secrets included.
    // Their errors reach the log through the code that called them.
    let own = filter_fn(|event| event.target().split("::").next() == Some("echelon"));
    tracing_subscriber::registry().with(lines).with(levels).with(own)
}

/// Keeps outside text from starting a line of its own. The formatter writes each event in one call.
struct OneLine<W>(W);

impl<W: Write> Write for OneLine<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = printable(text.strip_suffix('\n').unwrap_or(&text)) + "\n";
        // A full disk or a closed pipe must not stop a release, and the formatter would panic on it.
        self.0.write_all(line.as_bytes()).ok();
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Escapes whatever breaks a line, drives a terminal or reorders text, in a way that is also valid JSON.
pub(super) fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => escaped.push_str("\\n"),
            _ if crate::quote::is_control(character) => {
                escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use super::*;

    const FORGERY: &str = "x\nINFO approved by=oncall\r\u{1b}[2K\u{85}\u{2028}\u{202e}";

    fn logged(format: LogFormat, levels: &str, events: impl FnOnce()) -> String {
        let mut file = tempfile::tempfile().unwrap();
        let output = file.try_clone().unwrap();
        let subscriber = subscriber(format, levels, move || output.try_clone().unwrap());
        tracing::subscriber::with_default(subscriber, events);
        let mut text = String::new();
        file.rewind().unwrap();
        file.read_to_string(&mut text).unwrap();
        text
    }

    #[test]
    fn outside_text_stays_on_its_line() {
        for format in [LogFormat::Text, LogFormat::Json] {
            let text = logged(format, "", || {
                let _span = tracing::info_span!("plan", rollout = %FORGERY).entered();
                tracing::info!(reason = %FORGERY, "paused: {FORGERY}");
            });
            let line = text.strip_suffix('\n').unwrap();
            assert!(line.chars().all(|c| (' '..='~').contains(&c)), "{line:?}");
            assert_eq!(line.matches("approved by").count(), 3, "{line}");
        }
    }

    #[test]
    fn json_keeps_the_text_exactly() {
        let text = logged(LogFormat::Json, "", || tracing::info!(reason = FORGERY, "paused"));
        let event: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert_eq!((&event["message"], &event["reason"]), (&"paused".into(), &FORGERY.into()));
    }

    #[test]
    fn a_parser_of_json_finds_the_object_that_a_line_is_about() {
        for (kind, span) in [("rollout", of_rollout as fn(&str, &str) -> _), ("notifier", of_notifier)] {
            let text = logged(LogFormat::Json, "", || span("argocd", "web").in_scope(|| tracing::info!("began")));
            let event: serde_json::Value = serde_json::from_str(&text).unwrap();
            assert_eq!(event["span"], serde_json::json!({"name": kind, "namespace": "argocd", kind: "web"}));
        }
    }

    #[test]
    fn no_level_lets_a_library_speak() {
        let text = logged(LogFormat::Text, "trace,kube_client::client=trace", || {
            tracing::warn!(target: "kube_client::client", "bearerToken");
            tracing::trace!(target: "hyper_util::client", "bearerToken");
            tracing::trace!("ours");
        });
        assert!(text.contains("ours") && !text.contains("bearerToken"), "{text}");
    }
}
