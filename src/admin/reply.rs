//! The admin port's replies: JSON, and problems that name their cause.

use std::fmt::Display;

use http::header::{ALLOW, CONTENT_SECURITY_POLICY, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use serde::Serialize;

use crate::body::{Body, TEXT, own_reply};

pub type Reply = Result<Response<Body>, Problem>;

#[derive(Debug, Serialize)]
pub struct Problem {
    #[serde(skip)]
    pub status: StatusCode,
    #[serde(skip)]
    allow: Option<&'static str>,
    error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl Display) -> Self {
        Self { status, allow: None, error: error.to_string(), field: None }
    }

    pub fn in_field(field: impl Display, error: impl Display) -> Self {
        Self { field: Some(field.to_string()), ..Self::new(StatusCode::BAD_REQUEST, format!("{field}: {error}")) }
    }

    pub fn wrong_method(allow: &'static str) -> Self {
        Self { allow: Some(allow), ..Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {allow}")) }
    }

    pub fn reply(self) -> Response<Body> {
        let mut reply = json(self.status, &self);
        reply.headers_mut().extend(self.allow.map(|allow| (ALLOW, HeaderValue::from_static(allow))));
        reply
    }
}

pub fn json(status: StatusCode, value: &impl Serialize) -> Response<Body> {
    match serde_json::to_string(value) {
        Ok(text) => typed(status, "application/json", text + "\n"),
        Err(error) => typed(StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
    }
}

pub fn typed(status: StatusCode, kind: &'static str, body: impl Into<bytes::Bytes>) -> Response<Body> {
    let mut reply = own_reply(status, kind, body);
    let always = [(X_CONTENT_TYPE_OPTIONS, "nosniff"), (CONTENT_SECURITY_POLICY, POLICY)];
    let challenge = (status == StatusCode::UNAUTHORIZED).then_some((WWW_AUTHENTICATE, "Bearer realm=\"seawall\""));
    let headers = always.into_iter().chain(challenge);
    reply.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    reply
}

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
