//! Reads `recipes.txt`, and fills in a recipe's blanks.

use crate::generate::Generator;
use crate::program::{Definition, Kind, Type};
use fastrand::Rng;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use tensor_compiler::graph::DType;

pub const TEXT: &str = include_str!("recipes.txt");

pub struct Recipe {
    weight: usize,
    dtype: &'static str,
    ranks: RangeInclusive<usize>,
    pub has_slope: bool,
    text: &'static str,
}

static RECIPES: LazyLock<Vec<Recipe>> = LazyLock::new(|| {
    let recipe = |line: &'static str| {
        let [weight, dtype, rank, text] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let least = rank[..1].parse().unwrap_or(0);
        let ranks = least..=if rank.contains(['*', '+']) { usize::MAX } else { least };
        Recipe { weight: weight.parse().unwrap(), dtype, ranks, has_slope: !rank.ends_with('!'), text: text.trim() }
    };
    TEXT.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(recipe).collect()
});

pub fn choose(random: &mut Rng, operand: &Type) -> Option<&'static Recipe> {
    let fitting =
        RECIPES.iter().filter(|own| own.dtype == operand.dtype.name() && own.ranks.contains(&operand.sizes.len()));
    random.choice(fitting.flat_map(|own| std::iter::repeat_n(own, own.weight)).collect::<Vec<_>>())
}

impl Recipe {
    pub fn expand(&self, generator: &mut Generator, operand: &Definition) -> String {
        let mut text = self.text.to_string();
        while let Some(close) = text.find('}') {
            let open = text[..close].rfind('{').unwrap();
            let chosen = generator
                .random
                .choice(text[open + 1..close].split('~').collect::<Vec<_>>())
                .unwrap()
                .trim()
                .to_string();
            text.replace_range(open..=close, &chosen);
        }
        let ty = operand.tensor.as_ref().unwrap();
        let mut axes: Vec<usize> = (0..ty.sizes.len()).collect();
        generator.random.shuffle(&mut axes);
        let mut filled = HashMap::from([(b'x', operand.name.clone())]);
        while let Some(at) = text.find('$') {
            let letter = text.as_bytes()[at + 1];
            text.replace_range(at..at + 2, filled.entry(letter).or_insert_with(|| fill(letter, generator, ty, &axes)));
        }
        let mut last = String::new();
        while let Some(at) = text.find('@') {
            let mut end = at + 1;
            if !text[end..].starts_with('@') {
                end += text[end..].find(']').unwrap();
                last = leaf(&text[at + 1..end], generator);
            }
            text.replace_range(at..=end, &last);
        }
        text
    }
}

/// `axes` are those of `ty`, shuffled.
fn fill(letter: u8, generator: &mut Generator, ty: &Type, axes: &[usize]) -> String {
    let (sizes, rank, random) = (&ty.sizes, axes.len(), &mut generator.random);
    let size = |axis: usize| if sizes[axis].contains(' ') { format!("({})", sizes[axis]) } else { sizes[axis].clone() };
    match letter {
        b'z' => generator.any(ty.clone(), |other| other == ty),
        b'y' | b'm' => {
            let dtype = if letter == b'm' { DType::Bool } else { ty.dtype };
            let first = if random.bool() { 0 } else { random.usize(..=rank) };
            let own = sizes[first..].iter().map(|size| if random.u8(..4) == 0 { "1".into() } else { size.clone() });
            let broadcasts = |other: &Type| {
                let mut pairs = other.sizes.iter().rev().zip(sizes.iter().rev());
                other.dtype == dtype && pairs.all(|(one, other)| one == other || one == "1" || other == "1")
            };
            let own = Type { sizes: own.collect(), dtype };
            generator.any(own, broadcasts)
        }
        b'w' => generator.recent(|other| other.dtype.is_float()).map_or(String::new(), |own| own.name),
        b'd' => (axes[0] as isize - if random.bool() { rank as isize } else { 0 }).to_string(),
        b'e' => axes[1].to_string(),
        b'n' => size(axes[0]),
        b'0'..=b'3' => size(usize::from(letter - b'0')),
        b'K' => size(rank - 2),
        b'L' => size(rank - 1),
        b'S' => format!("[{}]", sizes.join(", ")),
        b'R' => regrouped((0..rank).map(size), random),
        b'p' => format!("{axes:?}"),
        b'A' => format!("{:?}", &axes[..if random.bool() { 1 } else { random.usize(1..=rank) }]),
        b'N' | b'M' => generator.size(true),
        b'C' | b'D' => generator.size(false),
        b'k' | b'l' => random.u8(1..=3).to_string(),
        b't' => random.bool().to_string(),
        b'f' => random.choice(["0.3", "0.75", "1.5", "(-0.4)"]).unwrap().into(),
        _ => panic!("a recipe has the unknown blank ${}", char::from(letter)),
    }
}

/// Cuts the sizes into factors, and joins those anew.
fn regrouped(sizes: impl Iterator<Item = String>, random: &mut Rng) -> String {
    let mut factors: Vec<String> = Vec::new();
    for size in sizes {
        match size
            .parse::<usize>()
            .ok()
            .and_then(|size| (2..size).find(|factor| size % factor == 0).map(|factor| (size, factor)))
        {
            Some((size, factor)) => factors.extend([factor, size / factor].map(|factor| factor.to_string())),
            None => factors.push(size),
        }
    }
    if random.bool() {
        random.shuffle(&mut factors);
    }
    let joined = factors.into_iter().reduce(|all, factor| all + if random.bool() { " * " } else { ", " } + &factor);
    format!("[{}]", joined.unwrap_or("1".into()))
}

/// `text` follows an `@`, and lacks its last bracket.
fn leaf(text: &str, generator: &mut Generator) -> String {
    let (head, sizes) = text.split_once('[').unwrap();
    let sizes: Vec<String> = sizes.split(", ").filter(|size| !size.is_empty()).map(Into::into).collect();
    if head.ends_with('!') {
        return generator.define("self.f", "", Kind::Field(format!("{text}]")), None);
    }
    let Some(limit) = head.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) else {
        let ty = Type { sizes, dtype: DType::F32 };
        return generator.any(ty.clone(), |other| *other == ty);
    };
    let ty = Some(Type { sizes, dtype: DType::U32 });
    // An argument's name says what its values stay below.
    match limit.parse::<usize>() {
        Ok(limit) => generator.define("x", &format!("_below_{limit}"), Kind::Argument, ty),
        Err(_) => format!("{}.minimum({limit} - 1)", generator.define("x", "_below_18", Kind::Argument, ty)),
    }
}
