//! What the fuzzer in `fuzz/` calls. An input's first line names a parser, which gets the rest.
//!
//! Besides not panicking, each parser must keep a property, such as reading back what it writes.

mod stored;
mod text;

pub fn check(input: &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let (parser, bytes) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let text = String::from_utf8_lossy(bytes);
    match parser {
        b"duration" => text::duration(&text),
        b"budget" => text::budget(&text),
        b"schedule" => text::schedule(&text),
        b"placeholders" => text::placeholders(&text),
        b"annotations" => stored::annotations(&text),
        b"packed" => stored::packed(bytes),
        b"roster" => stored::roster(bytes),
        b"status" => stored::status(&text),
        b"import" => crate::cli::import_round_trip(bytes),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    /// The seeds include every input that has ever found a fault.
    #[test]
    fn each_seed_and_some_damaged_copies_of_it_pass() {
        let seeds = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds")).unwrap();
        let seeds: Vec<_> = seeds.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
        assert!(seeds.len() >= 9);
        for seed in seeds {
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
