//! Each limit is driven past its end, while other clients are served and the node's memory stays under a cap.

#![cfg(target_os = "linux")]

mod bodies;
mod clients;
mod crowds;
mod frames;
mod lists;
mod million;
mod streams;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;

use crate::support::*;
use crate::transport::wire::Wire;

/// A node under pressure, and a client that has no part in it.
struct Pressed {
    origin: Origin,
    node: Node,
    peak_at_rest: usize,
}

impl Pressed {
    /// `script` answers everything but the bystander.
    async fn start(toml: &str, script: impl Fn(Call) -> Reply + Send + Sync + 'static) -> Self {
        let origin = Origin::answering(move |call| match call.path() {
            "/bystander" => call.versioned().cache_control("max-age=3600"),
            _ => script(call),
        })
        .await;
        let node = Node::start(&origin, toml).await;
        node.get("/bystander").await;
        Self { peak_at_rest: node.peak_memory(), origin, node }
    }

    async fn assert_serves_hits(&self) {
        assert_eq!(self.node.get("/bystander").await.seen(), ("HIT", "v1"));
    }

    async fn assert_serves_others(&self) {
        self.assert_serves_hits().await;
        assert_eq!(self.node.get(&format!("/bystander?{}", self.origin.total())).await.seen(), ("MISS", "v1"));
    }

    fn assert_grew_less_than(&self, mebibytes: usize) {
        let growth = (self.node.peak_memory() - self.peak_at_rest) / MIB;
        println!("the node's peak memory grew by {growth} MiB, of {mebibytes} allowed");
        assert!(growth < mebibytes);
    }
}

/// A body of no stated length, which ends once `end` is open.
fn long_reply(mebibytes: usize, end: &Gate) -> Reply {
    let (chunk, end) = (Bytes::from(vec![b'7'; MIB]), end.clone());
    Reply::status(200).streamed(async move |feed| {
        for _ in 0..mebibytes {
            if !feed.send(chunk.clone()).await {
                return;
            }
        }
        end.passed().await;
    })
}

/// The node may close the connection before it has all been sent.
async fn send_until_refused(client: &mut Wire, bytes: &[u8]) {
    in_time("room to write", client.0.write_all(bytes)).await.ok();
}

fn open_gate() -> Gate {
    let gate = Gate::closed();
    gate.open();
    gate
}

const MIB: usize = 1 << 20;
