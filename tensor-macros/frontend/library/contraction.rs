pub fn outer(input: Tensor, vec2: Tensor) -> Tensor {
    assert!(
        input.dim() == 1 && vec2.dim() == 1,
        "`outer` takes two vectors, not {} and {}",
        input.shape(),
        vec2.shape()
    );
    input.unsqueeze(1) * vec2
}

// The operands are multiplied from the left, each pair in one batched matmul.
pub fn einsum(equation: &str, operands: _) -> Tensor {
    let tensors = as_list(operands);
    let (inputs, output, sizes) = subscripts(equation, tensors.map(|tensor| tensor.shape()));
    let shape = |labels| labels.map(|label| sizes[label]);
    let grouped = |(tensor, labels), groups| {
        let order = groups.fold([], |all, group| all.chain(group)).map(|label| position_of(label, labels));
        let counts = groups.map(|group| shape(group).fold(1, |count, size| count * size));
        tensor.expand(shape(labels)).permute(order).reshape(counts)
    };
    let terms = tensors.zip(inputs);
    let product = (1..terms.len()).fold(terms[0], |left, next| {
        let (right, needed) = (terms[next], inputs[next + 1..].fold(output, |all, labels| all.chain(labels)));
        let ((shared, rows), (_, columns)) = (parted(left.1, right.1), parted(right.1, left.1));
        let (batch, inner) = parted(shared, needed);
        let labels = batch.chain(rows).chain(columns);
        let matrices = grouped(left, [batch, rows, inner]).matmul(grouped(right, [batch, inner, columns]));
        (matrices.reshape(shape(labels)), labels)
    });
    grouped(product, [output, parted(product.1, output).1]).sum(1).reshape(shape(output))
}

// The position of `label` among `labels`, or `None` if it is not there.
fn position_of(label: usize, labels: _) -> _ {
    labels.enumerate().fold(None, |found, (position, candidate)| if candidate == label { position } else { found })
}

// The labels that `others` has too, and the rest.
fn parted(labels: _, others: _) -> _ {
    labels.fold(([], []), |(shared, rest), label| {
        if position_of(label, others) == None { (shared, rest.chain([label])) } else { (shared.chain([label]), rest) }
    })
}

pub fn addmm(
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    #[default(1.0)] beta: f32,
    #[default(1.0)] alpha: f32,
) -> Tensor {
    added_product(input, matmul_of_ranks(mat1, mat2, [2, 2]), beta, alpha)
}

pub fn addmv(input: Tensor, mat: Tensor, vec: Tensor, #[default(1.0)] beta: f32, #[default(1.0)] alpha: f32) -> Tensor {
    added_product(input, matmul_of_ranks(mat, vec, [2, 1]), beta, alpha)
}

pub fn addr(
    input: Tensor,
    vec1: Tensor,
    vec2: Tensor,
    #[default(1.0)] beta: f32,
    #[default(1.0)] alpha: f32,
) -> Tensor {
    added_product(input, outer(vec1, vec2), beta, alpha)
}

pub fn baddbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    #[default(1.0)] beta: f32,
    #[default(1.0)] alpha: f32,
) -> Tensor {
    added_product(input, matmul_of_ranks(batch1, batch2, [3, 3]), beta, alpha)
}

pub fn addbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    #[default(1.0)] beta: f32,
    #[default(1.0)] alpha: f32,
) -> Tensor {
    added_product(input, einsum("bik,bkj->ij", [batch1, batch2]), beta, alpha)
}

fn matmul_of_ranks(left: Tensor, right: Tensor, ranks: _) -> Tensor {
    assert!(
        [left.dim(), right.dim()] == ranks,
        "the factors need {ranks} dimensions, but are {} and {}",
        left.shape(),
        right.shape()
    );
    left.matmul(right)
}

// With a `beta` of zero, not even a NaN in `input` counts.
fn added_product(input: Tensor, product: Tensor, beta: f32, alpha: f32) -> Tensor {
    unless_zero(beta, beta * input.expand(product.shape())) + alpha * product
}

pub fn vdot(input: Tensor, other: Tensor) -> Tensor {
    matmul_of_ranks(input, other, [1, 1])
}

pub fn inner(input: Tensor, other: Tensor) -> Tensor {
    if input.dim() == 0 || other.dim() == 0 { input * other } else { tensordot(input, other, [[-1], [-1]]) }
}

// `dims` is how many of the last dimensions of `a` meet the first of `b`, or a list of dimensions for each.
pub fn tensordot(a: Tensor, b: Tensor, #[default(2)] dims: _) -> Tensor {
    let [of_a, of_b] =
        if is_list(dims) { dims.map(as_list) } else { [(-dims..0).map(|dim| dim), (0..dims).map(|dim| dim)] };
    let count = of_a.len();
    let (left, right) = (a.movedim(of_a, (-count..0).map(|dim| dim)), b.movedim(of_b, (0..count).map(|dim| dim)));
    let (rows, summed, columns) =
        (left.shape()[..a.dim() - count], left.shape()[a.dim() - count..], right.shape()[count..]);
    assert!(
        summed == right.shape()[..count],
        "the dimensions {dims} of {} and {} differ in size",
        a.shape(),
        b.shape()
    );
    let terms = summed.fold(1, |product, size| product * size);
    left.reshape([-1, terms]).matmul(right.reshape([terms, -1])).reshape(rows.chain(columns))
}

pub fn kron(input: Tensor, other: Tensor) -> Tensor {
    let [a, b] = [input, other].map(|factor| raised_to(factor, input.dim().max(other.dim())));
    let spread =
        |factor, place| factor.reshape(factor.shape().fold([], |all, size| all.chain([[size, 1], [1, size]][place])));
    (spread(a, 0) * spread(b, 1)).reshape(a.shape().zip(b.shape()).map(|(one, other)| one * other))
}

// Without `dim`, it takes the first dimension of size 3.
pub fn cross(input: Tensor, other: Tensor, #[default(None)] dim: _) -> Tensor {
    let [a, b] = broadcast_tensors([input, other]);
    let first = (0..a.dim()).rev().fold(-1, |found, axis| if is_proved(input.size(axis) == 3) { axis } else { found });
    let axis = if dim == None { first } else { dim };
    assert!(a.size(axis) == 3, "a cross product needs a dimension of size 3, but the shape is {}", a.shape());
    let term = |one, other| a.narrow(axis, one, 1) * b.narrow(axis, other, 1);
    cat([(1, 2), (2, 0), (0, 1)].map(|(next, last)| term(next, last) - term(last, next)), axis)
}

pub fn bilinear(input1: Tensor, input2: Tensor, weight: Tensor, #[default(None)] bias: _) -> Tensor {
    shifted(einsum("...i,oij,...j->...o", [input1, weight, input2]), bias)
}

pub struct Bilinear<
    const IN1_FEATURES: usize,
    const IN2_FEATURES: usize,
    const OUT_FEATURES: usize,
    const BIAS: bool = true,
> {
    #[init(uniform(-rsqrt(IN1_FEATURES), rsqrt(IN1_FEATURES)))]
    weight: Param![OUT_FEATURES, IN1_FEATURES, IN2_FEATURES],
    #[when(BIAS)]
    #[init(uniform(-rsqrt(IN1_FEATURES), rsqrt(IN1_FEATURES)))]
    bias: Param![OUT_FEATURES],
}

impl Bilinear {
    fn forward(&self, input1: Tensor, input2: Tensor) -> Tensor {
        bilinear(input1, input2, self.weight, if BIAS { self.bias } else { None })
    }
}
