//! Continuous batching: each step reads one token of every running reply, and a piece of the newest prompts.

use crate::model::net::{self, Choose, Conversations, Llm, LlmRead, PIECE, SLOTS};
use crate::queue::{Event, Queue};
use crate::reply::Reply;
use crate::template::Template;
use anyhow::Result;
use tensor_core::prelude::*;

pub struct Engine<'a> {
    model: &'a Llm,
    template: &'a Template,
    cache: Conversations,
    /// The tokens that each slot of the cache has. They outlast a reply, for the next prompt that starts with them.
    cached: [Vec<u32>; SLOTS],
    /// Each reply with its slot, oldest first.
    replies: Vec<(usize, Reply<'a>)>,
    reading: Workspace<LlmRead>,
    choosing: Workspace<Choose>,
}

impl<'a> Engine<'a> {
    pub fn new(cpu: &Cpu, model: &'a Llm, template: &'a Template) -> Result<Self> {
        let (cache, reading, choosing) = (Conversations::init(cpu, 0)?, Workspace::new(cpu)?, Workspace::new(cpu)?);
        Ok(Self { model, template, cache, cached: Default::default(), replies: Vec::new(), reading, choosing })
    }

    pub fn is_idle(&self) -> bool {
        self.replies.is_empty()
    }

    /// Gives free slots to waiting requests, and takes every reply a step further. An error ends those replies.
    pub fn step(&mut self, queue: &Queue) {
        if let Err(error) = self.admit(queue).and_then(|()| self.advance()) {
            self.replies.drain(..).for_each(|(_, reply)| reply.send(Event::Failed(format!("{error:#}"))));
            self.cached = Default::default();
        }
    }

    fn admit(&mut self, queue: &Queue) -> Result<()> {
        self.replies.retain(|(_, reply)| !reply.is_abandoned());
        while self.replies.len() < SLOTS
            && let Some(request) = queue.take()
        {
            // The last token is always read, since its scores are needed.
            let start = &request.prompt[..request.prompt.len() - 1];
            let shared =
                self.cached.each_ref().map(|tokens| tokens.iter().zip(start).take_while(|(a, b)| a == b).count());
            let best = (0..SLOTS).max_by_key(|&slot| shared[slot]).expect("there are slots");
            let free = (0..SLOTS).filter(|slot| self.replies.iter().all(|(taken, _)| taken != slot));
            let loss = |&slot: &usize| (self.cached[slot].len() - shared[slot], slot != best);
            let slot = free.min_by_key(loss).expect("a slot is free");
            // Reading a token takes about as long as copying a hundred.
            let source = if shared[best] > shared[slot] + self.cached[best].len() / 100 { best } else { slot };
            self.cached[slot] = start[..shared[source]].to_vec();
            self.replies.push((slot, Reply::new(request, self.template)));
            self.cache.copy_slot(source, slot)?;
            self.cache.truncate_slot(slot, shared[source])?;
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<()> {
        let (mut ids, mut slots, mut scored, mut ready) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        // Prompts are read in order, so the replies that run come first. There, attention shares their keys among threads.
        let mut room = PIECE;
        for (number, (slot, reply)) in self.replies.iter().enumerate() {
            let unread = &reply.tokens[self.cached[*slot].len()..];
            let piece = if reply.length() > 0 { unread } else { &unread[..unread.len().min(room)] };
            room -= if reply.length() > 0 { 0 } else { piece.len() };
            self.cached[*slot].extend(piece);
            ids.extend(piece);
            slots.resize(ids.len(), *slot as u32);
            if piece.len() == unread.len() {
                scored.push(ids.len() as u32 - 1);
                ready.push(number);
            }
        }
        if ids.is_empty() {
            return Ok(());
        }
        // No tensor is empty, so a step in the middle of a prompt scores a token too.
        scored.resize(scored.len().max(1), 0);
        let logits = self.model.read(&mut self.reading, &mut self.cache, &ids, &slots, &scored)?;
        let Some(longest) = ready.iter().map(|&number| self.replies[number].1.tokens.len()).max() else {
            return Ok(());
        };

        let (mut history, mut floats, mut integers) = (Vec::new(), Vec::new(), Vec::new());
        for (_, reply @ Reply { tokens, settings, seed, .. }) in ready.iter().map(|&number| &self.replies[number]) {
            history.extend(tokens.iter().cycle().take(longest));
            floats.extend([settings.repetition_penalty, settings.temperature, settings.top_p, settings.min_p]);
            integers.extend([settings.top_k, *seed, reply.length() as u32]);
        }
        let history = View::from_slice(&history, [ready.len(), longest])?;
        let chosen = net::choose(&mut self.choosing, logits, history, &floats, &integers)?;
        for (&number, &id) in ready.iter().zip(chosen.as_slice()).rev() {
            if !self.replies[number].1.push(id)? {
                self.replies.remove(number);
            }
        }
        Ok(())
    }
}
