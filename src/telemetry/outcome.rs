//! The labels of an answered request.

/// How a request was answered: the value of `X-Cache`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Hit,
    Stale,
    Miss,
    Pass,
    Fallback,
    Refused,
}

/// Where a reply came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Memory,
    Redis,
    Origin,
    /// Seawall made the reply itself.
    Proxy,
}

impl Outcome {
    pub const ALL: [Self; 6] = [Self::Hit, Self::Stale, Self::Miss, Self::Pass, Self::Fallback, Self::Refused];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Stale => "stale",
            Self::Miss => "miss",
            Self::Pass => "pass",
            Self::Fallback => "fallback",
            Self::Refused => "refused",
        }
    }
}

impl Tier {
    pub const ALL: [Self; 4] = [Self::Memory, Self::Redis, Self::Origin, Self::Proxy];

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Redis => "redis",
            Self::Origin => "origin",
            Self::Proxy => "proxy",
        }
    }
}
