//! The calls that write to the fleet's log: purges, and new ids for a Bloom filter.

use std::sync::Arc;

use http::request::Parts;
use http::{Response, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::input::{self, ESCAPE};
use super::reply::{Problem, Reply, json};
use crate::body::Body;
use crate::guard::AddError;
use crate::invalidate::Delivery;
use crate::proxy::{Purge, Setup};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewIds {
    route: String,
    ids: Vec<Value>,
}

/// With a query the body is not read: it is a webhook's own payload.
pub async fn purge(setup: &Arc<Setup>, request: &Parts, body: Body) -> Reply {
    let purge = match input::query(request).next() {
        Some(_) => in_query(request)?,
        None => input::json(body).await?,
    };
    let delivery = setup.purge(&purge).await.map_err(|error| Problem::in_field(error.field, error.problem))?;
    Ok(delivered(&delivery))
}

pub async fn add_ids(setup: &Setup, NewIds { route, ids }: NewIds) -> Reply {
    let ids = input::each("ids", &ids, |id| match id {
        Value::String(text) if !text.is_empty() => Ok(text.clone()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => Err("expected text or a whole number; write one beyond 64 bits as text"),
    })?;
    if ids.is_empty() {
        return Err(Problem::in_field("ids", "name at least one id"));
    }
    let records = setup.guards.add(&route, &ids).map_err(|error| match error {
        AddError::NoFilter(_) => Problem::in_field("route", error),
        AddError::TooMany => Problem::new(StatusCode::PAYLOAD_TOO_LARGE, error),
    })?;
    Ok(delivered(&setup.cache().invalidator.publish(records, setup.config.cache.purge_wait, false).await))
}

fn in_query(request: &Parts) -> Result<Purge, Problem> {
    let mut purge = Purge::default();
    for (name, value) in input::query(request) {
        let flag = || match &*value {
            "" | "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(Problem::in_field(&name, "expected true or false")),
        };
        match &*name {
            "url" | "urls" => purge.urls.push(value.to_string()),
            "tag" | "tags" => purge.tags.push(value.to_string()),
            "prefix" | "prefixes" => purge.prefixes.push(value.to_string()),
            "all" => purge.all = flag()?,
            "soft" => purge.soft = flag()?,
            _ => return Err(Problem::in_field(&name, format!("expected url, tag, prefix, all or soft; {ESCAPE}"))),
        }
    }
    if purge == (Purge { soft: purge.soft, ..Purge::default() }) {
        let error = "the query names nothing to purge, and beside a query the body is not read";
        return Err(Problem::new(StatusCode::BAD_REQUEST, error));
    }
    Ok(purge)
}

fn delivered(delivery: &Delivery) -> Response<Body> {
    let (status, mut answer) = Purge::answer(delivery);
    answer["complete"] = delivery.pending.is_none().into();
    json(status, &answer)
}
