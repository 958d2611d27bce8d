//! How the ranks make sure that they agree before any data moves.
//!
//! Each of a group's calls, and its drop, opens with the same small all-gather. Whatever the ranks are doing, those
//! match, so a disagreement is an error on all of them. MPI by itself would hang, or sum unrelated numbers.

use super::ProcessGroup;
use crate::error::{Error, ErrorKind, Result, fail};
use std::cell::Ref;

#[derive(Clone, Copy)]
pub(crate) enum Call {
    AllReduce,
    AverageGradients,
    Barrier,
    Broadcast,
    BuildSharded,
    Leave,
}

/// The names are in the order of `Call`.
const CALL_NAMES: [&str; 5] = ["all_reduce", "average_gradients", "barrier", "broadcast", "build_sharded"];

/// An `Answer`, as the engine carries it.
pub(super) type Message = [u64; 3];

struct Answer {
    call: u64,
    /// A hash of what must be the same on all ranks.
    hash: u64,
    /// A number that may differ between ranks.
    value: u64,
}

impl Answer {
    fn message(&self) -> Message {
        [self.call, self.hash, self.value]
    }

    fn of(&[call, hash, value]: &Message) -> Answer {
        Answer { call, hash, value }
    }
}

pub(crate) struct Answers<'a>(Ref<'a, Vec<Message>>);

impl Answers<'_> {
    pub fn value(&self, rank: usize) -> u64 {
        self.of(rank).value
    }

    pub fn values(&self) -> impl Iterator<Item = u64> {
        self.all().map(|answer| answer.value)
    }

    pub fn hashes_agree(&self) -> bool {
        self.all().all(|answer| answer.hash == self.of(0).hash)
    }

    fn of(&self, rank: usize) -> Answer {
        Answer::of(&self.0[rank])
    }

    fn all(&self) -> impl Iterator<Item = Answer> {
        self.0.iter().map(Answer::of)
    }
}

impl ProcessGroup {
    /// Fails on every rank unless all are making this call. It allocates nothing otherwise.
    pub(crate) fn roll_call(&self, call: Call, hash: u64, value: u64) -> Result<Answers<'_>> {
        if self.departed.get().is_none() {
            let mut answers = self.answers.borrow_mut();
            self.engine.all_gather(&Answer { call: call as u64, hash, value }.message(), answers.as_flattened_mut());
            self.departed.set(answers.iter().position(|message| Answer::of(message).call == Call::Leave as u64));
        }
        if let Some(rank) = self.departed.get() {
            fail!(Distributed, "rank {rank} has left the group; if it failed, its own error says why");
        }
        let answers = Answers(self.answers.borrow());
        if let Some(rank) = answers.all().position(|answer| answer.call != answers.of(0).call) {
            let [first, other] = [0, rank].map(|rank| CALL_NAMES.get(answers.of(rank).call as usize).unwrap_or(&"?"));
            fail!(Distributed, "the ranks are out of step: rank 0 called `{first}`, but rank {rank} called `{other}`");
        }
        Ok(answers)
    }

    /// Fails on every rank unless all have the same `facts`, and names the first that differs.
    pub(crate) fn compare(&self, call: Call, subject: &str, facts: &[String]) -> Result<()> {
        self.roll_call(call, 0, 0)?;
        let first_ranks = self.texts_of(0, facts);
        let differing = (0..facts.len().max(first_ranks.len())).find(|&at| facts.get(at) != first_ranks.get(at));
        let complaint = differing.map(|at| {
            let [first, other] =
                [&first_ranks[..], facts].map(|facts| facts.get(at).map_or("nothing more", |fact| fact));
            format!("the ranks disagree on {subject}: rank 0 has {first}, but rank {} has {other}", self.rank())
        });
        self.hear_complaints(call, complaint)
    }

    /// Fails on every rank if any has a complaint, with that of the lowest.
    pub(super) fn hear_complaints(&self, call: Call, complaint: Option<String>) -> Result<()> {
        let complainant = self.roll_call(call, 0, complaint.is_some().into())?.values().position(|value| value != 0);
        match complainant {
            Some(rank) => Err(Error::new(ErrorKind::Distributed, self.texts_of(rank, complaint.as_slice()).concat())),
            None => Ok(()),
        }
    }

    /// The `texts` of the rank `root`.
    pub(super) fn texts_of(&self, root: usize, texts: &[String]) -> Vec<String> {
        let mut json = serde_json::to_vec(texts).expect("strings can be written as JSON");
        let mut length = (json.len() as u64).to_le_bytes();
        self.engine.broadcast(root, &mut length);
        json.resize(u64::from_le_bytes(length) as usize, 0);
        self.engine.broadcast(root, &mut json);
        serde_json::from_slice(&json).expect("the root sent strings")
    }

    /// Ends the job if work that the other ranks are already waiting on has failed.
    pub(super) fn or_abort<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|cause| self.engine.abort(cause))
    }
}
