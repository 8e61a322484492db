//! What Redis says of where keys are: every server that we take from it has a host, and a slot finds its owner.

use fred::types::Value;
use seawall::config::RedisAddress;
use seawall::redis::connection::layout::{self, Redirect, Shard};

use crate::input::{redis_reply, texts};

pub fn check(input: &[u8]) {
    let asked = RedisAddress::new("asked.test", 1);
    match redis_reply(input) {
        Some(reply) => check_reply(&reply, &asked),
        None => check_redirection(&String::from_utf8_lossy(input), &asked),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "MOVED 3999 10.0.0.1:6381",
        "ASK 1 :7000",
        "MOVED 0 ::1:7000",
        "ASK 7 [::1]:7000",
        "TRYAGAIN later",
        r#"[[9,16383,["a",1,"id",[]],["",2],[null,3]],[0,7,["[::1]",4]],[8,8,["?",0]]]"#,
        r#"["master",7,[["a","6380","7"],["::1","6381",true]]]"#,
        r#"["a","6379"]"#,
        r#"[["ip","a","port","1","flags","sentinel"],["flags","s_down,slave","port",2,"ip","b"]]"#,
    ])
}

fn check_redirection(error: &str, asked: &RedisAddress) {
    let (code, address) = match Redirect::parse(error, asked) {
        Some(Redirect::Moved(address)) => ("MOVED", address),
        Some(Redirect::Ask(address)) => ("ASK", address),
        Some(Redirect::TryAgain) => return assert!(error.starts_with("TRYAGAIN")),
        None => return,
    };
    assert!(error.starts_with(code) && !address.host.is_empty());
    assert_eq!(Redirect::parse(&format!("{code} 0 {address}"), asked), Redirect::parse(error, asked));
}

fn check_reply(reply: &Value, asked: &RedisAddress) {
    let (shards, healthy) = (layout::shards(reply, asked), layout::healthy(reply, asked));
    let (sentinels, replicas) = (layout::sentinels(reply, asked), layout::replicas_in_role(reply, asked));
    assert!(healthy.iter().chain([asked]).all(|server| sentinels.contains(server)));
    let master = layout::address(reply, asked);
    let in_shards = shards.iter().flat_map(|shard| shard.replicas.iter().chain([&shard.master]));
    assert!(in_shards.chain(&sentinels).chain(&replicas).chain(&master).all(|server| !server.host.is_empty()));

    let edges = shards.iter().flat_map(|shard| [*shard.slots.start(), *shard.slots.end()]);
    let overlap = !shards.is_sorted_by(|a, b| a.slots.end() < b.slots.start());
    for slot in edges.chain([0, 16383]) {
        let holder = Shard::holding(&shards, slot);
        assert_eq!(holder.is_some(), !shards.is_empty());
        let is_owned = shards.iter().any(|shard| shard.slots.contains(&slot));
        assert!(overlap || !is_owned || holder.is_some_and(|shard| shard.slots.contains(&slot)), "{slot}: {shards:?}");
    }
}
