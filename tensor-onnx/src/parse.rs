//! Reads the messages of `onnx.proto`. The numbers are those of their fields.

use crate::graph::{Attribute, Dimension, Graph, Input, Node, Place, Tensor};
use crate::wire::{Field, Wire, damaged};
use crate::{Element, Result};
use std::collections::HashMap;
use std::path::{Component, Path};

/// Protocol buffers end here, so a larger model has external data.
const MAX_BYTES: u64 = 2 << 30;
const LFS_POINTER: &[u8] = b"version https://git-lfs";
const MAX_ELEMENTS: usize = u32::MAX as usize;
/// Subgraphs nest at most so deep, which keeps the stack small.
pub const MAX_NESTING: usize = 16;

/// The version of each domain.
pub type Opsets = HashMap<String, i64>;

pub struct File {
    pub graph: Graph,
    pub opsets: Opsets,
    /// The key has the domain, the name and the overload.
    pub functions: HashMap<[String; 3], Function>,
}

#[derive(Default)]
pub struct Function {
    pub body: Graph,
    pub opsets: Opsets,
    pub defaults: Vec<(String, Attribute)>,
}

pub fn file(wire: &mut Wire, length: u64) -> Result<File> {
    if length > MAX_BYTES {
        return Err(format!("it has {length} bytes, and an ONNX file at most {MAX_BYTES}; save it with external data"));
    }
    let mut start = Vec::new();
    wire.append(&(0..length.min(LFS_POINTER.len() as u64)), &mut start)?;
    if start == LFS_POINTER {
        return Err("it is a Git LFS pointer, not the file that it stands for; fetch that with `git lfs pull`".into());
    }
    let (mut main, mut opsets, mut functions) = (None, Opsets::new(), HashMap::new());
    wire.message(&(0..length), |wire, field| {
        match field.number {
            7 => main = Some(graph(wire, &field, 0)?),
            8 => opsets.extend([opset(wire, &field)?]),
            25 => functions.extend([function(wire, &field)?]),
            _ => {}
        }
        Ok(())
    })?;
    match main {
        _ if length == 0 => damaged("it is empty"),
        None => damaged("it has no graph"),
        Some(_) if opsets.is_empty() => damaged("it names no opset"),
        Some(graph) => Ok(File { graph, opsets, functions }),
    }
}

fn domain(wire: &mut Wire, field: &Field) -> Result<String> {
    wire.text(field).map(|domain| if domain == "ai.onnx" { String::new() } else { domain })
}

fn opset(wire: &mut Wire, field: &Field) -> Result<(String, i64)> {
    let mut opset = (String::new(), 0);
    wire.message(&field.bytes, |wire, field| {
        match field.number {
            1 => opset.0 = domain(wire, &field)?,
            2 => opset.1 = field.integer,
            _ => {}
        }
        Ok(())
    })?;
    Ok(opset)
}

fn function(wire: &mut Wire, field: &Field) -> Result<([String; 3], Function)> {
    let (mut key, mut function) = (<[String; 3]>::default(), Function::default());
    wire.message(&field.bytes, |wire, field| {
        match field.number {
            1 => key[1] = wire.text(&field)?,
            4 => function.body.inputs.push(Input { name: wire.text(&field)?, ..Input::default() }),
            5 => function.body.outputs.push(wire.text(&field)?),
            7 => function.body.nodes.push(node(wire, &field, 0)?),
            9 => function.opsets.extend([opset(wire, &field)?]),
            10 => key[0] = domain(wire, &field)?,
            11 => function.defaults.push(attribute(wire, &field, 0)?),
            13 => key[2] = wire.text(&field)?,
            _ => {}
        }
        Ok(())
    })?;
    Ok((key, function))
}

fn graph(wire: &mut Wire, field: &Field, nesting: usize) -> Result<Graph> {
    if nesting > MAX_NESTING {
        return Err(format!("its subgraphs nest more than {MAX_NESTING} deep"));
    }
    let mut graph = Graph::default();
    wire.message(&field.bytes, |wire, field| {
        match field.number {
            1 => graph.nodes.push(node(wire, &field, nesting)?),
            5 => graph.initializers.push(tensor(wire, &field)?),
            11 => graph.inputs.push(input(wire, &field)?),
            12 => graph.outputs.push(input(wire, &field)?.name),
            15 => return Err("it has a sparse initializer, which is not supported; save it as a dense one".into()),
            _ => {}
        }
        Ok(())
    })?;
    Ok(graph)
}

fn node(wire: &mut Wire, field: &Field, nesting: usize) -> Result<Node> {
    let mut node = Node::default();
    wire.message(&field.bytes, |wire, field| {
        match field.number {
            1 => node.inputs.push(wire.text(&field)?),
            2 => node.outputs.push(wire.text(&field)?),
            3 => node.name = wire.text(&field)?,
            4 => node.operator = wire.text(&field)?,
            5 => node.attributes.push(attribute(wire, &field, nesting)?),
            7 => node.domain = domain(wire, &field)?,
            8 => node.overload = wire.text(&field)?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(node)
}

fn attribute(wire: &mut Wire, field: &Field, nesting: usize) -> Result<(String, Attribute)> {
    let (mut name, mut kind, mut whole) = (String::new(), 0, None);
    let (mut floats, mut integers, mut texts) = (Vec::new(), Vec::new(), Vec::new());
    wire.message(&field.bytes, |wire, field| {
        match field.number {
            1 => name = wire.text(&field)?,
            2 | 7 => floats.extend(wire.contents(&field)?.as_chunks().0.iter().copied().map(f32::from_le_bytes)),
            3 | 8 => integers.extend(wire.integers(&field)?),
            4 | 9 => texts.push(String::from_utf8_lossy(&wire.contents(&field)?).into_owned()),
            5 => whole = Some(Attribute::Tensor(tensor(wire, &field)?.1)),
            6 => whole = Some(Attribute::Graph(graph(wire, &field, nesting + 1)?)),
            20 => kind = field.integer,
            21 => whole = Some(Attribute::Reference(wire.text(&field)?)),
            _ => {}
        }
        Ok(())
    })?;
    // A writer may leave out a value that is zero or empty.
    let value = whole.unwrap_or_else(|| match kind {
        1 => Attribute::Float(floats.pop().unwrap_or_default()),
        2 => Attribute::Integer(integers.pop().unwrap_or_default()),
        3 => Attribute::Text(texts.pop().unwrap_or_default()),
        6 => Attribute::Floats(floats),
        7 => Attribute::Integers(integers),
        8 => Attribute::Texts(texts),
        _ => Attribute::Other,
    });
    Ok((name, value))
}

fn input(wire: &mut Wire, field: &Field) -> Result<Input> {
    let mut input = Input::default();
    wire.message(&field.bytes, |wire, field| match field.number {
        1 => wire.text(&field).map(|name| input.name = name),
        2 => each(wire, &field, 1, |wire, tensor_type| {
            wire.message(&tensor_type.bytes, |wire, field| {
                match field.number {
                    1 => input.element = Some(Element::of_code(field.integer)),
                    2 => input.shape = Some(shape(wire, &field)?),
                    _ => {}
                }
                Ok(())
            })
        }),
        _ => Ok(()),
    })?;
    Ok(input)
}

fn shape(wire: &mut Wire, field: &Field) -> Result<Vec<Dimension>> {
    let mut shape = Vec::new();
    each(wire, field, 1, |wire, dimension| {
        let mut size = Dimension::Symbolic("?".into());
        wire.message(&dimension.bytes, |wire, field| {
            match field.number {
                // Some exporters write 0 or -1 for a size that varies.
                1 if field.integer > 0 => size = Dimension::Fixed(field.integer),
                2 => size = Dimension::Symbolic(wire.text(&field)?),
                _ => {}
            }
            Ok(())
        })?;
        shape.push(size);
        Ok(())
    })?;
    Ok(shape)
}

/// Visits the fields of `message` that have one `number`.
fn each(
    wire: &mut Wire,
    message: &Field,
    number: u64,
    mut visit: impl FnMut(&mut Wire, Field) -> Result<()>,
) -> Result<()> {
    wire.message(&message.bytes, |wire, field| if field.number == number { visit(wire, field) } else { Ok(()) })
}

fn tensor(wire: &mut Wire, field: &Field) -> Result<(String, Tensor)> {
    let (mut name, mut sizes, mut element) = (String::new(), Vec::new(), Element::of_code(0));
    let (mut parts, mut are_varints, mut entries, mut is_external) = (Vec::new(), false, HashMap::new(), false);
    wire.message(&field.bytes, |wire, field| {
        match field.number {
            1 => sizes.extend(wire.integers(&field)?),
            2 => element = Element::of_code(field.integer),
            4 | 5 | 7 | 9 | 10 | 11 => {
                are_varints = matches!(field.number, 5 | 7 | 11);
                parts.push(field.bytes);
            }
            8 => name = wire.text(&field)?,
            13 => {
                let mut entry = <[String; 2]>::default();
                wire.message(&field.bytes, |wire, side| {
                    wire.text(&side).map(|text| entry[usize::from(side.number != 1)] = text)
                })?;
                entries.extend([<(String, String)>::from(entry)]);
            }
            14 => is_external = field.integer == 1,
            _ => {}
        }
        Ok(())
    })?;
    let shape: Option<Vec<usize>> = sizes.iter().map(|&size| size.try_into().ok()).collect();
    let is_small = |shape: &Vec<usize>| {
        shape
            .iter()
            .try_fold(1, |count: usize, &size| count.checked_mul(size.max(1)))
            .is_some_and(|count| count <= MAX_ELEMENTS)
    };
    let Some(shape) = shape.filter(is_small) else {
        return Err(format!("`{name}` has the shape {sizes:?}, but a tensor has 0 to {MAX_ELEMENTS} elements"));
    };
    let present: u64 = parts.iter().map(|part| part.end - part.start).sum();
    let place = if is_external { external(&name, &entries)? } else { Place::Inside { parts, are_varints } };
    let tensor = Tensor { element, shape, place };
    let present =
        if is_external { entries.get("length").and_then(|length| length.parse().ok()) } else { Some(present) };
    let fits = |present: u64| if are_varints { 8 * present >= tensor.bytes() } else { present == tensor.bytes() };
    match present {
        Some(present) if !fits(present) && element.bits() > 0 => {
            damaged(&format!("`{name}` is {} of shape {sizes:?}, but has {present} bytes", element.name()))
        }
        _ => Ok((name, tensor)),
    }
}

fn external(name: &str, entries: &HashMap<String, String>) -> Result<Place> {
    let location = entries.get("location").cloned().unwrap_or_default();
    let is_plain = |part: Component| matches!(part, Component::Normal(_) | Component::CurDir);
    if location.is_empty() || !Path::new(&location).components().all(is_plain) {
        return Err(format!("it puts `{name}` in {location:?}, which is not a file in its folder"));
    }
    match entries.get("offset").map_or(Ok(0), |offset| offset.parse()) {
        Ok(offset) => Ok(Place::External { location, offset }),
        Err(_) => damaged(&format!("the offset of `{name}` is not a number")),
    }
}
