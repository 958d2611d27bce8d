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
