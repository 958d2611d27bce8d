//! A scheduled plan as one list of steps, and the lifetimes of its temporaries along that list.

use super::{Loop, Plan, Step, Task, Work};
use crate::graph::Role;
use std::ops::Range;
use tensor_abi::ALIGNMENT;

/// Phases are numbered through the whole plan here. A step's position is its number in plans and profiles.
#[derive(Default)]
pub struct Timeline<'a> {
    pub steps: Vec<Placed<'a>>,
    /// A loop comes before the loops inside it.
    pub loops: Vec<PlacedLoop<'a>>,
    /// The phases of each set of loops that run side by side. They are numbered as if one ran after the other.
    side_by_side: Vec<Range<usize>>,
}

pub struct Placed<'a> {
    pub step: &'a Step,
    pub phase: usize,
    /// The loops around the step, from the outermost in.
    pub loops: Vec<&'a Loop>,
    pub is_setup: bool,
}

pub struct PlacedLoop<'a> {
    pub of: &'a Loop,
    pub phases: Range<usize>,
}

/// A temporary, and the first and last phases that touch it.
pub struct Lifetime {
    pub storage: usize,
    pub bytes: usize,
    pub first: usize,
    pub last: usize,
}

impl<'a> Timeline<'a> {
    fn add(&mut self, tasks: &'a [Task], around: &[&'a Loop]) {
        for siblings in tasks.chunk_by(|one, next| one.phase == next.phase) {
            let phase = self.phases();
            for task in siblings {
                match &task.work {
                    Work::Step(step) => {
                        self.steps.push(Placed { step, phase, loops: around.to_vec(), is_setup: false })
                    }
                    Work::Loop(inner) => {
                        let position = self.loops.len();
                        self.add(&inner.body, &[around, &[inner]].concat());
                        self.loops.insert(position, PlacedLoop { of: inner, phases: phase..self.phases() });
                    }
                }
            }
            if siblings.len() > 1 && siblings[0].is_a_loop() {
                self.side_by_side.push(phase..self.phases());
            }
        }
    }

    pub fn phases(&self) -> usize {
        self.steps.last().map_or(0, |last| last.phase + 1)
    }
}

impl Placed<'_> {
    /// Describes what the step computes, and how often.
    pub fn kind(&self) -> String {
        let repeats: String = self.loops.iter().map(|around| format!("{} times ", around.length)).collect();
        format!("{}{repeats}{}", if self.is_setup { "once: " } else { "" }, self.step.kernel)
    }
}

impl Plan {
    pub fn timeline(&self) -> Timeline<'_> {
        let mut timeline = Timeline::default();
        let (setup, call) = self.tasks.split_at(self.setup_tasks);
        timeline.add(setup, &[]);
        timeline.steps.iter_mut().for_each(|placed| placed.is_setup = true);
        timeline.add(call, &[]);
        timeline
    }

    /// The lifetimes of the temporaries, sorted by their first phase.
    pub fn lifetimes(&self) -> Vec<Lifetime> {
        let (timeline, mut lifetimes) = (self.timeline(), Vec::new());
        let mut positions = vec![None; self.storages.len()];
        for &Placed { step, phase, .. } in &timeline.steps {
            let storages = step.operands.iter().map(|&storage| self.outermost(storage));
            for storage in storages.filter(|&storage| self.storages[storage].role == Role::Temporary) {
                let position = *positions[storage].get_or_insert_with(|| {
                    let bytes = self.storages[storage].bytes().next_multiple_of(ALIGNMENT);
                    lifetimes.push(Lifetime { storage, bytes, first: phase, last: phase });
                    lifetimes.len() - 1
                });
                lifetimes[position].last = phase;
            }
        }
        // A temporary that enters or leaves a loop must stay alive through every iteration.
        for PlacedLoop { phases, .. } in timeline.loops.iter().rev() {
            for life in lifetimes.iter_mut().filter(|life| phases.contains(&life.first) != phases.contains(&life.last))
            {
                (life.first, life.last) = (life.first.min(phases.start), life.last.max(phases.end - 1));
            }
        }
        for phases in &timeline.side_by_side {
            for life in lifetimes.iter_mut().filter(|life| life.first < phases.end && phases.start <= life.last) {
                (life.first, life.last) = (life.first.min(phases.start), life.last.max(phases.end - 1));
            }
        }
        lifetimes.sort_by_key(|life| life.first);
        lifetimes
    }

    /// The most bytes that one phase has alive. No arena needs fewer.
    pub fn live_bytes(&self) -> usize {
        let mut changes: Vec<(usize, isize)> = Vec::new();
        for Lifetime { bytes, first, last, .. } in self.lifetimes() {
            changes.extend([(first, bytes as isize), (last + 1, -(bytes as isize))]);
        }
        changes.sort_unstable();
        let totals = changes.iter().scan(0, |alive, (_, change)| {
            *alive += change;
            Some(*alive as usize)
        });
        totals.max().unwrap_or(0)
    }
}
