//! Which cookies may say who is asking, and which are ignored.

use http::HeaderMap;
use http::header::COOKIE;

use crate::route::Sharing;

/// The name and the whole `name=value` of each cookie that reaches the origin in a fill.
pub fn kept_cookies<'a>(headers: &'a HeaderMap, sharing: &Sharing) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    let pairs = headers.get_all(COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    pairs.map(<[u8]>::trim_ascii).filter(|pair| !pair.is_empty()).filter_map(|pair| {
        // Without an `=` the whole cookie is a value, and must not be shown as if it were a name.
        let name = pair.iter().position(|&byte| byte == b'=').map_or(&[][..], |at| pair[..at].trim_ascii());
        // Nor must base64 whose only `=` is its padding.
        let shown = if pair[name.len()..].iter().all(|&byte| byte == b'=') { &[][..] } else { name };
        is_kept(&String::from_utf8_lossy(name), sharing).then_some((shown, pair))
    })
}

fn is_kept(name: &str, sharing: &Sharing) -> bool {
    match &sharing.session_cookies {
        Some(sessions) => sessions.matches(name),
        None => !is_analytics(name) && !sharing.ignore_cookies.matches(name),
    }
}

fn is_analytics(name: &str) -> bool {
    // Rails names its session `_<application>_session`, which may begin like any of these.
    ANALYTICS.contains(&name)
        || ANALYTICS_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !name.ends_with("_session")
}

#[rustfmt::skip]
const ANALYTICS: &[&str] = &[
    "_ga", "_gid", "_gat", "__gads", "__gpi", "_fbp", "_fbc", "_clck", "_clsk", "_uetsid", "_uetvid", "_ttp",
    "_pin_unauth", "_rdt_uuid", "_scid", "__hstc", "__hssc", "__hssrc", "hubspotutk", "_mkto_trk", "_dd_s",
    "ajs_anonymous_id", "ajs_user_id", "__cf_bm", "_cfuvid",
];

const ANALYTICS_PREFIXES: &[&str] =
    &["_ga_", "_gat_", "_gac_", "_gcl_", "_dc_gtm_", "__utm", "_hj", "_pk_", "_ym_", "Hm_lvt_", "Hm_lpvt_"];
