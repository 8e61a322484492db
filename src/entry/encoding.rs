//! What is stored under a key in Redis, byte for byte. `docs/redis.md` describes the format.

use bytes::buf::Chain;
use bytes::{Buf, BufMut, Bytes};
use crc32fast::Hasher;
use http::{HeaderName, StatusCode};

use super::{About, Head};
use crate::clock::{FOREVER, Millis};
use crate::key::Key;
use crate::ledger::Position;
use crate::redis::pieces::PIECE;
use crate::rules::{Encoding, Freshness};

/// The first bytes of a value tell it from any other under the same key.
pub const MARK_LENGTH: usize = 10;

/// A value that is taken in pieces and summed as it goes, since summing megabytes at once would hold up a worker.
pub struct Encoded {
    /// What comes before the body, and the body, which is not copied.
    rest: Chain<Bytes, Bytes>,
    /// `None` once it has been given out.
    checksum: Option<Hasher>,
}

#[derive(Debug, PartialEq)]
pub enum Stored {
    Entry(About, Bytes),
    Variants(Variants),
}

/// Stands under a key whose reply varies on further request headers, and names them.
#[derive(Clone, Debug, PartialEq)]
pub struct Variants {
    pub names: Vec<HeaderName>,
}

impl About {
    pub fn mark(&self) -> [u8; MARK_LENGTH] {
        mark(ENTRY, self.id)
    }

    /// `offset` is Redis's clock less this node's. An entry without a position has no place in Redis.
    pub fn encode(&self, body: &Bytes, key: Key, offset: Millis) -> Option<Encoded> {
        let position = self.position?;
        let Freshness { age, fresh_for, while_revalidate, if_error, negative } = self.freshness;
        let mut bytes = Vec::with_capacity(128 + self.head.bytes().len() + self.tags.len());
        bytes.put_slice(&self.mark());
        bytes.put_slice(&key.0);
        bytes.put_u64(position.epoch);
        bytes.put_u64(position.number);
        for time in [self.received + offset, age, fresh_for, while_revalidate, if_error, self.took] {
            bytes.put_i64(time);
        }
        bytes.put_u16(self.status.as_u16());
        bytes.put_u8(negative.into());
        bytes.put_u8(ENCODINGS.iter().position(|known| *known == self.encoding)? as u8);
        for field in [self.head.bytes(), self.tags.as_bytes()] {
            bytes.put_u32(field.len() as u32);
            bytes.put_slice(field);
        }
        Some(Encoded::new(bytes, body.clone()))
    }
}

impl Variants {
    pub fn encode(&self, key: Key) -> Bytes {
        let names = self.names.iter().map(HeaderName::as_str).collect::<Vec<_>>().join(",");
        Encoded::new([&mark(VARIANTS, 0)[..], &key.0].concat(), names.into()).take_rest()
    }
}

impl Encoded {
    pub fn new(start: Vec<u8>, body: Bytes) -> Self {
        Self { rest: Bytes::from(start).chain(body), checksum: Some(Hasher::new()) }
    }

    pub fn remaining(&self) -> usize {
        self.rest.remaining() + self.checksum.as_ref().map_or(0, |_| size_of::<u32>())
    }

    /// The next `size` bytes, or else the last of them with the checksum.
    pub fn take_piece(&mut self, size: usize) -> Bytes {
        if self.rest.remaining() <= size {
            return self.take_rest();
        }
        let piece = self.rest.copy_to_bytes(size);
        self.checksum.iter_mut().for_each(|checksum| checksum.update(&piece));
        piece
    }

    pub fn take_rest(&mut self) -> Bytes {
        let mut rest = Vec::with_capacity(self.remaining());
        rest.put(&mut self.rest);
        if let Some(mut checksum) = self.checksum.take() {
            checksum.update(&rest);
            rest.put_u32(checksum.finalize());
        }
        rest.into()
    }
}

impl Stored {
    /// `None` for anything damaged, of another version, or made for another key.
    pub fn decode(value: &Bytes, key: Key, offset: Millis) -> Option<Self> {
        let (mut rest, checksum) = value.split_last_chunk()?;
        if rest.first() != Some(&VERSION) || crc32fast::hash(rest) != u32::from_be_bytes(*checksum) {
            return None;
        }
        let (_version, kind, id) = (rest.try_get_u8().ok()?, rest.try_get_u8().ok()?, rest.try_get_u64().ok()?);
        rest = rest.strip_prefix(&key.0)?;
        match kind {
            ENTRY => {
                let about = decode_about(id, &mut rest, offset)?;
                // A smaller value is a slice of its connection's read buffer, all of which it would keep alive.
                let body = if rest.len() >= PIECE { value.slice_ref(rest) } else { Bytes::copy_from_slice(rest) };
                Some(Self::Entry(about, body))
            }
            VARIANTS => {
                let names = rest.split(|&byte| byte == b',').map(|name| HeaderName::from_bytes(name).ok());
                Some(Self::Variants(Variants { names: names.collect::<Option<_>>()? }))
            }
            _ => None,
        }
    }
}

fn decode_about(id: u64, rest: &mut &[u8], offset: Millis) -> Option<About> {
    let position = Position { epoch: rest.try_get_u64().ok()?, number: rest.try_get_u64().ok()? };
    let mut time = || rest.try_get_i64().ok().filter(|time| (-4 * FOREVER..4 * FOREVER).contains(time));
    let (received, age, fresh_for) = (time()? - offset, time()?, time()?);
    let (while_revalidate, if_error, took) = (time()?, time()?, time()?);
    let status = StatusCode::from_u16(rest.try_get_u16().ok()?).ok()?;
    let freshness = Freshness { age, fresh_for, while_revalidate, if_error, negative: rest.try_get_u8().ok()? == 1 };
    let encoding = *ENCODINGS.get(usize::from(rest.try_get_u8().ok()?))?;
    let mut field = || rest.try_get_u32().ok().and_then(|length| rest.split_off(..length as usize));
    let (head, tags) = (Head::read(field()?)?, str::from_utf8(field()?).ok()?.into());
    Some(About { id, status, head, tags, encoding, received, freshness, took, position: Some(position) })
}

fn mark(kind: u8, id: u64) -> [u8; MARK_LENGTH] {
    let mut mark = [VERSION, kind, 0, 0, 0, 0, 0, 0, 0, 0];
    mark[2..].copy_from_slice(&id.to_be_bytes());
    mark
}

const VERSION: u8 = 1;
const ENTRY: u8 = b'E';
const VARIANTS: u8 = b'V';
const ENCODINGS: [Encoding; 4] = [Encoding::Plain, Encoding::Compressible, Encoding::Decodable, Encoding::PerClass];

#[cfg(test)]
mod tests {
    use std::iter;

    use http::HeaderValue;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::key::Digest;

    const KEY: Key = Digest([7; 16]);

    fn about(lines: &[(String, Vec<u8>)]) -> About {
        let lines = lines.iter().map(|(name, value)| (name.parse().unwrap(), HeaderValue::from_bytes(value).unwrap()));
        About {
            id: 1,
            status: StatusCode::OK,
            head: Head::pack(&lines.collect::<Vec<(HeaderName, _)>>().into_iter().collect(), |_| true),
            tags: "a\nb".into(),
            encoding: Encoding::Decodable,
            received: 2,
            freshness: Freshness { age: 3, fresh_for: 4, while_revalidate: 5, if_error: 6, negative: true },
            took: 8,
            position: Some(Position { epoch: 9, number: 10 }),
        }
    }

    fn hex(bytes: &[u8]) -> String {
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    #[test]
    fn version_1_keeps_its_form() {
        let entry = about(&[("etag".into(), b"\"x\"".into())]).encode(&"hi".into(), KEY, 256).unwrap().take_rest();
        assert_eq!(
            hex(&entry),
            concat!(
                "01450000000000000001070707070707070707070707070707070000000000000009000000000000000a000000000000",
                "01020000000000000003000000000000000400000000000000050000000000000006000000000000000800c801020000",
                "000b657461673a202278220d0a00000003610a62686977497d40"
            )
        );
        let variants = Variants { names: vec![http::header::REFERER, http::header::USER_AGENT] };
        assert_eq!(
            hex(&variants.encode(KEY)),
            "0156000000000000000007070707070707070707070707070707726566657265722c757365722d6167656e746af977d3"
        );
        assert_eq!(Stored::decode(&variants.encode(KEY), KEY, 0), Some(Stored::Variants(variants)));
    }

    #[test]
    fn another_version_or_key_is_a_miss() {
        let value = about(&[]).encode(&Bytes::new(), KEY, 0).unwrap().take_rest();
        assert_eq!(Stored::decode(&value, Digest([8; 16]), 0), None);
        assert_eq!(Stored::decode(&Encoded::new(vec![2], value.slice(1..value.len() - 4)).take_rest(), KEY, 0), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn entries_survive_encoding_and_damage_is_a_miss(
            lines in prop::collection::vec(("[a-c-]{1,3}", prop::collection::vec(128..=255u8, 0..9)), 0..6),
            body: Vec<u8>,
            offset in -FOREVER..FOREVER,
            place: prop::sample::Index,
            flip in 1..=255u8,
        ) {
            let body = Bytes::from(body);
            let value = about(&lines).encode(&body, KEY, offset).unwrap().take_rest();
            prop_assert_eq!(Stored::decode(&value, KEY, offset), Some(Stored::Entry(about(&lines), body.clone())));
            let place = place.index(value.len());
            let mut in_pieces = about(&lines).encode(&body, KEY, offset).unwrap();
            let pieces = iter::from_fn(|| Some(in_pieces.take_piece(place + 1)).filter(|piece| !piece.is_empty()));
            prop_assert_eq!(&pieces.flatten().collect::<Bytes>(), &value);
            prop_assert_eq!(Stored::decode(&value.slice(..place), KEY, offset), None);
            let mut damaged = value.to_vec();
            damaged[place] ^= flip;
            prop_assert_eq!(Stored::decode(&damaged.into(), KEY, offset), None);
        }
    }
}
