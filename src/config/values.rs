//! The kinds of value that settings share, for `#[serde(deserialize_with = "...")]`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

/// Text that `Debug` does not show.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

pub fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    parsed(from, "a duration with its unit, such as \"250ms\", \"60s\", \"5m\" or \"12h\"", |text| {
        // To humantime a capital M is a month, which nobody who writes "5M" means.
        humantime::parse_duration(&text.to_lowercase()).ok().filter(|span| *span <= LONGEST)
    })
}

pub fn some_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    duration(from).map(Some)
}

/// For time-outs and intervals, where zero would fail or spin.
pub fn positive_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    let span = duration(from)?;
    if span.is_zero() { Err(Error::custom("must be longer than zero, such as \"30s\"")) } else { Ok(span) }
}

pub fn some_positive_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    positive_duration(from).map(Some)
}

pub fn size<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    parsed(from, "a size with its unit, such as \"512KiB\", \"256MiB\" or \"2GiB\"", |text| {
        let has_unit = text.ends_with(char::is_alphabetic) || text == "0";
        Some(text.parse::<bytesize::ByteSize>().ok()?.as_u64()).filter(|&size| has_unit && size <= LARGEST)
    })
}

/// A number from 0 to 1.
pub fn fraction<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    match f64::deserialize(from)? {
        share @ 0.0..=1.0 => Ok(share),
        other => Err(Error::custom(format_args!("{other} is not between 0 and 1; write 0.1 for 10%"))),
    }
}

/// An address to listen on. `localhost:8080` is loopback and `:8080` is every interface.
pub fn address<'de, D: Deserializer<'de>>(from: D) -> Result<SocketAddr, D::Error> {
    parsed(from, "an IP address and a port, such as \"127.0.0.1:8080\" or \"[::]:8080\"", |text| {
        match text.split_once(':')? {
            ("localhost", port) => Some((Ipv4Addr::LOCALHOST, port.parse().ok()?).into()),
            ("", port) => Some((Ipv4Addr::UNSPECIFIED, port.parse().ok()?).into()),
            _ => text.parse().ok(),
        }
    })
}

/// CIDRs, where an address alone stands for itself.
pub fn networks<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<IpNet>, D::Error> {
    #[derive(Deserialize)]
    struct Network(#[serde(deserialize_with = "network")] IpNet);

    fn network<'de, D: Deserializer<'de>>(from: D) -> Result<IpNet, D::Error> {
        parsed(from, "an IP address or a CIDR, such as \"10.0.0.0/8\"", |text| {
            text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
        })
    }

    Ok(Vec::<Network>::deserialize(from)?.into_iter().map(|network| network.0).collect())
}

/// A URL as it is, or a path made relative to the configuration file.
pub fn path_or_url<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    #[derive(Deserialize)]
    struct PathRelativeToFile(String);

    match PathRelativeToFile::deserialize(from)?.0 {
        text if text.is_empty() => Err(Error::custom("is empty; name a file, or leave the key out")),
        text => Ok(text),
    }
}

pub fn path<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
    path_or_url(from).map(PathBuf::from)
}

pub fn some_path<'de, D: Deserializer<'de>>(from: D) -> Result<Option<PathBuf>, D::Error> {
    path(from).map(Some)
}

/// Text that `parse` understands. Anything else is quoted in the error, so this is not for secrets.
pub fn parsed<'de, D: Deserializer<'de>, T>(
    from: D,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let text = from.deserialize_str(Text(expected))?;
    parse(text.trim()).ok_or_else(|| Error::custom(format_args!("cannot use {text:?}; write {expected}")))
}

struct Text(&'static str);

impl Visitor<'_> for Text {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }
}

const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
const LARGEST: u64 = 1 << 50;
