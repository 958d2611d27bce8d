//! A model as a list of definitions, which can be printed, traced and cut down.

use tensor_compiler::graph::{DType, Graph};

#[derive(Clone)]
pub struct Program {
    /// Of the dimensions `B` and `T`.
    pub bounds: [usize; 2],
    pub optimizer: &'static str,
    /// Each refers only to earlier ones.
    pub definitions: Vec<Definition>,
    /// The names of what it returns, and of the statements that it runs for their effects.
    pub kept: Vec<String>,
}

#[derive(Clone)]
pub struct Definition {
    pub name: String,
    pub kind: Kind,
    /// `None` for a layer or a statement.
    pub tensor: Option<Type>,
}

#[derive(Clone)]
pub enum Kind {
    Argument,
    /// Its type, which may follow `bf16`. The name starts with `self.`.
    Field(String),
    Expression(String),
}

#[derive(Clone, PartialEq)]
pub struct Type {
    /// As the language spells them.
    pub sizes: Vec<String>,
    pub dtype: DType,
}

impl Type {
    fn source(&self) -> String {
        let dtype = (self.dtype != DType::F32).then(|| format!("dtype = {}", self.dtype.name()));
        format!("Tensor![{}]", self.sizes.iter().cloned().chain(dtype).collect::<Vec<_>>().join(", "))
    }
}

impl Definition {
    pub fn mentions(&self, name: &str) -> bool {
        let Kind::Expression(text) = &self.kind else { return false };
        text.match_indices(name).any(|(at, _)| {
            let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
            !text[..at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word)
        })
    }
}

impl Program {
    pub fn source(&self) -> String {
        let ([batch, time], optimizer) = (self.bounds, self.optimizer);
        let (mut fields, mut arguments, mut body) = (String::new(), String::new(), String::new());
        for Definition { name, kind, tensor } in self.needed() {
            match (kind, tensor) {
                (Kind::Field(ty), _) => {
                    let (attribute, ty) = ty.strip_prefix("bf16 ").map_or(("", &**ty), |ty| ("#[bf16] ", ty));
                    fields += &format!("        {attribute}{}: {ty},\n", &name["self.".len()..]);
                }
                (Kind::Argument, ty) => arguments += &format!(", {name}: {}", ty.as_ref().unwrap().source()),
                (Kind::Expression(text), Some(_)) if name.starts_with('v') && name.ends_with(['2', '5']) => {
                    body += &format!("            let {name} = recomputed(|| {text});\n");
                }
                (Kind::Expression(text), Some(_)) if name.starts_with('v') && name.ends_with('7') => {
                    body += &format!("            let {name} = unrounded(|| {text});\n");
                }
                (Kind::Expression(text), Some(_)) => body += &format!("            let {name} = {text};\n"),
                (Kind::Expression(text), None) => body += &format!("            {text};\n"),
            }
        }
        let results = self.definitions.iter().filter(|own| self.kept.contains(&own.name));
        let (types, names): (String, String) =
            results.filter_map(|own| Some((own.tensor.as_ref()?.source() + ", ", format!("{}, ", own.name)))).unzip();
        format!(
            "mod random {{
    pub struct Net {{
        spare: Param![1],
{fields}    }}

    #[checkpoint]
    fn recomputed(function: _) -> Tensor {{
        function()
    }}

    #[autocast(f32)]
    fn unrounded(function: _) -> Tensor {{
        function()
    }}

    impl Net {{
        #[autocast(bf16)]
        #[mode(train)]
        pub fn run(&mut self, opt: &mut {optimizer}<Self>, sizes: Tensor![B <= {batch}, T <= {time}], scalar: f32{arguments}) -> ({types}) {{
{body}            ({names})
        }}
    }}
}}
"
        )
    }

    /// `None` if the language refuses it.
    pub fn trace(&self) -> Option<Graph> {
        Some(tensor_frontend::graphs(&self.source()).ok()?.pop()?.1)
    }

    pub fn needed(&self) -> Vec<&Definition> {
        let mut needed: Vec<&Definition> = Vec::new();
        for own in self.definitions.iter().rev() {
            if self.kept.contains(&own.name) || needed.iter().any(|user| user.mentions(&own.name)) {
                needed.push(own);
            }
        }
        needed.reverse();
        needed
    }

    /// What shrinking lowers.
    pub fn weight(&self) -> usize {
        let weight = |own: &&Definition| if let Kind::Expression(text) = &own.kind { 100 + text.len() } else { 1 };
        self.needed().iter().map(weight).sum::<usize>() + self.kept.len()
    }

    /// Lighter programs that are one step away: a result dropped or moved earlier, or a value made an argument.
    pub fn reductions(&self) -> Vec<Program> {
        let mut all = Vec::new();
        for own in self.needed().into_iter().filter(|own| matches!(own.kind, Kind::Expression(_))) {
            let others: Vec<String> = self.kept.iter().filter(|name| **name != own.name).cloned().collect();
            let is_kept = others.len() < self.kept.len();
            all.push(Program { kept: vec![own.name.clone()], ..self.clone() });
            all.extend(is_kept.then(|| Program { kept: others, ..self.clone() }));
            if own.name.starts_with('v') {
                let mut cut = self.clone();
                cut.definitions
                    .iter_mut()
                    .filter(|same| same.name == own.name)
                    .for_each(|same| same.kind = Kind::Argument);
                all.push(cut);
            }
        }
        all.retain(|other| other.weight() < self.weight() && other.trace().is_some());
        all.sort_by_key(Program::weight);
        all
    }
}
