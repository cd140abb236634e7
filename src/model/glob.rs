//! The patterns of an AppProject: `*`, `?`, `[a-c]`, `[!abc]`, `{a,b}` and `\`.
//!
//! They must match as Argo CD's do, which patterns for file paths do not: here `*` crosses `/`, `**/`
//! is nothing special, `[^a]` is no negation, and `?` is one character instead of one byte.

use std::str::Chars;

/// Deeper braces match nothing, like any other pattern that Argo CD could not compile.
const MAX_DEPTH: usize = 8;

/// A malformed pattern matches nothing.
pub fn matches(pattern: &str, text: &str) -> bool {
    try_match(pattern, text) == Some(true)
}

/// `None` if the pattern is malformed. Takes time in proportion to the pattern times the text, whatever the pattern.
pub fn try_match(pattern: &str, text: &str) -> Option<bool> {
    if pattern == "*" || !pattern.contains(['*', '?', '[', '{', '\\']) {
        return Some(pattern == "*" || pattern == text);
    }
    let text: Vec<_> = text.chars().collect();
    let start = (0..=text.len()).map(|position| position == 0).collect();
    sequence(&mut pattern.chars(), &text, start, 0).map(|(reached, _)| reached.last() == Some(&true))
}

/// For each position in the text, whether the pattern so far can end there.
type Reached = Vec<bool>;

/// Reads up to the end of the pattern or of one alternative, and says what ended it.
fn sequence(
    pattern: &mut Chars<'_>,
    text: &[char],
    mut reached: Reached,
    depth: usize,
) -> Option<(Reached, Option<char>)> {
    let advance = |from: Reached, accepts: &dyn Fn(char) -> bool| -> Reached {
        let moved = from.iter().zip(text).map(|(reached, c)| *reached && accepts(*c));
        [false].into_iter().chain(moved).collect()
    };
    while let Some(token) = pattern.next() {
        reached = match token {
            ',' | '}' if depth > 0 => return Some((reached, Some(token))),
            '*' => {
                let first = reached.iter().position(|reached| *reached).unwrap_or(usize::MAX);
                (0..reached.len()).map(|position| position >= first).collect()
            }
            '?' => advance(reached, &|_| true),
            '[' => {
                let (class, rest) = pattern.as_str().split_once(']')?;
                *pattern = rest.chars();
                advance(reached, &|c| in_class(class, c))
            }
            '{' if depth < MAX_DEPTH => alternatives(pattern, text, &reached, depth + 1)?,
            '{' => return None,
            '\\' => {
                let literal = pattern.next()?;
                advance(reached, &|c| c == literal)
            }
            literal => advance(reached, &|c| c == literal),
        };
    }
    Some((reached, None))
}

fn alternatives(pattern: &mut Chars<'_>, text: &[char], from: &Reached, depth: usize) -> Option<Reached> {
    let mut union = vec![false; from.len()];
    loop {
        let (reached, end) = sequence(pattern, text, from.clone(), depth)?;
        union.iter_mut().zip(reached).for_each(|(all, one)| *all |= one);
        if end? == '}' {
            return Some(union);
        }
    }
}

fn in_class(class: &str, c: char) -> bool {
    let members = class.strip_prefix('!').unwrap_or(class);
    let listed = match members.chars().collect::<Vec<_>>()[..] {
        [low, '-', high] => (low..=high).contains(&c),
        _ => members.contains(c),
    };
    listed != class.starts_with('!')
}
