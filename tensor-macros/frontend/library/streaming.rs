// Blocks that keep what they need of a signal's past, so that frames give the result of the whole signal.

// The latest `LENGTH` positions of signals that run along the last dimension. They start as zeros.
pub struct History<const SHAPE: _, const LENGTH: usize> {
    #[transient]
    #[key = ""]
    kept: Buffer![SHAPE.chain([LENGTH])],
}

impl History {
    fn extend(&mut self, input: Tensor) -> Tensor {
        let joined = cat([history_for(input, self.kept), input], -1);
        self.kept.assign(joined.narrow(-1, input.size(-1), LENGTH).reshape(self.kept.shape()));
        joined
    }

    fn overlap_add(&mut self, input: Tensor) -> Tensor {
        assert!(input.size(-1) > LENGTH, "the input {} must be longer than the overlap of {LENGTH}", input.shape());
        let (sums, finished) =
            (input + place(history_for(input, self.kept), -1, 0, input.size(-1), 0.0), input.size(-1) - LENGTH);
        self.kept.assign(sums.narrow(-1, finished, LENGTH).reshape(self.kept.shape()));
        sums.narrow(-1, 0, finished)
    }
}

// `kept` in the rank of `input`, which may leave out leading dimensions of size 1.
fn history_for(input: Tensor, kept: Tensor) -> Tensor {
    let signals = |tensor| {
        tensor.shape()[..-1].fold([], |rest, size| if rest.len() == 0 && size == 1 { rest } else { rest.chain([size]) })
    };
    assert!(
        input.dim() >= 1 && signals(input) == signals(kept),
        "this stream has the shape {} and then a length, but the input is {}; several signals need `streams = ..`",
        kept.shape()[..-1],
        input.shape()
    );
    kept.reshape(with_size(input, -1, kept.size(-1)))
}

pub struct CausalConv1d<
    const IN_CHANNELS: usize,
    const OUT_CHANNELS: usize,
    const KERNEL_SIZE: usize,
    const STRIDE: usize = 1,
    const DILATION: usize = 1,
    const GROUPS: usize = 1,
    const BIAS: bool = true,
    const STREAMS: usize = 1,
> {
    #[key = ""]
    conv: Conv1d![IN_CHANNELS, OUT_CHANNELS, KERNEL_SIZE, STRIDE, 0, DILATION, GROUPS, BIAS],
    #[when(KERNEL_SIZE > 1)]
    history: History![[STREAMS, IN_CHANNELS], (KERNEL_SIZE - 1) * DILATION],
}

impl CausalConv1d {
    fn forward(&self, input: Tensor) -> Tensor {
        self.conv(input.pad([(KERNEL_SIZE - 1) * DILATION, 0]))
    }

    fn stream(&mut self, input: Tensor) -> Tensor {
        assert!(
            input.size(-1) % STRIDE == 0,
            "each frame must be a multiple of the stride, {STRIDE}, but the input is {}",
            input.shape()
        );
        self.conv(if KERNEL_SIZE > 1 { self.history.extend(input) } else { input })
    }
}

pub struct StreamingGru<
    const INPUT_SIZE: usize,
    const HIDDEN_SIZE: usize,
    const NUM_LAYERS: usize = 1,
    const BIAS: bool = true,
    const BATCH_FIRST: bool = false,
    const STREAMS: usize = 1,
> {
    #[key = ""]
    gru: Gru![INPUT_SIZE, HIDDEN_SIZE, NUM_LAYERS, BIAS, BATCH_FIRST],
    #[transient]
    h: Buffer![NUM_LAYERS, STREAMS, HIDDEN_SIZE],
}

impl StreamingGru {
    fn forward(&self, input: Tensor) -> Tensor {
        self.gru(input).0
    }

    fn stream(&mut self, input: Tensor) -> Tensor {
        let (output, h) = self.gru(input, state_for(input, self.h));
        self.h.assign(h.reshape(self.h.shape()));
        output
    }
}

pub struct StreamingLstm<
    const INPUT_SIZE: usize,
    const HIDDEN_SIZE: usize,
    const NUM_LAYERS: usize = 1,
    const BIAS: bool = true,
    const BATCH_FIRST: bool = false,
    const STREAMS: usize = 1,
> {
    #[key = ""]
    lstm: Lstm![INPUT_SIZE, HIDDEN_SIZE, NUM_LAYERS, BIAS, BATCH_FIRST],
    #[transient]
    h: Buffer![NUM_LAYERS, STREAMS, HIDDEN_SIZE],
    #[transient]
    c: Buffer![NUM_LAYERS, STREAMS, HIDDEN_SIZE],
}

impl StreamingLstm {
    fn forward(&self, input: Tensor) -> Tensor {
        self.lstm(input).0
    }

    fn stream(&mut self, input: Tensor) -> Tensor {
        let (output, ends) = self.lstm(input, (state_for(input, self.h), state_for(input, self.c)));
        for (state, end) in [self.h, self.c].zip(ends) {
            state.assign(end.reshape(state.shape()));
        }
        output
    }
}

// An input without a batch is one stream.
fn state_for(input: Tensor, state: Tensor) -> Tensor {
    if input.dim() == 2 && state.size(1) == 1 { state.squeeze(1) } else { state }
}
