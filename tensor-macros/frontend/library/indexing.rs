// An index that is out of range fails the call.

pub fn gather(input: Tensor, dim: isize, index: Tensor) -> Tensor {
    check_indices(input, dim, index, "gather");
    primitive::gather(trimmed(input, with_size(index, dim, input.size(dim))), dim, index)
}

// Of the elements that go to one place, the last stays.
pub fn scatter(input: Tensor, dim: isize, index: Tensor, src: _) -> Tensor {
    check_indices(input, dim, index, "scatter");
    let source = if is_constant(src) { full(index.shape(), src, input.dtype()) } else { src };
    let source =
        if input.dtype() == i32 || input.dtype() == u32 { as_wide_integer(source, input.dtype()) } else { source };
    scattered(input, dim, index, source, primitive::scatter_over)
}

pub fn scatter_add(input: Tensor, dim: isize, index: Tensor, src: Tensor) -> Tensor {
    check_indices(input, dim, index, "scatter_add");
    if [[input.dtype(), src.dtype()], [src.dtype(), input.dtype()]].fold(false, |any, types| any || types == [u32, i32])
    {
        return scatter_add(input as i32, dim, index, src as i32);
    }
    scattered(input, dim, index, src, primitive::scatter_add)
}

pub fn index_copy(input: Tensor, dim: isize, index: Tensor, source: Tensor) -> Tensor {
    scatter(input, dim, slices_at(input, dim, index, source), source)
}

pub fn index_add(input: Tensor, dim: isize, index: Tensor, source: Tensor, #[default(1)] alpha: _) -> Tensor {
    scatter_add(
        input,
        dim,
        slices_at(input, dim, index, source),
        if is_proved(alpha == 1) { source } else { source * alpha },
    )
}

fn as_wide_integer(input: Tensor, dtype: DType) -> Tensor {
    if input.dtype() == i32 || input.dtype() == u32 { cast(input, dtype) } else { input }
}

// `put` is the primitive, whose index has the shape of its base on all other dimensions.
fn scattered(input: Tensor, dim: isize, index: Tensor, src: Tensor, put: _) -> Tensor {
    assert!(
        src.dim() == index.dim(),
        "`src` needs as many dimensions as the index {}, but it is {}",
        index.shape(),
        src.shape()
    );
    assert!(src.dtype() == input.dtype(), "`src` holds {}, but the input holds {}", src.dtype(), input.dtype());
    let corner = trimmed(input, with_size(index, dim, input.size(dim)));
    with_part(input, corner, put(corner, dim, index, trimmed(src, index.shape())))
}

// The index that scatters each slice of `source` to its position along `dim`.
fn slices_at(input: Tensor, dim: isize, index: Tensor, source: Tensor) -> Tensor {
    assert!(index.dim() <= 1, "`index` is a vector of positions, not {}", index.shape());
    let shape = with_size(input, dim, index.numel());
    assert!(source.shape() == shape, "these positions need a `source` of shape {shape}, not {}", source.shape());
    along(index, input, dim).expand(shape)
}

pub fn index_select(input: Tensor, dim: isize, index: Tensor) -> Tensor {
    assert!(index.dim() <= 1, "`index_select` takes a vector of indices, not {}", index.shape());
    check_positions(index, input.size(dim), "index");
    chosen_along(input, dim, index)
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
    let mut rows = chosen_along(weight, 0, input.flatten()).reshape(input.shape().chain([weight.size(1)]));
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
fn chosen_along(input: Tensor, dim: isize, positions: Tensor) -> Tensor {
    let indices = along(if positions.dtype() == f32 { positions as u32 } else { positions }, input, dim);
    primitive::gather(input, dim, indices.expand(with_size(input, dim, positions.numel())))
}

// Sums the gradients of the lookups that met in one row. Gives what the evaluator's `Rows` holds.
fn coalesced(indices: Tensor, terms: Tensor) -> _ {
    let (sorted, order) = indices.flatten().sort();
    let starts_a_run = (sorted != place(sorted, 0, 1, sorted.size(0), 0)) & (iota(sorted.size(0)) > 0);
    let [rows, runs] = [sorted, starts_a_run.cumsum(0)].map(|column| column.unsqueeze(1).expand(terms.shape()));
    (rows, runs, primitive::scatter_add(zeros_like(terms), 0, runs, chosen_along(terms, 0, order)))
}

pub struct Embedding<
    const NUM_EMBEDDINGS: usize,
    const EMBEDDING_DIM: usize,
    const PADDING_IDX: _ = None,
    const MAX_NORM: _ = None,
    const NORM_TYPE: f32 = 2.0,
    const SPARSE: bool = false,
> {
    #[init(normal())]
    #[zero_row(if PADDING_IDX == None { None } else { row_number(PADDING_IDX, NUM_EMBEDDINGS) })]
    #[summed_dim(-1)]
    #[sparse(SPARSE)]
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
