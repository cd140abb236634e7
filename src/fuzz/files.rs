//! The files that commands read.

use super::Tried;
use crate::cli::{Catalog, import_round_trip};

/// The objects are the same in UTF-16 and once they are printed as JSON, and each line that is named exists.
pub fn yaml(text: &str) -> Tried {
    let read = |bytes: &[u8]| Catalog::from_bytes(bytes).ok().map(|catalog| Vec::from_iter(catalog.documents()));
    let text = text.trim_start_matches('\u{feff}');
    let documents = read(text.as_bytes());
    let wide = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(read(&wide), documents);

    let documents = documents.filter(|documents| !documents.is_empty())?;
    for document in documents {
        let line = document.line_of("spec.stages[0].name");
        assert!(line <= text.split(['\n', '\r']).count(), "line {line}");
        let again = read(document.value.to_string().as_bytes()).unwrap_or_default();
        assert_eq!(Vec::from_iter(again.iter().map(|it| &it.value)), [&document.value]);
    }
    Some(())
}

pub fn import(bytes: &[u8]) -> Tried {
    import_round_trip(bytes);
    Some(())
}
