// How ONNX's values are held. Every float is an `f32`, a `uint8` is a `u8`, and every other integer an `i32`. `None` stands
// for an input that is left out, and for an empty tensor. A sequence is an array.

// Checks a call's arguments against the name, type and shape of each of the file's inputs.
pub fn inputs(given: _, declared: _) -> _ {
    let described = |(name, element_type, shape)| {
        let sizes = if shape == None { [".."] } else { shape.fold([], |all, size| all.chain([", ", size]))[1..] };
        text(["\n  ", name, ": ", element_type, " ["].chain(sizes).chain(["]"]))
    };
    given.zip(declared).map(|(input, (name, element_type, shape))| {
        if input == None || !fits_input(input, element_type, shape) {
            let found = if input == None { "missing" } else { text([input]) };
            assert!(
                false,
                "`{name:words}` is {found:words}, but the file's inputs are:{:words}",
                text(declared.map(described))
            );
        }
        if element_type == "uint8" && input.dtype() != u8 {
            check(
                ((input >= 0) & (input <= u8::MAX)).all(),
                "an input that the file declares as uint8 must be from 0 to 255",
            );
        }
        cast(as_tensor(input), held_as(element_type))
    })
}

fn fits_input(input: Tensor, element_type: &str, shape: _) -> bool {
    let kinds =
        [input.dtype(), held_as(element_type)].map(|dtype| if dtype == u32 || dtype == u8 { i32 } else { dtype });
    let has_size = |fits, (size, own)| fits && (is_text(size) || is_proved(size == own));
    kinds[0] == kinds[1]
        && (shape == None || (shape.len() == input.dim() && shape.zip(input.shape()).fold(true, has_size)))
}

fn as_tensor(value: Tensor) -> Tensor {
    value
}

pub fn constant(numbers: _, element_type: &str) -> Tensor {
    tensor(numbers, held_as(element_type))
}

fn held_as(element_type: &str) -> DType {
    if element_type == "float" {
        f32
    } else if element_type == "bool" {
        bool
    } else if element_type == "uint8" {
        u8
    } else {
        i32
    }
}

// The least and the greatest integer of a type.
fn range_of(element_type: &str) -> _ {
    if element_type == "int64" || element_type == "int32" {
        return (i32::MIN, i32::MAX);
    }
    let ranges = [
        ("uint8", 0, 255),
        ("int8", -128, 127),
        ("uint16", 0, 65535),
        ("int16", -32768, 32767),
        ("uint4", 0, 15),
        ("int4", -8, 7),
    ];
    let range = ranges
        .fold(None, |found, (name, least, greatest)| if name == element_type { (least, greatest) } else { found });
    assert!(range != None, "this needs an integer type, not {element_type}");
    range
}

// The elements of an input that sets a shape or an option.
fn setting(value: _, name: &str) -> _ {
    if value == None || is_list(value) {
        return if value == None { [] } else { value };
    }
    let numbers = known(value);
    assert!(
        numbers != None,
        "`{name:words}` must be known while the crate builds, but it depends on a tensor's values"
    );
    numbers
}

fn one_setting(value: _, name: &str) -> _ {
    let numbers = setting(value, name);
    assert!(numbers.len() == 1, "`{name:words}` is one number, not {numbers}");
    numbers[0]
}

fn has_item(items: _, wanted: _) -> bool {
    for item in items {
        if is_proved(item == wanted) {
            return true;
        }
    }
    false
}

fn product_of(numbers: _) -> _ {
    let mut product = 1;
    for number in numbers {
        product *= number;
    }
    product
}

pub fn Cast(input: _, element_type: &str) -> Tensor {
    if input == None {
        return None;
    }
    let dtype = held_as(element_type);
    if dtype == f32 || dtype == bool {
        return cast(as_tensor(input), dtype);
    }
    let (whole, (least, greatest)) = (as_tensor(input) as i32, range_of(element_type));
    if dtype == u8 || greatest == i32::MAX {
        return cast(whole, dtype);
    }
    (whole.wrapping_sub(least) & (greatest - least)).wrapping_add(least)
}

pub fn CastLike(input: _, target_type: _, element_type: &str) -> Tensor {
    Cast(input, element_type)
}

pub fn ConstantOfShape(input: _, #[default(0.0)] value: Tensor) -> Tensor {
    let shape = setting(input, "input");
    if has_item(shape, 0) { None } else { value.reshape([]).expand(shape) }
}

pub fn Range(start: _, limit: _, delta: _, element_type: &str) -> Tensor {
    let [first, past, step] = [(start, "start"), (limit, "limit"), (delta, "delta")].map(|(value, name)| {
        let number = one_setting(value, name);
        if is_integer(number) || number.floor() != number || number.abs() > 1e9 { number } else { number as isize }
    });
    assert!(is_constant(step) && step != 0, "`delta` is a constant other than zero, not {step}");
    let count = if is_integer(first) && is_integer(past) && is_integer(step) {
        (if step > 0 { past - first } else { first - past } + step.abs() - 1) / step.abs()
    } else {
        assert!(is_constant([first, past]), "a range to a bounded size needs a whole `start` and `delta`");
        // The first cast rounds to `f32`, in which the quotient of 0.3 and 0.1 is whole.
        let below = ((past - first) / step) as isize;
        below + ((past - first) / step - below > 1e-6 * below) as isize
    };
    if is_proved(count <= 0) { None } else { cast(iota(count), held_as(element_type)) * step + first }
}

pub fn EyeLike(input: Tensor, element_type: &str, #[default(0)] k: isize) -> Tensor {
    assert!(input.dim() == 2, "`EyeLike` takes a matrix, not {}", input.shape());
    let (columns, diagonal) = columns_and_diagonal(input, k);
    cast(columns == diagonal, held_as(element_type))
}

pub fn RandomUniform(shape: _, #[default(0.0)] low: f32, #[default(1.0)] high: f32) -> Tensor {
    low + (high - low) * rand(shape)
}

pub fn RandomUniformLike(input: Tensor, #[default(0.0)] low: f32, #[default(1.0)] high: f32) -> Tensor {
    RandomUniform(input.shape(), low, high)
}

pub fn RandomNormal(shape: _, #[default(0.0)] mean: f32, #[default(1.0)] scale: f32) -> Tensor {
    mean + scale * randn(shape)
}

pub fn RandomNormalLike(input: Tensor, #[default(0.0)] mean: f32, #[default(1.0)] scale: f32) -> Tensor {
    RandomNormal(input.shape(), mean, scale)
}
