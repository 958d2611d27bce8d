//! Made-up pictures whose masks are known: find the discs among the boxes.

use crate::net::SIDE;
use fastrand::Rng;
use tensor_core::data::Dataset;

/// So many scenes, each drawn from its index. Discs and boxes have the same colours and sizes, so
/// only their outlines tell them apart.
pub struct Scenes(pub usize);

struct Shape {
    centre: [f32; 2],
    radius: f32,
    is_disc: bool,
    colour: [u8; 3],
}

impl Dataset for Scenes {
    type Batch = (Vec<u8>, Vec<u8>);

    fn len(&self) -> usize {
        self.0
    }

    fn shapes(&self) -> Vec<Vec<usize>> {
        vec![vec![3, SIDE, SIDE], vec![1, SIDE, SIDE]]
    }

    fn read(&self, index: usize, (pixels, masks): &mut Self::Batch) -> tensor_core::Result<()> {
        let mut random = Rng::with_seed(index as u64);
        // From front to back. The first is a disc, so that no mask is empty.
        let shapes = [true, false, random.bool(), random.bool()].map(|is_disc| Shape::random(&mut random, is_disc));
        let shown = |at: usize| shapes.iter().find(|shape| shape.covers(at));
        for channel in 0..3 {
            let [top, bottom] = [(); 2].map(|()| random.usize(..110));
            pixels.extend((0..SIDE * SIDE).map(|at| {
                let background = (top * (SIDE - at / SIDE) + bottom * (at / SIDE)) / SIDE;
                shown(at).map_or(background as u8, |shape| shape.colour[channel]) + random.u8(..30)
            }));
        }
        masks.extend((0..SIDE * SIDE).map(|at| u8::from(shown(at).is_some_and(|shape| shape.is_disc))));
        Ok(())
    }
}

impl Shape {
    fn random(random: &mut Rng, is_disc: bool) -> Shape {
        let mut length = |least: f32, most: f32| (least + (most - least) * random.f32()) * SIDE as f32;
        let (centre, radius) = ([length(0.1, 0.9), length(0.1, 0.9)], length(0.08, 0.18));
        Shape { centre, radius, is_disc, colour: [(); 3].map(|()| random.u8(70..225)) }
    }

    fn covers(&self, at: usize) -> bool {
        let (x, y) = ((at % SIDE) as f32 - self.centre[0], (at / SIDE) as f32 - self.centre[1]);
        if self.is_disc { x * x + y * y < self.radius * self.radius } else { x.abs().max(y.abs()) < 0.9 * self.radius }
    }
}
