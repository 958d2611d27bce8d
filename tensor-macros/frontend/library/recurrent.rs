pub struct LstmCell<const INPUT_SIZE: usize, const HIDDEN_SIZE: usize, const BIAS: bool = true> {
    #[packed]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    weight_ih: Param![4 * HIDDEN_SIZE, INPUT_SIZE],
    #[packed]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    weight_hh: Param![4 * HIDDEN_SIZE, HIDDEN_SIZE],
    #[when(BIAS)]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    bias_ih: Param![4 * HIDDEN_SIZE],
    #[when(BIAS)]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    bias_hh: Param![4 * HIDDEN_SIZE],
}

impl LstmCell {
    fn forward(&self, input: Tensor, #[default(None)] hx: _) -> _ {
        assert!(
            hx == None || (is_list(hx) && hx.len() == 2),
            "an `LstmCell` takes its state as a pair: `cell(x, (h, c))`"
        );
        let (h, c) = if hx == None { [zeros(with_size(input, -1, HIDDEN_SIZE)); 2] } else { hx };
        assert!(
            c.shape() == h.shape(),
            "an LSTM's two states need one shape, but they are {} and {}",
            h.shape(),
            c.shape()
        );
        lstm_step(gate_inputs(self, input, h, BIAS), c)
    }
}

pub struct GruCell<const INPUT_SIZE: usize, const HIDDEN_SIZE: usize, const BIAS: bool = true> {
    #[packed]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    weight_ih: Param![3 * HIDDEN_SIZE, INPUT_SIZE],
    #[packed]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    weight_hh: Param![3 * HIDDEN_SIZE, HIDDEN_SIZE],
    #[when(BIAS)]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    bias_ih: Param![3 * HIDDEN_SIZE],
    #[when(BIAS)]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    bias_hh: Param![3 * HIDDEN_SIZE],
}

impl GruCell {
    fn forward(&self, input: Tensor, #[default(None)] hx: _) -> Tensor {
        let h = if hx == None { zeros(with_size(input, -1, HIDDEN_SIZE)) } else { hx };
        gru_step(gate_inputs(self, input, h, BIAS), h)
    }
}

fn gate_inputs(cell: _, input: Tensor, state: Tensor, has_bias: bool) -> _ {
    let wanted = with_size(input, -1, cell.weight_hh.size(1));
    assert!(
        state.shape() == wanted,
        "the input {} needs a state of shape {wanted}, not {}",
        input.shape(),
        state.shape()
    );
    let (input_bias, state_bias) = if has_bias { (cell.bias_ih, cell.bias_hh) } else { (None, None) };
    (linear(input, cell.weight_ih, input_bias), linear(state, cell.weight_hh, state_bias))
}

fn lstm_step((from_input, from_state): _, c: Tensor) -> _ {
    let [admit, keep, candidate, reveal] = (from_input + from_state).chunk(4, -1);
    let next = keep.sigmoid() * c + admit.sigmoid() * candidate.tanh();
    (reveal.sigmoid() * next.tanh(), next)
}

fn gru_step(inputs: _, h: Tensor) -> Tensor {
    let [from_input, from_state] = inputs.map(|gates| gates.chunk(3, -1));
    let [reset, update] = [0, 1].map(|gate| (from_input[gate] + from_state[gate]).sigmoid());
    let candidate = (from_input[2] + reset * from_state[2]).tanh();
    candidate + update * (h - candidate)
}

pub struct Lstm<
    const INPUT_SIZE: usize,
    const HIDDEN_SIZE: usize,
    const NUM_LAYERS: usize = 1,
    const BIAS: bool = true,
    const BATCH_FIRST: bool = false,
    const DROPOUT: f32 = 0.0,
    const BIDIRECTIONAL: bool = false,
> {
    #[key = ""]
    layers: RecurrentLayers![4, INPUT_SIZE, HIDDEN_SIZE, BIAS, BIDIRECTIONAL, NUM_LAYERS],
}

impl Lstm {
    fn forward(&self, input: Tensor, #[default(None)] hx: _, #[default(None)] lengths: _) -> _ {
        assert!(hx == None || (is_list(hx) && hx.len() == 2), "an `Lstm` takes its state as a pair: `lstm(x, (h, c))`");
        recur(self.layers.cells(), input, if hx == None { [None; 2] } else { hx }, lengths, BATCH_FIRST, DROPOUT)
    }
}

pub struct Gru<
    const INPUT_SIZE: usize,
    const HIDDEN_SIZE: usize,
    const NUM_LAYERS: usize = 1,
    const BIAS: bool = true,
    const BATCH_FIRST: bool = false,
    const DROPOUT: f32 = 0.0,
    const BIDIRECTIONAL: bool = false,
> {
    #[key = ""]
    layers: RecurrentLayers![3, INPUT_SIZE, HIDDEN_SIZE, BIAS, BIDIRECTIONAL, NUM_LAYERS],
}

impl Gru {
    fn forward(&self, input: Tensor, #[default(None)] hx: _, #[default(None)] lengths: _) -> _ {
        let (output, [h]) = recur(self.layers.cells(), input, [hx], lengths, BATCH_FIRST, DROPOUT);
        (output, h)
    }
}

// The layers form a chain and not an array, because each layer's number is part of its tensors' names.
struct RecurrentLayers<
    const GATES: usize,
    const INPUT_SIZE: usize,
    const HIDDEN_SIZE: usize,
    const BIAS: bool,
    const BIDIRECTIONAL: bool,
    const NUM_LAYERS: usize,
    const LAYER: usize = 0,
> {
    #[key = ""]
    forwards: RecurrentCell![GATES, INPUT_SIZE, HIDDEN_SIZE, BIAS, text(["_l", LAYER])],
    #[when(BIDIRECTIONAL)]
    #[key = ""]
    backwards: RecurrentCell![GATES, INPUT_SIZE, HIDDEN_SIZE, BIAS, text(["_l", LAYER, "_reverse"])],
    #[when(LAYER + 1 < NUM_LAYERS)]
    #[key = ""]
    later: RecurrentLayers![
        GATES,
        (1 + BIDIRECTIONAL as usize) * HIDDEN_SIZE,
        HIDDEN_SIZE,
        BIAS,
        BIDIRECTIONAL,
        NUM_LAYERS,
        LAYER + 1
    ],
}

impl RecurrentLayers {
    // For each layer, a cell for each direction.
    fn cells(&self) -> _ {
        assert!(NUM_LAYERS > 0, "`num_layers` is at least 1");
        let directions = if BIDIRECTIONAL { [self.forwards, self.backwards] } else { [self.forwards] };
        if LAYER + 1 < NUM_LAYERS { [directions].chain(self.later.cells()) } else { [directions] }
    }
}

struct RecurrentCell<
    const GATES: usize,
    const INPUT_SIZE: usize,
    const HIDDEN_SIZE: usize,
    const BIAS: bool,
    const SUFFIX: &str,
> {
    #[packed]
    #[key(text(["weight_ih", SUFFIX]))]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    weight_ih: Param![GATES * HIDDEN_SIZE, INPUT_SIZE],
    #[packed]
    #[key(text(["weight_hh", SUFFIX]))]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    weight_hh: Param![GATES * HIDDEN_SIZE, HIDDEN_SIZE],
    #[when(BIAS)]
    #[key(text(["bias_ih", SUFFIX]))]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    bias_ih: Param![GATES * HIDDEN_SIZE],
    #[when(BIAS)]
    #[key(text(["bias_hh", SUFFIX]))]
    #[init(uniform(-rsqrt(HIDDEN_SIZE), rsqrt(HIDDEN_SIZE)))]
    bias_hh: Param![GATES * HIDDEN_SIZE],
}

impl RecurrentCell {
    fn forward(&self, input: Tensor, states: _) -> _ {
        let gates = gate_inputs(self, input, states[0], BIAS);
        if GATES == 4 { lstm_step(gates, states[1]) } else { [gru_step(gates, states[0])] }
    }
}

// `states` is `[h]` or `[h, c]`, and `None` stands for zeros. Gives the outputs and the last states.
fn recur(layers: _, input: Tensor, states: _, lengths: _, batch_first: bool, dropout: f32) -> _ {
    let (width, hidden) = (layers[0][0].weight_ih.size(1), layers[0][0].weight_hh.size(1));
    let order = if batch_first { "batch, length" } else { "length, batch" };
    assert!(
        (input.dim() == 2 || input.dim() == 3) && input.size(-1) == width,
        "this recurrent layer takes inputs of shape [{order:words}, {width}], but this one is {}",
        input.shape()
    );
    let mut x = with_batch_at(1, input, batch_first);
    let (batch, directions) = (if input.dim() == 3 { [x.size(1)] } else { [] }, layers[0].len());
    let shape = [layers.len() * directions].chain(batch).chain([hidden]);
    let starts = states.map(|given| {
        let state = if given == None { zeros(shape) } else { given };
        assert!(
            state.shape() == shape,
            "the input {} needs a state of shape {shape}, not {}",
            input.shape(),
            state.shape()
        );
        state.reshape([shape[0], -1, hidden])
    });
    let mut is_live = None;
    if lengths != None {
        assert!(
            lengths.dtype() != f32 && lengths.dtype() != bool && lengths.shape() == batch,
            "the input {} needs integer `lengths` of shape {batch}, not {lengths}",
            input.shape()
        );
        check(
            ((lengths >= 1) & (lengths <= x.size(0))).all(),
            "each of `lengths` must be from 1 to the input's length",
        );
        is_live = iota(x.size(0)).reshape([-1, 1, 1]) < lengths.reshape([-1, 1]);
        // The padding may hold anything, even a NaN.
        x = if_else(is_live, x, 0.0);
    }
    let mut ends = [];
    for (layer, cells) in layers.enumerate() {
        let xs = if layer == 0 { x } else { x.dropout(dropout) };
        let passes = cells.enumerate().map(|(direction, cell)| {
            sweep(cell, starts.map(|state| state[layer * directions + direction]), xs, is_live, direction == 1)
        });
        ends = ends.chain(passes.map(|pass| pass.0));
        x = cat(passes.map(|pass| pass.1), -1);
    }
    let last = (0..states.len()).map(|part| stack(ends.map(|end| end[part])).reshape(shape));
    (with_batch_as_in(input, 1, x, batch_first), last)
}

// Runs `cell` along a sequence. An iteration that is not live keeps the states, and gives zeros.
fn sweep(cell: _, start: _, xs: Tensor, is_live: _, reverse: bool) -> _ {
    let iteration = |states, (x, is_live_now)| {
        let next = cell(x, states);
        let kept = |new, old| if is_live == None { new } else { if_else(is_live_now, new, old) };
        (next.zip(states).map(|(new, old)| kept(new, old)), kept(next[0], 0.0))
    };
    scan(iteration, start, (xs, if is_live == None { () } else { is_live }), 0, reverse)
}
