//! Reading windows and checks.

use chrono::TimeDelta;
use chrono_tz::Tz;

use super::field::At;
use super::limits;
use crate::api::check::{Bounds, Check, Probe};
use crate::api::schedule::Schedule;
use crate::api::spec;
use crate::api::template::Template;
use crate::api::window::{Moment, When, Window, Zone, time_zone};

pub fn windows(at: At<'_>, windows: Option<&[spec::Window]>) -> Vec<Window> {
    at.list(windows, limits::WINDOWS, window)
}

pub fn window(at: At<'_>, spec: &spec::Window) -> Option<Window> {
    let zone = zone(at, spec);
    let reason = spec.reason.as_deref().map(|text| at.key("reason").text(text, limits::REASON));
    let dated = spec.from.is_some() || spec.until.is_some();
    let (when, times) = match (&spec.schedule, &spec.duration, dated) {
        (Some(schedule), Some(duration), false) => {
            (recurring(at, schedule, duration)?, format!("{schedule} for {duration}"))
        }
        (None, None, true) => {
            let ends = [("from", &spec.from), ("until", &spec.until)];
            let ends = ends.iter().filter_map(|(word, at)| Some(format!("{word} {}", at.as_ref()?)));
            (between(at, spec), ends.collect::<Vec<_>>().join(" "))
        }
        _ => {
            at.refuse("give either schedule and duration, or dates (from, until or both)");
            return None;
        }
    };
    Some(Window { kind: spec.kind, when, zone: zone?, label: reason.unwrap_or(times) })
}

fn zone(at: At<'_>, spec: &spec::Window) -> Option<Zone> {
    match (&spec.time_zone, &spec.time_zone_from) {
        (None, None) => Some(Zone::Named(Tz::UTC)),
        (Some(name), None) => at.key("timeZone").accept(time_zone(name)).map(Zone::Named),
        (None, Some(key)) => Some(Zone::FromAnnotation(at.key("timeZoneFrom").label_key(key))),
        (Some(_), Some(_)) => {
            at.refuse("give timeZone or timeZoneFrom, not both");
            None
        }
    }
}

fn recurring(at: At<'_>, schedule: &str, duration: &str) -> Option<When> {
    let duration = at.key("duration").positive_duration(Some(duration));
    let at = at.key("schedule");
    let schedule: Schedule = at.accept(bounded(at, schedule, limits::SCHEDULE)?.parse())?;
    at.require(schedule.ever_fires(), "never fires; check its day and month");
    Some(When::Recurring { schedule, duration: duration? })
}

fn between(at: At<'_>, spec: &spec::Window) -> When {
    let moment = |key, text: &Option<String>| at.key(key).accept(text.as_ref()?.parse::<Moment>());
    let (from, until) = (moment("from", &spec.from), moment("until", &spec.until));
    let at = at.key("until");
    let ordered = match from.zip(until) {
        Some((Moment::Exact(from), Moment::Exact(until))) => from < until,
        Some((Moment::Local(from), Moment::Local(until))) => from < until,
        Some(_) => false,
        None => true,
    };
    at.require(ordered, "must be later than from, and both or neither must have an offset");
    When::Between { from, until }
}

pub fn checks(at: At<'_>, checks: Option<&[spec::Check]>) -> Vec<Check> {
    at.unique_names(checks.into_iter().flatten().map(|check| check.name.as_str()));
    at.list(checks, limits::CHECKS, check)
}

fn check(at: At<'_>, spec: &spec::Check) -> Option<Check> {
    let name = at.key("name").text(&spec.name, limits::NAME);
    let interval = at.key("interval").positive_duration(spec.interval.as_deref());
    let failure_limit = at.key("failureLimit").number(spec.failure_limit, limits::FAILURE_LIMIT);
    let (at, url, secret, probe) = match (&spec.prometheus, &spec.webhook) {
        (Some(spec), None) => {
            let at = at.key("prometheus");
            (at, &spec.url, &spec.secret_ref, prometheus(at, spec))
        }
        (None, Some(spec)) => (at.key("webhook"), &spec.url, &spec.secret_ref, Some(Probe::Webhook)),
        _ => {
            at.refuse("give either prometheus or webhook");
            return None;
        }
    };
    let secret = secret.as_ref().map(|it| at.key("secretRef").key("name").object_name(&it.name));
    let url = bounded(at.key("url"), url, limits::URL)?;
    Some(Check {
        name,
        interval: interval.unwrap_or(TimeDelta::minutes(1)),
        failure_limit: failure_limit.unwrap_or(0),
        url: at.key("url").accept(Template::url(url))?,
        secret,
        probe: probe?,
    })
}

fn prometheus(at: At<'_>, spec: &spec::PrometheusCheck) -> Option<Probe> {
    let bounds = Bounds { min: spec.min, max: spec.max };
    at.require(bounds.min.or(bounds.max).is_some(), "give min, max or both");
    let ordered = bounds.min.zip(bounds.max).is_none_or(|(min, max)| min <= max);
    at.key("max").require(ordered, "must not be below min");
    let at = at.key("query");
    let query = at.accept(Template::promql(bounded(at, &spec.query, limits::QUERY)?))?;
    Some(Probe::Prometheus { query, bounds })
}

fn bounded<'t>(at: At<'_>, text: &'t str, max: usize) -> Option<&'t str> {
    let fits = (1..=max).contains(&text.chars().count());
    at.require(fits, format_args!("must be 1 to {max} characters"));
    fits.then_some(text)
}
