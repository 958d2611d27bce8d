//! The calls of the kernels that order a matrix's rows, for the library, which has checked their arguments.

use crate::diagnostic::Result;
use crate::eval::{Definition, Evaluator, Value, define};
use std::rc::Rc;
use tensor_compiler::routines::{Cutoff, sorted_positions};

pub const FOR_THE_LIBRARY: &[Definition] = &[
    define("sorted_positions", "rows count descending", |this, given| {
        let rows = this.tensor(&given[0]).map(|rows| this.graph.detach(rows))?;
        Ok(Value::Tensor(sorted_positions(&mut this.graph, rows, &given[1].as_size()?, given[2].as_bool()?)))
    }),
    define("cutoff", "budgets keys weights=None", cutoff),
];

fn cutoff(this: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let detached = |operand| this.tensor(operand).map(|operand| this.graph.detach(operand));
    let operands = arguments.iter().filter_map(Value::given).map(detached).collect::<Result<Vec<_>>>()?;
    let call = this.graph.call(Rc::new(Cutoff), &operands, &[]);
    Ok(Value::Tensor(this.graph.result(call, 0)))
}
