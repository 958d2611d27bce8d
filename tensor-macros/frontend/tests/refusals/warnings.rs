//! The warnings for a parameter that is stepped but that no gradient reaches, and for integers that wrap around.

use syn::visit::Visit;

/// The parameters that each warning names.
fn untrained(fields: &str, entries: &[&str]) -> Vec<String> {
    let entries = entries.iter().enumerate().map(|(number, body)| {
        format!(
            "pub fn f{number}(&mut self, opt: &mut Sgd<Self>, kept: &mut Gradients<Self>, x: Tensor![2]) {{ {body}; }}"
        )
    });
    warnings(&format!(
        "mod m {{
            struct Pair {{ first: Param![2], second: Param![2] }}
            pub struct Net {{ a: Linear<2, 2>, {fields} }}
            impl Net {{ {} }}
        }}",
        entries.collect::<String>()
    ))
}

/// The first clause of each.
fn warnings(module: &str) -> Vec<String> {
    let expansion = crate::expand(module);
    assert_eq!(crate::errors(&expansion).unwrap(), [""; 0]);
    let mut found = Deprecations(Vec::new());
    found.visit_file(&syn::parse2(expansion).unwrap());
    found.0
}

struct Deprecations(Vec<String>);

impl Visit<'_> for Deprecations {
    fn visit_meta_name_value(&mut self, meta: &syn::MetaNameValue) {
        if let (true, syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(note), .. })) =
            (meta.path.is_ident("deprecated"), &meta.value)
        {
            self.0.push(note.value().replace("no gradient reaches ", "").split(", so").take(1).collect());
        }
    }
}

const TRAIN_A: &str = "opt.step(self, self.a(x).sum().backward())";

#[test]
fn a_parameter_that_no_gradient_reaches_is_named() {
    assert_eq!(untrained("b: Linear<2, 2>, c: Param![2]", &[TRAIN_A]), ["`b.weight` and `b.bias`", "`c`"]);
    assert_eq!(untrained("b: [Pair; 3]", &[TRAIN_A]), ["`b.0.first`, `b.0.second`, `b.1.first` and 3 more"]);
    assert_eq!(untrained("b: Pair", &["opt.step(self, self.a(self.b.first).sum().backward())"]), ["`b.second`"]);
    assert_eq!(untrained("b: Param![2]", &["opt.step(self, self.a(self.b.detach()).sum().backward())"]), ["`b`"]);
    assert_eq!(untrained("b: Param![2]", &["kept.add(self.a(x).sum().backward())", "opt.step(self, kept)"]), ["`b`"]);
}

#[test]
fn training_a_part_on_purpose_gets_no_warning() {
    let cases: [(&str, &[&str]); 9] = [
        ("#[frozen] b: Param![2]", &[TRAIN_A]),
        ("#[allow(unused)] b: Pair", &[TRAIN_A]),
        ("b: Buffer![2]", &[TRAIN_A]),
        ("b: Param![2]", &[TRAIN_A, "opt.step(self, self.b.sum().backward())"]),
        ("b: Param![2]", &["opt.step(self.a, self.a(x).sum().backward())"]),
        ("b: Param![2]", &["opt.step(self, self.a(self.b).sum().backward().of(self.a))"]),
        ("b: Linear<2, 2>", &[TRAIN_A, "self.b.lerp_(self.a, 0.1)"]),
        ("b: Param![2]", &["opt.step(self, kept)"]),
        ("b: Param![2]", &["kept.add(self.a(x).sum().backward())"]),
    ];
    for (fields, entries) in cases {
        assert_eq!(untrained(fields, entries), [""; 0], "{fields}: {entries:?}");
    }
}
