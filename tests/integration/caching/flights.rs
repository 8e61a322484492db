//! Single flight in one node.

use std::sync::Arc;

use tokio::sync::Barrier;

use super::*;

#[tokio::test]
async fn a_crowd_costs_one_origin_call() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    let replies = stampede(&node, &origin, 200, |_| node.get("/a")).await;
    assert!(replies.iter().all(|got| got.seen() == ("MISS", "v1")));
    assert_eq!(replies.iter().filter(|got| got.header("cache-status").contains("collapsed")).count(), 199);
    assert_eq!(origin.total(), 1);
    node.until("seawall_waiters", 0).await;
}

#[tokio::test]
async fn requests_that_race_with_the_end_of_a_fetch_start_no_second_one() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    for key in 0..60 {
        let replies = Crowd::of(12, |_| node.get(&format!("/{key}"))).replies().await;
        assert!(replies.iter().all(|got| got.text() == "v1"), "/{key}");
    }
    assert_eq!(origin.total(), 60);
}

#[tokio::test]
async fn waiters_get_the_reply_even_when_memory_has_no_room_for_it() {
    let origin = Origin::answering(|_| Reply::ok(vec![b'x'; 3 << 20])).await;
    let node = Node::start(&origin, "memory.size = '1MiB'").await;
    let replies = stampede(&node, &origin, 6, |_| node.get("/a")).await;
    assert!(replies.iter().all(|got| got.body.len() == 3 << 20));
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn callers_of_a_private_url_go_to_the_origin_together() {
    // The origin answers the 14 waiters, and then 14 later callers, only when all of them are there at once.
    let origin = private_origin_answering_together(14).await;
    let node = Node::start(&origin, "").await;
    let waiters = stampede(&node, &origin, 15, |_| node.get("/a")).await;
    let later = Crowd::of(14, |_| node.get("/a")).replies().await;
    assert!(waiters.iter().chain(&later).all(|got| got.status == 200));
    assert_eq!(origin.total(), 29);
}

#[tokio::test]
async fn a_url_that_was_private_is_cached_once_it_is_public() {
    let origin =
        Origin::answering(|call| call.versioned().cache_control(if call.nth == 1 { "private" } else { "public" }))
            .await;
    let node = Node::start(&origin, "").await;
    eventually("it is a hit", async || node.get("/a").await.cache() == "HIT").await;
}

#[tokio::test]
async fn a_failure_goes_to_all_waiters_and_is_not_stored() {
    let origin = Origin::answering(|call| match (call.nth, row(&call)) {
        (1, 0) => Reply::raw("this is not HTTP\r\n\r\n"),
        (1, status) => Reply::status(status as u16).body("sorry"),
        _ => call.versioned(),
    })
    .await;
    let node = Node::start(&origin, "").await;
    for (target, status) in [("/0", 502), ("/500", 500), ("/503", 503)] {
        let replies = stampede(&node, &origin, 40, |_| node.get(target)).await;
        assert!(replies.iter().all(|got| got.status == status), "{target}: {replies:?}");
        assert_eq!(origin.count(target), 1, "{target}");
        assert_eq!(node.get(target).await.text(), "v2", "{target}");
    }
}

#[tokio::test]
async fn every_wait_ends_when_the_origin_never_answers() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "origin.timeout = '3s'").await;
    origin.hold();
    let replies = Crowd::of(10, |_| node.get("/a")).replies().await;
    assert!(replies.iter().all(|got| got.status == 504), "{replies:?}");
    assert_eq!(origin.total(), 1);
    origin.release();
    assert_eq!(node.get("/a").await.text(), "v2");
}

#[tokio::test]
async fn waiters_that_hang_up_are_forgotten() {
    let origin = Origin::counting().await;
    let node = Node::start(&origin, "").await;
    origin.hold();
    let requests: Vec<_> = (0..10).map(|_| node.get("/a").spawn()).collect();
    waiting(&node, 9).await;
    requests.iter().for_each(|request| request.abort());
    node.until("seawall_waiters", 0).await;
    origin.release();
    assert_eq!(node.get("/a").await.text(), "v1");
}

#[tokio::test]
async fn a_proxy_that_calls_itself_says_so_and_does_not_wait() {
    let own_address = Arc::new(std::sync::OnceLock::new());
    let address = own_address.clone();
    let origin = Origin::start(move |call| {
        let back = Ask::new(*address.get().unwrap(), "GET", &call.target).header("via", call.header("via"));
        async move { Reply::status(back.await.status) }
    })
    .await;
    let node = Node::start(&origin, "").await;
    own_address.set(node.address).unwrap();
    assert_eq!(node.get("/a").await.status, 508);
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn one_seawall_in_front_of_another_is_no_loop() {
    let origin = Origin::counting().await;
    let inner = Node::start(&origin, "").await;
    let outer = Setup::new("").origin_url(format!("http://{}", inner.address)).start().await;
    assert_eq!(outer.get("/a").await.seen(), ("MISS", "v1"));
    assert_eq!(outer.get("/a").await.seen(), ("HIT", "v1"));
}

#[tokio::test]
async fn nor_is_one_fleet_in_front_of_another_where_only_routes_name_origins() {
    let (origin, near, far) = (Origin::counting().await, Redis::start().await, Redis::start().await);
    let start = |url: String, redis: &Redis| {
        Setup::new(&format!("route = [{{ path = '/a', origin.url = '{url}' }}]")).redis(redis.url()).start()
    };
    let inner = start(origin.url(), &far).await;
    let outer = start(format!("http://{}", inner.address), &near).await;
    assert_eq!(outer.get("/a").await.seen(), ("MISS", "v1"));
}

#[tokio::test]
async fn a_late_pass_does_not_remove_the_entry_that_replaced_its_marker() {
    let late = Gate::closed();
    let gate = late.clone();
    let origin = Origin::start(move |call| {
        let gate = gate.clone();
        async move {
            if call.nth == 2 {
                gate.passed().await;
            }
            call.versioned().cache_control(if call.nth == 1 { "private" } else { "max-age=600" })
        }
    })
    .await;
    let node = Node::start(&origin, "").await;
    node.get("/a").await;
    let slow = node.get("/a").spawn();
    origin.reached(2).await;
    node.get("/a").await;
    assert_eq!(node.get("/a").await.seen(), ("MISS", "v4"));
    late.open();
    slow.await.unwrap();
    assert_eq!(node.get("/a").await.seen(), ("HIT", "v4"));
}

/// After its first call, it answers only when `callers` are all there at once.
pub(super) async fn private_origin_answering_together(callers: usize) -> Origin {
    let together = Arc::new(Barrier::new(callers));
    Origin::start(move |call| {
        let together = together.clone();
        async move {
            if call.nth > 1 {
                together.wait().await;
            }
            call.versioned().cache_control("private")
        }
    })
    .await
}
