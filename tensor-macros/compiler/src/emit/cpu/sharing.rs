//! Lets kernels whose code differs only in large sizes and constants share one routine, which reads those from the kernel.
//!
//! Otherwise each width of a convolutional network, and each layer with a constant of its own, would be compiled anew.

use super::instruction;
use crate::HashMap;
use crate::size::Size;

/// A number that may vary stands between two of these, after its kind: `f` for a float, `s` for a size, and `u` for a
/// size by which a loop might be unrolled.
const MARK: char = '\u{1}';
/// Where a routine reads its numbers. That is outside all loops, since a store might seem to change them.
pub(super) const READ_NUMBERS: &str = "\u{2}\n";
/// Stands for a routine's number in its own code.
pub(super) const OWN_NUMBER: &str = "\u{3}";

/// The code of a size, whose large numbers may vary.
pub(super) fn size(size: &Size) -> String {
    if size.axes() == 0 && size.as_constant().is_none() {
        return size.code_with(&any_size);
    }
    size.code_with(&|number| format!("{MARK}u{number}{MARK}"))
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
    /// A size that might unroll a loop may vary only if it is at least `least_shared`. Without that, no size may.
    pub fn new(code: &str, least_shared: Option<i64>) -> Variant {
        let mut pieces = code.split(MARK);
        let mut variant = Variant { outline: Vec::from_iter(pieces.next().map(String::from)), numbers: Vec::new() };
        while let (Some(marked), Some(after)) = (pieces.next(), pieces.next()) {
            let ((kind, digits), last) = (marked.split_at(1), variant.outline.last_mut().expect("it has a start"));
            let number = digits.parse().expect("a mark holds an integer");
            if kind != "f" && least_shared.is_none_or(|least| kind == "u" && number < least) {
                last.extend([digits, after]);
            } else {
                last.push(if kind == "f" { 'f' } else { 's' });
                variant.outline.push(after.into());
                variant.numbers.push(number);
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
        families.into_iter().map(|(outline, members)| (outline, variables(outline, &members))).collect();

    let (mut shared, mut known) = (Shared::default(), HashMap::default());
    for variant in variants {
        let (variables, mut numbers) = (&variables[&variant.outline[..]], Vec::new());
        for (&number, &variable) in variant.numbers.iter().zip(variables) {
            numbers.extend((variable == Some(numbers.len())).then_some(number));
        }
        let routine = *known.entry(&variant.outline).or_insert_with(|| {
            let number = shared.routines.len();
            shared.routines.push(variant.code(variables).replace(OWN_NUMBER, &number.to_string()));
            number
        });
        shared.instances.push(Instance { routine, numbers });
    }
    shared
}

/// The variable for each number that differs among a family's members. Numbers that are equal in each member have one.
fn variables(outline: &[String], members: &[&[i64]]) -> Vec<Option<usize>> {
    let mut known: HashMap<(bool, Vec<i64>), usize> = HashMap::default();
    let variable = |at: usize| {
        let (values, next) = (Vec::from_iter(members.iter().map(|numbers| numbers[at])), known.len());
        let varies = values.iter().any(|&value| value != values[0]);
        varies.then(|| *known.entry((outline[at].ends_with('s'), values)).or_insert(next))
    };
    (0..outline.len() - 1).map(variable).collect()
}
