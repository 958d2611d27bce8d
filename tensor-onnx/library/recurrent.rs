// Recurrent layers. Each weight and bias has its directions first, and the gates in ONNX's order.

pub fn RNN(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    #[default(None)] b: _,
    #[default(None)] sequence_lens: _,
    #[default(None)] initial_h: _,
    #[default(None)] activation_alpha: _,
    #[default(None)] activation_beta: _,
    #[default(None)] activations: _,
    #[default(None)] clip: _,
    #[default("forward")] direction: &str,
    #[default(None)] hidden_size: _,
    #[default(0)] layout: isize,
) -> Outputs {
    let functions = gate_functions(["Tanh"], activations, [activation_alpha, activation_beta], clip);
    both_ways(x, r, [initial_h], sequence_lens, (direction, layout), |way, input, [h]| {
        [functions[way](projected(input, w, b, way, 0) + projected(h, r, b, way, 1))]
    })
}

pub fn GRU(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    #[default(None)] b: _,
    #[default(None)] sequence_lens: _,
    #[default(None)] initial_h: _,
    #[default(None)] activation_alpha: _,
    #[default(None)] activation_beta: _,
    #[default(None)] activations: _,
    #[default(None)] clip: _,
    #[default("forward")] direction: &str,
    #[default(None)] hidden_size: _,
    #[default(0)] layout: isize,
    #[default(0)] linear_before_reset: isize,
) -> Outputs {
    let functions = gate_functions(["Sigmoid", "Tanh"], activations, [activation_alpha, activation_beta], clip);
    both_ways(x, r, [initial_h], sequence_lens, (direction, layout), |way, input, [h]| {
        let (from_input, width) = (projected(input, w, b, way, 0).chunk(3, -1), h.size(-1));
        let with_rows = |state, first, count| {
            let bias = if b == None { None } else { b[way].narrow(0, (3 + first) * width, count * width) };
            linear(state, r[way].narrow(0, first * width, count * width), bias).chunk(count, -1)
        };
        let from_state = with_rows(h, 0, if linear_before_reset != 0 { 3 } else { 2 });
        let [update, reset] = [0, 1].map(|gate| functions[2 * way](from_input[gate] + from_state[gate]));
        let recalled = if linear_before_reset != 0 { reset * from_state[2] } else { with_rows(reset * h, 2, 1)[0] };
        let candidate = functions[2 * way + 1](from_input[2] + recalled);
        [candidate + update * (h - candidate)]
    })
}

pub fn LSTM(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    #[default(None)] b: _,
    #[default(None)] sequence_lens: _,
    #[default(None)] initial_h: _,
    #[default(None)] initial_c: _,
    #[default(None)] p: _,
    #[default(None)] activation_alpha: _,
    #[default(None)] activation_beta: _,
    #[default(None)] activations: _,
    #[default(None)] clip: _,
    #[default("forward")] direction: &str,
    #[default(None)] hidden_size: _,
    #[default(0)] layout: isize,
    #[default(0)] input_forget: isize,
) -> Outputs {
    let functions = gate_functions(["Sigmoid", "Tanh", "Tanh"], activations, [activation_alpha, activation_beta], None);
    both_ways(x, r, [initial_h, initial_c], sequence_lens, (direction, layout), |way, input, [h, c]| {
        let sums = (projected(input, w, b, way, 0) + projected(h, r, b, way, 1)).chunk(4, -1);
        let clipped = |sum| if clip == None { sum } else { sum.clamp(-clip, clip) };
        let gate = |number, cell| {
            functions[3 * way](clipped(if p == None {
                sums[number]
            } else {
                sums[number] + p[way].chunk(3)[number] * cell
            }))
        };
        let admit = gate(0, c);
        let next = (if input_forget != 0 { 1.0 - admit } else { gate(2, c) }) * c
            + admit * functions[3 * way + 1](clipped(sums[3]));
        [gate(1, next) * functions[3 * way + 2](next), next]
    })
}

// The bias has a `half` for the input, and one for the state.
fn projected(input: Tensor, weight: Tensor, bias: _, way: usize, half: usize) -> Tensor {
    linear(input, weight[way], if bias == None { None } else { bias[way].chunk(2)[half] })
}

// The functions of one direction, and then those of the other. Each takes as many of the alphas and betas as it needs.
fn gate_functions(defaults: _, names: _, numbers: _, clip: _) -> _ {
    let mut rest = numbers.map(|given| if given == None { [] } else { given });
    let next = |kind, default| {
        let number = rest[kind].chain([default])[0];
        rest[kind] = rest[kind][1..];
        number
    };
    (if names == None { defaults.chain(defaults) } else { names }).map(|name| {
        let plain =
            [("Relu", relu), ("Tanh", tanh), ("Sigmoid", sigmoid), ("Softsign", softsign), ("Softplus", softplus)];
        let sloped = [("LeakyRelu", LeakyRelu, 0.01), ("ThresholdedRelu", ThresholdedRelu, 1.0), ("Elu", Elu, 1.0)];
        check_option("activations", name, plain.chain(sloped).map(|entry| entry.0).chain(["HardSigmoid"]));
        let (_, function, ..) =
            plain.chain(sloped).fold((name, HardSigmoid), |found, entry| if entry.0 == name { entry } else { found });
        let slope =
            sloped.fold(
                if name == "HardSigmoid" { 0.2 } else { None },
                |found, entry| if entry.0 == name { entry.2 } else { found },
            );
        let (alpha, beta) = (
            if slope == None { None } else { next(0, slope) },
            if name == "HardSigmoid" { next(1, 0.5) } else { None },
        );
        move |sum| {
            let x = if clip == None { sum } else { sum.clamp(-clip, clip) };
            if alpha == None {
                function(x)
            } else if beta == None {
                function(x, alpha)
            } else {
                function(x, alpha, beta)
            }
        }
    })
}

// `step` takes the direction's number, one input and the states, and gives the next states.
fn both_ways(x: Tensor, r: Tensor, initial: _, sequence_lens: _, (direction, layout): _, step: _) -> _ {
    check_option("direction", direction, ["forward", "reverse", "bidirectional"]);
    assert!(x.dim() == 3 && r.dim() == 3, "a recurrent layer's input and weights have three dimensions");
    let swapped = |tensor| if layout != 0 { tensor.transpose(0, 1) } else { tensor };
    let mut xs = swapped(x);
    let mut is_live = None;
    if sequence_lens != None {
        check(
            ((sequence_lens >= 0) & (sequence_lens <= xs.size(0))).all(),
            "`sequence_lens` must lie within the input's length",
        );
        is_live = iota(xs.size(0)).reshape([-1, 1, 1]) < sequence_lens.reshape([-1, 1]);
        xs = if_else(is_live, xs, 0.0);
    }
    let passes = (0..1 + (direction == "bidirectional") as usize).map(|way| {
        let start =
            initial.map(|state| if state == None { zeros([xs.size(1), r.size(2)]) } else { swapped(state)[way] });
        sweep(|input, states| step(way, input, states), start, xs, is_live, way == 1 || direction == "reverse")
    });
    // The directions are joined where the next layer wants them side by side.
    let y = stack(passes.map(|pass| pass.1), 2);
    let ends = (0..initial.len()).map(|part| swapped(stack(passes.map(|pass| pass.0[part]))));
    [if layout != 0 { y.transpose(0, 1) } else { y.transpose(1, 2) }].chain(ends)
}
