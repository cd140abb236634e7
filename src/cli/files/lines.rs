//! Where each field of an object stands in its file.

/// A tree in the shape of the object. A field's line is that of its key.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Lines {
    pub line: usize,
    /// Sorted by key. A list's entries have empty keys.
    pub children: Vec<(String, Lines)>,
}

impl Lines {
    pub fn find(&self, path: &str) -> usize {
        let path = path.strip_prefix('.').unwrap_or(path);
        let child = match path.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((index, rest)) => index.parse().ok().and_then(|index: usize| Some((self.children.get(index)?, rest))),
            // A label's key may hold dots, so the longest key that fits is the one.
            None => {
                let ends = path.match_indices(['.', '[']).map(|(end, _)| end).chain([path.len()]);
                ends.rev().find_map(|end| {
                    let (key, rest) = path.split_at_checked(end).filter(|_| end > 0)?;
                    let found = self.children.binary_search_by(|(it, _)| it.as_str().cmp(key));
                    Some((self.children.get(found.ok()?)?, rest))
                })
            }
        };
        child.map_or(self.line, |((_, lines), rest)| lines.find(rest))
    }
}
