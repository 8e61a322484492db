//! A body as it came, chunk by chunk, and its gathering into the one allocation that is stored.

use std::collections::VecDeque;
use std::mem;

use bytes::Bytes;

/// Readers share the chunks, so that however many they are, none has a copy of its own.
#[derive(Default)]
pub struct Chunks {
    /// Each with its offset in the body. Those before the first are only in `gathered`, or else forgotten.
    listed: VecDeque<(usize, Bytes)>,
    end: usize,
    gathered: Vec<u8>,
    was_rewound: bool,
}

impl Chunks {
    pub fn push(&mut self, chunk: Bytes) {
        // A small slice would keep a whole read buffer alive.
        let chunk = if chunk.len() < SMALL_CHUNK { Bytes::copy_from_slice(&chunk) } else { chunk };
        let offset = self.end;
        self.end += chunk.len();
        self.listed.extend((!chunk.is_empty()).then_some((offset, chunk)));
    }

    pub fn end(&self) -> usize {
        self.end
    }

    pub fn ungathered(&self) -> usize {
        self.end - self.gathered.len()
    }

    /// What it would take to keep the whole body, with one more chunk of this size.
    pub fn weight_with(&self, size: usize) -> usize {
        self.end + size + (self.listed.len() + 1) * CHUNK_OVERHEAD
    }

    /// The rest of the chunk that holds this offset, if it has come.
    pub fn at(&self, offset: usize) -> Option<Bytes> {
        let (start, chunk) = self.listed.get(self.index_of(offset))?;
        Some(chunk.slice(offset - start..))
    }

    /// Copies up to `most` bytes more of a body that will have `length`. Returns whether any are left.
    pub fn gather(&mut self, most: usize, length: usize) -> bool {
        self.gathered.reserve_exact(length.saturating_sub(self.gathered.len()));
        let goal = self.gathered.len() + most.min(self.ungathered());
        for (start, chunk) in self.listed.range(self.index_of(self.gathered.len())..) {
            if *start >= goal {
                break;
            }
            self.gathered.extend_from_slice(&chunk[self.gathered.len() - start..chunk.len().min(goal - start)]);
        }
        self.ungathered() > 0
    }

    /// Gathers what every reader has had, and lets go of its chunks. The origin is then read into the same few
    /// buffers over and over, where a whole body's worth of new pages would be faulted in and given back.
    pub fn gather_passed(&mut self, slowest: usize, length: usize) {
        let passed = slowest.min(self.end);
        if passed > LEFT_FOR_WAITERS && !self.was_rewound {
            self.gather(passed.saturating_sub(self.gathered.len()).min(CAUGHT_UP_AT_ONCE), length);
            self.release_before(passed.min(self.gathered.len()));
        }
    }

    /// Brings back the start for a reader who comes late. Nothing is let go after that, so it is copied only once more.
    pub fn rewind(&mut self) {
        let released = self.listed.front().map_or(self.end, |(start, _)| *start);
        if released > 0 {
            self.listed.push_front((0, Bytes::from(mem::take(&mut self.gathered)).slice(..released)));
            self.was_rewound = true;
        }
    }

    /// For a body that will not be kept. Returns the weight of what is left.
    pub fn forget_before(&mut self, offset: usize) -> usize {
        self.gathered = Vec::new();
        self.release_before(offset);
        self.end - offset + self.listed.len() * CHUNK_OVERHEAD
    }

    /// The whole body, which is then the only chunk.
    pub fn join(&mut self) -> Bytes {
        self.gather(usize::MAX, self.end);
        let whole = Bytes::from(mem::take(&mut self.gathered));
        self.listed = [(0, whole.clone())].into();
        whole
    }

    fn release_before(&mut self, offset: usize) {
        self.listed.drain(..self.index_of(offset));
    }

    fn index_of(&self, offset: usize) -> usize {
        self.listed.partition_point(|(start, chunk)| start + chunk.len() <= offset)
    }
}

/// Waiters that have only just been woken still find the start of the body in place.
const LEFT_FOR_WAITERS: usize = 128 << 10;
const CAUGHT_UP_AT_ONCE: usize = 256 << 10;
const SMALL_CHUNK: usize = 4096;
const CHUNK_OVERHEAD: usize = 64;
