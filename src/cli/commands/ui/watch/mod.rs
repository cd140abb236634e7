//! What the page knows of the cluster. There is one copy, however many people look at it.

mod board;
mod feed;
mod lookup;
mod lookups;
mod readings;
mod rights;

use anyhow::{Result, bail};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use self::board::{Board, Entry, Link};
use self::feed::Feed;
pub use self::lookups::{Clusters, Reader};
pub use self::rights::Rights;
use crate::cli::client::Session;
use crate::hub::Kind;

pub struct Mirror {
    board: watch::Receiver<Board>,
    _feeds: JoinSet<()>,
}

impl Mirror {
    /// Fails if the cluster does not answer or lacks the CRD. A missing permission is shown on the page, and may yet be granted.
    pub async fn start(session: &Session, mut namespaces: Vec<String>) -> Result<Self> {
        namespaces.sort();
        namespaces.dedup();
        let (sender, board) = watch::channel(Board::default());
        let mut feeds = JoinSet::new();
        for namespace in namespaces {
            match session.hub().position(Kind::ROLLOUT, &namespace).await {
                Err(error) if !error.is_forbidden() => bail!(feed::with_cure(&error)),
                _ => sender.send_modify(|board| drop(board.links.insert(namespace.clone(), Link::Loading))),
            }
            for kind in [Kind::ROLLOUT, Kind::BUDGET] {
                let feed = Feed { session: session.clone(), kind, namespace: namespace.clone(), board: sender.clone() };
                feeds.spawn(feed.run());
            }
        }
        Ok(Self { board, _feeds: feeds })
    }

    pub fn board(&self) -> Board {
        self.board.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Board> {
        self.board.clone()
    }
}
