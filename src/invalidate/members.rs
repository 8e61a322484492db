//! How far each node of the fleet has applied the log.

use foldhash::HashMap;

use crate::clock::Millis;
use crate::redis::log::{Ack, Member, Snapshot, Token};

#[derive(Default)]
pub struct Members {
    epoch: u64,
    progress: HashMap<Token, Progress>,
    /// As Redis last listed them.
    pub listed: Vec<Member>,
    is_settled: bool,
}

#[derive(Default)]
struct Progress {
    applied: u64,
    /// The last record that it was waited for in vain.
    missed: u64,
}

impl Members {
    pub fn update(&mut self, log: &Snapshot) {
        if self.epoch != log.head.epoch {
            *self = Self { epoch: log.head.epoch, ..Self::default() };
        }
        if self.progress.len() > log.members.len() {
            self.progress.retain(|node, _| log.members.iter().any(|member| member.node == *node));
        }
        for member in &log.members {
            self.advance(member.node, member.number);
        }
        self.listed.clone_from(&log.members);
        self.is_settled = is_settled(log);
    }

    /// The nodes that must apply `append`, and whether every live node is among them.
    pub fn roll<'a>(&'a self, append: &'a Snapshot) -> (&'a [Member], bool) {
        if !is_settled(append) && self.epoch == append.head.epoch && self.is_settled {
            return (&self.listed, true);
        }
        (&append.members, is_settled(append))
    }

    pub fn hear(&mut self, ack: &Ack) {
        if ack.position.epoch == self.epoch {
            self.advance(ack.node, ack.position.number);
        }
    }

    /// Whether `node` has applied the batch that `append` made.
    pub fn has_applied(&self, node: Token, append: &Snapshot) -> bool {
        self.epoch == append.head.epoch && self.progress.get(&node).is_some_and(|at| at.applied >= append.head.number)
    }

    /// Whether it missed a wait, and has not caught up since.
    pub fn is_lagging(&self, node: Token) -> bool {
        self.progress.get(&node).is_some_and(|at| at.applied < at.missed)
    }

    pub fn note_missed(&mut self, node: Token, append: &Snapshot) {
        if self.epoch == append.head.epoch && !self.is_lagging(node) {
            self.progress.entry(node).or_default().missed = append.head.number;
        }
    }

    fn advance(&mut self, node: Token, number: u64) {
        let progress = self.progress.entry(node).or_default();
        progress.applied = progress.applied.max(number);
    }
}

fn is_settled(log: &Snapshot) -> bool {
    log.now - log.born >= SETTLING
}

/// How long the nodes are given to register in a new epoch.
const SETTLING: Millis = 1000;
