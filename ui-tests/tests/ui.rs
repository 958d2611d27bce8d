//! One mistake a file, in folders by topic. `TRYBUILD=overwrite` rewrites the expected errors.

#[test]
fn mistakes_fail_the_build_with_a_clear_error() {
    trybuild::TestCases::new().compile_fail("cases/*/*.rs");
}
