//! The cache key: which requests ask for the same reply.

mod caller;
mod coding;
mod cookies;
mod headers;
mod survey;
#[cfg(test)]
mod tests;
mod url;

use std::fmt;

pub use self::caller::Caller;
pub use self::coding::{Accepts, Coding};
pub use self::cookies::kept_cookies;
pub use self::headers::{Role, always_selects, is_credential_header, list_items, role};
pub use self::survey::{Credential, Material, Survey, credential_param};
pub use self::url::{Url, host_name, normal_host};

/// 128 bits of BLAKE3.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 16]);

/// Names one variant of one URL, under one set of sharing rules.
pub type Key = Digest;

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let mut digest = [0; 16];
        digest.copy_from_slice(&blake3::hash(bytes).as_bytes()[..16]);
        Self(digest)
    }

    pub fn hex(self) -> [u8; 32] {
        std::array::from_fn(|at| b"0123456789abcdef"[usize::from(self.0[at / 2] >> (4 - at % 2 * 4) & 15)])
    }

    pub fn number(self) -> u128 {
        u128::from_be_bytes(self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.hex()).unwrap_or_default())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
