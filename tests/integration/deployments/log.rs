//! The purge log between nodes, without a proxy around it.

use std::sync::Arc;

use parking_lot::Mutex;
use seawall::clock::Clock;
use seawall::invalidate::{Invalidator, Membership, News};
use seawall::key::Url;
use seawall::ledger::{CAPACITY, Record, Standing, Subject};

use super::connection::{metrics, settings, up};
use crate::support::*;

#[tokio::test]
async fn a_record_has_reached_every_ledger_and_listener_when_it_is_acknowledged() {
    let redis = Redis::start().await;
    let ((a, _a), (b, _b)) = (join(&redis).await, join(&redis).await);
    let (heard, stamp) = (Arc::new(Mutex::new(Vec::new())), b.ledger.stamp().local);
    let news = heard.clone();
    b.listen(Box::new(move |item| news.lock().push(item)));
    let delivery = a.publish(vec![Record::tag("t"), Record::created(1, 2)], PATIENCE, false).await;
    assert_eq!((delivery.applied, delivery.nodes, delivery.pending), (2, 2, None));
    assert_eq!(standing(&b, stamp, "t"), Standing::Purged);
    assert!(matches!(heard.lock()[..], [News::Created { filter: 1, id: 2 }]));
}

#[tokio::test]
async fn acknowledgements_arrive_though_pub_sub_loses_them() {
    let redis = Redis::with("rename-command PUBLISH \"\"").await;
    let ((a, _a), (_, _b)) = (join(&redis).await, join(&redis).await);
    for _ in 0..3 {
        assert_eq!(a.publish(vec![Record::tag("t")], PATIENCE, false).await.applied, 2);
    }
}

#[tokio::test]
async fn the_log_is_capped_and_a_newcomer_replays_what_is_left() {
    let redis = Redis::start().await;
    let (a, _a) = join(&redis).await;
    let before = a.ledger.stamp().shared.unwrap();
    for batch in 0..CAPACITY / 1000 + 30 {
        a.publish(vec![Record::tag(&batch.to_string()); 1000], PATIENCE, false).await;
    }
    assert!((200..=205).contains(&redis.run::<usize>("XLEN seawall:{log}:stream").await));

    let (b, _b) = join(&redis).await;
    let (url, now) = (Url::parse("/a").unwrap(), a.ledger.stamp().shared.unwrap());
    let subject = Subject { url: &url, tags: "0", negative: false };
    assert_eq!([before, now].map(|stamp| b.ledger.check_shared(stamp, &subject)), [Standing::Purged, Standing::Clear]);
}

async fn join(redis: &Redis) -> (Arc<Invalidator>, Membership) {
    let node = Invalidator::new(true, Clock::start(), metrics());
    let membership = node.join(&settings(redis.url()), up(settings(redis.url())).await).unwrap();
    membership.settle(PATIENCE).await;
    assert!(node.can_read_redis());
    (node, membership)
}

fn standing(node: &Invalidator, stamp: u64, tags: &str) -> Standing {
    node.ledger.check(stamp, &Subject { url: &Url::parse("/a").unwrap(), tags, negative: false })
}
