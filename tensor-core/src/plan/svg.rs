//! What both pictures are drawn with.

use super::Kernel;
use std::fmt::{Display, Write};

pub const MARGIN: f64 = 16.0;
/// Of the title, the totals and the key to the colours.
pub const HEADING: f64 = 88.0;
/// The advance of the monospaced font, which is about the same in all that are common.
pub const LETTER: f64 = 7.25;

/// They show on both backgrounds.
const COLOURS: [(&str, &str); 6] = [
    ("product", "#3b82d9"),
    ("convolution", "#9467d8"),
    ("attention", "#d9559b"),
    ("reduce", "#d98324"),
    ("scatter", "#a8977b"),
    ("map", "#2f9e6e"),
];

/// The picture has a background of its own, so it is legible whichever scheme its page has.
const STYLE: &str = "\
.plan text { font: 12px 'DejaVu Sans Mono', Menlo, Consolas, monospace; fill: #1f2328 }
.plan .bold { font-weight: bold } .plan .faint { fill: #59636e } .plan .end { text-anchor: end }
.plan .middle { text-anchor: middle } .plan .paper { fill: #ffffff } .plan .band { fill: #f0f2f5 }
@media (prefers-color-scheme: dark) {
.plan text { fill: #e6edf3 } .plan .faint { fill: #9ea7b3 } .plan .paper { fill: #0d1117 } .plan .band { fill: #1a2029 }
}";

pub fn colour(kernel: &Kernel) -> &'static str {
    let words = || kernel.kind.split(' ');
    COLOURS.iter().find(|(kind, _)| words().any(|word| word == *kind)).map_or("gray", |(_, colour)| colour)
}

/// `text`, or its start and an ellipsis, in at most `width` pixels.
pub fn fitted(text: &str, width: f64) -> String {
    let letters = (width / LETTER) as usize;
    if text.chars().count() <= letters {
        text.into()
    } else {
        text.chars().take(letters.saturating_sub(1)).chain(['…']).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Area {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

pub struct Picture(String);

impl Picture {
    /// With a heading, and a key to the colours of `kernels`.
    pub fn new(width: f64, height: f64, [title, totals]: [&str; 2], kernels: &[Kernel]) -> Picture {
        let mut picture = Picture(String::new());
        picture.add(format_args!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="plan" width="{width}" height="{height}" viewBox="0 0 {width} {height}">"#
        ));
        picture.add(format_args!("<style>\n{STYLE}\n</style>"));
        picture.rectangle(Area { x: 0.0, y: 0.0, width, height }, r#"class="paper" rx="6""#);
        picture.text([MARGIN, 26.0], "bold", &fitted(title, width - 2.0 * MARGIN));
        picture.text([MARGIN, 45.0], "faint", totals);
        let mut x = MARGIN;
        for (kind, own) in COLOURS.into_iter().filter(|(_, own)| kernels.iter().any(|kernel| colour(kernel) == *own)) {
            picture.rectangle(Area { x, y: 57.0, width: 11.0, height: 11.0 }, format_args!(r#"fill="{own}" rx="2""#));
            picture.text([x + 16.0, 67.0], "faint", kind);
            x += 34.0 + LETTER * kind.len() as f64;
        }
        picture
    }

    pub fn add(&mut self, element: impl Display) {
        let _ = writeln!(self.0, "{element}");
    }

    pub fn rectangle(&mut self, Area { x, y, width, height }: Area, attributes: impl Display) {
        self.add(format_args!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" {attributes}/>"#));
    }

    /// A tinted rectangle with an outline. A band behind it does not change its colour.
    pub fn card(&mut self, area: Area, colour: &str, radius: f64) {
        self.rectangle(area, format_args!(r#"rx="{radius}" class="paper""#));
        self.rectangle(area, format_args!(r#"rx="{radius}" fill="{colour}" fill-opacity="0.2" stroke="{colour}""#));
    }

    pub fn text(&mut self, [x, y]: [f64; 2], class: &str, text: &str) {
        self.add(format_args!(r#"<text x="{x:.1}" y="{y:.1}" class="{class}">{}</text>"#, escaped(text)));
    }

    /// Centred on the point, and read from the bottom up.
    pub fn upright_text(&mut self, [x, y]: [f64; 2], text: &str) {
        self.add(format_args!(r#"<g transform="rotate(-90 {x:.1} {y:.1})">"#));
        self.text([x, y], "middle", text);
        self.add("</g>");
    }

    /// A browser shows `tip` while the pointer is over what `draw` adds.
    pub fn with_tip(&mut self, tip: &str, draw: impl FnOnce(&mut Picture)) {
        self.add(format_args!("<g><title>{}</title>", escaped(tip)));
        draw(self);
        self.add("</g>");
    }

    pub fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

/// XML has no way to write most control characters.
fn escaped(text: &str) -> String {
    let text = text.replace(|letter: char| letter.is_control() && letter != '\n', " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
