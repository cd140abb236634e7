//! Postcard lists in which most neighbours are alike. Each span of equal items is coded once, and the bytes are those of a plain list.

use serde::{Deserialize, Serialize};

/// Each item, and how many times it stands in a row.
pub type Spans<T> = Vec<(T, usize)>;

/// No writer can fail: each writes to memory.
pub fn write<T: Serialize>(bytes: Vec<u8>, spans: impl Iterator<Item = (T, usize)>, length: usize) -> Vec<u8> {
    spans.fold(postcard::to_extend(&length, bytes).unwrap_or_default(), |bytes, (item, count)| {
        let start = bytes.len();
        let mut bytes = postcard::to_extend(&item, bytes).unwrap_or_default();
        let end = bytes.len();
        (1..count).for_each(|_| bytes.extend_from_within(start.min(end)..end));
        bytes
    })
}

/// Returns the list, its length and the bytes after it. No item may be empty.
pub fn read<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<(Spans<T>, usize, &'a [u8])> {
    let (length, mut rest) = postcard::take_from_bytes::<usize>(bytes).ok()?;
    let (mut spans, mut left) = (Vec::new(), length);
    while left > 0 {
        let (item, after) = postcard::take_from_bytes(rest).ok()?;
        let coded = rest.get(..rest.len() - after.len()).filter(|coded| !coded.is_empty())?;
        let count = rest.chunks_exact(coded.len()).take(left).take_while(|next| *next == coded).count();
        spans.push((item, count));
        (rest, left) = (&rest[count * coded.len()..], left - count);
    }
    Some((spans, length, rest))
}

/// Walks a list beside others, whose spans end elsewhere.
pub struct Cursor<T> {
    /// The last is the current one.
    spans: Spans<T>,
}

impl<T: Clone + Default> Cursor<T> {
    pub fn new(mut spans: Spans<T>) -> Self {
        spans.reverse();
        Self { spans }
    }

    /// How many more items equal the current one. Past its end, a list has defaults for ever.
    pub fn left(&self) -> usize {
        self.spans.last().map_or(usize::MAX, |(_, count)| *count)
    }

    /// Passes so many of those, and returns one.
    pub fn take(&mut self, taken: usize) -> T {
        match self.spans.last_mut() {
            Some((item, count)) if *count > taken => {
                *count -= taken;
                item.clone()
            }
            _ => self.spans.pop().map(|(item, _)| item).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_those_of_a_plain_list() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let spans =
                Vec::from_iter((0..random.usize(..6)).map(|_| (vec![7_u8; random.usize(..3)], random.usize(1..90))));
            let plain = Vec::from_iter(spans.iter().flat_map(|(item, count)| vec![item.clone(); *count]));
            let mut bytes = write(Vec::new(), spans.into_iter(), plain.len());
            assert_eq!(bytes, postcard::to_allocvec(&plain).unwrap());

            // What follows the list may look like more of it.
            bytes.extend([0, 0]);
            let (spans, length, rest) = read::<Vec<u8>>(&bytes).unwrap();
            let mut cursor = Cursor::new(spans);
            assert_eq!((Vec::from_iter((0..length).map(|_| cursor.take(1))), rest), (plain, &[0, 0][..]));
        }
    }
}
