//! Several addresses behind one origin: balanced, set aside when they fail, and followed in DNS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use seawall::body::Body;
use seawall::config::OriginSettings;
use seawall::origin::{Call, Priority, Resolver};
use seawall::telemetry::Metrics;
use tokio::net::TcpSocket;

use super::wire::Puppet;
use crate::support::*;

async fn balancing(addresses: &[SocketAddr]) -> Node {
    let urls: Vec<_> = addresses.iter().map(|address| format!("http://{address}")).collect();
    Setup::new(&format!("cache.enabled = false\norigin.url = {urls:?}")).start().await
}

#[tokio::test]
async fn a_list_takes_turns() {
    let origins = [Origin::counting().await, Origin::counting().await, Origin::counting().await];
    let node = balancing(&origins.each_ref().map(|origin| origin.address)).await;
    for _ in 0..30 {
        node.get("/").await;
    }
    assert!(origins.iter().all(|origin| (9..=11).contains(&origin.total())));
}

#[tokio::test]
async fn an_address_that_refuses_costs_no_request_and_is_used_again_when_it_is_back() {
    let (steady, absent) = (Origin::counting().await, TcpSocket::new_v4().unwrap());
    absent.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let node = balancing(&[absent.local_addr().unwrap(), steady.address]).await;
    for nth in 1..=10 {
        assert_eq!(node.ask("POST", "/").body("x").await.text(), format!("v{nth}"));
    }
    let back = Puppet(absent.listen(16).unwrap());
    tokio::spawn(async move {
        loop {
            let mut served = back.accept().await;
            if tokio::io::AsyncReadExt::read(&mut served.0, &mut [0; 4096]).await.unwrap() > 0 {
                served.answer("back").await;
            }
        }
    });
    eventually("it is used again", async || node.get("/").await.text() == "back").await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_address_that_accepts_no_connection_is_left_for_the_next_or_else_is_a_504() {
    let (steady, full) = (Origin::counting().await, TcpSocket::new_v4().unwrap());
    full.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let full = full.listen(1).unwrap();
    let address = full.local_addr().unwrap();
    // Linux ignores a new connection while the backlog is full.
    let connect = |_| std::net::TcpStream::connect_timeout(&address, Duration::from_millis(200)).ok();
    let backlog: Vec<_> = (0..10).map_while(connect).collect();
    assert!(backlog.len() < 10);

    let node = balancing(&[address, steady.address]).await;
    for nth in 1..=4 {
        assert_eq!(node.ask("POST", "/").body("x").await.text(), format!("v{nth}"));
    }
    node.logged("origin address set aside").await;
    let event = &node.events("origin address set aside")[0];
    assert_eq!([&event["address"], &event["error"]], [&*address.to_string(), "the origin accepted no connection"]);

    let alone = Setup::new("origin.timeout = '300ms'").origin_url(format!("http://{address}")).start().await;
    let got = alone.ask("POST", "/").await;
    assert!(got.status == 504 && got.header("cache-status").contains("origin-connect-timeout"), "{got:?}");
    assert_eq!(alone.metric("seawall_purges_total").await, 0.0, "a write that never left is not in doubt");
}

#[tokio::test]
async fn an_address_that_accepts_but_never_answers_is_set_aside() {
    let (steady, broken) = (Origin::counting().await, Origin::answering(|_| Reply::hang_up()).await);
    let node = balancing(&[steady.address, broken.address]).await;
    let start = std::time::Instant::now();
    for _ in 0..60 {
        node.get("/").await;
    }
    // Three strikes, and then one more chance every three seconds.
    assert!((3..=4 + start.elapsed().as_secs() as usize / 3).contains(&broken.total()), "{}", broken.total());
}

/// The client side alone, since a process's DNS cannot be scripted.
struct Named {
    client: seawall::origin::Origin,
    records: Arc<Mutex<Vec<SocketAddr>>>,
}

impl Named {
    fn at(addresses: &[SocketAddr]) -> Self {
        let records = Arc::new(Mutex::new(addresses.to_vec()));
        let answers = records.clone();
        let resolver: Resolver = Box::new(move |name, _| {
            assert_eq!(name, "api.test");
            Box::pin(std::future::ready(Ok(answers.lock().clone())))
        });
        let settings = OriginSettings { urls: vec!["http://api.test".into()], ..Default::default() };
        let metrics = Metrics::new(1).unwrap().into();
        Self {
            client: seawall::origin::Origin::with_resolver(&settings, 1, "test", metrics, resolver).unwrap(),
            records,
        }
    }

    /// The body, or the error's detail.
    async fn get(&self) -> String {
        let (timeout, priority) = (PATIENCE, Priority::Read);
        let call = Call { client: None, tls: false, worker: 0, timeout, priority, long_poll: false, circuit: "" };
        match self.client.send(Request::new(Body::empty()), call).await {
            Ok(reply) => String::from_utf8(reply.into_body().collect().await.unwrap().to_bytes().into()).unwrap(),
            Err(error) => error.detail().into(),
        }
    }
}

async fn saying(text: &'static str) -> Origin {
    Origin::answering(move |_| Reply::ok(text)).await
}

#[tokio::test]
async fn a_name_with_several_addresses_is_balanced() {
    let (a, b) = (saying("a").await, saying("b").await);
    let name = Named::at(&[a.address, b.address]);
    for _ in 0..10 {
        name.get().await;
    }
    assert!(a.total() >= 4 && b.total() >= 4);
}

#[tokio::test]
async fn calls_follow_a_name_that_moves_even_while_the_old_address_still_answers() {
    let (old, new) = (saying("old").await, saying("new").await);
    let name = Named::at(&[old.address]);
    assert_eq!(name.get().await, "old");
    *name.records.lock() = vec![new.address];
    eventually("calls reach the new address", async || name.get().await == "new").await;
    assert_eq!([name.get().await, name.get().await], ["new", "new"]);
}

#[tokio::test]
async fn a_name_may_appear_late_and_keeps_its_addresses_while_dns_fails() {
    let (origin, name) = (saying("here").await, Named::at(&[]));
    assert_eq!(name.get().await, "origin-dns");
    *name.records.lock() = vec![origin.address];
    eventually("the name is found", async || name.get().await == "here").await;
    name.records.lock().clear();
    sleep_ms(3500).await;
    assert_eq!(name.get().await, "here");
}
