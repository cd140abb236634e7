//! A revision as text: a commit, a digest or a version.

/// Seven digits of a commit, twelve of a digest, and all of a version.
pub fn short(revision: &str) -> &str {
    let digest = revision.strip_prefix("sha256:");
    let length = match digest.unwrap_or(revision) {
        digits if digits.len() < 40 || !is_hex(digits) => revision.len(),
        _ if digest.is_some() => "sha256:".len() + 12,
        _ => 7,
    };
    revision.get(..length).unwrap_or(revision)
}

pub fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn is_commit(revision: &str) -> bool {
    matches!(revision.len(), 40 | 64) && is_hex(revision)
}
