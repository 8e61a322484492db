//! What keeps unknown ids, avalanches, hot keys and cold starts from the origin.

mod bloom;
mod bloom_fleet;
mod bloom_sources;
mod hot;
mod limits;
mod negative;
mod params;
mod refresh;
mod shop;
mod warm;
