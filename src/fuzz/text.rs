//! The parsers of a spec's values.

use chrono::{NaiveDateTime, TimeDelta};
use url::Url;

use crate::api::schedule::Schedule;
use crate::api::template::Template;
use crate::api::value::{self, Budget};
use crate::api::window::Moment;

pub fn duration(text: &str) {
    value::go_duration(text);
    if let Ok(length) = value::duration(text) {
        let shown = value::duration(&value::span(length)).unwrap();
        assert!(shown <= length && length - shown < TimeDelta::seconds(1));
    }
}

pub fn budget(text: &str) {
    if let Ok(budget) = text.parse::<Budget>() {
        assert_eq!(budget.to_string(), text);
        assert!(budget.is_zero() || (budget.of(0) > 0 && budget.of(usize::MAX) > 0));
    }
}

pub fn schedule(text: &str) {
    let _ = text.parse::<Moment>();
    let (schedule, now) = (text.parse::<Schedule>().ok(), NaiveDateTime::default());
    if let Some((schedule, next)) = schedule.and_then(|schedule| Some((schedule, schedule.next(now)?))) {
        assert_eq!(schedule.last(next, now), Some(next));
        assert!(schedule.last(next - TimeDelta::minutes(1), now) <= Some(now));
    }
}

/// A template, then a line with the value of each placeholder. No value may change the text's structure.
pub fn placeholders(text: &str) {
    let (text, value) = text.split_once('\n').unwrap_or((text, ""));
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
