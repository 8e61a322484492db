//! HTTP caching rules. Pure: time is an argument, and each answer carries its reason.

mod conditional;
mod directives;
mod reason;
mod request;
mod stored;
mod verdict;

pub use self::conditional::{Portion, is_not_modified, portion};
pub use self::directives::Directives;
pub use self::reason::Reason;
pub use self::request::{bypass, is_safe};
pub use self::stored::{
    Encoding, MAX_TAGS, X_CACHE, is_negative_body, is_personal, is_refuted_by_304, take_tags, update_from_304,
    vary_names,
};
pub use self::verdict::{Exchange, Freshness, Verdict, is_origin_trouble, judge};
