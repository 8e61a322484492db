//! The purge log's state, batches and acknowledgements: what is read means the same when Redis would write it again.

use std::collections::HashMap;

use fred::types::Value;
use seawall::ledger::Record;
use seawall::redis::log::{Ack, Batch, Snapshot, Token};

use crate::input::{redis_reply, split, texts};

pub fn check(input: &[u8]) {
    match redis_reply(input) {
        Some(reply) => check_state(&reply.into_array()),
        None if input.contains(&b'\n') => check_batch(input),
        None => check_ack(input),
    }
}

/// A batch is its id, and then one `field value` a line.
pub fn seeds() -> Vec<Vec<u8>> {
    let batch = b"1700000000000-7\nafter 0a\ntoken 0b\ncount 1\nwriter 0c\nrecords ";
    let mut seeds = texts(&[r#"[1700000000900,"00000000000000ff",1700000000000,7,1,"0c",7,1700000000800]"#, "ff 0c 7"]);
    seeds.push([batch, &*Record::encode(&[Record::tag("a")])].concat());
    seeds
}

fn check_state(reply: &[Value]) {
    let Some(log) = Snapshot::parse(reply) else { return };
    let (epoch, number) = (Token(log.head.epoch).to_string(), log.head.number.to_string());
    let mut written: Vec<Value> =
        vec![log.now.into(), epoch.into(), log.born.into(), number.into(), i64::from(log.sees_failovers).into()];
    for member in &log.members {
        written.extend([member.node.to_string().into(), member.number.to_string().into(), member.heard.into()]);
    }
    assert_eq!(format!("{:?}", Snapshot::parse(&written)), format!("{:?}", Some(log)));
}

fn check_batch(input: &[u8]) {
    let (id, lines) = split(input, b'\n');
    let fields = lines.split(|&byte| byte == b'\n').map(|line| split(line, b' '));
    let fields: HashMap<_, _> =
        fields.map(|(name, value)| (String::from_utf8_lossy(name).into_owned(), value.to_vec().into())).collect();
    let Some(batch) = Batch::parse(&String::from_utf8_lossy(id), &fields) else { return };
    // The reader asks for what follows this id.
    let again = Batch::parse(&format!("{}-{}", batch.born, batch.number), &fields).expect("its id is no id");
    assert_eq!((again.born, again.number), (batch.born, batch.number));
    assert!(batch.after.is_none() || fields.contains_key("after"));
}

fn check_ack(message: &[u8]) {
    let Some(Ack { node, position }) = Ack::parse(message) else { return };
    let again = Ack::parse(format!("{} {node} {}", Token(position.epoch), position.number).as_bytes()).unwrap();
    assert_eq!((again.node, again.position), (node, position));
}
