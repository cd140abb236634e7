//! From YAML or JSON text to objects.

mod causes;
mod compose;
mod scalar;

use serde::de::IgnoredAny;

use self::compose::{Emit, MAX_COPIED_WEIGHT};
use super::error::LineError;

/// Hands over each document that is a map, and each item of a list or a List.
pub fn objects(text: &str, emit: Emit<'_>) -> Result<(), LineError> {
    // Files that were joined with cat bring their byte order marks along.
    let joined = text.contains("\n\u{feff}").then(|| text.replace("\n\u{feff}", "\n"));
    let text = joined.as_deref().unwrap_or(text);
    let (mut found, mut lines_before, mut copy_budget) = (false, 0, MAX_COPIED_WEIGHT + text.len());
    for part in parts(text) {
        found |= compose::objects(part, lines_before, &mut copy_budget, emit)
            .map_err(|error| causes::diagnose(text, error))?;
        lines_before += part.matches('\n').count();
    }
    found.then_some(()).ok_or_else(|| LineError::new(1, "is empty, or holds only comments"))
}

/// JSON objects that follow each other, as jq prints them, are not YAML until they are taken apart.
/// Any other text is one part.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    let json_objects = || {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        std::iter::from_fn(move || {
            let (start, value, end) = (values.byte_offset(), values.next()?, values.byte_offset());
            Some(text.get(start..end).filter(|part| value.is_ok() && part.ends_with('}')))
        })
    };
    let is_json = json_objects().all(|part| part.is_some());
    is_json.then(json_objects).into_iter().flatten().flatten().chain((!is_json).then_some(text))
}
