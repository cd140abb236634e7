//! What a browser sends to the page. It reads no cookie.

use http::header::{HOST, ORIGIN};
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

use super::{Tried, lines};
use crate::cli::ui_input::{Address, Door, Fields, Place, public_url};

const PROXY: &str = "https://ops.example.com";

/// A line with the value of `--url`, and then a path with its query. The link to that screen reads back as the same
/// screen, and stays on the page's host.
pub fn url(text: &str) -> Tried {
    let [public, asked] = lines(text);
    let public = public_url(public).ok()?;
    let door = Door::new(true, vec![public.clone()]).unwrap();
    let parse = |url: &str| {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        Address::parse(path.strip_prefix("./").unwrap_or(path), query)
    };
    let address = parse(door.inside(asked));
    let link = address.to_string();
    assert_eq!(public.join(&door.base()).unwrap().join(&link).unwrap().origin(), public.origin());
    (address.place != Place::Nowhere).then(|| assert_eq!(parse(&link), address))
}

/// A dialog hands its fields back unchanged.
pub fn form(body: &[u8]) -> Tried {
    let fields = Fields::parse(body);
    assert_eq!(Fields::parse(fields.encoded().as_bytes()), fields);
    fields.has("action").then_some(())
}

/// A line each for `Host` and `Origin`. A write is let in only from the page itself, and never under a name that
/// another site could point at this machine.
pub fn headers(text: &str) -> Tried {
    let [host, origin] = lines(text);
    let value = |text| HeaderValue::from_str(text).ok();
    let headers = HeaderMap::from_iter([(HOST, value(host)?), (ORIGIN, value(origin)?)]);
    let door = Door::new(false, vec![public_url(PROXY).unwrap()]).unwrap();
    assert!(door.check_token(&headers).is_err());
    door.check_site(&Method::POST, &headers).ok()?;
    assert!(origin == PROXY || origin == format!("http://{host}"));
    let name = Url::parse(origin).ok()?.domain().map(str::to_owned);
    assert!(matches!(name.as_deref(), None | Some("localhost" | "ops.example.com")), "{name:?}");
    Some(())
}
