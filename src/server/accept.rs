//! The listening socket, which hands each connection to the worker that has the fewest.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, TcpKeepalive, Type};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::lane::Entrance;

pub struct Acceptor {
    entrances: Vec<Entrance>,
    shared: Arc<Shared>,
    warned: Option<Instant>,
}

impl Acceptor {
    pub fn new(entrances: Vec<Entrance>, shared: Arc<Shared>) -> Self {
        Self { entrances, shared, warned: None }
    }

    pub async fn run(mut self, listener: TcpListener, stop: &CancellationToken) -> io::Result<()> {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
            match accepted.and_then(|(stream, from)| Ok((stream.into_std()?, from))) {
                Ok((stream, from)) => self.place(stream, from),
                Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => {
                    self.turn_away("accept", &error);
                    tokio::time::sleep(PAUSE).await;
                }
            }
        }
        // These clients are connected already, and closing the listener would reset them.
        let listener = listener.into_std()?;
        for (stream, from) in (0..BACKLOG).map_while(|_| listener.accept().ok()) {
            stream.set_nonblocking(true)?;
            self.place(stream, from);
        }
        Ok(())
    }

    fn place(&mut self, mut stream: TcpStream, from: SocketAddr) {
        let open: usize = self.entrances.iter().map(Entrance::connections).sum();
        if open < self.shared.settings.max_connections
            && let Some(entrance) = self.entrances.iter().min_by_key(|entrance| entrance.connections())
        {
            return entrance.admit(stream, from.ip().to_canonical(), &self.shared);
        }
        self.turn_away("connections", &"[server] max_connections is reached");
        if self.shared.tls.is_none() {
            // Unread input would turn the close into a reset.
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write(FULL);
        }
    }

    fn turn_away(&mut self, cause: &'static str, reason: &dyn std::fmt::Display) {
        self.shared.reject(cause);
        self.entrances.iter().for_each(Entrance::make_room);
        if self.warned.is_none_or(|warned| warned.elapsed() >= WARN_EVERY) {
            self.warned = Some(Instant::now());
            tracing::warn!(%reason, "cannot take new connections; closing idle ones");
        }
    }
}

/// Accepted sockets inherit the options set here.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    // Nothing else notices that the client of a silent stream or tunnel has vanished.
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

const BACKLOG: i32 = 4096;
/// Out of descriptors, the listener stays readable and every accept fails at once.
const PAUSE: Duration = Duration::from_millis(50);
const WARN_EVERY: Duration = Duration::from_secs(10);
const FULL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\
    content-type: text/plain\r\ncontent-length: 22\r\n\r\nToo many connections.\n";
