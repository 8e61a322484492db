//! How long a Bloom filter takes to load a list of a million ids.

use std::hint::black_box;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use seawall::guard::bloom::from_list;
use uuid::Uuid;

// The same allocator as the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

criterion_main!(bloom);
criterion_group!(bloom, load);

fn load(criterion: &mut Criterion) {
    let mut random = fastrand::Rng::with_seed(1);
    let numbers: String = (1..=IDS).map(|id| format!("{id}\n")).collect();
    let uuids: String = (0..IDS).map(|_| format!("{}\n", Uuid::from_u128(random.u128(..)))).collect();
    let mut group = criterion.benchmark_group("bloom");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for (kind, list) in [("numbers", numbers), ("UUIDs", uuids)] {
        group.bench_function(format!("load a million {kind}"), |bench| {
            bench.iter(|| from_list(black_box(list.as_bytes()), "id", 0.001).expect("the list is valid"))
        });
    }
    group.finish();
}

const IDS: u32 = 1_000_000;
