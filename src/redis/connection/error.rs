//! Why a command has no result.

use fred::error::Error;

use super::layout::Redirect;
use crate::config::RedisAddress;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RedisError {
    #[error("Redis is away")]
    Down,
    #[error("too many Redis commands are in flight")]
    Busy,
    #[error("Redis did not answer in time")]
    Timeout,
    /// An error reply, a lost socket, or a reply of the wrong shape.
    #[error("{}", .0.details())]
    Failed(#[from] Error),
}

impl RedisError {
    /// False when the command certainly never left this node.
    pub fn may_have_run(&self) -> bool {
        matches!(self, Self::Timeout | Self::Failed(_))
    }

    /// Whether the server answered with this error code.
    pub fn starts_with(&self, code: &str) -> bool {
        matches!(self, Self::Failed(error) if error.details().starts_with(code))
    }

    pub(super) fn redirect(&self, asked: &RedisAddress) -> Option<Redirect> {
        let Self::Failed(error) = self else { return None };
        Redirect::parse(error.details(), asked)
    }
}
