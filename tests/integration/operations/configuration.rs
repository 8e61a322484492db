//! Where settings come from, and what is said about a wrong one.

use std::fs;
use std::time::Duration;

use seawall::config::{Config, Credentials, Sources};
use serde_json::json;

use super::{Ran, run, run_with};
use crate::support::*;

const ORIGIN: &str = "[origin]\nurl = \"http://shop.test\"\n";

async fn check(file: impl AsRef<[u8]>, arguments: &[&str]) -> Ran {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("proxy.toml"), file).unwrap();
    let mut command = seawall();
    command.current_dir(&directory).arg("check").args(arguments);
    run(command).await
}

fn load(
    text: &str,
    variables: &[(&str, &str)],
    flags: &[(&'static str, &'static str, &str)],
) -> Result<Config, String> {
    let sources = Sources {
        file: Some("/etc/seawall/proxy.toml".into()),
        variables: variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        flags: flags.iter().map(|&(name, key, value)| (name, key, value.into())).collect(),
    };
    sources.load_text(text).map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_filter_on_a_parameter_that_the_path_lacks_gets_a_warning() {
    for (path, warns) in [("/shops/{shop}", true), ("/shops/{id}", false), ("/shop", false), ("/{*rest}", false)] {
        let route = format!("[[route]]\npath = '{path}'\nbloom = {{ param = 'id', source = 'http://ids.invalid' }}");
        let ran = check(&format!("origin.url = 'http://shop.invalid'\n{route}"), &[]).await;
        assert_eq!((ran.code, ran.err.contains("proxy.toml:4: route.bloom.param")), (Some(0), warns), "{ran:?}");
    }
}

#[tokio::test]
async fn a_fault_names_its_file_line_key_and_fix() {
    for (text, place, fix) in [
        ("[cache]\nttl = 60", "4: cache.ttl", "\"60s\""),
        ("[cache]\nttl = 60s", "4: ttl", "quotes"),
        ("[cache]\nttl = “60s”", "4: ttl", "straight quotes"),
        ("[cache]\nttl = '1 fortnight'", "4: cache.ttl", "\"5m\""),
        ("[cache]\nttl = '9999999999y'", "4: cache.ttl", "\"5m\""),
        ("[cache]\nTTL = '1s'", "4: cache.TTL", "did you mean `ttl`"),
        ("[cache]\nttl = '1s'\nttl = '2s'", "5: ttl", "once"),
        ("[cache]\njitter = 10", "4: cache.jitter", "between 0 and 1"),
        ("[cache]\nenabled = 'yes'", "4: cache.enabled", "true or false"),
        ("[cache]\ncredentials = 'per-user'", "4: cache.credentials", "did you mean `per_user`"),
        ("[cache]\nvary = [\n'a',\n7]", "6: cache.vary", "text in quotes"),
        ("[cache]\nnegative_bodies = ['{']", "4: cache.negative_bodies", "not JSON"),
        ("[[cache]]", "3: cache", "one table"),
        ("[chache]", "3: chache", "did you mean `cache`"),
        ("ttl = '1s'", "3: origin.ttl", "move it under [cache]"),
        ("ca = 'missing.pem'", "3: origin.ca", "missing.pem"),
        ("[memory]\nsize = '256'", "4: memory.size", "\"256MiB\""),
        ("[server]\nworkers = -1", "4: server.workers", "0 or more"),
        ("[server]\nlisten = 8080", "4: server.listen", "\"127.0.0.1:8080\""),
        ("[server.tls]\ncert = 'a.pem'", "3: server.tls", "`key` is missing"),
        ("[server.tls]\ncert = 'a.pem'\nkey = 'b.pem'", "3: server.tls", "a.pem"),
        ("[redis]\nnamespace = 'a'", "3: redis", "redis://"),
        ("[admin]\ntoken = '${NOT_SET}'", "4: admin.token", "NOT_SET is empty or not set"),
        ("[route]\npath = '/a'", "3: route", "[[route]]"),
        ("[[route]]\nttl = '1s'", "3: route", "needs a `path`"),
        ("[[route]]\npath = '/a'\n[[route]]\npath = '/b'\ntll = '1s'", "7: route.tll", "`ttl`"),
        ("[[route]]\npath = '/a'\n[[route]]\npath = '/b'\ntags = '{id}'", "7: route.tags", "not a parameter"),
        ("[[route]]\npath = '/a'\norigin = 'shop:80'", "5: route.origin.url", "http://"),
        ("[[route]]\npath = '/{id}'\nparams.id.mni = 1", "5: route.params.id.mni", "min"),
        ("[[route]]\npath = '/{id}'\nbloom = { param = 'id', source = 'ids.txt' }", "5: route.bloom", "ids.txt"),
        ("[[route]]\npath = '/'\nfallback.file = 'sorry.txt'", "5: route.fallback.file", "sorry.txt"),
        ("[[route]]\npath = '/'\nbloom = { param = 'id', source = 'redis-set://a' }", "5: route.bloom", "[redis]"),
        ("[log]\naccess_file = 'logs/access.log'", "4: log.access_file", "create the folder logs"),
        ("[warm]\nfile = 'urls.txt'", "4: warm.file", "urls.txt"),
    ] {
        let ran = check(format!("{ORIGIN}{text}\n"), &[]).await;
        assert_eq!(ran.code, Some(1), "{text}: {ran:?}");
        assert!(ran.err.starts_with(&format!("error: proxy.toml:{place}")), "{text}: {}", ran.err);
        assert!(ran.err.contains(fix), "{text}: {}", ran.err);
    }
}

#[test]
fn a_name_that_could_never_match_is_refused() {
    for (line, key, fix) in [
        ("vary = 'Accept, X-Tenant'", "vary", "one name"),
        ("vary = ['X-Tenant ']", "vary", "one name"),
        ("ignore_headers = ['X-Build: 7']", "ignore_headers", "one name"),
        ("session_cookies = 'sessionid, csrftoken'", "session_cookies", "one name"),
        ("session_cookies = ['sid=']", "session_cookies", "one name"),
        ("host = 'https://shop.test'", "host", "*.example.com"),
        ("host = 'shop.test/'", "host", "*.example.com"),
        ("host = 'a.test, b.test'", "host", "*.example.com"),
        ("host = 'shop.*'", "host", "*.example.com"),
        ("host = '*'", "host", "*.example.com"),
        ("host = ''", "host", "*.example.com"),
        ("host = 'shop.test:443'", "host", "leave the port out"),
        ("host = '*.shop.test:8080'", "host", "leave the port out"),
        ("invalidates = '/shops/*/menu'", "invalidates", "only at the end of a path"),
        ("invalidates = 'tag:shop-*'", "invalidates", "only at the end of a path"),
        ("invalidates = 'tag: shops'", "invalidates", "tag:shops"),
    ] {
        let error = refusal(line).unwrap_or_else(|| panic!("{line} was accepted"));
        assert!(error.contains(&format!(":5: route.{key}: ")) && error.contains(fix), "{line}: {error}");
    }
    for line in [
        "vary = ['Accept', 'X-*']",
        "session_cookies = ['wordpress_*', 'connect.sid']",
        "host = 'Shop.test:8080'",
        "host = '[::1]'",
        "invalidates = ['/a/{*rest}', '/b/{rest}*', 'tag:{*rest}']",
    ] {
        assert_eq!(refusal(line), None, "{line}");
    }
}

#[test]
fn check_holds_a_file_to_the_limit_and_form_that_the_node_will() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().display();
    for (line, size, cause) in [
        (format!("fallback.file = '{path}'"), 9 << 20, "limit of 8"),
        (format!("bloom = {{ param = 'id', source = '{path}' }}"), 513 << 20, "limit of 512"),
        (format!("[warm]\nfile = '{path}'"), 257 << 20, "limit of 256"),
        (format!("[warm]\nsitemap = '{path}'"), 0, "no URLs"),
    ] {
        file.as_file().set_len(size).unwrap();
        let error = refusal(&line).unwrap_or_else(|| panic!("{line} was accepted"));
        assert!(error.contains(cause), "{line}: {error}");
    }
}

/// What `seawall check` says against a route with this line.
fn refusal(line: &str) -> Option<String> {
    let config = load(&format!("{ORIGIN}[[route]]\npath = '/{{*rest}}'\n{line}"), &[], &[]);
    config.and_then(|config| seawall::app::check(&config).map_err(|error| error.to_string())).err()
}

#[tokio::test]
async fn check_answers_in_json_for_scripts() {
    let good = check(ORIGIN, &["--json"]).await;
    assert_eq!((good.code, &good.json()["valid"]), (Some(0), &json!(true)));

    let bad = check(format!("{ORIGIN}[cache]\nttl = 1"), &["--json"]).await;
    let fault = bad.json();
    assert_eq!(bad.code, Some(1));
    assert_eq!(
        json!([fault["valid"], fault["file"], fault["line"], fault["key"]]),
        json!([false, "proxy.toml", 4, "cache.ttl"])
    );
}

#[tokio::test]
async fn a_missing_origin_or_file_is_named() {
    assert!(run_with(&["check"]).await.err.contains("pass --origin"));
    let unserved = check("[[route]]\npath = '/a'\norigin = 'http://a.test'\n[[route]]\npath = '/b'", &[]).await;
    assert!(unserved.err.starts_with("error: proxy.toml:4: route.origin: is missing"), "{unserved:?}");
    assert!(run_with(&["check", "--config", "gone.toml"]).await.err.starts_with("error: gone.toml: cannot read"));
    assert!(run_with(&["check", "--origin", "shop:80"]).await.err.starts_with("error: --origin: origin.url: "));
    assert_eq!(run_with(&["check", "--origin", "http://shop.test"]).await.code, Some(0));
}

#[tokio::test]
async fn a_file_saved_on_windows_reads_as_a_clean_one() {
    let text = format!("{ORIGIN}\n[cache] # café\nttl = \"7m\"\n");
    let clean = check(&text, &[]).await.out;
    assert!(clean.contains("or else 7m"), "{clean}");

    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(check(&windows, &[]).await.out, clean);
    assert_eq!(check(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), &[]).await.out, clean);
    assert!(check(b"# caf\xe9\n", &[]).await.err.contains("not UTF-8"));
}

#[test]
fn an_error_never_quotes_a_secret() {
    for text in [
        "redis = 'redis://:hunter2@cache'",
        "[redis]\nurl = 'rdis://:hunter2@cache'",
        "[redis]\nurl = redis://:hunter2@cache",
        "[origin]\nurl = 'http://ann:hunter2@shop.test'",
        "[admin]\ntoken = hunter2",
        "[admin]\ntoken = \"hunter2",
        "[admin]\ntoken = ['hunter2']",
        "[trace]\nurl = 'grpc://ann:hunter2@collector'",
        "[warm]\nheaders = 'Authorization: hunter2'",
    ] {
        let error = Config::parse(text).unwrap_err().to_string();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let text = "origin.url = '${UNSET}'\ncache = { ttl = '1s', negative_ttl = '2s' }\nserver.listen = ':1'";
    let variables = [
        ("SEAWALL_ORIGIN", "http://a.test, http://b.test"),
        ("SEAWALL_LISTEN", ":2"),
        ("SEAWALL_CACHE_TTL", "5M"),
        ("SEAWALL_CACHE_ENABLED", "false"),
        ("SEAWALL_TOKEN", "a${b"),
    ];
    let config = load(text, &variables, &[("--listen", "server.listen", ":3")]).unwrap();
    assert_eq!(config.origin.urls, ["http://a.test", "http://b.test"]);
    assert_eq!(config.server.listen.port(), 3);
    assert_eq!(
        (config.cache.ttl.as_secs(), config.cache.negative_ttl.as_secs(), config.cache.enabled),
        (300, 2, false)
    );
    assert_eq!(config.admin.token(), Some("a${b"));

    let error = load(ORIGIN, &[("SEAWALL_MEMORY_SIZE", "lots")], &[]).unwrap_err();
    assert!(error.starts_with("SEAWALL_MEMORY_SIZE: memory.size: "), "{error}");
}

#[test]
fn variables_that_kubernetes_sets_are_ignored() {
    let service = "tcp://10.0.0.1:80";
    let names = ["SEAWALL_PORT", "SEAWALL_ADMIN_PORT", "SEAWALL_REDIS_PORT", "SEAWALL_ORIGIN_SERVICE_HOST"];
    assert_eq!(load(ORIGIN, &names.map(|name| (name, service)), &[]), load(ORIGIN, &[("SEAWALL_REDIS", "")], &[]));
}

#[test]
fn variables_fill_strings_and_numbers() {
    let text = "origin.url = 'http://${HOST}:${PORT:-81}'\nserver.workers = '${CPUS}'";
    let config = load(text, &[("HOST", "shop.test"), ("CPUS", "3")], &[]).unwrap();
    assert_eq!((config.origin.urls, config.server.workers), (vec!["http://shop.test:81".into()], 3));
}

#[test]
fn paths_are_relative_to_the_file_that_gives_them() {
    let text = format!("{ORIGIN}ca = 'tls/ca.pem'\n[warm]\nfile = '/srv/urls.txt'");
    let config = load(&text, &[("SEAWALL_LOG_ACCESS_FILE", "access.log")], &[]).unwrap();
    let paths = [config.origin.ca, config.warm.file, config.log.access_file].map(Option::unwrap);
    assert_eq!(
        paths.each_ref().map(|path| path.to_str().unwrap()),
        ["/etc/seawall/tls/ca.pem", "/srv/urls.txt", "access.log"]
    );
}

#[test]
fn a_route_starts_from_the_cache_and_origin_sections() {
    let config = Config::parse(
        "origin = { url = 'http://a.test', max_concurrency = 7 }
         cache = { ttl = '9s', credentials = 'per_user' }
         route = [
           { path = '/plain', ttl = '1s' },
           { path = '/url', origin = 'http://b.test' },
           { path = '/list', origin = ['http://b.test', 'http://c.test'] },
           { path = '/table', origin = { max_concurrency = 1 } },
         ]",
    )
    .unwrap();
    let [plain, url, list, table] = &config.routes[..] else { panic!("{config:?}") };
    assert_eq!((plain.cache.ttl, plain.cache.credentials), (Duration::from_secs(1), Credentials::PerUser));
    assert_eq!((&plain.origin, &url.cache), (&None, &config.cache));
    let origins = [url, list, table].map(|route| route.origin.clone().unwrap());
    let origins = origins.map(|origin| format!("{} {}", origin.urls.join(" "), origin.max_concurrency));
    assert_eq!(origins, ["http://b.test 7", "http://b.test http://c.test 7", "http://a.test 1"]);
}
