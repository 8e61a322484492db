//! A Bloom filter that grows, and its encoding.

use bytes::{Buf, BufMut};
use fastbloom::BloomFilter;

use super::id::MOST_IDS;

/// Each layer takes twice the ids of the one before at half its error rate, so the sum of the rates stays bounded.
pub struct Bits {
    layers: Vec<Layer>,
    false_positive_rate: f64,
}

struct Layer {
    filter: BloomFilter,
    capacity: usize,
    len: usize,
}

impl Bits {
    pub fn of(digests: &[u64], false_positive_rate: f64) -> Self {
        let mut layer = Layer::new(digests.len() + digests.len() / 10, false_positive_rate);
        for &digest in digests {
            layer.filter.insert_hash(digest);
        }
        layer.len = digests.len();
        Self { layers: vec![layer], false_positive_rate }
    }

    pub fn contains(&self, digest: u64) -> bool {
        self.layers.iter().any(|layer| layer.filter.contains_hash(digest))
    }

    pub fn insert(&mut self, digest: u64) {
        if self.contains(digest) {
            return;
        }
        // Past the limit the last layer overfills: it lets more unknown ids through, but loses none.
        if let Some(full) = self.layers.last().filter(|last| last.len >= last.capacity && self.ids() < MOST_IDS) {
            let rate = self.false_positive_rate / 2f64.powi(self.layers.len() as i32);
            self.layers.push(Layer::new((full.capacity * 2).min(MOST_IDS - self.ids()), rate));
        }
        if let Some(last) = self.layers.last_mut() {
            last.filter.insert_hash(digest);
            last.len += 1;
        }
    }

    pub fn ids(&self) -> usize {
        self.layers.iter().map(|layer| layer.len).sum()
    }

    pub fn size_in_bytes(&self) -> usize {
        self.layers.iter().map(|layer| layer.filter.num_bits() / 8).sum()
    }

    /// The version, then for each layer its capacity, length, hashes and words as `u32`, and the words. Little-endian.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.size_in_bytes() + 64);
        bytes.put_u8(VERSION);
        for Layer { filter, capacity, len } in &self.layers {
            for field in [*capacity, *len, filter.num_hashes() as usize, filter.as_slice().len()] {
                bytes.put_u32_le(field as u32);
            }
            filter.iter().for_each(|word| bytes.put_u64_le(word));
        }
        let checksum = blake3::hash(&bytes);
        bytes.put_slice(&checksum.as_bytes()[..CHECKSUM]);
        bytes
    }

    /// `None` for another version or damaged bytes: one lost bit would turn real ids away.
    pub fn decode(bytes: &[u8], false_positive_rate: f64) -> Option<Self> {
        let (mut bytes, checksum) = bytes.split_last_chunk::<CHECKSUM>()?;
        if !blake3::hash(bytes).as_bytes().starts_with(checksum) || bytes.try_get_u8().ok()? != VERSION {
            return None;
        }
        let mut layers = Vec::new();
        while !bytes.is_empty() {
            let mut field = || bytes.try_get_u32_le().ok().map(|field| field as usize);
            let (capacity, len, hashes, words) = (field()?, field()?, field()?, field()?);
            let words = (0..words).map(|_| bytes.try_get_u64_le().ok()).collect::<Option<Vec<_>>>()?;
            if words.is_empty() || !(1..=MOST_HASHES).contains(&hashes) {
                return None;
            }
            layers.push(Layer { filter: BloomFilter::from_vec(words).hashes(hashes as u32), capacity, len });
        }
        (!layers.is_empty()).then_some(Self { layers, false_positive_rate })
    }
}

impl Layer {
    fn new(capacity: usize, false_positive_rate: f64) -> Self {
        let capacity = capacity.max(SMALLEST_LAYER);
        Self { filter: BloomFilter::with_false_pos(false_positive_rate).expected_items(capacity), capacity, len: 0 }
    }
}

const VERSION: u8 = 1;
const CHECKSUM: usize = 8;
const SMALLEST_LAYER: usize = 1024;
const MOST_HASHES: usize = 64;

#[cfg(test)]
mod tests {
    use super::super::id;
    use super::*;

    fn false_positives(bits: &Bits, tries: u64) -> f64 {
        (0..tries).filter(|n| bits.contains(id::digest(&format!("unknown-{n}")))).count() as f64 / tries as f64
    }

    #[test]
    fn a_million_ids_take_under_two_mebibytes_and_err_less_than_once_in_a_thousand() {
        let list: String = (1..=1_000_000).map(|id| format!("{id}\n")).collect();
        let digests = id::read(list.as_bytes(), "id").unwrap();
        let bits = Bits::of(&digests, 0.001);
        let (size, rate) = (bits.encode().len(), false_positives(&bits, 200_000));
        println!("{size} bytes, false positives {rate}");
        assert_eq!(bits.ids(), 1_000_000);
        assert!(size < 2 << 20 && rate < 0.001);
        assert!(digests.iter().all(|digest| bits.contains(*digest)));
    }

    #[test]
    fn a_filter_that_fills_grows_loses_no_id_and_stays_selective() {
        let digests: Vec<_> = (0..50_000).map(|id| id::digest(&id.to_string())).collect();
        let mut bits = Bits::of(&digests[..100], 0.001);
        digests.iter().for_each(|digest| bits.insert(*digest));
        let bits = Bits::decode(&bits.encode(), 0.001).unwrap();
        assert!(digests.iter().all(|digest| bits.contains(*digest)));
        let rate = false_positives(&bits, 100_000);
        assert!(rate < 0.003, "{rate}");
    }

    /// Also pins the digest of an id, and where the library sets its bits.
    #[test]
    fn the_stored_format_does_not_change() {
        let filter = BloomFilter::with_num_bits(128).hashes(3);
        let mut bits = Bits { layers: vec![Layer { filter, capacity: 10, len: 0 }], false_positive_rate: 0.001 };
        ["7", "tea"].into_iter().for_each(|id| bits.insert(id::digest(id)));
        let hex: String = bits.encode().iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "010a0000000200000003000000020000000800000000000010000000000084808038c097ff5a12fdbd");
    }

    #[test]
    fn a_layer_that_no_node_would_write_is_not_read() {
        let is_read = |hashes: u32| {
            let layer = [vec![VERSION], [10, 0, hashes, 1, 0, 0].map(u32::to_le_bytes).concat()].concat();
            Bits::decode(&[&layer, &blake3::hash(&layer).as_bytes()[..CHECKSUM]].concat(), 0.1).is_some()
        };
        assert_eq!([0, 1, 64, 65].map(is_read), [false, true, true, false]);
    }

    #[test]
    fn damaged_bytes_and_other_versions_are_not_read() {
        let good = Bits::of(&[1, 2, 3], 0.1).encode();
        for at in 0..good.len() {
            let mut damaged = good.clone();
            damaged[at] ^= 1;
            assert!(Bits::decode(&damaged, 0.1).is_none() && Bits::decode(&good[..at], 0.1).is_none());
        }
        let mut later = good[..good.len() - CHECKSUM].to_vec();
        later[0] = VERSION + 1;
        later.extend_from_slice(&blake3::hash(&later).as_bytes()[..CHECKSUM]);
        assert!(Bits::decode(&later, 0.1).is_none());
    }
}
