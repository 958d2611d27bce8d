// An index that is out of range fails the call.

pub fn gather(input: Tensor, dim: isize, index: Tensor) -> Tensor {
    check_indices(input, dim, index, "gather");
    primitive::gather(trimmed(input, with_size(index, dim, input.size(dim))), dim, index)
}

pub fn scatter_add(input: Tensor, dim: isize, index: Tensor, src: Tensor) -> Tensor {
    check_indices(input, dim, index, "scatter_add");
    assert!(
        src.dim() == index.dim(),
        "`src` needs as many dimensions as the index {}, but it is {}",
        index.shape(),
        src.shape()
    );
    if [[input.dtype(), src.dtype()], [src.dtype(), input.dtype()]].fold(false, |any, types| any || types == [u32, i32])
    {
        return scatter_add(input as i32, dim, index, src as i32);
    }
    assert!(src.dtype() == input.dtype(), "`src` holds {}, but the input holds {}", src.dtype(), input.dtype());
    let (corner, terms) = (with_size(index, dim, input.size(dim)), trimmed(src, index.shape()));
    if is_proved(corner == input.shape()) {
        return primitive::scatter_add(input, dim, index, terms);
    }
    let sums = primitive::scatter_add(zeros_like(trimmed(input, corner)), dim, index, terms);
    input + (0..input.dim()).fold(sums, |padded, axis| place(padded, axis, 0, input.size(axis), 0))
}

pub fn index_select(input: Tensor, dim: isize, index: Tensor) -> Tensor {
    assert!(index.dim() <= 1, "`index_select` takes a vector of indices, not {}", index.shape());
    check_positions(index, input.size(dim), "index");
    select(input, dim, index)
}

// The row `padding_idx` gets no gradient.
pub fn embedding(
    input: Tensor,
    weight: Tensor,
    #[default(None)] padding_idx: _,
    #[default(None)] max_norm: _,
    #[default(2.0)] norm_type: f32,
) -> Tensor {
    assert!(weight.dim() == 2, "an embedding's weight is [rows, width], not {}", weight.shape());
    check_positions(input, weight.size(0), "index");
    let mut rows = select(weight, 0, input.flatten()).reshape(input.shape().chain([weight.size(1)]));
    if max_norm != None {
        // PyTorch renormalises the weight's rows in place, so the scaling has no part in the gradient.
        rows = custom_gradient(shortened(rows, max_norm, norm_type), rows);
    }
    if padding_idx == None {
        return rows;
    }
    custom_gradient(rows, if_else(input.unsqueeze(-1) == row_number(padding_idx, weight.size(0)), rows.detach(), rows))
}

pub fn one_hot(tensor: Tensor, num_classes: usize) -> Tensor {
    check_positions(tensor, num_classes, "class");
    (tensor.unsqueeze(-1) == iota(num_classes)) as u32
}

fn shortened(rows: Tensor, max_norm: f32, norm_type: f32) -> Tensor {
    let norms = rows.norm(norm_type, -1, keepdim = true);
    rows * if_else(norms > max_norm, max_norm / (norms + 1e-7), 1.0)
}

fn row_number(row: isize, rows: usize) -> usize {
    assert!(-rows <= row && row < rows, "`padding_idx` is {row}, but there are {rows} rows");
    if row < 0 { row + rows } else { row }
}

fn check_positions(index: Tensor, limit: usize, noun: &str) {
    assert!(
        index.dtype() != f32 && index.dtype() != bool,
        "indices are integers, not {}; declare `dtype = u32`",
        index.dtype()
    );
    check_index(index, limit, noun);
}

fn check_indices(input: Tensor, dim: isize, index: Tensor, operation: &str) {
    assert!(
        index.dim() == input.dim(),
        "`{operation:words}` needs an index with as many dimensions as {}, not {}",
        input.shape(),
        index.shape()
    );
    check_positions(index, input.size(dim), "index");
}

// The corner of `input` that has this shape.
fn trimmed(input: Tensor, shape: _) -> Tensor {
    (0..input.dim()).fold(input, |part, axis| {
        assert!(shape[axis] <= input.size(axis), "the index reaches {shape}, which is outside {}", input.shape());
        part.narrow(axis, 0, shape[axis])
    })
}

// `index_select` with no check: positions are rounded down, and held within the dimension.
fn select(input: Tensor, dim: isize, positions: Tensor) -> Tensor {
    let indices = along(if positions.dtype() == f32 { positions as u32 } else { positions }, input, dim);
    primitive::gather(input, dim, indices.expand(with_size(input, dim, positions.numel())))
}

pub struct Embedding<
    const NUM_EMBEDDINGS: usize,
    const EMBEDDING_DIM: usize,
    const PADDING_IDX: _ = None,
    const MAX_NORM: _ = None,
    const NORM_TYPE: f32 = 2.0,
> {
    #[init(normal())]
    #[zero_row(if PADDING_IDX == None { None } else { row_number(PADDING_IDX, NUM_EMBEDDINGS) })]
    #[summed_dim(-1)]
    weight: Param![NUM_EMBEDDINGS, EMBEDDING_DIM],
}

impl Embedding {
    fn forward(&self, input: Tensor) -> Tensor {
        let rows = embedding(input, self.weight, PADDING_IDX, MAX_NORM, NORM_TYPE);
        if MAX_NORM != None && self.training() {
            let uses = primitive::scatter_add(zeros(NUM_EMBEDDINGS), 0, input.flatten(), ones(input.numel()));
            let weight = shortened(self.weight, MAX_NORM, NORM_TYPE);
            self.weight.assign(if_else(uses.unsqueeze(1) > 0.0, weight, self.weight));
        }
        rows
    }
}
