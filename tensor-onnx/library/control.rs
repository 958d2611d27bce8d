// Control flow and sequences. A subgraph is a closure from the array of its inputs to that of its outputs.

// Where the build cannot decide, both branches are computed.
pub fn If(cond: Tensor, then_branch: _, else_branch: _) -> Outputs {
    let decided = known(cond);
    if decided != None {
        return if decided[0] { then_branch([]) } else { else_branch([]) };
    }
    then_branch([]).zip(else_branch([])).map(|(yes, no)| {
        assert!(
            !is_list(yes) && yes != None && no != None && yes.shape() == no.shape(),
            "the condition is known only at each call, so both branches must give one shape, not {yes} and {no}"
        );
        if_else(cond.reshape([]), yes, no)
    })
}

// A constant number of trips is unrolled, so shapes may change among them.
pub fn Loop(inputs: _, body: _) -> Outputs {
    let [m, cond] = inputs.chain([None; 2])[..2];
    let (count, most, carried) = (if m == None { i32::MAX } else { one_setting(m, "M") }, 1024, inputs[2..].len());
    let goes_on = |condition| cond == None || one_setting(condition, "cond");
    let trip = |number, states| body([number, tensor(true)].chain(states));
    if !is_constant(count) || (count > most && count < i32::MAX) {
        assert!(goes_on(cond), "a loop that makes no trip is not supported");
        let step = |states, number| {
            let results = trip(number, states);
            assert!(goes_on(results[0]), "a loop of {count} trips cannot stop early");
            (results[1..carried + 1], results[carried + 1..])
        };
        let (last, stacks) = scan(step, inputs[2..], iota(count) as i32);
        return last.chain(stacks);
    }
    let (mut condition, mut states, mut rows) = (cond, inputs[2..], []);
    for number in 0..count.min(most + 1) {
        if !goes_on(condition) {
            break;
        }
        assert!(number < most, "a loop that only its condition ends makes at most {most} trips");
        let results = trip(tensor(number, i32), states);
        (condition, states, rows) = (results[0], results[1..carried + 1], rows.chain([results[carried + 1..]]));
    }
    states.chain((0..rows.chain([[]])[0].len()).map(|output| stack(rows.map(|row| row[output]))))
}

pub fn Scan(
    inputs: _,
    body: _,
    num_scan_inputs: usize,
    #[default([])] scan_input_axes: _,
    #[default([])] scan_input_directions: _,
    #[default([])] scan_output_axes: _,
    #[default([])] scan_output_directions: _,
) -> Outputs {
    let (carried, or_zero) =
        (
            inputs.len() - num_scan_inputs,
            |numbers, position| if position < numbers.len() { numbers[position] } else { 0 },
        );
    let ordered = |sequence, direction| if direction != 0 { sequence.flip(0) } else { sequence };
    let sequences = inputs[carried..].enumerate().map(|(position, input)| {
        ordered(input.movedim(or_zero(scan_input_axes, position), 0), or_zero(scan_input_directions, position))
    });
    let step = |states, elements| {
        let results = body(states.chain(elements));
        (results[..carried], results[carried..])
    };
    let (last, stacks) = scan(step, inputs[..carried], sequences);
    last.chain(stacks.enumerate().map(|(position, output)| {
        ordered(output, or_zero(scan_output_directions, position)).movedim(0, or_zero(scan_output_axes, position))
    }))
}

pub fn SequenceEmpty() -> Sequence {
    []
}

pub fn SequenceConstruct(inputs: _) -> Sequence {
    inputs
}

pub fn SequenceLength(input_sequence: _) -> Tensor {
    tensor(input_sequence.len(), i32)
}

pub fn SequenceAt(input_sequence: _, position: _) -> Tensor {
    input_sequence[one_setting(position, "position")]
}

pub fn SequenceInsert(input_sequence: _, input: Tensor, #[default(input_sequence.len())] position: _) -> Sequence {
    let at = one_setting(position, "position");
    assert!(at.abs() <= input_sequence.len(), "a sequence of {} has no position {at}", input_sequence.len());
    input_sequence[..at].chain([input]).chain(input_sequence[at..])
}

pub fn SequenceErase(input_sequence: _, #[default(-1)] position: _) -> Sequence {
    let (at, length) = (one_setting(position, "position"), input_sequence.len());
    assert!(-length <= at && at < length, "a sequence of {length} has no position {at}");
    input_sequence[..at].chain(input_sequence[at..][1..])
}

pub fn SequenceMap(inputs: _, body: _, outputs: usize) -> Outputs {
    let rows = (0..inputs[0].len())
        .map(|position| body(inputs.map(|input| if is_list(input) { input[position] } else { input })));
    (0..outputs).map(|output| rows.map(|row| row[output]))
}

pub fn SplitToSequence(
    input: Tensor,
    #[default(None)] split: _,
    #[default(0)] axis: isize,
    #[default(1)] keepdims: isize,
) -> Sequence {
    if split == None {
        return if keepdims != 0 { input.split(1, axis) } else { input.unbind(axis) };
    }
    let sizes = setting(split, "split");
    if !is_list(split) && split.dim() == 0 { input.split(sizes[0], axis) } else { split_into(input, axis, sizes) }
}

pub fn ConcatFromSequence(input_sequence: _, axis: isize, #[default(0)] new_axis: isize) -> Tensor {
    if new_axis != 0 { stack(input_sequence, axis) } else { Concat(input_sequence, axis) }
}
