//! A Bloom filter as the fleet shares it: the bits last built from its source, and the ids learned besides.

use std::time::Duration;

use bytes::Bytes;
use fred::types::scripts::Script;
use fred::types::{FromValue, Key, Value};

use super::connection::{Connection, RedisError};
use super::once::Once;
use super::pieces::{self, Server};
use crate::clock;

pub struct SharedFilter {
    connection: Connection,
    script: Script,
    bits: String,
    learned: String,
    life: Duration,
}

/// What Redis holds, without its bits.
#[derive(Clone, Copy)]
pub struct Snapshot {
    /// The last bytes of the bits: their checksum.
    pub build: [u8; 8],
    pub age: Duration,
}

impl SharedFilter {
    /// Filters of one `family` share what they learn. Those of one `recipe` too share their bits.
    pub fn new(fleet: &Once, family: &str, recipe: &str, rebuild: Duration) -> Self {
        let prefix = format!("{}:{{{family}}}:filter", fleet.namespace);
        Self {
            connection: fleet.connection.clone(),
            script: Script::from_lua(include_str!("filters.lua")),
            bits: format!("{prefix}:bits:{recipe}"),
            learned: format!("{prefix}:learned:{LEARNED_VERSION}"),
            life: rebuild + SPARE_LIFE,
        }
    }

    pub async fn peek(&self) -> Result<Option<Snapshot>, RedisError> {
        let (build, size, left): (Bytes, usize, i64) = self.step("peek", &[&self.bits], []).await?;
        let age = self.life.saturating_sub(clock::duration(left));
        Ok(build[..].try_into().ok().filter(|_| size <= LARGEST).map(|build| Snapshot { build, age }))
    }

    /// The bits may be replaced meanwhile: check their checksum.
    pub async fn download(&self) -> Result<Bytes, RedisError> {
        pieces::download(&self.connection, Server::Master, &Key::from(&self.bits), None).await
    }

    pub async fn upload(&self, mut bytes: Bytes) -> Result<(), RedisError> {
        let draft = format!("{}:{}", self.bits, uuid::Uuid::new_v4().simple());
        pieces::upload(&self.connection, &Key::from(&draft), bytes.len(), |size| bytes.split_to(size)).await?;
        self.step("publish", &[&draft, &self.bits], [millis(self.life)]).await
    }

    /// Adds at most `PAGE` digests, and keeps the latest `keep`.
    pub async fn learn(&self, digests: &[u64], keep: usize) -> Result<(), RedisError> {
        let digests = digests.iter().map(|digest| Bytes::copy_from_slice(&digest.to_be_bytes()).into());
        let args = [(keep as i64).into(), millis(self.life)].into_iter().chain(digests);
        self.step("learn", &[&self.learned], args).await
    }

    /// A page of the digests learned after `cursor`, which starts at 0 and is moved on.
    pub async fn learned(&self, cursor: &mut f64) -> Result<Vec<u64>, RedisError> {
        let args = [cursor.to_string().into(), (PAGE as i64).into(), millis(self.life)];
        let (last, digests): (f64, Bytes) = self.step("learned", &[&self.learned], args).await?;
        *cursor = last;
        Ok(digests.as_chunks().0.iter().map(|digest| u64::from_be_bytes(*digest)).collect())
    }

    /// The next cursor, a page of a user's set, and the set's size. Both the first cursor and the last are 0.
    pub async fn members(&self, set: &str, cursor: u64) -> Result<(u64, Vec<Bytes>, usize), RedisError> {
        self.step("scan", &[set], [cursor.to_string().into(), (PAGE as i64).into()]).await
    }

    async fn step<T: FromValue>(
        &self,
        step: &str,
        keys: &[&str],
        args: impl IntoIterator<Item = Value>,
    ) -> Result<T, RedisError> {
        let args = std::iter::once(step.into()).chain(args).collect();
        self.connection.eval(&self.script, keys.iter().map(|&key| key.into()).collect(), args).await
    }
}

fn millis(span: Duration) -> Value {
    clock::millis(span).into()
}

pub const PAGE: usize = 2000;
const LEARNED_VERSION: u8 = 1;
const LARGEST: usize = 256 << 20;
/// How long the bits outlast a source that keeps failing.
const SPARE_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
