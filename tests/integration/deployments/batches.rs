//! Claims and releases that a worker makes together share one script, and none gets another's answer.

use bytes::Bytes;
use futures_util::future::join_all;
use seawall::entry::Encoded;
use seawall::key::{Key, Url};
use seawall::redis::entries::{Claimed, Deposit, Ending, Entries, Shelf};

use super::connection::{settings, up};
use crate::support::*;

struct Caller {
    redis: Redis,
    entries: Entries,
    shelf: Shelf,
}

impl Caller {
    async fn start() -> Self {
        let redis = Redis::start().await;
        let entries = Entries::new(up(settings(redis.url())).await, "test");
        Self { shelf: entries.shelf(&Url::parse("/").unwrap()), redis, entries }
    }

    async fn claim(&self, number: u8, token: &'static str) -> String {
        match self.entries.claim(&self.shelf, Key::of(&[number]), b"", &token.into()).await.unwrap() {
            Claimed::Value(value) => unsealed(&value),
            Claimed::Won => "won".into(),
            Claimed::Busy => "busy".into(),
            Claimed::Ended(ending) => format!("{ending:?}"),
        }
    }

    async fn release(&self, number: u8, outcome: Result<String, Ending>) {
        let key = Key::of(&[number]);
        let deposit = |value| Deposit {
            key,
            value: Encoded::new(Vec::new(), Bytes::from(value)),
            life: 60_000,
            site: 0,
            variants: None,
        };
        self.entries.release(&self.shelf, key, &"ours".into(), outcome.map(deposit)).await.unwrap();
    }

    /// Leases lapse after a second, which a busy machine may take.
    async fn prolong_leases(&self) {
        for lease in self.redis.keys("*:l:*").await {
            self.redis.command(&format!("PEXPIRE {lease} 60000")).await;
        }
    }
}

/// A value's text, without its checksum.
fn unsealed(value: &[u8]) -> String {
    str::from_utf8(&value[..value.len() - 4]).unwrap().into()
}

#[tokio::test]
async fn each_of_a_hundred_calls_gets_its_own_answer_from_a_few_scripts() {
    let caller = Caller::start().await;
    let stores = (0..100).step_by(2).map(|number| caller.release(number, Ok(format!("entry {number}"))));
    join_all(stores).await;
    caller.claim(200, "loads the script").await;
    caller.redis.command("CONFIG RESETSTAT").await;

    // Each odd key is claimed twice in a row, by two owners.
    let claims = (0..100).flat_map(|number| [(number, "ours"), (number, "theirs")]);
    let answers = join_all(claims.map(|(number, token)| caller.claim(number, token))).await;
    for (number, pair) in answers.chunks(2).enumerate() {
        let entry = format!("entry {number}");
        assert_eq!(pair, if number % 2 == 0 { [&*entry, &entry] } else { ["won", "busy"] });
    }
    let scripts: u32 = caller.redis.info("cmdstat_evalsha").await.split(['=', ',']).nth(1).unwrap().parse().unwrap();
    assert!(scripts <= 20, "{scripts} scripts ran");
}

#[tokio::test]
async fn a_release_lets_no_store_beside_it_into_a_full_redis() {
    let caller = Caller::start().await;
    assert_eq!(join_all([caller.claim(1, "ours"), caller.claim(2, "ours")]).await, ["won", "won"]);
    caller.prolong_leases().await;
    caller.redis.command("CONFIG SET maxmemory 1").await;
    join_all([caller.release(1, Err(Ending::Unshareable)), caller.release(2, Ok("entry".into()))]).await;
    assert_eq!(caller.redis.keys("*").await, [""; 0]);
}

#[tokio::test]
async fn a_urls_index_lists_its_last_64_keys_once_each() {
    let caller = Caller::start().await;
    for number in (0..70).chain(60..70) {
        caller.release(number, Ok(number.to_string())).await;
    }
    caller.entries.free(&Url::parse("/").unwrap()).await.unwrap();
    let mut left = Vec::new();
    for key in caller.redis.keys("*").await {
        left.push(unsealed(&caller.redis.run::<Bytes>(&format!("GET {key}")).await));
    }
    left.sort_unstable();
    assert_eq!(left, ["0", "1", "2", "3", "4", "5"]);
}
