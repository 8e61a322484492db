//! A stored Bloom filter: whatever decodes encodes again, and never loses an id that it is given.

use seawall::guard::bloom::Bits;

pub fn check(input: &[u8]) {
    let sealed = [input, &blake3::hash(input).as_bytes()[..CHECKSUM]].concat();
    assert!(Bits::decode(&sealed[..sealed.len() - 1], RATE).is_none());
    let Some(mut bits) = Bits::decode(&sealed, RATE) else { return };
    assert_eq!(bits.encode(), sealed);
    let ids = [1, 7 << 40, u64::MAX];
    ids.into_iter().for_each(|id| bits.insert(id));
    let bits = Bits::decode(&bits.encode(), RATE).expect("it does not decode once it has grown");
    assert!(ids.into_iter().all(|id| bits.contains(id)));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let real = Bits::of(&[1, 2, 3], 0.5).encode();
    let layer = |len: u32| [2, len, 3, 1, 0x8421, 0].map(u32::to_le_bytes).concat();
    vec![real[..real.len() - CHECKSUM].to_vec(), [vec![1], layer(2), layer(1)].concat()]
}

const CHECKSUM: usize = 8;
const RATE: f64 = 0.001;
