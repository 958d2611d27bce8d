//! What the macro says about misused gradients and blocks.

fn refusal(parameters: &str, body: &str) -> String {
    let source = format!(
        "mod m {{
            pub struct A {{ p: Param![2], wide: Linear<2, 3>, narrow: Linear<2, 2>, bare: Linear![2, 2, bias = false] }}
            pub struct B {{ p: Param![2] }}
            pub struct C {{ p: Buffer![2] }}
            pub fn f({parameters}) {{ {body}; }}
        }}"
    );
    tensor_frontend::graphs(&source).expect_err("it is refused").to_string()
}

#[test]
fn each_mistake_is_named() {
    let refusals = [
        ("a: &A, kept: &Gradients<A>", "kept.add(a.p.sum().backward())"),
        ("a: &A", "a.p.sum().backward().zero()"),
        ("a: &A, kept: &mut Gradients<B>", "kept.add(a.p.sum().backward())"),
        ("a: &A, b: &A, kept: &mut Gradients<A>", "kept.add((a.p * b.p).sum().backward())"),
        ("a: &A, kept: &mut Gradients<A>", "kept.add(a.p)"),
        ("kept: &mut Gradients", ""),
        ("kept: &mut Gradients<C>", ""),
        ("a: &mut A, opt: &mut Sgd<A>, kept: &mut Gradients<A>", "kept.zero(); opt.step(a, kept)"),
        ("a: &A", "a.p.sum().backward().of(a.wide)"),
        ("kept: &Gradients<A>", "kept.clip_norm(-1.0)"),
        ("kept: &Gradients<A>", "kept.clip_norm()"),
        ("a: &A, kept: &Gradients<A>", "kept.clip_norm(a.p)"),
        ("a: &A, b: &A", "a.lerp_(b, 0.5)"),
        ("a: &mut A", "a.wide.lerp_(a.narrow, 0.5)"),
        ("a: &mut A", "a.bare.lerp_(a.narrow, 0.5)"),
        ("a: &mut A", "(a.p * 2.0).lerp_(a.p, 0.5)"),
    ];
    insta::assert_snapshot!(refusals.map(|(parameters, body)| refusal(parameters, body)).join("\n"));
}
