//! Each cause of a lost hit in words, with the setting that would fix it.

use http::HeaderName;
use http::header::{ACCEPT, ACCEPT_LANGUAGE, AUTHORIZATION, ORIGIN};
use serde::Serialize;

use crate::key::{Credential, always_selects, is_credential_header};
use crate::rules::Reason;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub code: &'static str,
    /// The name of the cookie, header or query parameter. Never its value.
    pub subject: Option<String>,
    pub text: String,
    /// A line for `[cache]` or the route.
    pub fix: Option<String>,
    /// When the fix is safe, or what to do where no setting helps.
    pub caveat: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cause {
    Refused(Reason),
    /// The header is part of the key by Seawall's settings.
    Split(HeaderName),
    /// It is so by the reply's `Vary`.
    Varied(HeaderName),
}

type Remedy = (Option<String>, Option<&'static str>);

impl Finding {
    pub fn of(reason: &Reason) -> Self {
        Cause::of(reason).explain()
    }
}

impl Cause {
    /// Clients choose names, so long ones are not kept.
    pub fn of(reason: &Reason) -> Self {
        Self::Refused(match reason {
            Reason::Credentials(Credential::Cookie(name)) if name.len() > LONGEST_NAME => {
                Reason::Credentials(Credential::Cookie(String::new()))
            }
            Reason::Credentials(Credential::Header(name)) if name.as_str().len() > LONGEST_NAME => {
                Reason::Credentials(Credential::Header(HeaderName::from_static("with-a-very-long-name")))
            }
            other => other.clone(),
        })
    }

    /// Whether an operator is likely not to know of it. `Authorization`, and an entry for each user, surprise nobody.
    pub fn is_worth_a_log_line(&self) -> bool {
        match self {
            Self::Split(name) | Self::Varied(name) => !is_credential_header(name),
            Self::Refused(Reason::Credentials(Credential::Header(name))) => name != AUTHORIZATION,
            Self::Refused(reason) => matches!(reason, Reason::Credentials(_)),
        }
    }

    pub fn explain(&self) -> Finding {
        let (code, subject, text, (fix, caveat)) = match self {
            Self::Split(name) => {
                let text = format!("The header {name} differs between requests, and each value gets its own entry.");
                ("split", Some(name.as_str()), text, split_remedy(name))
            }
            Self::Varied(name) => {
                let text = format!("The reply's Vary names {name}, so each value gets its own entry.");
                let caveat =
                    "No setting overrides this. If the reply does not depend on it, change Vary at the origin.";
                ("vary", Some(name.as_str()), text, (None, Some(caveat)))
            }
            Self::Refused(reason @ Reason::Credentials(credential)) => {
                let (kind, name) = match credential {
                    Credential::Cookie(name) => ("cookie", name.as_str()),
                    Credential::Header(name) => ("header", name.as_str()),
                    Credential::Query(name) => ("query parameter", *name),
                };
                let what = if name.is_empty() { format!("A {kind}") } else { format!("The {kind} {name}") };
                let text = format!("{what} may say who is asking, so the request passes to the origin.");
                (reason.code(), Some(name).filter(|name| !name.is_empty()), text, credential_remedy(credential))
            }
            Self::Refused(reason) => (reason.code(), None, sentence(reason), remedy(reason)),
        };
        Finding { code, subject: subject.map(Into::into), text, fix, caveat }
    }
}

fn split_remedy(name: &HeaderName) -> Remedy {
    if is_credential_header(name) {
        return fix("credentials = \"shared\"", "only if every caller, logged in or not, may see the same reply");
    }
    if always_selects(name) {
        return (None, Some("It tells the origin what is asked for, so no setting ignores it."));
    }
    let caveat = match [ACCEPT, ACCEPT_LANGUAGE, ORIGIN].contains(name) {
        true => "only if the origin ignores it, or names it in Vary",
        false => "if the reply does not depend on it (and it is not in vary)",
    };
    (listing("ignore_headers", name.as_str()), Some(caveat))
}

fn credential_remedy(credential: &Credential) -> Remedy {
    let ignorable = match credential {
        Credential::Cookie(name) if !looks_like_a_session(name) => listing("ignore_cookies", name),
        _ => None,
    };
    match (ignorable, credential) {
        (Some(line), _) => {
            (Some(line), Some("if the reply does not depend on it; or list the ones that matter in session_cookies"))
        }
        (None, Credential::Header(name)) if name != AUTHORIZATION => {
            fix(PER_USER, "for an entry each; if it is no credential, name it in ignore_headers")
        }
        (None, _) => fix(PER_USER, "for an entry each; \"shared\" only if anyone may see the reply"),
    }
}

fn remedy(reason: &Reason) -> Remedy {
    let at_the_origin = |what| (None, Some(what));
    match reason {
        Reason::Disabled => (Some("enabled = true".into()), None),
        Reason::LongPoll => fix("long_poll = false", "if these requests are answered at once"),
        Reason::ClientNoStore => (Some("honor_client_cache_control = false".into()), None),
        Reason::Incoherent => fix("consistency = \"eventual\"", "if a briefly outdated reply beats an origin call"),
        Reason::NoCache => {
            fix("override_origin = true", "to use ttl instead; or have the origin send max-age or an ETag")
        }
        Reason::NoLifetime => {
            fix("ttl = \"60s\"", "for a 200; negative_ttl for a 404; other statuses need max-age from the origin")
        }
        Reason::TooLarge => fix("max_object_size = \"64MiB\"", "or whatever the largest reply needs"),
        Reason::Undeclared => fix(PER_USER, "for an entry each; or have the origin send public and max-age"),
        Reason::Private | Reason::NoStore => at_the_origin(
            "No setting overrides this. If the reply is for everyone, change its Cache-Control at the origin.",
        ),
        Reason::SetCookie => at_the_origin("No setting overrides this. Have the origin start sessions on other URLs."),
        Reason::VaryAll => at_the_origin("Have the origin name the headers that the reply depends on."),
        Reason::TooManyTags => at_the_origin("Have the origin send fewer, broader tags."),
        Reason::HealthCheck => at_the_origin("If it is no health check, have the origin send max-age."),
        Reason::Unshareable => at_the_origin("The dashboard of the node that fetched it gives the reason."),
        _ => (None, None),
    }
}

fn fix(line: &str, caveat: &'static str) -> Remedy {
    (Some(line.into()), Some(caveat))
}

/// None for a name that the setting would read as a wildcard: following that advice would ignore more than it says.
fn listing(key: &str, name: &str) -> Option<String> {
    let is_plain = !name.is_empty() && !name.contains(['*', '?', '$']);
    is_plain.then(|| format!("{key} = [{}]", toml::Value::from(name)))
}

fn looks_like_a_session(cookie: &str) -> bool {
    let name = cookie.to_ascii_lowercase();
    ["sess", "sid", "login", "logged", "user"].iter().any(|word| name.contains(word))
        || name.parse().is_ok_and(|name| is_credential_header(&name))
}

fn sentence(reason: &Reason) -> String {
    let mut text = format!("{reason}.");
    text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    text
}

const PER_USER: &str = "credentials = \"per_user\"";
const LONGEST_NAME: usize = 64;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::{CacheSettings, Config};

    fn cookie(name: &str) -> Finding {
        Finding::of(&Reason::Credentials(Credential::Cookie(name.into())))
    }

    fn load(fix: &str) -> CacheSettings {
        Config::parse(&format!("origin.url = 'http://shop.test'\n[cache]\n{fix}")).unwrap().cache
    }

    #[test]
    fn every_fix_is_a_line_that_the_configuration_takes() {
        use Reason::*;
        for reason in [Disabled, LongPoll, ClientNoStore, Incoherent, NoCache, NoLifetime, TooLarge, Undeclared] {
            load(&Finding::of(&reason).fix.unwrap());
        }
        assert_eq!(load(&cookie("theme").fix.unwrap()).ignore_cookies, ["theme"]);
    }

    #[test]
    fn ignoring_a_session_or_a_steering_header_is_never_advised() {
        for name in ["PHPSESSID", "connect.sid", "auth_token", "*", ""] {
            assert_eq!(cookie(name).fix.as_deref(), Some(PER_USER), "{name}");
        }
        let fix = |name| Cause::Split(HeaderName::from_static(name)).explain().fix;
        assert_eq!(fix("x-nonce").as_deref(), Some("ignore_headers = [\"x-nonce\"]"));
        assert_eq!(fix("authorization").as_deref(), Some("credentials = \"shared\""));
        assert_eq!([fix("x-forwarded-host"), fix("x-*")], [None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_cookie_name_cannot_add_settings_to_its_fix(name in r#"[a-c"'\\\]\[#,{}é]{1,12}"#) {
            let expected = CacheSettings { ignore_cookies: vec![name.clone()], ..CacheSettings::default() };
            prop_assert_eq!(load(&cookie(&name).fix.unwrap()), expected);
        }
    }
}
