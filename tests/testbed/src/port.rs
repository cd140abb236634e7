//! Loopback ports: free ones, and forwarded ones that a test can cut.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;

/// A port that nothing listens on, and that this process has not handed out lately.
///
/// It lies below the range that kernels use for outgoing connections, so it is still free when a
/// stopped server comes back for it.
pub fn free_port() -> Result<u16> {
    const FIRST: u32 = 12_000;
    const COUNT: u32 = 20_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..COUNT)));
    (0..COUNT)
        .map(|_| (FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16)
        // Connecting, unlike binding, leaves no listener for a child being forked to inherit.
        .find(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_err())
        .context("no free port")
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Open,
    Silent,
    Closed,
}

/// A port forwarded to another one. To its clients it is a server of its own.
pub struct Port {
    number: u16,
    target: u16,
    mode: watch::Sender<Mode>,
    listening: Mutex<Option<JoinHandle<()>>>,
    /// Each open connection holds a clone.
    connections: Arc<()>,
}

impl Port {
    pub async fn forward_to(target: u16) -> Result<Self> {
        let port = Self {
            number: free_port()?,
            target,
            mode: watch::Sender::new(Mode::Closed),
            listening: Mutex::new(None),
            connections: Arc::new(()),
        };
        port.open().await?;
        Ok(port)
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.number)
    }

    /// Forwards again. Connections that had gone silent are cut.
    pub async fn open(&self) -> Result<()> {
        self.listen(Mode::Open).await
    }

    /// Accepts connections and never answers, on the open ones either.
    pub async fn black_hole(&self) -> Result<()> {
        self.listen(Mode::Silent).await
    }

    /// Cuts every connection and refuses new ones.
    pub async fn close(&self) {
        let mut listening = self.listening.lock().await;
        self.mode.send_replace(Mode::Closed);
        if let Some(task) = listening.take() {
            let _ = task.await;
        }
    }

    /// How many connections are open now, whoever made them.
    pub fn connections(&self) -> usize {
        Arc::strong_count(&self.connections) - 1
    }

    async fn listen(&self, mode: Mode) -> Result<()> {
        let mut listening = self.listening.lock().await;
        self.mode.send_replace(mode);
        if listening.is_some() {
            return Ok(());
        }
        let address = ("127.0.0.1", self.number);
        let bind = || async { Ok(TcpListener::bind(address).await?) };
        let listener = crate::wait::eventually("the port is free", bind).await?;
        let (target, mode) = (self.target, self.mode.subscribe());
        let connections = Arc::downgrade(&self.connections);
        let mut closing = mode.clone();
        let accept = async move {
            while let Ok((client, _)) = listener.accept().await {
                let (counted, mode) = (connections.upgrade(), mode.clone());
                tokio::spawn(async move {
                    relay(client, target, mode).await;
                    drop(counted);
                });
            }
        };
        *listening = Some(tokio::spawn(async move {
            tokio::select! {
                () = accept => {}
                () = until_mode(&mut closing, |mode| mode == Mode::Closed) => {}
            }
        }));
        Ok(())
    }
}

/// Also ends when the port is dropped.
async fn until_mode(mode: &mut watch::Receiver<Mode>, wanted: impl Fn(Mode) -> bool) {
    let _ = mode.wait_for(|mode| wanted(*mode)).await;
}

async fn relay(mut client: TcpStream, target: u16, mut mode: watch::Receiver<Mode>) {
    let forward = async {
        let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    tokio::select! {
        biased;
        () = until_mode(&mut mode, |mode| mode != Mode::Open) => {}
        _ = forward => return,
    }
    let mut nowhere = tokio::io::sink();
    tokio::select! {
        () = until_mode(&mut mode, |mode| mode != Mode::Silent) => {}
        _ = tokio::io::copy(&mut client, &mut nowhere) => {}
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::wait::until;

    #[tokio::test]
    async fn a_port_forwards_falls_silent_closes_and_counts() -> Result<()> {
        let server = TcpListener::bind("127.0.0.1:0").await?;
        let port = Port::forward_to(server.local_addr()?.port()).await?;
        let connect = || TcpStream::connect(("127.0.0.1", port.number));
        let exchange = async || {
            let mut client = connect().await?;
            client.write_u8(7).await?;
            let (mut accepted, _) = server.accept().await?;
            assert_eq!(accepted.read_u8().await?, 7);
            anyhow::Ok((client, accepted))
        };
        let (mut client, mut accepted) = exchange().await?;
        assert_eq!(port.connections(), 1);

        port.black_hole().await?;
        client.write_u8(8).await?;
        assert!(accepted.read_u8().await.is_err(), "nothing gets through");
        let _unanswered = connect().await?;
        until("both are held open", || port.connections() == 2).await?;

        port.close().await;
        assert!(client.read_u8().await.is_err());
        until("none is left", || port.connections() == 0).await?;
        crate::wait::eventually("new ones are refused", || async { connect().await.err().context("accepted") }).await?;

        port.open().await?;
        exchange().await.map(drop)
    }
}
