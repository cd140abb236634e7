//! Who is let in.
//!
//! The token travels in the URL's fragment and then in a header, never in a cookie: a browser sends a cookie to every
//! port of the host, and another user may listen on one.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{HeaderMap, Method, StatusCode, header};
use ring::rand::{SecureRandom, SystemRandom};
use sha2::{Digest, Sha256};
use url::{Host, Url};

pub const TOKEN_HEADER: &str = "x-echelon-token";

pub type Refusal = (StatusCode, &'static str);

pub struct Door {
    token: Option<String>,
    /// Where proxies serve the page.
    urls: Vec<Url>,
}

impl Door {
    pub fn new(is_open: bool, urls: Vec<Url>) -> Result<Self> {
        let mut secret = [0; 24];
        SystemRandom::new().fill(&mut secret).map_err(|_| anyhow!("the system has no random numbers for a token"))?;
        Ok(Self { token: (!is_open).then(|| URL_SAFE_NO_PAD.encode(secret)), urls })
    }

    /// The path that every other is relative to. It ends in a slash.
    pub fn base(&self) -> String {
        format!("{}/", self.urls.first().map_or("", |url| url.path().trim_end_matches('/')))
    }

    /// The rest of a path after the base, which a proxy may have taken off already.
    pub fn inside<'a>(&self, path: &'a str) -> &'a str {
        let rest = path.strip_prefix(self.base().trim_end_matches('/'));
        rest.filter(|rest| rest.is_empty() || rest.starts_with('/')).unwrap_or(path).trim_matches('/')
    }

    /// The URL to print.
    pub fn entrance(&self, mut address: SocketAddr) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        let token = self.token.as_ref().map(|token| format!("#token={token}"));
        format!("http://{address}{}{}", self.base(), token.unwrap_or_default())
    }

    /// Refuses what another site has made a browser send.
    pub fn check_site(&self, method: &Method, headers: &HeaderMap) -> Result<(), Refusal> {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        // A site can point a name of its own at this machine. It cannot do so with an address.
        let is_ours = Url::parse(&format!("http://{host}")).is_ok_and(|asked| match asked.host() {
            Some(Host::Domain(name)) => name == "localhost" || self.urls.iter().any(|url| url.host_str() == Some(name)),
            _ => true,
        });
        if !is_ours {
            return Err((
                StatusCode::FORBIDDEN,
                "This host name is not the page's: name its URL with --url, or with uiUrl in the chart.",
            ));
        }
        let is_own = |origin: &str| {
            origin.strip_prefix("http://") == Some(host)
                || self.urls.iter().any(|url| url.origin().ascii_serialization() == origin)
        };
        match headers.get(header::ORIGIN) {
            Some(origin) if origin.to_str().is_ok_and(is_own) => Ok(()),
            None if matches!(*method, Method::GET | Method::HEAD) => Ok(()),
            _ => Err((StatusCode::FORBIDDEN, "This request does not come from the page itself.")),
        }
    }

    pub fn check_token(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let given = headers.get(TOKEN_HEADER).map_or(&[][..], |token| token.as_bytes());
        // Digests are compared, so that the time which it takes tells nothing about the token.
        match &self.token {
            Some(token) if Sha256::digest(token) != Sha256::digest(given) => Err((
                StatusCode::UNAUTHORIZED,
                "Open the URL that echelon ui printed when it started. It holds a token, which is new each time.",
            )),
            _ => Ok(()),
        }
    }
}

pub fn public_url(text: &str) -> Result<Url> {
    let url = Url::parse(text)?;
    ensure!(matches!(url.scheme(), "http" | "https"), "it must begin with http:// or https://");
    // `<base href="//x/">` would name another host.
    ensure!(!url.path().starts_with("//"), "its path must begin with one slash");
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn behind_a_proxy() -> Door {
        Door::new(true, vec![public_url("https://ops.example.com/echelon").unwrap()]).unwrap()
    }

    #[test]
    fn only_the_page_itself_is_answered() {
        let cases = [
            ("its own address", "GET", "127.0.0.1:7433", None, true),
            ("a tunnel on another port", "POST", "localhost:9000", Some("http://localhost:9000"), true),
            ("IPv6", "GET", "[::1]:7433", None, true),
            ("the proxy's name", "GET", "ops.example.com", Some("https://ops.example.com"), true),
            ("a name that another site has rebound", "GET", "other.example:7433", None, false),
            ("a name that begins alike", "GET", "localhost.other.example", None, false),
            ("no name", "GET", "", None, false),
            ("another site's script", "GET", "127.0.0.1:7433", Some("https://other.example"), false),
            ("a page on another port", "POST", "127.0.0.1:7433", Some("http://127.0.0.1:8000"), false),
            ("a sandboxed frame", "POST", "127.0.0.1:7433", Some("null"), false),
            ("a write that names no origin", "POST", "127.0.0.1:7433", None, false),
        ];
        for (rule, method, host, origin, is_let_in) in cases {
            let pairs = [(header::HOST, host)].into_iter().chain(origin.map(|origin| (header::ORIGIN, origin)));
            let headers = pairs.map(|(name, value)| (name, value.parse().unwrap())).collect();
            assert_eq!(behind_a_proxy().check_site(&method.parse().unwrap(), &headers).is_ok(), is_let_in, "{rule}");
        }
    }

    #[test]
    fn a_proxy_may_keep_its_path_or_take_it_off() {
        let paths = ["/echelon/history", "/history", "/echelon", "/echelons"].map(|it| behind_a_proxy().inside(it));
        assert_eq!(paths, ["history", "history", "", "echelons"]);
    }
}
