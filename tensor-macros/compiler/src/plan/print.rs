//! A plan as text, one step a line. With `{:#}` it is a tree, with each task's dependencies and tiling.

use super::{Plan, Step, Task, Work};
use crate::graph::Role;
use std::fmt;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let steps = self.timeline().steps;
        let noun = if steps.len() == 1 { "kernel" } else { "kernels" };
        writeln!(f, "{} {noun}, {} bytes of temporaries", steps.len(), self.arena_bytes)?;
        if f.alternate() {
            return self.print_tree(f, &self.tasks, "");
        }
        for placed in steps {
            let lines = placed.step.lines.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
            let noun = if placed.step.lines.len() == 1 { "line" } else { "lines" };
            writeln!(f, "{:3}  {}: {}  {noun} {lines}", placed.phase, placed.kind(), self.operands_text(placed.step))?;
        }
        Ok(())
    }
}

impl Plan {
    fn print_tree(&self, f: &mut fmt::Formatter, tasks: &[Task], indent: &str) -> fmt::Result {
        for (number, Task { work, dependencies, phase }) in tasks.iter().enumerate() {
            write!(f, "{indent}#{number} phase {phase}")?;
            if !dependencies.is_empty() {
                write!(f, ", after{}", dependencies.iter().map(|other| format!(" #{other}")).collect::<String>())?;
            }
            match work {
                Work::Step(step) => {
                    let tiling = step.tiling.map_or(String::new(), |tiling| format!("; {tiling}"));
                    writeln!(f, ": {} {}{tiling}", step.kernel, self.operands_text(step))?;
                }
                Work::Loop(inner) => {
                    writeln!(f, ": {} times", inner.length)?;
                    self.print_tree(f, &inner.body, &format!("{indent}    "))?;
                }
            }
        }
        Ok(())
    }

    fn operands_text(&self, step: &Step) -> String {
        let names = |storages: Vec<usize>| {
            storages.iter().map(|&storage| &*self.storages[storage].name).collect::<Vec<_>>().join(", ")
        };
        let written: Vec<usize> = step.written().collect();
        let is_shown = |storage: &usize| !written.contains(storage) && self.storages[*storage].role != Role::Scalar;
        let read = step.operands.iter().copied().filter(is_shown).collect();
        format!("({}) -> ({})", names(read), names(written))
    }
}
