//! Turns a parser's error into what a person did wrong, and the cure.

use crate::cli::files::error::LineError;

/// A parser names the place where it gave up. The usual causes are plain to see there, or just above.
pub fn diagnose(text: &str, error: LineError) -> LineError {
    if error.cause.contains("the limit of") {
        return error;
    }
    let nearby = (1..).zip(text.lines()).take(error.line).skip(error.line.saturating_sub(3));
    for (line, content) in nearby {
        let code = content.trim_start();
        let cause = if code.starts_with("{{") || code.starts_with("- {{") || code.contains(": {{") {
            "is an unrendered template; render it first, as in: helm template . | echelon validate -"
        } else if content.contains(":\u{a0}") || content.trim_start_matches([' ', '-']).starts_with('\u{a0}') {
            "has a non-breaking space, as text from a web page can; type a plain one"
        } else if code.starts_with("```") {
            "has a Markdown fence; remove the line"
        } else if code.starts_with("<<<<<<< ") {
            "has an unresolved merge conflict"
        } else if line == error.line && content.trim_start_matches([' ', '-']).starts_with('\t') {
            "is indented with a tab; YAML takes only spaces"
        } else {
            continue;
        };
        return LineError { line, cause: cause.to_owned() };
    }
    if error.cause.starts_with("mapping values are not allowed") {
        let cause = "has a key where none can stand; check the indentation, and quote text that holds \": \"";
        return LineError { cause: cause.to_owned(), ..error };
    }
    error
}
