//! An origin with a list of ids, and the steps that the filter's tests share.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::support::*;

/// Answers 200 for every shop, so any 404 is the filter's. `/ids` is the list, and `POST /shops` names what it is sent.
pub struct Shop {
    pub origin: Origin,
    /// Holds `/ids` back, after the list has been read.
    pub listing: Gate,
    list: Arc<Mutex<(u16, String)>>,
    held: Arc<AtomicUsize>,
}

impl Shop {
    pub async fn listing(ids: &str) -> Self {
        let (list, listing) = (Arc::new(Mutex::new((200, ids.to_owned()))), Gate::closed());
        listing.open();
        let held = Arc::new(AtomicUsize::new(0));
        let (served, gate, waiting) = (list.clone(), listing.clone(), held.clone());
        let origin = Origin::start(move |call| {
            let ((status, ids), gate, waiting) = (served.lock().clone(), gate.clone(), waiting.clone());
            async move {
                match (call.method.as_str(), call.path()) {
                    ("GET", "/ids") => {
                        waiting.fetch_add(1, SeqCst);
                        gate.passed().await;
                        waiting.fetch_sub(1, SeqCst);
                        Reply::status(status).body(ids)
                    }
                    ("GET", _) => Reply::ok("a shop"),
                    _ if call.header("x-location").is_empty() => {
                        Reply::ok(call.body).header("content-type", "application/json")
                    }
                    _ => Reply::status(201).header("location", call.header("x-location")),
                }
            }
        });
        Self { origin: origin.await, listing, list, held }
    }

    pub fn list(&self, status: u16, ids: &str) {
        *self.list.lock() = (status, ids.into());
    }

    /// A route whose filter reads `/ids` and sends no probes. `more` goes into its `bloom` table.
    pub fn route(&self, more: &str) -> String {
        route(&format!("{}/ids", self.origin.url()), more)
    }

    pub async fn holds_a_listing(&self) {
        eventually("a request for the list is held", async || self.held.load(SeqCst) > 0).await;
    }

    pub fn listings(&self) -> usize {
        self.origin.count("/ids")
    }
}

/// Uncached, so that every request meets the filter.
pub fn route(source: &str, more: &str) -> String {
    format!(
        "[[route]]\npath = '/shops/{{id}}'\nttl = '0s'\n[route.bloom]\nparam = 'id'\nsource = '{source}'\nprobes = 0\n{more}"
    )
}

pub async fn loaded(node: &Node) {
    eventually("the filter is loaded", async || node.metric("seawall_bloom_ids").await > 0.0).await;
}

pub async fn knows(node: &Node, id: &str) -> bool {
    let got = node.get(&format!("/shops/{id}")).await;
    assert!(got.status == 200 || (got.status, got.cache()) == (404, "REFUSED"), "{got:?}");
    got.status == 200
}

pub async fn learns(node: &Node, id: &str) {
    eventually(&format!("the node knows {id}"), async || knows(node, id).await).await;
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

pub async fn add(node: &Node, ids: Vec<String>) -> Got {
    node.admin("POST", "/ids").json(&serde_json::json!({ "route": "/shops/{id}", "ids": ids })).await
}
