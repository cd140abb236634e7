//! The objects that a survey reads: each source is listed, and then kept current by a watch.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use serde_json::Value;
use tokio::time::Instant;

use super::member::{Event, Events, Failure, MAX_OBJECTS, Member};
use super::object::Fields;
use super::survey::{Shelf, Source};
use crate::task::backoff;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
/// A watch that ends sooner than this has failed, however politely.
const SHORT_LIFE: Duration = Duration::from_secs(10);
/// How long a watch may take to bring a change that a list has shown.
const LAG: Duration = Duration::from_secs(3);

pub struct Stock {
    member: Arc<Member>,
    entries: BTreeMap<Source, Entry>,
}

struct Entry {
    /// By name.
    objects: BTreeMap<String, Arc<Value>>,
    /// The resourceVersion that `objects` stand at.
    version: String,
    /// While it is set, `objects` say nothing.
    failure: Option<Failure>,
    watch: Option<Watch>,
    /// When it was last listed, or its watch last spoke.
    heard: Instant,
    /// Failed calls and short watches in a row.
    setbacks: u32,
    /// When it must be listed again, unless its watch speaks first.
    due: Option<Instant>,
}

struct Watch {
    events: Events,
    began: Instant,
}

/// What a watch has brought. [`Stock::take_in`] must be given it.
pub struct News(Source, Option<Result<Event, Failure>>);

impl Shelf for Stock {
    fn list(&self, source: &Source) -> Option<Result<Vec<Arc<Value>>, Failure>> {
        let entry = self.entries.get(source)?;
        Some(entry.failure.clone().map_or_else(|| Ok(entry.objects.values().cloned().collect()), Err))
    }
}

impl Stock {
    pub fn new(member: Arc<Member>) -> Self {
        Self { member, entries: BTreeMap::new() }
    }

    pub fn member(&self) -> &Arc<Member> {
        &self.member
    }

    /// Lists these side by side, and starts each watch that is missing.
    pub async fn fetch(&mut self, sources: &[Source]) {
        let now = Instant::now();
        // Whatever has silenced one watch has most likely silenced them all.
        if self.entries.values().any(|entry| entry.watch.is_some() && entry.due.is_some_and(|due| due <= now)) {
            self.entries.values_mut().for_each(|entry| (entry.watch, entry.due) = (None, Some(now)));
        }
        for source in sources {
            self.entries.entry(source.clone()).or_insert_with(Entry::new);
        }
        let wanted = self.entries.iter_mut().filter(|(source, _)| sources.contains(source));
        join_all(wanted.map(|(source, entry)| entry.fetch(&self.member, source))).await;
    }

    /// Ends the watches of all others.
    pub fn keep(&mut self, sources: &[Source]) {
        self.entries.retain(|source, _| sources.contains(source));
    }

    /// When a failure is to be tried again, or a watch must be taken for dead.
    pub fn due(&self) -> Option<Instant> {
        self.entries.values().filter_map(|entry| entry.due).min()
    }

    pub fn longest_unheard(&self) -> Option<Source> {
        self.entries.iter().min_by_key(|(_, entry)| entry.heard).map(|(source, _)| source.clone())
    }

    /// May be cancelled.
    pub async fn news(&mut self) -> News {
        poll_fn(|context| {
            let ready = self.entries.iter_mut().find_map(|(source, entry)| {
                match entry.watch.as_mut()?.events.poll_next_unpin(context) {
                    Poll::Ready(event) => Some(News(source.clone(), event)),
                    Poll::Pending => None,
                }
            });
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub async fn take_in(&mut self, News(source, event): News) {
        let Some(entry) = self.entries.get_mut(&source) else {
            return;
        };
        let has_lasted = entry.forget_setbacks();
        let outcome = match event {
            Some(Ok(event)) => entry.apply(&source, event),
            Some(Err(failure)) => Err(failure),
            None if has_lasted => entry.watch(&self.member, &source).await,
            None => Err(Failure::Unreachable("its watch ends at once".to_owned())),
        };
        match outcome {
            Ok(()) => {}
            // Any watch breaks or expires now and then. That is no news unless the list fails too.
            Err(_) if entry.setbacks == 0 => (entry.watch, entry.setbacks, entry.due) = (None, 1, Some(Instant::now())),
            Err(failure) => entry.fail(failure),
        }
    }
}

impl Entry {
    fn new() -> Self {
        let (objects, version) = Default::default();
        Self { objects, version, failure: None, watch: None, heard: Instant::now(), setbacks: 0, due: None }
    }

    /// It does, and says so, once its watch has lasted.
    fn forget_setbacks(&mut self) -> bool {
        let has_lasted = self.watch.as_ref().is_some_and(|watch| watch.began.elapsed() >= SHORT_LIFE);
        if has_lasted {
            self.setbacks = 0;
        }
        has_lasted
    }

    async fn fetch(&mut self, member: &Member, source: &Source) {
        self.heard = Instant::now();
        self.forget_setbacks();
        match self.list_and_watch(member, source).await {
            Ok(()) => self.failure = None,
            // This is an answer: a survey asks for a kind's versions until it finds one that is served.
            Err(Failure::NotServed) => *self = Self { failure: Some(Failure::NotServed), ..Self::new() },
            Err(failure) => self.fail(failure),
        }
    }

    /// The list counts only once the watch has been accepted, or a member that forbids watches would seem well at times.
    async fn list_and_watch(&mut self, member: &Member, source: &Source) -> Result<(), Failure> {
        let (listed, version) = member.list(&source.path(), |object| shelved(source, object)).await?;
        let objects: BTreeMap<_, _> = listed.into_iter().collect();
        let has_changed = !versions(&objects).eq(versions(&self.objects));
        // A restored cluster counts from an earlier version, and a watch that is ahead of it hears nothing.
        let has_gone_back = is_before(&version, &self.version);
        (self.objects, self.version) = (objects, version);
        if self.watch.is_none() || has_gone_back {
            return self.watch(member, source).await;
        }
        if has_changed {
            self.due.get_or_insert(Instant::now() + LAG);
        }
        Ok(())
    }

    async fn watch(&mut self, member: &Member, source: &Source) -> Result<(), Failure> {
        self.watch = None;
        let events = member.watch(&source.path(), &self.version).await?;
        (self.watch, self.due) = (Some(Watch { events, began: Instant::now() }), None);
        Ok(())
    }

    fn apply(&mut self, source: &Source, event: Event) -> Result<(), Failure> {
        (self.heard, self.due) = (Instant::now(), None);
        let (Event::Put(object) | Event::Deleted(object) | Event::Bookmark(object)) = &event;
        let version = version_of(object);
        // A later list has overtaken the watch.
        if version == self.version || is_before(version, &self.version) {
            return Ok(());
        }
        self.version = version.to_owned();
        match event {
            Event::Put(object) => self.objects.extend([shelved(source, object)]),
            Event::Deleted(object) => _ = self.objects.remove(object.text("/metadata/name")),
            Event::Bookmark(_) => {}
        }
        if self.objects.len() > MAX_OBJECTS { Err(Failure::TooMany) } else { Ok(()) }
    }

    fn fail(&mut self, failure: Failure) {
        let setbacks = self.setbacks.saturating_add(1);
        let due = Instant::now() + backoff(setbacks, FIRST_RETRY, LONGEST_RETRY);
        *self = Self { failure: Some(failure), setbacks, due: Some(due), ..Self::new() };
    }
}

/// With its name. The items of a list of a built-in kind do not say what they are.
fn shelved(source: &Source, mut object: Value) -> (String, Arc<Value>) {
    source.trim(&mut object);
    if let Value::Object(fields) = &mut object {
        fields.insert("apiVersion".to_owned(), source.api_version.into());
        fields.insert("kind".to_owned(), source.kind.into());
    }
    (object.text("/metadata/name").to_owned(), Arc::new(object))
}

fn version_of(object: &Value) -> &str {
    object.text("/metadata/resourceVersion")
}

fn versions(objects: &BTreeMap<String, Arc<Value>>) -> impl Iterator<Item = (&String, &str)> {
    objects.iter().map(|(name, object)| (name, version_of(object)))
}

/// False if either is no number, so that a server with other versions loses no event.
fn is_before(version: &str, other: &str) -> bool {
    matches!((version.parse::<u128>(), other.parse::<u128>()), (Ok(version), Ok(other)) if version < other)
}
