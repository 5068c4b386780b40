//! Strings.

use opgauge_onnx::proto::AttributeValue::{self, Int};
use opgauge_onnx::{DType, Tensor};
use opgauge_reference::Expected;

use crate::graph::{node, run, values};

fn strings(texts: &[&str]) -> Tensor {
    Tensor::from_strings(vec![texts.len()], texts).unwrap()
}

fn texts(output: &Expected) -> Vec<String> {
    output.to_tensor().strings().map(|text| String::from_utf8(text.into()).unwrap()).collect()
}

#[test]
fn a_pattern_is_read_as_re2_reads_it() {
    for (pattern, matching, other) in [
        (r"\d+", "2024", "٢٠٢٤"),
        (r"[\w-]+", "a-b_1", "naïve"),
        ("cat|dog", "dog", "catdog"),
        ("..", "算子", "a"),
        ("[[a]+", "[a", "]"),
        ("[]a&&]+", "]&", "b"),
        ("[[:upper:]][^]]", "Aa", "A]"),
    ] {
        let pattern = AttributeValue::String(pattern.into());
        let node = node("RegexFullMatch", "a", "y").with("pattern", pattern.clone());
        assert_eq!(
            values(&run(20, node, &[strings(&[matching, other])])),
            [1.0, 0.0],
            "{pattern:?}"
        );
    }
}

#[test]
fn unique_sorts_strings_by_their_text() {
    let sorted = run(11, node("Unique", "a", "y"), &[strings(&["b", "ab", "", "B", "a", "b"])]);
    assert_eq!(texts(&sorted), ["", "B", "a", "ab", "b"]);
}

#[test]
fn a_cast_reads_and_spells_integers_exactly_and_leaves_other_text_open() {
    let cast =
        |to: DType, x| run(13, node("Cast", "a", "y").with("to", Int(to.code().into())), &[x]);
    let numbers = Tensor::vector(DType::I64, [(1_i64 << 53) + 1, -7]);
    assert_eq!(texts(&cast(DType::String, numbers.clone())), ["9007199254740993", "-7"]);
    assert_eq!(cast(DType::I64, strings(&["9007199254740993", "-7"])).to_tensor(), numbers);
    let floats = cast(DType::F32, strings(&["-INF", "1E2", "Hello"]));
    assert_eq!(values(&floats)[..2], [f64::NEG_INFINITY, 100.0]);
    assert!(floats.get(2).is_open() && !floats.get(1).is_open());
}

#[test]
fn n_grams_of_words_are_counted() {
    use AttributeValue::{Ints, Strings};
    let node = node("TfIdfVectorizer", "a", "y")
        .with("mode", AttributeValue::String("TF".into()))
        .with("min_gram_length", Int(1))
        .with("max_gram_length", Int(2))
        .with("max_skip_count", Int(0))
        .with("pool_strings", Strings(["a", "a", "cat"].map(String::from).into()))
        .with("ngram_counts", Ints(vec![0, 1]))
        .with("ngram_indexes", Ints(vec![0, 1]));
    assert_eq!(values(&run(11, node, &[strings(&["a", "a", "cat", "a"])])), [3.0, 1.0]);
}
