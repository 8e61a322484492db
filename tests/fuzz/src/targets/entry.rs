//! A value from Redis: whatever decodes can be served, survives encoding, and belongs to one key alone.

use bytes::Bytes;
use seawall::entry::{About, Head, Stored, Variants};
use seawall::key::{Digest, Key};
use seawall::ledger::Position;
use seawall::rules::{Encoding, Freshness};

use crate::input::headers;

pub fn check(input: &[u8]) {
    let sealed = Bytes::from([input, &crc32fast::hash(input).to_be_bytes()].concat());
    let Some(stored) = Stored::decode(&sealed, KEY, OFFSET) else { return };
    assert_eq!(Stored::decode(&sealed, Digest([8; 16]), OFFSET), None);
    let again = match &stored {
        Stored::Variants(variants) => variants.encode(KEY),
        Stored::Entry(about, body) => {
            assert_eq!(Head::pack(&about.head.unpack(0), |_| true).unpack(0), about.head.unpack(0));
            // Overflow checks are on, so these must not wrap.
            std::hint::black_box((about.age(0), about.usable_until(), about.came_expired()));
            encode(about, body)
        }
    };
    assert_eq!(again.len(), sealed.len());
    assert_eq!(Stored::decode(&again, KEY, OFFSET), Some(stored));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let about = About {
        id: 1,
        status: http::StatusCode::OK,
        head: Head::pack(&headers(b"etag: \"a\"\nvary: a\nvary: b"), |_| true),
        tags: "a\nb".into(),
        encoding: Encoding::Decodable,
        received: 2,
        freshness: Freshness { age: 3, fresh_for: 4, while_revalidate: 5, if_error: 6, negative: false },
        took: 7,
        position: Some(Position { epoch: 8, number: 9 }),
    };
    let variants = Variants { names: vec![http::header::REFERER, http::header::USER_AGENT] };
    let values = [encode(&about, &"body".into()), variants.encode(KEY)];
    values.iter().map(|value| value[..value.len() - 4].to_vec()).collect()
}

fn encode(about: &About, body: &Bytes) -> Bytes {
    about.encode(body, KEY, OFFSET).unwrap().take_rest()
}

const KEY: Key = Digest([7; 16]);
const OFFSET: i64 = 1_700_000_000_000;
