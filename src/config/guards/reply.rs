//! `fallback` and `bloom.reply`: a reply that Seawall gives in the origin's place.

use std::collections::BTreeMap;
use std::path::PathBuf;

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde::Deserialize;

use crate::config::values;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "WrittenReply")]
pub struct ReplySettings {
    /// By default 200 for a fallback, and 404 for a filter's reply.
    pub status: Option<StatusCode>,
    pub body: String,
    /// Holds the body, in place of `body`.
    pub file: Option<PathBuf>,
    pub headers: Headers,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenReply {
    status: Option<u16>,
    body: Option<String>,
    #[serde(default, deserialize_with = "values::some_path")]
    file: Option<PathBuf>,
    #[serde(default)]
    headers: Headers,
}

impl TryFrom<WrittenReply> for ReplySettings {
    type Error = String;

    fn try_from(WrittenReply { status, body, file, headers }: WrittenReply) -> Result<Self, String> {
        if body.is_some() && file.is_some() {
            return Err("set `body` or `file`, not both".into());
        }
        let status = status.map(|code| {
            let status = StatusCode::from_u16(code).ok().filter(|_| (200..600).contains(&code));
            status.ok_or_else(|| format!("`status` must be between 200 and 599, not {code}"))
        });
        Ok(Self { status: status.transpose()?, body: body.unwrap_or_default(), file, headers })
    }
}

/// A table of header names and values. `Debug` hides the values, which may be credentials.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Headers(pub HeaderMap);

impl TryFrom<BTreeMap<String, String>> for Headers {
    type Error = String;

    fn try_from(table: BTreeMap<String, String>) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        for (written, value) in table {
            let name = HeaderName::try_from(&written).map_err(|_| format!("{written:?} is not a header name"))?;
            if [CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, UPGRADE].contains(&name) {
                return Err(format!("Seawall sets `{written}` itself: remove it"));
            }
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| format!("the value of `{written}` holds a control character"))?;
            value.set_sensitive(true);
            headers.try_append(name, value).map_err(|_| "too many headers")?;
        }
        Ok(Self(headers))
    }
}
