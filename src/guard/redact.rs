//! URLs without their secrets.

use http::HeaderName;
use percent_encoding::percent_decode_str;

use crate::key::{credential_param, is_credential_header};
use crate::telemetry::{masked, without_user};

/// Hides all that a query says but its parameters' names: for logs, where any value may be a secret.
pub fn query(url: &str) -> String {
    hide(url, |_| true)
}

/// Hides the values of well-known credentials: for the admin port, where the rest is needed to purge or inspect.
pub fn credentials(url: &str) -> String {
    hide(url, |name| {
        let name = percent_decode_str(name).decode_utf8_lossy();
        credential_param(&name).is_some() || HeaderName::try_from(&*name).is_ok_and(|name| is_credential_header(&name))
    })
}

fn hide(url: &str, is_secret: impl Fn(&str) -> bool) -> String {
    let (place, query) = url.split_once('?').map_or((url, None), |(place, query)| (place, Some(query)));
    let query = query.map(|query| format!("?{}", masked(query, |name| !is_secret(name)))).unwrap_or_default();
    match place.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
        Some((scheme, rest)) => {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            format!("{scheme}://{}{path}{query}", without_user(authority))
        }
        None => format!("{place}{query}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_get_no_query_value_and_the_admin_port_no_credential() {
        let url = "http://ann:hunter2@shop.test/a@b?page=2&%74oken=abc&share_token=abc&YWJj==";
        assert_eq!(query(url), "http://shop.test/a@b?page=*&%74oken=*&share_token=*&*");
        assert_eq!(credentials(url), "http://shop.test/a@b?page=2&%74oken=*&share_token=*&YWJj==");
    }
}
