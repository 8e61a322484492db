//! Reads what a caller of the admin port sends, within limits.

use std::borrow::Cow;
use std::time::Duration;

use http::StatusCode;
use http::request::Parts;
use http_body::Body as _;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use super::reply::Problem;
use crate::body::Body;

pub const ESCAPE: &str = "inside a URL, write & as %26";

/// Whatever its `Content-Type`, since `curl -d` calls JSON a form. No body reads as `{}`.
pub async fn json<T: DeserializeOwned>(body: Body) -> Result<T, Problem> {
    let bytes = read(body).await?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii_end();
    let text = if text.is_empty() { b"{}" } else { text };
    let not_json = |why: String| Problem::new(StatusCode::BAD_REQUEST, format!("the body must be a JSON object{why}"));
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err(not_json(String::new()));
    }
    let mut reader = serde_json::Deserializer::from_slice(text);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        match error.inner().is_data() && error.path().iter().next().is_some() {
            true => Problem::in_field(error.path(), error.inner()),
            false => not_json(format!(": {}", error.inner())),
        }
    })?;
    reader.end().map_err(|error| not_json(format!(": {error}")))?;
    Ok(value)
}

pub fn query(request: &Parts) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
}

/// Reads every item of a list, and names the first that is wrong.
pub fn each<T, U>(field: &str, items: &[T], read: impl Fn(&T) -> Result<U, &'static str>) -> Result<Vec<U>, Problem> {
    let placed = |(index, item)| read(item).map_err(|why| Problem::in_field(format!("{field}[{index}]"), why));
    items.iter().enumerate().map(placed).collect()
}

async fn read(body: Body) -> Result<bytes::Bytes, Problem> {
    let too_large = || {
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {MOST_MEBIBYTES} MiB: send it in parts"))
    };
    if body.size_hint().lower() > MOST_MEBIBYTES << 20 {
        return Err(too_large());
    }
    match tokio::time::timeout(PATIENCE, Limited::new(body, (MOST_MEBIBYTES << 20) as usize).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Problem::new(StatusCode::BAD_REQUEST, format!("the body broke off: {error}"))),
        Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, format!("the body took over {PATIENCE:?} to arrive"))),
    }
}

const MOST_MEBIBYTES: u64 = 4;
const PATIENCE: Duration = Duration::from_secs(30);
