//! Links to what a run changes. A repository's URL and a revision are other people's text, so a link
//! is built only from parts that are known to be harmless, and otherwise there is none.

use serde::{Serialize, Serializer};

use crate::api::status::{Pin, Run};
use crate::model::revision::is_commit;

/// Short enough to keep a link on one line, and long enough for the largest repositories.
const DIGITS: usize = 12;

/// The page that shows the commits between a pin's `from` and its revision.
pub fn compare(pin: &Pin) -> Option<String> {
    let (from, to) = (commit(pin.from.as_deref()?)?, commit(&pin.revision)?);
    let Repository { scheme, host, port, path } =
        Repository::parse(&pin.repository).filter(|_| pin.chart.is_empty())?;
    let host = web_host(&host);
    let page = match host.split_once('.')? {
        ("github", _) => format!("compare/{from}...{to}"),
        ("gitlab", _) => format!("-/compare/{from}...{to}"),
        ("bitbucket", "org") => format!("branches/compare/{to}%0D{from}"),
        _ => return None,
    };
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{scheme}://{host}{port}/{path}/{page}"))
}

/// True if both URLs lead to one repository, as `https://host/a` and `git@host:a.git` do.
pub fn is_same_repository(a: &str, b: &str) -> bool {
    let bare = |url: &str| match Repository::parse(url) {
        Some(Repository { host, path, .. }) => format!("{host}/{path}").to_ascii_lowercase(),
        None => without_suffix(url).to_owned(),
    };
    a == b || bare(a) == bare(b)
}

/// The host of a repository's pages, and its path there, such as `github.com` and `acme/shop`.
pub fn location(url: &str) -> Option<(String, &str)> {
    Repository::parse(url).map(|it| (web_host(&it.host).to_owned(), it.path))
}

/// True if the last parts of the URL are this path, whatever its scheme and host.
pub fn ends_in_path(url: &str, path: &str) -> bool {
    let url = without_suffix(url).to_ascii_lowercase();
    url.strip_suffix(&path.to_ascii_lowercase()).is_some_and(|head| head.ends_with(['/', ':']))
}

/// These three take SSH on port 443 under another name.
fn web_host(host: &str) -> &str {
    match host {
        "ssh.github.com" => "github.com",
        "altssh.gitlab.com" => "gitlab.com",
        "altssh.bitbucket.org" => "bitbucket.org",
        host => host,
    }
}

fn commit(revision: &str) -> Option<&str> {
    revision.get(..DIGITS).filter(|_| is_commit(revision))
}

fn without_suffix(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.strip_suffix(".git").unwrap_or(path)
}

/// Where a repository is on the web.
struct Repository<'a> {
    scheme: &'static str,
    host: String,
    port: Option<u16>,
    path: &'a str,
}

impl<'a> Repository<'a> {
    fn parse(url: &'a str) -> Option<Self> {
        let (scheme, authority, path) = match url.split_once("://") {
            Some((scheme, rest)) => rest.split_once('/').map(|(authority, path)| (scheme, authority, path))?,
            None => url.rsplit_once(':').map(|(authority, path)| ("ssh", authority, path))?,
        };
        let address = authority.rsplit('@').next()?;
        let (host, port) = match address.split_once(':') {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (address, None),
        };
        let (scheme, port) = match scheme {
            "https" => ("https", port),
            "http" => ("http", port),
            "ssh" => ("https", None),
            _ => return None,
        };
        let path = without_suffix(path.trim_start_matches('/'));
        let is_plain = |part: &str| {
            part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
                && part.bytes().any(|byte| byte != b'.')
        };
        let is_sound = is_plain(host) && path.split('/').all(is_plain);
        is_sound.then(|| Self { scheme, host: host.to_ascii_lowercase(), port, path })
    }
}

/// A run as the status has it, with a `compare` on each pin that has a link.
#[derive(Clone, Copy)]
pub struct LinkedRun<'a>(pub &'a Run);

impl Serialize for LinkedRun<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct LinkedPin {
            #[serde(flatten)]
            pin: Pin,
            #[serde(skip_serializing_if = "Option::is_none")]
            compare: Option<String>,
        }
        #[derive(Serialize)]
        struct Linked {
            #[serde(flatten)]
            run: Run,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pins: Vec<LinkedPin>,
        }
        let mut run = self.0.clone();
        let pins = run.pins.drain(..).map(|pin| LinkedPin { compare: compare(&pin), pin }).collect();
        Linked { run, pins }.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::fixtures;

    fn pin(repository: &str) -> Pin {
        let (from, revision) = (Some(fixtures::commit(1)), fixtures::commit(2));
        Pin { repository: repository.to_owned(), from, revision, ..Pin::default() }
    }

    #[test]
    fn each_way_to_write_a_repository_gives_its_hosts_link() {
        let github = "https://github.com/acme/shop/compare/1f2a1bc00000...2f2a1bc00000";
        let gitlab = "https://gitlab.com/acme/web/shop/-/compare/1f2a1bc00000...2f2a1bc00000";
        let bitbucket = "https://bitbucket.org/acme/shop/branches/compare/2f2a1bc00000%0D1f2a1bc00000";
        let own = "https://gitlab.acme.test:8443/shop/-/compare/1f2a1bc00000...2f2a1bc00000";
        let cases = [
            ("https://github.com/acme/shop", github),
            ("https://ci:s3cret@GitHub.com/acme/shop.git/", github),
            ("git@github.com:acme/shop.git", github),
            ("ssh://git@ssh.github.com:443/acme/shop.git", github),
            ("https://gitlab.com/acme/web/shop.git", gitlab),
            ("ssh://git@gitlab.com/acme/web/shop.git", gitlab),
            ("https://someone@bitbucket.org/acme/shop.git", bitbucket),
            ("git@bitbucket.org:acme/shop.git", bitbucket),
            ("https://gitlab.acme.test:8443/shop.git", own),
        ];
        for (repository, want) in cases {
            assert_eq!(compare(&pin(repository)).as_deref(), Some(want), "{repository}");
        }
        assert!(is_same_repository("git@github.com:acme/shop.git", "https://github.com/Acme/shop"));
        assert!(!is_same_repository("https://github.com/acme/shop", "https://github.com/acme/shops"));
    }

    #[test]
    fn what_is_not_plainly_a_repository_and_two_commits_gets_no_link() {
        for repository in [
            "https://git.example.com/shop.git",
            "https://github.com@example.com/acme/shop",
            "https://github.com/acme/shop?token=s3cret",
            "https://github.com/acme/../shop",
            "https://github.com/acme/shop\x1b]8;;",
            "https://github.com/acme/shop\"><b>",
            "https://github.com/acme/a-name-that-was-cut…",
            "javascript://github.com/acme/shop",
            "https://github.com/",
        ] {
            assert_eq!(compare(&pin(repository)), None, "{repository}");
        }
        let good = pin("https://github.com/acme/shop");
        assert_eq!(compare(&Pin { from: None, ..good.clone() }), None);
        assert_eq!(compare(&Pin { revision: "../".repeat(13) + "x", ..good.clone() }), None);
        assert_eq!(compare(&Pin { chart: "web".into(), ..good }), None);
    }
}
