//! The parsers of a spec's values, and of a repository's URL.

use chrono::{NaiveDateTime, TimeDelta};
use url::Url;

use super::{Tried, lines};
use crate::api::schedule::Schedule;
use crate::api::status::Pin;
use crate::api::template::Template;
use crate::api::value::{self, Budget};
use crate::api::window::Moment;
use crate::view::links;

pub fn duration(text: &str) -> Tried {
    value::go_duration(text);
    let length = value::duration(text).ok()?;
    let shown = value::duration(&value::span(length)).unwrap();
    assert!(shown <= length && length - shown < TimeDelta::seconds(1));
    Some(())
}

pub fn budget(text: &str) -> Tried {
    let budget = text.parse::<Budget>().ok()?;
    assert_eq!(budget.to_string(), text);
    assert!(budget.is_zero() || (budget.of(0) > 0 && budget.of(usize::MAX) > 0));
    Some(())
}

pub fn schedule(text: &str) -> Tried {
    let _ = text.parse::<Moment>();
    let (schedule, now) = (text.parse::<Schedule>().ok()?, NaiveDateTime::default());
    let next = schedule.next(now)?;
    assert_eq!(schedule.last(next, now), Some(next));
    assert!(schedule.last(next - TimeDelta::minutes(1), now) <= Some(now));
    Some(())
}

/// A line each for a repository and two revisions. Their link has no credential, query or markup, and leads to the
/// repository's own host.
pub fn compare_link(text: &str) -> Tried {
    let [repository, from, revision] = lines(text).map(str::to_owned);
    let pin = Pin { repository, from: Some(from), revision, ..Pin::default() };
    let link = links::compare(&pin)?;
    assert!(link.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/%".contains(&byte)), "{link}");
    let (url, (host, path)) = (Url::parse(&link).ok()?, links::location(&pin.repository).unwrap());
    assert!(matches!(url.scheme(), "http" | "https") && url.host_str() == Some(&host), "{link}");
    assert!(url.path().starts_with(&format!("/{path}/")), "{link}");
    Some(())
}

/// A template, then a line with the value of each placeholder. No value may change the text's structure.
pub fn placeholders(text: &str) -> Tried {
    let [text, value] = lines(text);
    let both = |template: Template| template.expand(|_| Some(value)).ok().zip(template.expand(|_| Some("x")).ok());
    if let Some((query, plain)) = Template::promql(text).ok().and_then(both) {
        assert_eq!(outside_strings(&query), outside_strings(&plain));
    }
    let urls = Template::url(text).ok().and_then(both);
    if let Some((Ok(url), Ok(plain))) = urls.map(|(url, plain)| (Url::parse(&url), Url::parse(&plain))) {
        let shape = |url: &Url| {
            let (segments, pairs) = (url.path().matches('/').count(), url.query().map(|it| it.matches('&').count()));
            (url.username().to_owned(), url.port(), segments, pairs, url.fragment().is_some())
        };
        assert_eq!(shape(&url), shape(&plain), "{url}");
    }
    Some(())
}

/// A query without the contents of its strings and comments.
fn outside_strings(query: &str) -> String {
    let (mut outside, mut chars) = (String::new(), query.chars());
    while let Some(c) = chars.next() {
        outside.push(c);
        let end = match c {
            '#' => '\n',
            '"' | '\'' | '`' => c,
            _ => continue,
        };
        while let Some(inside) = chars.next().filter(|inside| *inside != end) {
            if inside == '\\' && matches!(c, '"' | '\'') {
                chars.next();
            }
        }
    }
    outside
}
