//! Lets kernels whose code differs only in large sizes and constants share one routine, which reads those from the kernel.
//!
//! Otherwise each width of a convolutional network, and each layer with a constant of its own, would be compiled anew.

use super::instruction;
use crate::HashMap;
use crate::size::Size;

/// Fewer kernels than this keep their numbers, which makes their code quicker and easier to read.
const LEAST_VARIANTS: usize = 3;
/// A loop that is shorter than this gains from being unrolled, so its code keeps the size.
const LARGE: u64 = 64;

/// A number that may vary stands between two of these, after `s` for a size or `f` for a float.
const MARK: char = '\u{1}';
/// Where a routine reads its numbers. That is outside all loops, since a store might seem to change them.
pub(super) const READ_NUMBERS: &str = "\u{2}\n";
/// Stands for a routine's number in its own code.
pub(super) const OWN_NUMBER: &str = "\u{3}";

/// The code of a size, whose large numbers may vary.
pub(super) fn size(size: &Size) -> String {
    size.code_with(&|number| if number >= LARGE { any_size(number) } else { number.to_string() })
}

/// A number that may vary however small it is.
pub(super) fn any_size(number: u64) -> String {
    format!("{MARK}s{number}{MARK}")
}

pub(super) fn float(number: f64) -> String {
    format!("{MARK}f{}{MARK}", (number as f32).to_bits().cast_signed())
}

/// A routine's code, cut at the numbers that may vary.
#[derive(Default)]
pub(super) struct Variant {
    /// What stands before each number, ending in its kind, and then the rest.
    outline: Vec<String>,
    /// A float is given by its bits.
    numbers: Vec<i64>,
}

impl Variant {
    /// Without `shares_sizes`, only floats may vary.
    pub fn new(code: &str, shares_sizes: bool) -> Variant {
        let mut pieces = code.split(MARK);
        let mut variant = Variant { outline: Vec::from_iter(pieces.next().map(String::from)), numbers: Vec::new() };
        while let (Some(marked), Some(after)) = (pieces.next(), pieces.next()) {
            let ((kind, digits), last) = (marked.split_at(1), variant.outline.last_mut().expect("it has a start"));
            if kind == "s" && !shares_sizes {
                last.extend([digits, after]);
            } else {
                *last += kind;
                variant.outline.push(after.into());
                variant.numbers.push(digits.parse().expect("a mark holds an integer"));
            }
        }
        variant
    }

    /// The code, in which the number at each position is the variable that `variables` gives, or else its own value.
    fn code(&self, variables: &[Option<usize>]) -> String {
        let (mut code, mut reads, mut count) = (String::new(), Vec::new(), 0);
        for ((before, &number), &variable) in self.outline.iter().zip(&self.numbers).zip(variables) {
            let (before, kind) = before.split_at(before.len() - 1);
            if variable == Some(count) {
                reads.push(format!("let n{count} = call.{}({count});", if kind == "s" { "size" } else { "float" }));
                count += 1;
            }
            code += before;
            code += &match variable {
                Some(variable) => format!("n{variable}"),
                None if kind == "s" => number.to_string(),
                None => instruction::float(f32::from_bits(number as u32).into()),
            };
        }
        code += &self.outline[self.numbers.len()];
        let expand = |line: &str| match line.strip_suffix(READ_NUMBERS) {
            Some(indent) => reads.iter().flat_map(|read| [indent, read, "\n"]).collect(),
            None => line.to_string(),
        };
        code.split_inclusive('\n').map(expand).collect()
    }
}

/// The distinct routines, and what each variant becomes.
#[derive(Default)]
pub(super) struct Shared {
    pub routines: Vec<String>,
    pub instances: Vec<Instance>,
}

pub(super) struct Instance {
    pub routine: usize,
    /// The values of the routine's variables.
    pub numbers: Vec<i64>,
}

pub(super) fn share(variants: &[&Variant]) -> Shared {
    let mut families: HashMap<&[String], Vec<&[i64]>> = HashMap::default();
    for variant in variants {
        families.entry(&variant.outline).or_default().push(&variant.numbers);
    }
    let variables: HashMap<&[String], Vec<Option<usize>>> =
        families.into_iter().map(|(outline, members)| (outline, variables(outline, members))).collect();

    let (mut shared, mut known) = (Shared::default(), HashMap::default());
    for variant in variants {
        let (variables, mut numbers, mut fixed) = (&variables[&variant.outline[..]], Vec::new(), Vec::new());
        for (&number, &variable) in variant.numbers.iter().zip(variables) {
            match variable {
                Some(variable) if variable == numbers.len() => numbers.push(number),
                Some(_) => {}
                None => fixed.push(number),
            }
        }
        let routine = *known.entry((&variant.outline, fixed)).or_insert_with(|| {
            let number = shared.routines.len();
            shared.routines.push(variant.code(variables).replace(OWN_NUMBER, &number.to_string()));
            number
        });
        shared.instances.push(Instance { routine, numbers });
    }
    shared
}

/// The variable for each number that differs among a family's members. Numbers that are equal in each member have one.
fn variables(outline: &[String], mut members: Vec<&[i64]>) -> Vec<Option<usize>> {
    members.sort_unstable();
    members.dedup();
    let mut known: HashMap<(bool, Vec<i64>), usize> = HashMap::default();
    let variable = |at: usize| {
        let (values, next) = (Vec::from_iter(members.iter().map(|numbers| numbers[at])), known.len());
        let varies = members.len() >= LEAST_VARIANTS && values.iter().any(|&value| value != values[0]);
        varies.then(|| *known.entry((outline[at].ends_with('s'), values)).or_insert(next))
    };
    (0..outline.len() - 1).map(variable).collect()
}
