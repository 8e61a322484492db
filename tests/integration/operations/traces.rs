//! `traceparent`, and spans sent to a collector.

use crate::support::*;

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const CALLER: &str = "00-0123456789abcdef0123456789abcdef-1111111111111111-01";

async fn traced(origin: &Origin, collector: &Origin, more: &str) -> Node {
    let toml = format!("[trace]\nurl = '{}'\n{more}\n[[route]]\npath = '/shops/{{id}}'", collector.url());
    Setup::new(&toml).origin(origin).env("OTEL_BSP_SCHEDULE_DELAY", "50").start().await
}

/// Stops the node, which sends what it still holds, and gives all that the collector got.
async fn exported(mut node: Node, collector: &Origin) -> Vec<u8> {
    node.signal(Signal::SIGTERM);
    assert!(node.exited().await.success());
    collector.calls().into_iter().flat_map(|call| call.body).collect()
}

fn holds(bytes: &[u8], part: impl AsRef<[u8]>) -> bool {
    bytes.windows(part.as_ref().len()).any(|window| window == part.as_ref())
}

#[tokio::test]
async fn traceparent_reaches_the_origin_unchanged_and_splits_no_entry() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    node.get("/a").header("traceparent", CALLER).header("tracestate", "a=b").await;
    assert_eq!([origin.last_call().header("traceparent"), origin.last_call().header("tracestate")], [CALLER, "a=b"]);
    assert_eq!(node.get("/a").header("traceparent", CALLER.replace('1', "2")).await.cache(), "HIT");
}

#[tokio::test]
async fn a_span_joins_the_callers_trace_and_is_the_origins_parent() {
    let (origin, collector) = (Origin::counting().await, Origin::answering(|_| Reply::ok("")).await);
    let node = traced(&origin, &collector, "service = 'edge-cache'").await;
    node.get("/shops/1?q=hunter2").header("traceparent", CALLER).await;
    let sent = origin.last_call().header("traceparent");
    let ["00", TRACE, span, "01"] = sent.split('-').collect::<Vec<_>>()[..] else { panic!("{sent}") };
    assert_ne!(sent, CALLER);

    let bytes = exported(node, &collector).await;
    let call = collector.last_call();
    assert_eq!((call.path(), &*call.header("content-type")), ("/v1/traces", "application/x-protobuf"));
    // Fields 1, 2 and 4 of a span, each after its tag and length: the trace's id, its own, and its parent's.
    let ids = [
        [&[0x0a, 16][..], &u128::from_str_radix(TRACE, 16).unwrap().to_be_bytes()].concat(),
        [&[0x12, 8][..], &u64::from_str_radix(span, 16).unwrap().to_be_bytes()].concat(),
        [&[0x22, 8][..], &[0x11; 8]].concat(),
    ];
    assert!(holds(&bytes, ids.concat()));
    assert!(["edge-cache", "GET /shops/{id}", "MISS", "q=*"].iter().all(|text| holds(&bytes, text)));
    assert!(!holds(&bytes, "hunter2"));
}

#[tokio::test]
async fn only_sampled_requests_are_exported() {
    let (origin, collector) = (Origin::counting().await, Origin::answering(|_| Reply::ok("")).await);
    let node = traced(&origin, &collector, "sample = 0").await;
    node.get("/unsampled").await;
    node.get("/malformed").header("traceparent", "00-zz-01").await;
    node.get("/chosen").header("traceparent", CALLER).await;
    let bytes = exported(node, &collector).await;
    assert_eq!(["/unsampled", "/malformed", "/chosen"].map(|path| holds(&bytes, path)), [false, false, true]);
}

#[tokio::test]
async fn a_broken_or_stalled_collector_is_reported_and_holds_up_nothing() {
    let (origin, collector) = (Origin::counting().await, Origin::answering(|_| Reply::status(404)).await);
    let node = traced(&origin, &collector, "").await;
    node.get("/a").await;
    node.logged("cannot export spans").await;

    collector.hold();
    let calls = collector.total();
    node.get("/a").await;
    collector.reached(calls + 1).await;
    assert_eq!(node.get("/a").await.seen(), ("HIT", "v1"));
    exported(node, &collector).await;
}
