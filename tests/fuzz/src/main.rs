//! One fuzzer for all of Seawall's parsers, so that it is built once. `FUZZ_TARGET` picks the parser.

#![no_main]

mod input;
mod stage;
mod targets;

use std::path::Path;
use std::sync::OnceLock;
use std::{env, fs};

use targets::Target;

libfuzzer_sys::fuzz_target!(init: choose(), |input: &[u8]| (CHOSEN.get().unwrap().check)(input));

fn choose() {
    let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a file in tests/fuzz/src/targets");
    let target = CHOSEN.get_or_init(|| targets::named(&name).expect("there is no such target"));
    if let Some(corpus) = env::var_os("FUZZ_CORPUS") {
        for (index, seed) in (target.seeds)().iter().enumerate() {
            fs::write(Path::new(&corpus).join(format!("seed-{index}")), seed).unwrap();
        }
    }
}

static CHOSEN: OnceLock<Target> = OnceLock::new();
