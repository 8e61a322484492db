//! The network between one node and a server, which a test can cut or slow.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub struct Relay {
    pub port: u16,
    wire: watch::Sender<Wire>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, Copy, Default)]
struct Wire {
    target: u16,
    closed: bool,
    silent: bool,
    delay: Duration,
    /// Connections made under an older number are closed.
    era: u64,
}

impl Relay {
    /// Passes connections on to this loopback port.
    pub async fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (wire, watched) = watch::channel(Wire { target, ..Wire::default() });
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                connections.spawn(carry(listener.accept().await.unwrap().0, watched.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { port, wire, _task: AbortOnDropHandle::new(task) }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Closes every connection, and each new one, until `mend`.
    pub fn cut(&self) {
        self.wire.send_modify(|wire| (wire.closed, wire.era) = (true, wire.era + 1));
    }

    /// Holds all bytes back and leaves the sockets open, until `mend`.
    pub fn silence(&self) {
        self.wire.send_modify(|wire| wire.silent = true);
    }

    /// Delays each read by this much, in both directions, until `mend`.
    pub fn slow(&self, delay: Duration) {
        self.wire.send_modify(|wire| wire.delay = delay);
    }

    pub fn mend(&self) {
        self.wire.send_modify(|wire| *wire = Wire { target: wire.target, era: wire.era, ..Wire::default() });
    }

    /// Sends new connections elsewhere and keeps the old ones, as a change of DNS does.
    pub fn point_at(&self, target: u16) {
        self.wire.send_modify(|wire| wire.target = target);
    }
}

async fn carry(client: TcpStream, mut watched: watch::Receiver<Wire>) -> Option<()> {
    let wire = Some(*watched.borrow()).filter(|wire| !wire.closed)?;
    let server = TcpStream::connect(("127.0.0.1", wire.target)).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    let (up, down) = (pump(from_client, to_server, watched.clone()), pump(from_server, to_client, watched.clone()));
    tokio::select! {
        biased;
        _ = watched.wait_for(|now| now.era != wire.era) => None,
        ended = up => ended,
        ended = down => ended,
    }
}

async fn pump(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, mut watched: watch::Receiver<Wire>) -> Option<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).await.ok().filter(|length| *length > 0)?;
        let delay = watched.wait_for(|wire| !wire.silent).await.ok()?.delay;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        to.write_all(&buffer[..length]).await.ok()?;
    }
}
