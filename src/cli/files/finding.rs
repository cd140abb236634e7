//! What `validate` and `import` have to say about a place in a file.

use serde::Serialize;

use super::document::Document;
use super::error::FileError;
use crate::cli::output::{Line, Tone};

/// Its fields are those of `validate -o json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub file: String,
    pub line: Option<usize>,
    /// Kind and name, as in `ProgressiveRollout/web`.
    pub object: Option<String>,
    pub field: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    /// Nothing is wrong, but there may be a better way.
    Note,
}

impl Document {
    pub fn error(&self, field: &str, message: impl Into<String>) -> Finding {
        let mut message = message.into();
        // Inside quotes or after other text, a template is valid YAML and fails only as a value.
        if message.contains("{{") {
            message += "; this looks like an unrendered template";
        }
        Finding { severity: Severity::Error, ..self.warning(field, message) }
    }

    pub fn note(&self, field: &str, message: impl Into<String>) -> Finding {
        Finding { severity: Severity::Note, ..self.warning(field, message) }
    }

    pub fn warning(&self, field: &str, message: impl Into<String>) -> Finding {
        Finding {
            severity: Severity::Warning,
            file: self.file.to_string(),
            line: Some(self.line_of(field)),
            object: Some(format!("{}/{}", self.kind(), self.name())),
            field: Some(field.to_owned()),
            message: message.into(),
        }
    }
}

impl From<FileError> for Finding {
    fn from(FileError { file, line, cause }: FileError) -> Self {
        Self { severity: Severity::Error, file, line, object: None, field: None, message: cause }
    }
}

impl Finding {
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn is_warning(&self) -> bool {
        self.severity == Severity::Warning
    }

    /// One line, in the form that editors and CI annotators read.
    pub fn draw(&self) -> Line {
        let place = self.line.map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file));
        let (tone, word) = match self.severity {
            Severity::Error => (Tone::Bad, "error"),
            Severity::Warning => (Tone::Warn, "warning"),
            Severity::Note => (Tone::Faint, "note"),
        };
        let parts = [self.object.as_deref(), self.field.as_deref(), Some(&self.message)];
        let text: Vec<_> = parts.into_iter().flatten().collect();
        Line::from(format!("{place}: ").as_str()).and_toned(tone, word).and(format!(": {}", text.join(": ")).as_str())
    }
}
