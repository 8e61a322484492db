//! Each file holds one parser's seeds, and what must hold for any input.

mod address;
mod bloom;
mod conditionals;
mod config;
mod entry;
mod key;
mod layout;
mod lists;
mod log;
mod purge;
mod record;
mod redis_url;
mod request;
mod sitemap;
mod url;
mod verdict;

pub struct Target {
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub check: fn(&[u8]),
}

pub fn named(name: &str) -> Option<Target> {
    macro_rules! among {
        ($($file:ident)*) => {
            match name {
                $(stringify!($file) => Some(Target { seeds: $file::seeds, check: $file::check }),)*
                _ => None,
            }
        };
    }
    among!(address bloom conditionals config entry key layout lists log purge record redis_url request sitemap url verdict)
}
