//! Why a request went past the cache, or a reply was not stored.

use http::StatusCode;

use crate::key::Credential;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("caching is switched off for this route")]
    Disabled,
    #[error("the route is a long poll")]
    LongPoll,
    #[error("only GET and HEAD are cached")]
    Method,
    #[error("the request has a body")]
    RequestBody,
    #[error("the request switches protocols")]
    Upgrade,
    #[error("only the origin can judge If-Match and If-Unmodified-Since")]
    Precondition,
    #[error("the path has a dot segment, so the origin may take it for another")]
    AmbiguousPath,
    #[error("the request carries credentials")]
    Credentials(Credential),
    #[error("the client asked for no-store")]
    ClientNoStore,
    #[error("the route is strict, and this node is out of touch with Redis")]
    Incoherent,

    #[error("the reply is marked private")]
    Private,
    #[error("the reply is marked no-store")]
    NoStore,
    #[error("the reply has no lifetime left, and no validator to check it by")]
    NoCache,
    #[error("the reply sets a cookie or hands out a session token")]
    SetCookie,
    #[error("the reply has Vary: *, or a Vary that cannot be read")]
    VaryAll,
    #[error("the reply is a stream, or has trailers")]
    Stream,
    #[error("a reply with status {} is never stored", .0.as_u16())]
    Status(StatusCode),
    #[error("the origin states no lifetime, and no default applies")]
    NoLifetime,
    #[error("health checks and metrics get no default lifetime")]
    HealthCheck,
    #[error("the reply redirects to its own URL")]
    SelfRedirect,
    #[error("the request carries credentials, and the reply does not declare itself shareable")]
    Undeclared,
    #[error("the reply is larger than max_object_size")]
    TooLarge,
    #[error("the reply has too many tags")]
    TooManyTags,
    #[error("another node found the reply unshareable")]
    Unshareable,
}

impl Reason {
    /// A token for `Cache-Status` and the admin port.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Disabled => "disabled",
            Self::LongPoll => "long-poll",
            Self::Method => "method",
            Self::RequestBody => "request-body",
            Self::Upgrade => "upgrade",
            Self::Precondition => "precondition",
            Self::AmbiguousPath => "ambiguous-path",
            Self::Credentials(_) => "credentials",
            Self::ClientNoStore => "client-no-store",
            Self::Incoherent => "incoherent",
            Self::Private => "private",
            Self::NoStore => "no-store",
            Self::NoCache => "no-cache",
            Self::SetCookie => "set-cookie",
            Self::VaryAll => "vary-all",
            Self::Stream => "stream",
            Self::Status(_) => "status",
            Self::NoLifetime => "no-lifetime",
            Self::HealthCheck => "health-check",
            Self::SelfRedirect => "self-redirect",
            Self::Undeclared => "undeclared",
            Self::TooLarge => "too-large",
            Self::TooManyTags => "too-many-tags",
            Self::Unshareable => "unshareable",
        }
    }
}
