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
        let (from_input, from_state) = gate_inputs(self, input, h, BIAS);
        let [admit, keep, candidate, reveal] = (from_input + from_state).chunk(4, -1);
        let next = keep.sigmoid() * c + admit.sigmoid() * candidate.tanh();
        (reveal.sigmoid() * next.tanh(), next)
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
        let [from_input, from_state] = gate_inputs(self, input, h, BIAS).map(|gates| gates.chunk(3, -1));
        let [reset, update] = [0, 1].map(|gate| (from_input[gate] + from_state[gate]).sigmoid());
        let candidate = (from_input[2] + reset * from_state[2]).tanh();
        candidate + update * (h - candidate)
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
