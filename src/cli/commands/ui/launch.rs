//! Opens the user's browser, and waits for the signal to stop.

use std::io::{self, Write};

use maud::{DOCTYPE, html};
use tempfile::NamedTempFile;

use crate::cli::output;

/// Other users can read a program's arguments, so a secret URL goes through a file that only its owner can read.
/// The file lasts as long as what is returned.
pub fn browser(url: &str, is_secret: bool) -> Option<NamedTempFile> {
    let opened = match is_secret {
        true => redirect(url).and_then(|file| open::that_detached(file.path()).map(|()| Some(file))),
        false => open::that_detached(url).map(|()| None),
    };
    opened.inspect_err(|_| output::remark("No browser could be opened: paste the URL into one.")).ok()?
}

fn redirect(url: &str) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("echelon-").suffix(".html").tempfile()?;
    let page = html! {
        (DOCTYPE)
        meta http-equiv="refresh" content={ "0; url=" (url) };
        a href=(url) { "Open echelon" }
    };
    file.write_all(page.into_string().as_bytes())?;
    Ok(file)
}

/// Ctrl-C, or the SIGTERM of a pod. As a container's first process, a program ignores a signal that it does not handle.
pub async fn until_stopped() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        return tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        };
    }
    let _ = tokio::signal::ctrl_c().await;
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_its_owner_can_read_the_file_that_holds_the_token() {
        let file = redirect("http://127.0.0.1:7433/#token=abc").unwrap();
        assert_eq!(file.as_file().metadata().unwrap().permissions().mode() & 0o077, 0);
        assert!(std::fs::read_to_string(file.path()).unwrap().contains("url=http://127.0.0.1:7433/#token=abc"));
    }
}
