//! URLs and queries with placeholders.
//!
//! Parsing notes where each placeholder stands, so that its value can be escaped for that place and
//! stays text whatever it holds. A placeholder where no escaping could ensure that is refused.

use std::fmt::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::selector::is_label_key;

#[derive(Clone, Debug, PartialEq)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Value(Placeholder, Place),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Placeholder {
    Cluster,
    App,
    Label(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Host,
    PathOrQuery,
    /// In a PromQL string, which a regular expression may read next.
    Quoted {
        quote: char,
        regex: bool,
    },
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TemplateError {
    #[error("{0:?} is no placeholder; use ${{cluster}}, ${{app}} or ${{labels.KEY}}")]
    Unknown(String),
    #[error("{0} must stand inside a quoted string, as in cluster=\"{0}\"")]
    Unquoted(Placeholder),
    #[error("must be a URL that starts with http:// or https://, with no space and no #")]
    NotHttp,
    #[error("must not hold credentials; put them in a Secret and name it in secretRef")]
    Credentials,
    #[error("{0} has no value here; label the cluster's secret, or leave it out of the stage")]
    Missing(Placeholder),
    #[error("{0} is {1:?}, which cannot stand in that part of a URL")]
    Unsafe(Placeholder, String),
}

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

impl Template {
    pub fn url(text: &str) -> Result<Self, TemplateError> {
        let template = Self::parse(text, |before, _| {
            let rest = before.split_once("://").map_or("", |(_, rest)| rest);
            Ok(if rest.contains(['/', '?']) { Place::PathOrQuery } else { Place::Host })
        })?;
        let plain = (text.starts_with("http://") || text.starts_with("https://"))
            && !text.contains("///")
            && !text.contains(|c: char| c.is_whitespace() || c == '#' || c == '\\');
        let sample = Url::parse(&template.expand(|_| Some("x"))?).ok().filter(|_| plain);
        match sample {
            None => Err(TemplateError::NotHttp),
            Some(url) if url.authority().contains('@') => Err(TemplateError::Credentials),
            Some(_) => Ok(template),
        }
    }

    pub fn promql(text: &str) -> Result<Self, TemplateError> {
        Self::parse(text, |before, placeholder| {
            open_string(before).ok_or_else(|| TemplateError::Unquoted(placeholder.clone()))
        })
    }

    /// `place` is given the text so far, with an `x` for each earlier placeholder.
    fn parse(
        text: &str,
        place: impl Fn(&str, &Placeholder) -> Result<Place, TemplateError>,
    ) -> Result<Self, TemplateError> {
        let mut pieces = text.split("${");
        let mut before = pieces.next().unwrap_or_default().to_owned();
        let mut parts = vec![Part::Text(before.clone())];
        for piece in pieces {
            let unknown = |name: &str| TemplateError::Unknown(format!("${{{name}"));
            let (name, after) = piece.split_once('}').ok_or_else(|| unknown(piece))?;
            // "${1}" is a capture group of label_replace.
            if name.parse::<u8>().is_ok() {
                parts.push(Part::Text(format!("${{{name}}}")));
            } else {
                let placeholder = Placeholder::named(name).ok_or_else(|| unknown(&format!("{name}}}")))?;
                let place = place(&before, &placeholder)?;
                parts.push(Part::Value(placeholder, place));
            }
            parts.push(Part::Text(after.to_owned()));
            before.push('x');
            before.push_str(after);
        }
        Ok(Self(parts))
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.0.iter().filter_map(|part| match part {
            Part::Value(placeholder, _) => Some(placeholder),
            Part::Text(_) => None,
        })
    }

    /// The text up to the first placeholder, if there is one.
    pub fn before_placeholder(&self) -> Option<&str> {
        match self.0.first() {
            Some(Part::Text(head)) => self.placeholders().next().map(|_| head.as_str()),
            _ => None,
        }
    }

    pub fn expand<'a>(&self, value_of: impl Fn(&Placeholder) -> Option<&'a str>) -> Result<String, TemplateError> {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Text(literal) => text.push_str(literal),
                Part::Value(placeholder, place) => {
                    let value = value_of(placeholder).ok_or_else(|| TemplateError::Missing(placeholder.clone()))?;
                    text += &place
                        .escape(value)
                        .ok_or_else(|| TemplateError::Unsafe(placeholder.clone(), value.to_owned()))?;
                }
            }
        }
        Ok(text)
    }
}

impl Place {
    fn escape(self, value: &str) -> Option<String> {
        match self {
            Self::Host => {
                let plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
                (!value.is_empty() && value.chars().all(plain)).then(|| value.to_owned())
            }
            // A URL reads ".." as "up", even when it is percent-encoded.
            Self::PathOrQuery => {
                (!matches!(value, "." | "..")).then(|| utf8_percent_encode(value, RESERVED).to_string())
            }
            Self::Quoted { quote, regex } => {
                let mut text = String::new();
                for c in value.chars() {
                    if regex && r"\.+*?()|[]{}^$".contains(c) {
                        text.push_str(r"\\");
                    }
                    match c {
                        c if c == quote || c == '\\' => text.extend(['\\', c]),
                        c if c.is_control() => write!(text, "\\u{:04x}", u32::from(c)).ok()?,
                        c => text.push(c),
                    }
                }
                Some(text)
            }
        }
    }
}

/// The string that is still open at the end of this PromQL, if it is one that takes escapes.
fn open_string(promql: &str) -> Option<Place> {
    let mut chars = promql.chars();
    let mut last = ' ';
    while let Some(c) = chars.next() {
        match c {
            '#' => drop(chars.find(|c| *c == '\n')?),
            '`' => drop(chars.find(|c| *c == '`')?),
            '"' | '\'' => loop {
                match chars.next() {
                    None => {
                        return Some(Place::Quoted { quote: c, regex: last == '~' });
                    }
                    Some('\\') => drop(chars.next()?),
                    Some(end) if end == c => break,
                    Some(_) => {}
                }
            },
            _ => {}
        }
        if !c.is_whitespace() && c != '#' {
            last = c;
        }
    }
    None
}

impl Placeholder {
    fn named(name: &str) -> Option<Self> {
        match name {
            "cluster" => Some(Self::Cluster),
            "app" => Some(Self::App),
            _ => name.strip_prefix("labels.").filter(|key| is_label_key(key)).map(|key| Self::Label(key.to_owned())),
        }
    }
}

impl fmt::Display for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("${cluster}"),
            Self::App => f.write_str("${app}"),
            Self::Label(key) => write!(f, "${{labels.{key}}}"),
        }
    }
}
