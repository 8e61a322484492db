//! A node in this process, in front of an origin that checks every request it is sent. Both are on loopback.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::LazyLock;
use std::time::Duration;

use http::uri::Authority;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use seawall::app::Node;
use seawall::config::Config;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

pub struct Stage {
    pub node: Node,
    _runtime: Runtime,
}

pub static STAGE: LazyLock<Stage> = LazyLock::new(|| {
    let runtime = Runtime::new().unwrap();
    let node = runtime.block_on(async {
        let origin = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let settings = format!("origin.url = 'http://{}'\n{SETTINGS}", origin.local_addr().unwrap());
        tokio::spawn(async move {
            loop {
                let socket = TokioIo::new(origin.accept().await.unwrap().0);
                tokio::spawn(http1::Builder::new().max_headers(200).serve_connection(socket, service_fn(answer)));
            }
        });
        Node::start(Config::parse(&settings).unwrap()).await.unwrap()
    });
    Stage { node, _runtime: runtime }
});

/// What comes back until the node closes the connection, or falls silent for `patience`.
pub fn exchange(address: SocketAddr, request: &[u8], patience: Duration) -> String {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(patience)).unwrap();
    let mut reply = Vec::new();
    let _closed_early_or_silent = socket.write_all(request).and_then(|()| socket.read_to_end(&mut reply));
    String::from_utf8_lossy(&reply).into_owned()
}

async fn answer(request: Request<Incoming>) -> hyper::Result<Response<String>> {
    let (head, body) = request.into_parts();
    let lines = |name| head.headers.get_all(name).iter().count();
    assert_eq!(lines("host"), 1, "{head:?}");
    let host = Authority::try_from(head.headers["host"].as_bytes());
    assert!(host.is_ok_and(|host| !host.as_str().contains(['@', ',', '%'])), "{head:?}");
    assert!(head.uri.authority().is_none() && (head.uri.path().starts_with('/') || head.uri == "*"), "{head:?}");
    assert!(lines("content-length") + lines("transfer-encoding") <= 1, "{head:?}");
    assert_eq!(lines("proxy-authorization") + lines("keep-alive") + lines("http2-settings"), 0, "{head:?}");
    let forwarded_for = head.headers.get_all("x-forwarded-for").iter().next_back();
    assert!(forwarded_for.is_some_and(|list| list.as_bytes().ends_with(b"127.0.0.1")), "{head:?}");
    body.collect().await?;
    let reply = Response::builder().header("etag", "\"a\"").header("surrogate-key", "watched");
    Ok(reply.body("0123456789".into()).unwrap())
}

const SETTINGS: &str = "
server = { listen = '127.0.0.1:0', workers = 1 }
admin = { listen = '127.0.0.1:0', purge_from = ['127.0.0.1'] }
memory.size = '16MiB'
cache.ttl = '1h'
[[route]]
path = '/shops/{id}'
tags = ['shop-{id}']
invalidates = ['/search*', '/shops/{id}/items']
params = { id = { min = 1, max = 999 }, page = { min = 0.5 } }
";
