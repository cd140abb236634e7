//! The body of a watch, as events.

use std::io;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::StatusCode;
use http_body_util::BodyExt;
use serde_json::Value;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::call::{Caller, Failure};
use crate::workloads::object::Fields;

/// An object is at most 3 MiB.
const LONGEST_LINE: usize = 4 << 20;
/// Most watches are idle, and each holds its buffer.
const FIRST_BUFFER: usize = 256;

pub enum Event {
    /// The object was added or changed.
    Put(Value),
    Deleted(Value),
    /// Nothing has changed up to this object's resourceVersion.
    Bookmark(Value),
}

/// Ends when the server ends it. After a failure, the rest is of no use.
pub type Events = BoxStream<'static, Result<Event, Failure>>;

pub fn read(body: kube::client::Body, caller: Caller) -> Events {
    let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let lines = FramedRead::with_capacity(bytes, LinesCodec::new_with_max_length(LONGEST_LINE), FIRST_BUFFER);
    lines.map(move |line| event(&line.map_err(|error| caller.unreachable(&error))?, &caller)).boxed()
}

fn event(line: &str, caller: &Caller) -> Result<Event, Failure> {
    let mut event: Value = serde_json::from_str(line).unwrap_or_default();
    let object = event.get_mut("object").map(Value::take).unwrap_or_default();
    match (event.text("/type"), object.has("/metadata/resourceVersion")) {
        ("ADDED" | "MODIFIED", true) => Ok(Event::Put(object)),
        ("DELETED", true) => Ok(Event::Deleted(object)),
        ("BOOKMARK", true) => Ok(Event::Bookmark(object)),
        ("ERROR", _) => {
            let code = u16::try_from(object.number("/code")).ok().and_then(|code| StatusCode::from_u16(code).ok());
            Err(caller.refusal(code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), &object))
        }
        _ => Err(Failure::Unreachable("the answer is no watch".to_owned())),
    }
}
