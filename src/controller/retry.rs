//! What to do when the API server says that it is busy.
//!
//! This stands outside the [guard](super::clients), so each try is counted and needs the Lease anew.

use std::time::Duration;

use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use kube::Client;
use kube::client::Body;
use tokio::time::sleep;

use crate::task::backoff;

const TRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// All the pauses fit into a call's deadline, so the caller hears that the server is busy, and not silence.
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// `client` must not retry by itself.
pub fn around(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    Client::new(tower::service_fn(move |request| send(client.clone(), request)), namespace)
}

async fn send(client: Client, mut request: Request<Body>) -> kube::Result<Response<Body>> {
    let mut tries = 0;
    loop {
        tries += 1;
        let (head, body) = request.into_parts();
        let again = body.try_clone().filter(|_| tries < TRIES && may_repeat(&head.method, head.uri.path()));
        let again = again.map(|body| Request::from_parts(head.clone(), body));
        let response = client.send(Request::from_parts(head, body)).await?;
        if !is_busy(response.status()) {
            return Ok(response);
        }
        // The last answer is held back too: the caller will try again, and cannot see the header.
        sleep(pause(response.headers(), tries)).await;
        match again {
            Some(again) => request = again,
            None => return Ok(response),
        }
    }
}

/// Only a new plan can tell whether a write is still wanted. An Event stays true, and a review stores nothing.
fn may_repeat(method: &Method, path: &str) -> bool {
    let is_harmless = path.ends_with("/events") || path.ends_with("/selfsubjectaccessreviews");
    method == Method::GET || (method == Method::POST && is_harmless)
}

fn is_busy(status: StatusCode) -> bool {
    matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE | StatusCode::GATEWAY_TIMEOUT)
}

fn pause(headers: &HeaderMap, tries: u32) -> Duration {
    let asked = headers.get(header::RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
    Duration::from_secs(asked.unwrap_or(0)).clamp(backoff(tries, FIRST_PAUSE, LONGEST_PAUSE), LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_chooses_the_pause_within_limits() {
        let asked = |value: &str| pause(&HeaderMap::from_iter([(header::RETRY_AFTER, value.parse().unwrap())]), 1);
        assert_eq!([asked("2"), asked("18446744073709551615")], [Duration::from_secs(2), LONGEST_PAUSE]);
        assert!(asked("soon") <= FIRST_PAUSE && !asked("0").is_zero());
    }
}
