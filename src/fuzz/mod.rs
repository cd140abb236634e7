//! What the fuzzer in `fuzz/` calls. An input's first line names a parser, which gets the rest.
//!
//! Besides not panicking, each parser must keep a property, such as reading back what it writes.

mod argocd;
mod files;
mod members;
mod page;
mod resources;
mod stored;
mod text;

/// `None` if the input was refused before the property could be tried.
type Tried = Option<()>;

#[derive(Clone, Copy)]
enum Parser {
    Text(fn(&str) -> Tried),
    Bytes(fn(&[u8]) -> Tried),
}

const PARSERS: [(&str, Parser); 21] = [
    ("duration", Parser::Text(text::duration)),
    ("budget", Parser::Text(text::budget)),
    ("schedule", Parser::Text(text::schedule)),
    ("placeholders", Parser::Text(text::placeholders)),
    ("compare-link", Parser::Text(text::compare_link)),
    ("annotations", Parser::Text(stored::annotations)),
    ("packed", Parser::Bytes(stored::packed)),
    ("roster", Parser::Bytes(stored::roster)),
    ("status", Parser::Text(stored::status)),
    ("newer-status", Parser::Text(resources::newer_status)),
    ("rollout-budget", Parser::Text(resources::budget)),
    ("notifier", Parser::Text(resources::notifier)),
    ("application", Parser::Text(argocd::application)),
    ("project", Parser::Text(argocd::project)),
    ("workloads", Parser::Text(members::workloads)),
    ("cluster-config", Parser::Text(members::cluster_config)),
    ("page-url", Parser::Text(page::url)),
    ("page-form", Parser::Bytes(page::form)),
    ("page-headers", Parser::Text(page::headers)),
    ("yaml", Parser::Text(files::yaml)),
    ("import", Parser::Bytes(files::import)),
];

/// Returns the parser's name, if the input got as far as its property.
pub fn check(input: &[u8]) -> Option<&'static str> {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let (wanted, bytes) = (parts.next()?, parts.next().unwrap_or_default());
    let (name, parser) = PARSERS.into_iter().find(|(name, _)| name.as_bytes() == wanted)?;
    match parser {
        Parser::Text(parse) => parse(&String::from_utf8_lossy(bytes))?,
        Parser::Bytes(parse) => parse(bytes)?,
    }
    Some(name)
}

/// The first lines of an input, and then all the rest. What it lacks is empty.
fn lines<const N: usize>(text: &str) -> [&str; N] {
    let mut parts = text.splitn(N, '\n');
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    fn seeds() -> impl Iterator<Item = Vec<u8>> {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds")).unwrap();
        files.map(|file| std::fs::read(file.unwrap().path()).unwrap())
    }

    #[test]
    fn every_parser_has_a_seed_that_reaches_its_property() {
        let reached = BTreeSet::from_iter(seeds().filter_map(|seed| super::check(&seed)));
        assert_eq!(reached, super::PARSERS.map(|(name, _)| name).into());
    }

    /// The seeds include every input that has ever found a fault.
    #[test]
    fn each_seed_and_some_damaged_copies_of_it_pass() {
        for seed in seeds() {
            super::check(&seed);
            let mut random = fastrand::Rng::with_seed(1);
            for _ in 0..100 {
                let mut damaged = seed.clone();
                damaged[random.usize(..seed.len())] = seed[random.usize(..seed.len())];
                super::check(&damaged);
            }
        }
    }
}
