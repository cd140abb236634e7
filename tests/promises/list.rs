//! The names that users may rely on, in one file for each kind. Lines are added to these, and never removed or edited.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

pub type Names = BTreeSet<String>;

fn path(kind: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/promises/{kind}.txt"))
}

pub fn promised(kind: &str) -> Names {
    std::fs::read_to_string(path(kind)).unwrap().lines().map(str::to_owned).collect()
}

/// Fails unless the product has exactly the promised names. With `UPDATE` set, new ones are promised first.
pub fn assert_kept(kind: &str, present: &Names) {
    if std::env::var_os("UPDATE").is_some() {
        let mut file = std::fs::File::options().append(true).open(path(kind)).unwrap();
        present.difference(&promised(kind)).for_each(|name| writeln!(file, "{name}").unwrap());
    }
    let promised = promised(kind);
    let (gone, new) = (Vec::from_iter(promised.difference(present)), Vec::from_iter(present.difference(&promised)));
    assert!(
        gone.is_empty(),
        "tests/promises/{kind}.txt promises {gone:#?}, which echelon no longer has. Users rely on those names: bring \
         them back, and leave the file as it is"
    );
    assert!(
        new.is_empty(),
        "{new:#?} are not in tests/promises/{kind}.txt. If they are to stay for good, add them with \
         UPDATE=1 cargo test promise"
    );
}
