//! Content codings, and `Accept-Encoding` reduced to the few that matter.

use http::HeaderMap;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};

use super::list_items;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    Identity,
    Gzip,
    Brotli,
    Zstd,
}

/// The codings that a client can read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accepts(u8);

impl Coding {
    /// A reply's coding, or `None` for one that we do not know.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let mut codings = list_items(headers, &CONTENT_ENCODING);
        let first = codings.next().map_or(Some(Self::Identity), Self::named);
        first.filter(|_| codings.next().is_none())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Identity => "identity",
            Self::Gzip => "gzip",
            Self::Brotli => "br",
            Self::Zstd => "zstd",
        }
    }

    fn named(name: &[u8]) -> Option<Self> {
        [Self::Gzip, Self::Brotli, Self::Zstd, Self::Identity]
            .into_iter()
            .find(|coding| name.eq_ignore_ascii_case(coding.name().as_bytes()))
    }
}

impl Accepts {
    pub fn of(headers: &HeaderMap) -> Self {
        let (mut accepted, mut refused) = (0, 0);
        for item in list_items(headers, &ACCEPT_ENCODING) {
            let mut pieces = item.splitn(2, |&byte| byte == b';');
            let name = pieces.next().unwrap_or_default().trim_ascii();
            let is_refused =
                pieces.next().is_some_and(|weight| !weight.iter().any(|byte| (b'1'..=b'9').contains(byte)));
            match Coding::named(name) {
                Some(coding) if is_refused => refused |= 1 << coding as u8,
                Some(coding) => accepted |= 1 << coding as u8,
                None if name == b"*" && !is_refused => accepted |= 1 << Coding::Gzip as u8,
                None => {}
            }
        }
        Self(accepted & !refused)
    }

    pub fn allows(self, coding: Coding) -> bool {
        coding == Coding::Identity || self.0 & (1 << coding as u8) != 0
    }

    /// What a fill asks the origin for. Gzip comes first, because nearly every other client can read it too.
    pub fn to_ask(self) -> Coding {
        self.first_of([Coding::Gzip, Coding::Brotli, Coding::Zstd])
    }

    /// What we compress to, where we do it ourselves.
    pub fn smallest(self) -> Coding {
        self.first_of([Coding::Brotli, Coding::Zstd, Coding::Gzip])
    }

    fn first_of(self, codings: [Coding; 3]) -> Coding {
        codings.into_iter().find(|&coding| self.allows(coding)).unwrap_or(Coding::Identity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accept_encoding_falls_into_four_classes() {
        for (header, class) in [
            ("gzip, deflate, br, zstd", Coding::Gzip),
            ("BR;q=0.5, gzip;q=0", Coding::Brotli),
            ("zstd , gzip ; q=0.000", Coding::Zstd),
            ("*", Coding::Gzip),
            ("*, gzip;q=0", Coding::Identity),
            ("deflate", Coding::Identity),
            ("", Coding::Identity),
        ] {
            let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, header.parse().unwrap())]);
            assert_eq!(Accepts::of(&headers).to_ask(), class, "{header}");
        }
    }
}
