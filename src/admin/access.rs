//! Who may use the admin port: the bearer of the token, or else this machine's own programs.

use std::net::IpAddr;

use http::header::{FORWARDED, HOST, ORIGIN, VIA};
use http::request::Parts;
use http::uri::Authority;
use http::{Method, StatusCode};

use super::reply::Problem;
use crate::config::AdminSettings;

pub fn check(settings: &AdminSettings, request: &Parts, peer: IpAddr) -> Result<(), Problem> {
    if settings.token().is_some() {
        // A browser never adds a bearer token by itself, so another site's page cannot get past this.
        let refusal = || Problem::new(StatusCode::UNAUTHORIZED, "the admin token is missing or wrong");
        return settings.accepts(&request.headers).then_some(()).ok_or_else(refusal);
    }
    match objection(request, peer) {
        Some(why) => Err(Problem::new(StatusCode::FORBIDDEN, why)),
        None => Ok(()),
    }
}

fn objection(request: &Parts, peer: IpAddr) -> Option<&'static str> {
    let header = |name: &str| request.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = request.uri.authority().map(Authority::as_str).or(header(HOST.as_str()));
    let is_relayed = [FORWARDED.as_str(), VIA.as_str(), "x-forwarded-for", "x-real-ip"]
        .into_iter()
        .any(|name| header(name).is_some());
    let is_own_origin = |origin: &str| origin.strip_prefix("http://").is_some_and(|origin| Some(origin) == host);
    let is_foreign = header(ORIGIN.as_str()).is_some_and(|origin| !is_own_origin(origin))
        || header("sec-fetch-site").is_some_and(|site| !["same-origin", "none"].contains(&site));
    let follows_a_link = request.method == Method::GET && request.uri.path() == "/";

    if !peer.is_loopback() || is_relayed {
        Some("without [admin] token, only clients on this machine are served, and none through a proxy")
    } else if !host.is_none_or(names_this_machine) {
        Some("without [admin] token, the host must be localhost or a loopback address")
    } else if is_foreign && !follows_a_link {
        Some("another site's page may not use the admin port")
    } else {
        None
    }
}

/// Any other name could be one that its owner has pointed at 127.0.0.1.
fn names_this_machine(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    #[test]
    fn a_client_on_another_machine_needs_the_token() {
        let request = http::Request::get("/hot").header(HOST, "localhost").header("authorization", "Bearer t");
        let (request, ()) = request.body(()).unwrap().into_parts();
        let admits = |token: Option<&str>, peer: &str| {
            let settings = AdminSettings { token: token.map(|token| Secret(token.into())), ..AdminSettings::default() };
            check(&settings, &request, peer.parse().unwrap()).is_ok()
        };
        assert!(admits(None, "::1") && admits(Some("t"), "192.0.2.7"));
        assert!(!admits(None, "192.0.2.7") && !admits(Some(""), "192.0.2.7"));
    }
}
