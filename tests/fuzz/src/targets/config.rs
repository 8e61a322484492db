//! `proxy.toml`: it gives routes that can be matched, or an error with a cause and a real line. Nothing is started.

use seawall::config::{Config, Place};
use seawall::route::Routes;
use seawall::telemetry::Metrics;

use crate::input::texts;

pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let config = match Config::parse(text) {
        Ok(config) => config,
        Err(error) => {
            assert!(!error.message.is_empty());
            if let Some(Place::Line(_, line)) = error.place {
                assert!((1..=text.split('\n').count()).contains(&line), "{error}");
            }
            return;
        }
    };
    let commented = format!("# A comment changes nothing.\n{}", text.trim_start_matches('\u{feff}'));
    assert!(Config::parse(&commented).is_ok_and(|again| again == config));
    assert!((0.0..=1.0).contains(&config.cache.jitter));
    match Routes::new(&config, &Metrics::new(1).unwrap()) {
        Err(error) => assert!(error.place.is_some() && !error.key.is_empty(), "{error}"),
        Ok(routes) => {
            for route in config.routes.iter().filter(|route| route.host.is_none()) {
                if route.path.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'/') {
                    assert_eq!(routes.find("", &route.path).route.settings.path, route.path);
                }
                let matched = routes.find("", &route.path);
                matched.route.tags.iter().for_each(|tag| drop(tag.decoded(&matched)));
            }
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "[origin]\nurl = ['http://a.test:1', 'https://b.test']\ntimeout = '1m 30s'\nhost = 'origin'",
        "server = { listen = ':0', trusted_proxies = ['10.0.0.0/8', '::1'] }\nmemory.size = '1.5GiB'",
        "[admin]\ntoken = '${TOKEN:-$$x}'\n[redis]\nurl = 'redis://a.test'\ntimeout = '1s'",
        "[cache]\nttl = '60s'\njitter = 0.1\nvary = ['x-*']\nnegative_bodies = ['null']\ncredentials = 'per_user'",
        "[[route]]\npath = '/a/{id}'\ntags = ['a-{id}']\ninvalidates = ['/b*']\n[[route]]\npath = '/a/{*rest}'",
        "[[route]]\npath = '/a/b'\n[[route]]\npath = '/a/{x}.json'\n[[route]]\nhost = '*.shop.test'",
        "[[route]]\npath = '/{id}'\nparams.id = { min = 1, pattern = '[0-9]+' }\nbloom = { param = 'id', source = 'ids' }",
        "[[route]]\npath = '/'\nrate_limit = { rate = '100/s', per = 'client' }\nfallback = { status = 200, body = '' }",
        "[warm]\nurls = ['/a']\nhost = 'shop.test'\nschedule = '0 4 * * *'\n[log]\nformat = 'json'",
    ])
}
