//! URLs without their secrets.

use http::HeaderName;
use percent_encoding::percent_decode_str;

use crate::key::{credential_param, is_credential_header};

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
    let url = &without_user(url);
    let Some((path, query)) = url.split_once('?') else { return url.into() };
    let pairs = query.split('&').map(|pair| {
        match pair.split_once('=').filter(|(_, value)| !value.trim_end_matches('=').is_empty()) {
            Some((name, _)) if is_secret(name) => format!("{name}={HIDDEN}"),
            None if is_secret(pair) => HIDDEN.into(),
            _ => pair.into(),
        }
    });
    format!("{path}?{}", pairs.collect::<Vec<_>>().join("&"))
}

fn without_user(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) else {
        return url.into();
    };
    let authority = rest.split(['/', '?']).next().unwrap_or(rest);
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

const HIDDEN: &str = "***";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_get_no_query_value_and_the_admin_port_no_credential() {
        let url = "http://ann:hunter2@shop.test/a@b?page=2&%74oken=abc&share_token=abc&YWJj==";
        assert_eq!(query(url), "http://shop.test/a@b?page=***&%74oken=***&share_token=***&***");
        assert_eq!(credentials(url), "http://shop.test/a@b?page=2&%74oken=***&share_token=***&YWJj==");
    }
}
