//! A raw socket, for playing either side of HTTP/1 byte by byte.

use std::net::SocketAddr;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

pub struct Wire(pub BufReader<TcpStream>);

/// An origin whose part the test plays itself.
pub struct Puppet(pub TcpListener);

impl Wire {
    pub async fn to(address: SocketAddr) -> Self {
        Self::over(TcpStream::connect(address).await.unwrap())
    }

    /// Connects and sends a head. `extra` is whole header lines.
    pub async fn asking(node: &Node, method_and_target: &str, extra: &str) -> Self {
        let mut wire = Self::to(node.address).await;
        wire.ask(method_and_target, extra).await;
        wire
    }

    fn over(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        Self(BufReader::new(socket))
    }

    pub async fn ask(&mut self, method_and_target: &str, extra: &str) {
        self.send(format!("{method_and_target} HTTP/1.1\r\nhost: {SITE}\r\n{extra}\r\n")).await;
    }

    pub async fn answer(&mut self, body: &str) {
        self.send(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())).await;
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        in_time("room to write", self.0.write_all(bytes.as_ref())).await.unwrap();
    }

    /// Everything up to and including `end`.
    pub async fn until(&mut self, end: &str) -> String {
        let mut seen = Vec::new();
        while !seen.ends_with(end.as_bytes()) {
            let read = in_time(end, self.0.read_until(*end.as_bytes().last().unwrap(), &mut seen)).await;
            assert!(read.unwrap() > 0, "closed before {end:?}, after {:?}", String::from_utf8_lossy(&seen));
        }
        String::from_utf8_lossy(&seen).into_owned()
    }

    pub async fn head(&mut self) -> String {
        self.until("\r\n\r\n").await
    }

    pub async fn status(&mut self) -> u16 {
        self.head().await[9..12].parse().unwrap()
    }

    /// What still comes before the other side closes or resets.
    pub async fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        in_time("the connection to close", self.0.read_to_end(&mut rest)).await.ok();
        String::from_utf8_lossy(&rest).into_owned()
    }
}

impl Puppet {
    pub async fn behind(toml: &str) -> (Self, Node) {
        let origin = Self(TcpListener::bind("127.0.0.1:0").await.unwrap());
        let node = Setup::new(toml).origin_url(format!("http://{}", origin.0.local_addr().unwrap())).start().await;
        (origin, node)
    }

    pub async fn accept(&self) -> Wire {
        Wire::over(in_time("a connection to the origin", self.0.accept()).await.unwrap().0)
    }

    /// The next connection, with its first head read.
    pub async fn called(&self) -> Wire {
        let mut wire = self.accept().await;
        wire.head().await;
        wire
    }
}
