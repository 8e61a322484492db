//! Stopping finishes what has begun, within the grace.

use tokio::net::TcpStream;

use super::UNCACHED;
use super::peers::Http2Client;
use super::wire::{Puppet, Wire};
use crate::support::*;

#[tokio::test]
async fn requests_under_way_finish_while_idle_and_new_connections_are_closed() {
    let origin = Origin::counting().await;
    let mut node = Node::start(&origin, UNCACHED).await;
    let mut idle = Wire::asking(&node, "GET /idle", "").await;
    idle.until("v1").await;
    origin.hold();
    let (mut http1, http2) = (Wire::asking(&node, "GET /1", "").await, Http2Client::to(&node).await);
    let (over_http2, ()) = tokio::join!(http2.get("/2"), async {
        origin.reached(3).await;
        node.signal(Signal::SIGTERM);
        assert_eq!(idle.rest().await, "");
        assert!(TcpStream::connect(node.address).await.is_err());
        origin.release();
    });
    let over_http1 = http1.rest().await;
    assert!(over_http1.contains("connection: close") && over_http1.ends_with("v1"), "{over_http1}");
    assert_eq!(over_http2.text(), "v1");
    assert!(node.exited().await.success());
    assert!(!node.log().contains("shutdown_grace has passed"));
}

#[tokio::test]
async fn a_stream_that_never_ends_is_closed_after_the_grace() {
    let (origin, mut node) = Puppet::behind("server.shutdown_grace = '1s'").await;
    let mut client = Wire::asking(&node, "GET /", "").await;
    let mut served = origin.called().await;
    served.send("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n").await;
    client.head().await;
    node.signal(Signal::SIGTERM);
    assert_eq!(client.rest().await, "");
    assert!(node.exited().await.success());
}
