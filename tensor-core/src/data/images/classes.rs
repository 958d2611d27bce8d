//! Tells a second class in a mask from the shades that a soft edge or JPEG's noise leaves around the first.

pub(super) type Colour = [u16; 3];

pub(super) const BLACK: Colour = [0; 3];

/// A foreground below this level is a class's number, and no one blurs those.
const LEAST_SOFT_LEVEL: u16 = 128;
/// Noise and the ringing of a resize make more shades than this, so each of fewer shades must be part of an edge.
const FEW_SHADES: usize = 8;
/// No soft edge has a square of this side in one colour.
const FLAT_SIDE: usize = 3;

/// A colour's brightest channel.
pub(super) fn level([red, green, blue]: Colour) -> u16 {
    red.max(green).max(blue)
}

/// A mask's pixels, row by row.
pub(super) struct Colours<'a> {
    pub pixels: &'a [Colour],
    pub width: usize,
    /// The colour with the highest level, which is taken for the foreground.
    pub peak: Colour,
}

impl Colours<'_> {
    /// A colour that is neither the background, the foreground, nor a blend of them at an edge.
    pub fn second_class(&self, is_lossy: bool) -> Option<Colour> {
        let (shades, top) = (self.first_shades(), level(self.peak));
        let &first = shades.first()?;
        if top < LEAST_SOFT_LEVEL {
            return Some(first);
        }
        let colour_at = |at: usize| self.pixels[at];
        let other_hue = self.between().map(colour_at).find(|&colour| self.hue_error(colour) > top / 4 * 3);
        let other_hue = other_hue.or_else(|| self.without_background());
        if is_lossy {
            return other_hue.or_else(|| self.second_noisy_area());
        }
        let is_flat = |&at: &usize| self.is_even(at, FLAT_SIDE, 0);
        let is_near = |at: usize, colour: Colour| distance(colour_at(at), colour) <= top / 32;
        // A lossless file may have been a JPEG once, whose noise has flat areas next to black and to the peak.
        if self.between().any(|at| is_near(at, self.peak)) {
            let mut far = self.between().filter(|&at| !is_near(at, self.peak) && !is_near(at, BLACK));
            return other_hue.or_else(|| far.find(is_flat).map(colour_at)).or_else(|| self.second_noisy_area());
        }
        // An edge has shades on both sides of the middle, so low values alone are classes beside an "ignore" label.
        let are_all_low = self.between().all(|at| level(colour_at(at)) < top / 2);
        let only_shades = Some(first).filter(|_| shades.len() == 1 || are_all_low);
        let apart_from_edges =
            || shades.iter().copied().find(|&shade| shades.len() <= FEW_SHADES && !self.is_edge(shade));
        other_hue.or(only_shades).or_else(|| self.between().find(is_flat).map(colour_at)).or_else(apart_from_edges)
    }

    /// The colour furthest from the peak, if no pixel is dark. It is then a stroke on a light ground, however thin.
    fn without_background(&self) -> Option<Colour> {
        let top = level(self.peak);
        if self.pixels.iter().any(|&colour| level(colour) <= top / 4) {
            return None;
        }
        let furthest = self.pixels.iter().copied().max_by_key(|&colour| distance(colour, self.peak));
        furthest.filter(|&colour| distance(colour, self.peak) > top / 8)
    }

    /// The places of the pixels that are neither black nor the peak.
    fn between(&self) -> impl Iterator<Item = usize> {
        (0..self.pixels.len()).filter(|&at| self.pixels[at] != BLACK && self.pixels[at] != self.peak)
    }

    /// The distinct colours of those pixels, until there are more than a few.
    fn first_shades(&self) -> Vec<Colour> {
        let mut shades = Vec::new();
        for colour in self.between().map(|at| self.pixels[at]) {
            if !shades.contains(&colour) {
                shades.push(colour);
            }
            if shades.len() > FEW_SHADES {
                break;
            }
        }
        shades
    }

    /// How far `colour` is from the peak, once that is dimmed to its level.
    fn hue_error(&self, colour: Colour) -> u16 {
        let dimmed = |channel: u16| u32::from(channel) * u32::from(level(colour)) / u32::from(level(self.peak));
        distance(colour, self.peak.map(|channel| dimmed(channel) as u16))
    }

    /// Whether `shade` has the peak's hue, and mostly lies between a darker and a brighter pixel.
    fn is_edge(&self, shade: Colour) -> bool {
        let is_on_slope = |at: usize| {
            let (x, y, height) = (at % self.width, at / self.width, self.pixels.len() / self.width);
            let near = |middle: usize, end: usize| middle.saturating_sub(1)..end.min(middle + 2);
            let around = near(y, height).flat_map(|y| near(x, self.width).map(move |x| y * self.width + x));
            let mut levels = around.map(|at| level(self.pixels[at]));
            levels.clone().any(|other| other < level(shade)) && levels.any(|other| other > level(shade))
        };
        let places = || self.between().filter(|&at| self.pixels[at] == shade);
        let has_hue = self.hue_error(shade) <= level(self.peak) / 32;
        has_hue && 2 * places().filter(|&at| is_on_slope(at)).count() >= places().count()
    }

    /// The colour of a nearly flat area that is far from the peak, or from another such area. Ringing lifts the peak
    /// above the foreground's own colour, so areas are compared more closely with each other than with it.
    fn second_noisy_area(&self) -> Option<Colour> {
        let top = level(self.peak);
        let rows = (0..self.pixels.len()).step_by(2 * self.width);
        let places = rows.flat_map(|row| (row..row + self.width).step_by(2));
        let mut areas: Vec<Colour> = places.filter_map(|at| self.noisy_area(at)).collect();
        areas.dedup();
        let brightest = areas.iter().copied().max_by_key(|&colour| level(colour))?;
        areas.into_iter().find(|&colour| distance(colour, brightest) > top / 5 || level(colour) < top / 5 * 3)
    }

    /// The colour of the four small squares that start at `at`, if it is not dark and they differ by noise alone.
    /// Noise cancels in each square's mean, where the slope of an edge does not.
    fn noisy_area(&self, at: usize) -> Option<Colour> {
        let top = level(self.peak);
        if level(self.pixels[at]) <= top / 8 || !self.is_even(at, 2 * FLAT_SIDE, top / 6) {
            return None;
        }
        let mean = |corner: usize| {
            let rows = (0..FLAT_SIDE).flat_map(|below| &self.pixels[corner + below * self.width..][..FLAT_SIDE]);
            let sums =
                rows.fold([0; 3], |sums, colour| [0, 1, 2].map(|channel| sums[channel] + u32::from(colour[channel])));
            sums.map(|sum| (sum / (FLAT_SIDE * FLAT_SIDE) as u32) as u16)
        };
        let [first, others @ ..] = [0, 1, self.width, self.width + 1].map(|step| mean(at + step * FLAT_SIDE));
        let is_area = level(first) > top / 8 && others.iter().all(|&other| distance(first, other) <= top / 40);
        is_area.then_some(first)
    }

    /// Whether a square of this side starts at `at`, with no colour further than `tolerance` from its first.
    fn is_even(&self, at: usize, side: usize, tolerance: u16) -> bool {
        let is_near = |&colour: &Colour| distance(colour, self.pixels[at]) <= tolerance;
        let row = |below: usize| self.pixels.get(at + below * self.width..)?.get(..side);
        at % self.width + side <= self.width
            && (0..side).all(|below| row(below).is_some_and(|row| row.iter().all(is_near)))
    }
}

fn distance(one: Colour, other: Colour) -> u16 {
    level([0, 1, 2].map(|channel| one[channel].abs_diff(other[channel])))
}
