//! The picture of the fused graph. Each kernel has a row, so no text is ever crossed, whatever the model's size.
//!
//! A result goes straight down to the next kernel, and along a rail to those further on. The rails are on the right, so
//! that the hundreds of a large training step do not push the kernels out of sight.

use super::svg::{Area, HEADING, LETTER, MARGIN, Picture, colour, fitted};
use super::{Kernel, Plan};
use crate::entry::description::{Access, Loop, Storage};
use crate::text;
use std::collections::{BTreeSet, HashMap};

const CARD_WIDTH: f64 = 700.0;
const CARD_HEIGHT: f64 = 58.0;
const GAP: f64 = 16.0;
const PADDING: f64 = 10.0;
/// From a card's top to where arrows enter it, and from its bottom to where they leave.
const PORT: f64 = 15.0;
const RAIL_SPACING: f64 = 9.0;
/// Between the nearest rail and the cards.
const APPROACH: f64 = 22.0;
/// For the phases' numbers.
const GUTTER: f64 = 100.0;
/// For each level of loops, between the gutter and the cards.
const LOOP_WIDTH: f64 = 32.0;

pub(super) fn draw(plan: &Plan) -> String {
    let (kernels, loops) = (plan.kernels(), plan.description.loops());
    let readers = readers(kernels);
    let rails = rails(&readers);
    let left = GUTTER + LOOP_WIDTH * loops.iter().map(|own| depth(own, &loops) + 1).max().unwrap_or(0) as f64;
    let right = left + CARD_WIDTH;
    let rail_at = |rail: usize| right + APPROACH + RAIL_SPACING * rail as f64;
    let width = rails.iter().flatten().max().map_or(right, |&rail| rail_at(rail)) + MARGIN;
    let mut picture = Picture::new(width, top(kernels.len()) + GAP / 2.0, [&plan.title(), &plan.totals()], kernels);

    for phase in kernels.chunk_by(|one, next| one.phase == next.phase) {
        let (y, height) = (top(phase[0].number) - GAP / 2.0, (CARD_HEIGHT + GAP) * phase.len() as f64);
        if phase[0].phase % 2 == 0 {
            picture.rectangle(Area { x: 0.0, y, width, height }, r#"class="band""#);
        }
        picture.text([MARGIN, y + 25.0], "faint", &format!("phase {}", phase[0].phase));
    }
    for own in &loops {
        way_back(&mut picture, own, kernels, GUTTER + LOOP_WIDTH * depth(own, &loops) as f64, left);
    }

    // For each kernel, where the furthest rail that it reads from lies.
    let mut entries = vec![right; kernels.len()];
    let entry_height = |kernel: usize| top(kernel) + PORT;
    for (writer, kernel) in kernels.iter().enumerate() {
        let colour = colour(kernel);
        if readers[writer].contains(&(writer + 1)) {
            let (x, y, length) = (right - 24.0, top(writer) + CARD_HEIGHT, GAP - 8.0);
            let path = format!("M{x} {y}v{length}h-4l4 7l4 -7h-4");
            picture.add(format_args!(r#"<path d="{path}" fill="{colour}" stroke="{colour}"/>"#));
        }
        let (Some(rail), Some(&last)) = (rails[writer], readers[writer].last()) else { continue };
        let (x, y) = (rail_at(rail), top(writer) + CARD_HEIGHT - PORT);
        let path = format!("M{right} {y}H{}q8 0 8 8V{}", x - 8.0, entry_height(last));
        picture.add(format_args!(r#"<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>"#));
        for &reader in readers[writer].range(writer + 2..) {
            picture.add(format_args!(r#"<circle cx="{x}" cy="{}" r="3.5" fill="{colour}"/>"#, entry_height(reader)));
            entries[reader] = entries[reader].max(x);
        }
    }

    for (kernel, x) in kernels.iter().zip(entries) {
        if x > right {
            let path = format!("M{x} {}H{}v-4l-7 4l7 4v-4", entry_height(kernel.number), right + 8.0);
            picture.add(format_args!(r#"<path d="{path}" fill="gray" stroke="gray"/>"#));
        }
        picture.with_tip(&kernel.to_string(), |picture| card(picture, kernel, [left, top(kernel.number)]));
    }
    picture.finish()
}

fn top(kernel: usize) -> f64 {
    HEADING + (CARD_HEIGHT + GAP) * kernel as f64
}

/// How many of `loops` lie around `own`, which is among them. Of two with the same phases, the earlier is outside.
fn depth(own: &Loop, loops: &[Loop]) -> usize {
    let earlier = loops.iter().take_while(|other| !std::ptr::eq(*other, own));
    earlier.filter(|other| other.phases.contains(own.phases.start())).count()
}

/// An arrow from a loop's last kernel to its first, in the column at `x`. The cards start at `left`.
fn way_back(picture: &mut Picture, Loop { phases, length }: &Loop, kernels: &[Kernel], x: f64, left: f64) {
    let mut inside = kernels.iter().filter(|kernel| phases.contains(&kernel.phase)).map(|kernel| top(kernel.number));
    let Some(first) = inside.next() else { return };
    let (start, end) = (inside.next_back().unwrap_or(first) + CARD_HEIGHT - PORT, first + PORT);
    let path = format!("M{left} {start}H{}q-8 0 -8 -8V{}q0 -8 8 -8H{}", x + 24.0, end + 8.0, left - 1.0);
    picture.add(format_args!(r#"<path d="{path}l-6 -4m6 4l-6 4" fill="none" stroke="gray" stroke-width="2"/>"#));
    picture.upright_text([x + 9.0, (start + end) / 2.0], &fitted(&format!("{length} times"), start - end + 3.0 * PORT));
}

fn card(picture: &mut Picture, kernel: &Kernel, [x, y]: [f64; 2]) {
    picture.card(Area { x, y, width: CARD_WIDTH, height: CARD_HEIGHT }, colour(kernel), 5.0);
    let (x, width) = (x + PADDING, CARD_WIDTH - 2.0 * PADDING);
    let lines = fitted(&text::lines(kernel.lines), width / 3.0);
    let room = width - LETTER * (lines.chars().count() + 2) as f64;
    picture.text([x, y + 17.0], "bold", &fitted(&format!("{}: {}", kernel.number, kernel.kind), room));
    picture.text([x + width, y + 17.0], "faint end", &lines);
    picture.text([x, y + 33.0], "faint", &fitted(&kernel.texts.join(" · "), width));

    let names = |is_read: bool| {
        let tensors = kernel.tensors(|access| (access == Access::Reads) == is_read);
        let mut names: Vec<&str> = tensors.map(|tensor| tensor.name).collect();
        // So what is cut off is an optimizer's state, and not the parameter or a temporary.
        names.sort_by_key(|name| name.len());
        names.join(", ")
    };
    let (read, written) = (names(true), names(false));
    let written = fitted(&written, (width / 2.0).max(width - LETTER * (read.chars().count() + 3) as f64));
    let read = fitted(&read, width - LETTER * (written.chars().count() + 3) as f64);
    picture.text([x, y + 49.0], "", format!("{read} → {written}").trim_start());
}

/// For each kernel, the later ones that read what it writes.
fn readers(kernels: &[Kernel]) -> Vec<BTreeSet<usize>> {
    let mut readers = vec![BTreeSet::new(); kernels.len()];
    let mut writers: HashMap<usize, Vec<usize>> = HashMap::new();
    for kernel in kernels {
        for Storage { number, outermost, .. } in kernel.tensors(|access| access != Access::Writes) {
            for &writer in writers.get(number).or(writers.get(outermost)).into_iter().flatten() {
                readers[writer].insert(kernel.number);
            }
        }
        for written in kernel.tensors(|access| access != Access::Reads) {
            for storage in [written.number, written.outermost] {
                writers.entry(storage).or_default().push(kernel.number);
            }
        }
    }
    readers
}

/// For each kernel that needs a rail, its number. Short ones lie nearest to the cards, so few cross.
fn rails(readers: &[BTreeSet<usize>]) -> Vec<Option<usize>> {
    let spans = readers.iter().enumerate().filter_map(|(writer, own)| Some(writer..*own.range(writer + 2..).last()?));
    let mut spans: Vec<_> = spans.collect();
    spans.sort_by_key(|span| span.len());
    let (mut rails, mut taken) = (vec![None; readers.len()], vec![BTreeSet::new(); readers.len()]);
    for span in spans {
        let rail = (0..).find(|rail: &usize| taken[span.clone()].iter().all(|gap| !gap.contains(rail)));
        rails[span.start] = rail;
        taken[span].iter_mut().for_each(|gap| gap.extend(rail));
    }
    rails
}
