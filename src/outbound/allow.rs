//! The URLs that the operator lets checks or notifiers call.

use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::Url;

/// A scheme, host, port and leading path segments. A host may begin with `*.`.
#[derive(Clone, Debug)]
pub struct UrlPrefix(Url);

#[derive(Debug, thiserror::Error)]
#[error(
    "must be an http or https URL with no credentials or query, such as \
     http://prometheus.monitoring:9090 or https://*.example.com/gates"
)]
pub struct InvalidPrefix;

impl FromStr for UrlPrefix {
    type Err = InvalidPrefix;

    fn from_str(text: &str) -> Result<Self, InvalidPrefix> {
        let url = Url::parse(text).map_err(|_| InvalidPrefix)?;
        let host = url.host_str().unwrap_or_default();
        let domain = host.strip_prefix("*.").unwrap_or(host);
        let plain = matches!(url.scheme(), "http" | "https")
            && !domain.is_empty()
            && !domain.contains('*')
            && !url.path().contains('*')
            && !url.authority().contains('@')
            && url.query().or(url.fragment()).is_none();
        plain.then_some(Self(url)).ok_or(InvalidPrefix)
    }
}

impl UrlPrefix {
    /// Both are parsed, so `/gates` allows neither `/gates-admin` nor `/gates/../admin`.
    pub fn allows(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let same_host = match self.domain_suffix() {
            Some(suffix) => url.domain().is_some() && host.ends_with(suffix),
            None => url.host() == self.0.host(),
        };
        let rest = url.path().strip_prefix(self.0.path().trim_end_matches('/'));
        url.scheme() == self.0.scheme()
            && same_host
            && url.port_or_known_default() == self.0.port_or_known_default()
            && !url.authority().contains('@')
            && rest.is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && !climbs(rest))
    }

    /// Whether a URL that begins with this text might be allowed, depending on what follows.
    pub fn could_follow(&self, head: &str) -> bool {
        let in_host = head.matches('/').count() == 2 && !head.contains('?');
        if in_host {
            return self.domain_suffix().is_some() || self.0.as_str().starts_with(&head.to_ascii_lowercase());
        }
        Url::parse(head).is_ok_and(|head| self.0.as_str().starts_with(head.as_str()))
    }

    fn domain_suffix(&self) -> Option<&str> {
        self.0.host_str()?.strip_prefix('*')
    }
}

/// Some servers decode a path before they resolve it, and so read `..%2f` as `../`.
fn climbs(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    decoded.split(['/', '\\', ';']).any(|segment| segment == "..")
}
