//! From bytes to text: UTF-8 or UTF-16, with or without a byte order mark.

use super::Flaw;

pub fn decode(bytes: Vec<u8>) -> Result<String, Flaw> {
    let mut text = match bytes[..] {
        // Without a mark, UTF-16 shows in the zero half of its first, ASCII, character.
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let good = error.as_bytes().get(..error.utf8_error().valid_up_to());
            not_text(good.unwrap_or_default())
        })?,
    };
    if let Some((before, _)) = text.split_once('\0') {
        return Err(not_text(before.as_bytes()));
    }
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    // Files that were joined with cat bring their marks along.
    if text.contains("\n\u{feff}") {
        text = text.replace("\n\u{feff}", "\n");
    }
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Flaw> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let mut text = String::with_capacity(pairs.len());
    for c in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(c.map_err(|_| not_text(text.as_bytes()))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(not_text(text.as_bytes())) }
}

fn not_text(before: &[u8]) -> Flaw {
    Flaw {
        line: before.split(|byte| *byte == b'\n').count(),
        cause: "is not UTF-8 or UTF-16 text; save the file as UTF-8".to_owned(),
    }
}
