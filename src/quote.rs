//! Makes other programs' text fit to show.

use std::error::Error;

use kube::client::AuthError;

const EXCERPT_LENGTH: usize = 400;

/// Takes the credentials and the query out of every URL in the text.
pub fn scrub(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("://") {
        let end = after.find(|c: char| c.is_whitespace() || matches!(c, '"' | '`' | '<' | '>'));
        let (url, tail) = after.split_at(end.unwrap_or(after.len()));
        clean.push_str(before);
        clean.push_str("://");
        let url = without_user(url, before.ends_with("ssh"));
        let url = url.split('?').next().unwrap_or(url);
        // A list of URLs may have only commas in it.
        for (position, part) in url.split("://").enumerate() {
            clean.push_str(if position == 0 { "" } else { "://" });
            clean.push_str(if position == 0 { part } else { without_user(part, false) });
        }
        rest = tail;
    }
    clean + rest
}

fn without_user(url: &str, is_ssh: bool) -> &str {
    let authority = url.split('/').next().unwrap_or(url);
    let user_ends = match authority.rsplit_once('@') {
        // `git@` is part of an SSH address. Over HTTP, a lone user name may be a token.
        Some((user, _)) if is_ssh && !user.contains(':') => None,
        Some((user, _)) => Some(user.len()),
        // What is not a port is the start of a password with a slash in it.
        None => authority
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_err() && !port.ends_with(']'))
            .and_then(|_| url.rfind('@')),
    };
    user_ends.and_then(|at| url.get(at + 1..)).unwrap_or(url)
}

/// A message without credentials, on one line, and cut short.
pub fn excerpt(message: &str) -> String {
    let clean = scrub(message);
    let words = clean.split(|c: char| c.is_whitespace() || is_control(c));
    let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.len() > EXCERPT_LENGTH {
        line.truncate(line.floor_char_boundary(EXCERPT_LENGTH));
        line.push('…');
        line.shrink_to_fit();
    }
    line
}

/// An excerpt of the innermost cause, which is the one that says something, such as "Connection refused".
pub fn cause(error: &(dyn Error + 'static)) -> String {
    let chain = || std::iter::successors(Some(error), |error| (*error).source());
    // These quote what the plugin printed.
    let is_plugins = |error: &&(dyn Error + 'static)| {
        matches!(
            error.downcast_ref(),
            Some(AuthError::AuthExecRun { .. } | AuthError::AuthExecParse(_) | AuthError::AuthExec(_))
        )
    };
    match chain().find(is_plugins) {
        Some(_) => "the kubeconfig's credential plugin failed; `kubectl version` shows why".to_owned(),
        None => excerpt(&chain().last().unwrap_or(error).to_string()),
    }
}

/// True of what a terminal obeys instead of showing, changes of writing direction included.
pub fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// At most `length` bytes of it.
pub fn clip(mut text: String, length: usize) -> String {
    if text.len() > length {
        text.truncate(text.floor_char_boundary(length.saturating_sub('…'.len_utf8())));
        text.push('…');
    }
    text
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_leave_a_url_and_nothing_else_does() {
        let cases = [
            ("https://ci:s3cret@git.test/a.git", "https://git.test/a.git"),
            ("https://s3cret@git.test/a", "https://git.test/a"),
            ("https://ci:s3@cret@git.test:8443/a", "https://git.test:8443/a"),
            ("https://ci:s3/cret@git.test/a", "https://git.test/a"),
            ("https://git.test/a?token=s3cret", "https://git.test/a"),
            ("ssh://ci:s3cret@git.test/a", "ssh://git.test/a"),
            ("https://a.test/x,https://ci:s3cret@b.test/y", "https://a.test/x,https://b.test/y"),
            (r#"Get "https://ci:s3cret@git.test/a": EOF"#, r#"Get "https://git.test/a": EOF"#),
        ];
        for (text, want) in cases {
            assert_eq!(scrub(text), want);
        }
        for text in [
            "ssh://git@git.test/a.git",
            "git@git.test:team/a.git",
            "oci://registry.test:5000/web@sha256:ab",
            "https://[::1]/a@b",
            "file:///srv/a@b",
            "ends in ://",
        ] {
            assert_eq!(scrub(text), text);
        }
    }

    #[test]
    fn a_cause_holds_neither_a_plugins_output_nor_a_proxys_password() {
        let out = std::process::Output { status: Default::default(), stdout: b"s3cret".into(), stderr: Vec::new() };
        let plugin = AuthError::AuthExecRun { cmd: "login".to_owned(), out: out.into() };
        let proxy_url = Box::new("ftp://ci:s3cret@proxy.test".parse().unwrap());
        for error in [kube::Error::Service(plugin.into()), kube::Error::ProxyProtocolUnsupported { proxy_url }] {
            assert!(!cause(&error).contains("s3cret"), "{}", cause(&error));
        }
    }

    #[test]
    fn an_excerpt_is_one_short_line() {
        assert_eq!(excerpt("one\n\ttwo\u{1b}[0m "), "one two [0m");
        let long = excerpt(&format!("a{}", "é".repeat(1000)));
        assert!(long.ends_with("é…") && long.len() <= EXCERPT_LENGTH + 3);
    }
}
