use std::collections::HashMap;

use http::{HeaderMap, StatusCode};

use super::*;
use crate::clock::FOREVER;
use crate::entry::{About, Head};
use crate::ledger::Standing;
use crate::rules::{Encoding, Freshness};

fn key(name: u32) -> Key {
    Key::of(&name.to_be_bytes())
}

fn url() -> Url<'static> {
    Url::parse("/").unwrap()
}

fn entry(id: u64, size: usize, negative: bool) -> Slot {
    let about = About {
        id,
        status: StatusCode::OK,
        head: Head::pack(&HeaderMap::new(), |_| true),
        tags: "".into(),
        encoding: Encoding::Plain,
        received: 0,
        freshness: Freshness { fresh_for: FOREVER, negative, ..Freshness::default() },
        took: 0,
        position: None,
    };
    Slot::Entry(Arc::new(Entry::new(about, vec![0; size].into(), &url(), 0, Standing::Clear)))
}

/// As a request does: look, and fill on a miss. Returns whether it was a hit.
fn read(memory: &Memory, name: u32, size: usize) -> bool {
    let is_hit = matches!(memory.get(&key(name)), Some(Slot::Entry(_)));
    if !is_hit {
        memory.put(key(name), entry(0, size, false));
    }
    memory.usage();
    is_hit
}

/// Of 2 MiB, where about 1,900 such entries fit.
fn full_of_popular_entries() -> Memory {
    let memory = Memory::new(2 << 20);
    for name in (0..2500).chain(0..2500) {
        read(&memory, name, 500);
    }
    memory
}

#[test]
fn a_full_memory_keeps_a_new_entry_for_its_next_readers() {
    let memory = full_of_popular_entries();
    for name in 10_000..10_100 {
        assert_eq!([read(&memory, name, 500), read(&memory, name, 500)], [false, true]);
    }
}

#[test]
fn a_crawler_evicts_nothing_that_is_read_again() {
    let memory = Memory::new(2 << 20);
    for name in (0..1000).chain(10_000..20_000) {
        read(&memory, name, 500);
    }
    assert!((0..1000).all(|name| read(&memory, name, 500)));
}

#[test]
fn a_busy_large_entry_outlasts_a_crawler_in_a_memory_full_of_small_ones() {
    let memory = full_of_popular_entries();
    for name in 10_000..12_000 {
        read(&memory, u32::MAX, 100_000);
        read(&memory, name, 500);
    }
    for name in 12_000..14_000 {
        read(&memory, name, 500);
    }
    assert!(read(&memory, u32::MAX, 100_000));
    assert!(memory.usage().1 <= 2 << 20);
}

#[test]
fn a_sweep_frees_what_has_ended_in_every_area_and_nothing_else() {
    let memory = full_of_popular_entries();
    memory.put(key(10_000), entry(0, 0, true));
    memory.put(key(10_001), Slot::Rendition(Until::new(None, FOREVER + 1)));
    let (held, in_use) = (memory.usage(), memory.get(&key(10_000)));
    memory.sweep(FOREVER - 1);
    assert_eq!(memory.usage(), held);
    memory.sweep(FOREVER);
    assert_eq!(memory.usage().0, 1);
    assert!(in_use.is_some() && memory.get(&key(10_000)).is_none() && memory.get(&key(10_001)).is_some());
}

#[test]
fn a_key_gives_what_was_last_put_under_it_or_nothing() {
    for seed in 0..20 {
        let (mut dice, memory, mut model) = (fastrand::Rng::with_seed(seed), Memory::new(64 << 10), HashMap::new());
        // Those who still serve a replaced entry keep it alive.
        let (mut in_use, mut hits) = (Vec::new(), 0);
        for id in 0..2000 {
            let name = dice.u32(..100);
            let found = match dice.u8(..10) {
                0..4 => memory.get(&key(name)),
                4..6 => memory.get_again(&key(name)),
                6..9 => {
                    memory.put(key(name), entry(id, dice.usize(..2000), dice.u8(..10) == 0));
                    model.insert(name, id);
                    continue;
                }
                _ => {
                    memory.remove(&key(name));
                    model.remove(&name);
                    continue;
                }
            };
            if let Some(Slot::Entry(entry)) = found {
                assert_eq!(Some(&entry.about.id), model.get(&name), "seed {seed}");
                hits += 1;
                in_use.push(entry);
            }
        }
        assert!(hits > 200 && memory.usage().1 <= 64 << 10, "seed {seed}: {hits} hits");
        let listed: Vec<_> = memory.entries_for(&url()).map(|(key, _)| key.number()).collect();
        assert_eq!(listed.iter().collect::<std::collections::HashSet<_>>().len(), listed.len(), "seed {seed}");
    }
}
