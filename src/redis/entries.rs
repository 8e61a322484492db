//! Entries and their leases. All the keys of one URL share a cluster slot.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use fred::interfaces::KeysInterface;
use fred::types::scripts::Script;
use fred::types::{Key as RedisKey, Value};
use tokio::time::timeout;

use super::batch::Batcher;
use super::connection::{Connection, RedisError};
use super::pieces::{self, PIECE, Server};
use crate::clock::Millis;
use crate::entry::Encoded;
use crate::key::{Digest, Key, Url};
use crate::ledger::{decoded, site};

pub struct Entries {
    connection: Connection,
    namespace: Arc<str>,
    claims: Arc<Batcher>,
    releases: Arc<Batcher>,
    renew: Script,
    finds_in_a_row: AtomicU8,
}

/// Where one URL's keys live.
pub struct Shelf {
    prefix: Vec<u8>,
}

pub enum Claimed {
    Value(Bytes),
    Won,
    Busy,
    /// The last holder, a moment ago, ended without an entry.
    Ended(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Failed,
    Unshareable,
    /// The reply was fine, but Redis does not have it.
    Unstored,
}

/// What a fill leaves in Redis.
pub struct Deposit {
    pub key: Key,
    pub value: Encoded,
    pub life: Millis,
    pub site: u128,
    /// The primary key and what stands under it, where `key` is a variant's.
    pub variants: Option<(Key, Bytes)>,
}

impl Entries {
    pub fn new(connection: Connection, namespace: &str) -> Self {
        let batcher = |source, settings| Batcher::new(connection.clone(), source, settings);
        Self {
            namespace: namespace.into(),
            claims: batcher(include_str!("lua/claim.lua"), vec![LEASE_LIFE.into(), (PIECE as i64 - 1).into()]),
            releases: batcher(include_str!("lua/release.lua"), vec![Self::wake_channel(namespace).into()]),
            renew: Script::from_lua(include_str!("lua/renew.lua")),
            finds_in_a_row: 0.into(),
            connection,
        }
    }

    /// Each message on it is the last four hex digits of a key whose lease has ended.
    pub fn wake_channel(namespace: &str) -> String {
        format!("{namespace}:wake")
    }

    pub fn shelf(&self, url: &Url) -> Shelf {
        Shelf { prefix: [self.namespace.as_bytes(), b":{", &Digest::of(&decoded(&url.target)).hex(), b"}:"].concat() }
    }

    pub async fn claim(&self, shelf: &Shelf, key: Key, rejected: &[u8], token: &Bytes) -> Result<Claimed, RedisError> {
        let args = [Bytes::copy_from_slice(rejected).into(), token.clone().into()];
        let entry = shelf.entry(key);
        let claimed = match self.claims.call([entry.clone(), shelf.lease(key)], args).await {
            Ok(Value::Integer(1)) => Claimed::Won,
            Ok(Value::Integer(_)) => Claimed::Busy,
            Ok(Value::Array(holder)) => {
                let is_named =
                    |ending: &Ending| holder.first().and_then(Value::as_bytes) == Some(ending.word().as_bytes());
                Claimed::Ended(ENDINGS.into_iter().find(is_named).unwrap_or(Ending::Unstored))
            }
            Ok(first) => {
                Claimed::Value(self.complete(Server::Master, &entry, first.into_bytes().unwrap_or_default()).await?)
            }
            // While its slot moves, a cluster runs no script that names both a present key and an absent one.
            Err(error) if error.starts_with("TRYAGAIN") => {
                let value = Box::pin(self.get(Server::Master, shelf, key)).await?;
                Claimed::Value(value.filter(|value| rejected.is_empty() || !value.starts_with(rejected)).ok_or(error)?)
            }
            Err(error) => return Err(error),
        };
        let is_find = matches!(claimed, Claimed::Value(_));
        self.finds_in_a_row
            .store(if is_find { self.finds_in_a_row.load(Relaxed).saturating_add(1) } else { 0 }, Relaxed);
        Ok(claimed)
    }

    pub async fn renew(&self, shelf: &Shelf, key: Key, token: &Bytes) -> Result<(), RedisError> {
        self.connection.eval(&self.renew, vec![shelf.lease(key)], vec![token.clone().into(), LEASE_LIFE.into()]).await
    }

    pub async fn release(
        &self,
        shelf: &Shelf,
        leased: Key,
        token: &Bytes,
        outcome: Result<Deposit, Ending>,
    ) -> Result<(), RedisError> {
        let drafted = match outcome {
            Ok(mut deposit) => self.draft(shelf, token, &mut deposit.value).await.map(|draft| (deposit, draft)),
            Err(ending) => Err(ending),
        };
        let (lease, token) = (shelf.lease(leased), Value::from(token.clone()));
        let released = match drafted {
            Ok((Deposit { key, mut value, life, site, variants }, draft)) => {
                let (primary, variants) = variants.unzip();
                let keys =
                    [lease, shelf.entry(key), shelf.index()].into_iter().chain(primary.map(|key| shelf.entry(key)));
                let varies = variants.into_iter().flat_map(|variants| ["varies".into(), variants.into()]);
                let member = Bytes::from([&site_mark(site)[..], &key.hex()].concat());
                let stored = [member.into(), value.take_rest().into(), life.into()];
                self.releases.call(keys.chain(draft), [token].into_iter().chain(varies).chain(stored)).await
            }
            Err(ending) => self.releases.call([lease, shelf.entry(leased)], [token, ending.word().into()]).await,
        };
        released.map(drop)
    }

    /// Takes a large value out of its deposit, and puts it in Redis under the key that this returns.
    async fn draft(&self, shelf: &Shelf, token: &[u8], value: &mut Encoded) -> Result<Option<RedisKey>, Ending> {
        if value.remaining() <= PIECE {
            return Ok(None);
        }
        let draft = shelf.name(b"d:", token);
        Box::pin(pieces::upload(&self.connection, &draft, value.remaining(), |size| value.take_piece(size)))
            .await
            .map_err(|_| Ending::Unstored)?;
        Ok(Some(draft))
    }

    pub async fn get(&self, from: Server, shelf: &Shelf, key: Key) -> Result<Option<Bytes>, RedisError> {
        let entry = shelf.entry(key);
        let first = pieces::read(&self.connection, from, &entry, 0).await?;
        Ok(Some(self.complete(from, &entry, first).await?).filter(|value| !value.is_empty()))
    }

    /// The value that begins with this piece.
    async fn complete(&self, from: Server, entry: &RedisKey, first: Bytes) -> Result<Bytes, RedisError> {
        if first.len() < PIECE {
            return Ok(first);
        }
        let whole = pieces::download(&self.connection, from, entry, Some(first));
        Box::pin(timeout(self.connection.timeout() * TIMEOUTS_PER_ENTRY, whole))
            .await
            .map_err(|_| RedisError::Timeout)?
    }

    /// Asks a replica if it may. Or else, while nearly every key is in Redis, as after a restart, a plain read
    /// costs it a fraction of the script.
    pub async fn peek(&self, shelf: &Shelf, key: Key) -> Option<Bytes> {
        let from = if self.connection.reads_replicas() {
            Server::Replica
        } else if self.finds_in_a_row.load(Relaxed) >= FINDS_BEFORE_PEEKING {
            Server::Master
        } else {
            return None;
        };
        self.get(from, shelf, key).await.ok()?
    }

    /// Deletes the variants of a URL that its index lists. It is the ledger that makes them invalid.
    pub async fn free(&self, url: &Url<'_>) -> Result<(), RedisError> {
        let (shelf, timeout) = (self.shelf(url), self.connection.timeout());
        let index = &shelf.index();
        let listed = pieces::read(&self.connection, Server::Master, index, 0).await?;
        let members = listed.chunks(MEMBER_LENGTH);
        let wanted = site_mark(site(&url.host));
        let ours = members.clone().filter(|member| url.host.is_empty() || member.starts_with(&wanted));
        let mut keys: Vec<_> = ours.filter_map(|member| member.get(8..)).map(|key| shelf.name(b"e:", key)).collect();
        if keys.len() == members.len() {
            keys.push(index.clone());
        }
        if keys.is_empty() {
            return Ok(());
        }
        let keys = &keys;
        self.connection.run_on(index.as_bytes(), timeout, |redis| async move { redis.unlink(keys.clone()).await }).await
    }
}

impl Shelf {
    fn entry(&self, key: Key) -> RedisKey {
        self.name(b"e:", &key.hex())
    }

    fn lease(&self, key: Key) -> RedisKey {
        self.name(b"l:", &key.hex())
    }

    fn index(&self) -> RedisKey {
        self.name(b"v", b"")
    }

    fn name(&self, kind: &[u8], key: &[u8]) -> RedisKey {
        Bytes::from([&self.prefix, kind, key].concat()).into()
    }
}

impl Ending {
    fn word(self) -> &'static str {
        match self {
            Self::Failed => "!failed",
            Self::Unshareable => "!unshareable",
            Self::Unstored => "!unstored",
        }
    }
}

fn site_mark(site: u128) -> [u8; 8] {
    let [.., a, b, c, d, e, f, g, h] = Digest(site.to_be_bytes()).hex();
    [a, b, c, d, e, f, g, h]
}

/// In an index: a site's mark and a key.
const MEMBER_LENGTH: usize = 40;
const LEASE_LIFE: Millis = 1200;
/// A Redis that is only just in time for each piece must not hold a client for long.
const TIMEOUTS_PER_ENTRY: u32 = 10;
const FINDS_BEFORE_PEEKING: u8 = 8;
const ENDINGS: [Ending; 3] = [Ending::Failed, Ending::Unshareable, Ending::Unstored];
