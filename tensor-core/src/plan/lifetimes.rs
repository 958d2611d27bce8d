//! The picture of the arena: phases from left to right, and offsets from the bottom up.

use super::Plan;
use super::svg::{Area, HEADING, LETTER, MARGIN, Picture, colour};
use crate::entry::description::{Access, Lifetime};
use crate::text::{bytes, counted, lines};
use std::collections::HashMap;

/// At its least height.
const PLOT: Area = Area { x: 96.0, y: HEADING, width: 860.0, height: 440.0 };
const MAX_HEIGHT: f64 = 1300.0;
/// For the phases' numbers.
const FOOT: f64 = 48.0;
/// The least that holds a label.
const LINE_HEIGHT: f64 = 13.0;

pub(super) fn draw(plan: &Plan) -> String {
    let (kernels, width) = (plan.kernels(), PLOT.x + PLOT.width + MARGIN);
    if plan.arena_bytes() == 0 {
        return Picture::new(width, HEADING - 28.0, [&plan.title(), "It has no temporaries."], &[]).finish();
    }
    let plot = Area { height: height(plan), ..PLOT };
    let mut picture = Picture::new(width, plot.y + plot.height + FOOT, [&plan.title(), &totals(plan)], kernels);
    let (phase_width, byte_height) = (plot.width / plan.phases() as f64, plot.height / plan.arena_bytes() as f64);
    let bottom = plot.y + plot.height;

    let round_numbers = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
    let phases_a_band = round_numbers.into_iter().find(|&count| count as f64 * phase_width >= 40.0).unwrap_or(1);
    for (band, phase) in (0..plan.phases()).step_by(phases_a_band).enumerate() {
        let (x, phases) = (plot.x + phase_width * phase as f64, phases_a_band.min(plan.phases() - phase));
        if band % 2 == 0 {
            picture.rectangle(Area { x, width: phase_width * phases as f64, ..plot }, r#"class="band""#);
        }
        picture.text([x + phase_width / 2.0, bottom + 17.0], "faint middle", &phase.to_string());
    }
    picture.text([plot.x + plot.width / 2.0, bottom + 36.0], "faint middle", "phase");
    for offset in (0..=plan.arena_bytes()).step_by((plan.arena_bytes() / 8).next_power_of_two()) {
        let y = bottom - byte_height * offset as f64;
        picture.add(format_args!(r#"<path d="M{} {y:.1}h-5" stroke="gray"/>"#, plot.x));
        picture.text([plot.x - 9.0, y + 4.0], "faint end", &bytes(offset));
    }

    // The first to write it.
    let writers = kernels.iter().rev().flat_map(|kernel| {
        kernel.tensors(|access| access != Access::Reads).map(move |written| (written.outermost, kernel))
    });
    let writers: HashMap<usize, _> = writers.collect();
    for &Lifetime { storage, offset, bytes: size, first, last } in &plan.lifetimes {
        let area = Area {
            x: plot.x + phase_width * first as f64,
            y: bottom - byte_height * (offset + size) as f64,
            width: phase_width * (last + 1 - first) as f64,
            height: (byte_height * size as f64).max(0.5),
        };
        let writer = writers.get(&storage.number);
        let (sized, origin) = (format!("{storage}, {}", bytes(size)), writer.map(|own| format!("\nwritten by {own}")));
        let tip = format!("{sized} at offset {offset}, in phases {first} to {last}{}", origin.unwrap_or_default());
        picture.with_tip(&tip, |picture| {
            picture.card(area, writer.map_or("gray", |writer| colour(writer)), 0.0);
            let traced = writer.map(|own| format!("{sized}, from kernel {}, {}", own.number, lines(own.lines)));
            let labels = Vec::from_iter(traced.into_iter().chain([sized, storage.to_string(), storage.name.into()]));
            let fits = |label: &&String| area.height >= LINE_HEIGHT && LETTER * label.len() as f64 + 4.0 <= area.width;
            if let Some(label) = labels.iter().find(fits) {
                picture.text([area.x + area.width / 2.0, area.y + area.height / 2.0 + 4.0], "middle", label);
            }
        });
    }
    picture.finish()
}

/// Enough to label the buffers that have nine tenths of all the bytes.
fn height(plan: &Plan) -> f64 {
    let mut sizes: Vec<usize> = plan.lifetimes.iter().map(|own| own.bytes).collect();
    sizes.sort_unstable();
    let (tenth, mut passed) = (sizes.iter().sum::<usize>() / 10, 0);
    let least = sizes.into_iter().find(|size| {
        passed += size;
        passed > tenth
    });
    let needed = least.map_or(0.0, |least| LINE_HEIGHT * plan.arena_bytes() as f64 / least as f64);
    (needed.floor() + 1.0).clamp(PLOT.height, MAX_HEIGHT)
}

fn totals(plan: &Plan) -> String {
    let mut alive = vec![0; plan.phases()];
    for own in &plan.lifetimes {
        alive[own.first..=own.last].iter_mut().for_each(|total| *total += own.bytes);
    }
    let (all, most) = (plan.lifetimes.iter().map(|own| own.bytes).sum(), alive.into_iter().max().unwrap_or(0));
    let (buffers, arena) = (counted(plan.lifetimes.len(), "buffer"), bytes(plan.arena_bytes()));
    format!("An arena of {arena} for {buffers} of {} in all; at most {} is alive at once", bytes(all), bytes(most))
}
