//! What checks and notifiers share when they call a server that a user has named.
//!
//! Whoever writes a manifest must not gain the controller's reach. So a call goes only to a URL that
//! the operator has allowed, follows no redirect, and reads only Secrets that are labelled for its purpose.

mod allow;
mod credentials;

use std::time::Duration;

use http::HeaderMap;
use reqwest::{RequestBuilder, StatusCode};

pub use self::allow::UrlPrefix;
pub use self::credentials::{Credentials, Keyring, Purpose};
use crate::quote;

pub const TIMEOUT: Duration = Duration::from_secs(10);
pub const MAX_REPLY_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Why there is no reply. None of these holds the URL.
#[derive(Debug, thiserror::Error)]
pub enum NoReply {
    /// The server has not seen the request.
    #[error("the call failed: {0}")]
    Unreachable(String),
    #[error("the call failed: {0}")]
    Broken(String),
    #[error("no reply within {0:?}")]
    Late(Duration),
    #[error("the reply is larger than 1 MiB; ask for less")]
    TooLarge,
}

/// Sends the request with the Secret's headers, and reads the whole reply within `timeout`.
pub async fn send(request: RequestBuilder, credentials: &Credentials, timeout: Duration) -> Result<Reply, NoReply> {
    let explain = |error: reqwest::Error| match (error.is_timeout(), error.is_connect()) {
        (true, _) => NoReply::Late(timeout),
        (_, true) => NoReply::Unreachable(quote::cause(&error.without_url())),
        _ => NoReply::Broken(quote::cause(&error.without_url())),
    };
    let request = request.headers(credentials.headers.clone()).timeout(timeout);
    let mut response = request.send().await.map_err(explain)?;
    let headers = std::mem::take(response.headers_mut());
    let mut reply = Reply { status: response.status(), headers, body: Vec::new() };
    while let Some(chunk) = response.chunk().await.map_err(explain)? {
        if reply.body.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(NoReply::TooLarge);
        }
        reply.body.extend_from_slice(&chunk);
    }
    Ok(reply)
}
