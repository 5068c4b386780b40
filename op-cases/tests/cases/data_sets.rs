//! Cases with several data sets for one model.

use crate::{build, ids, read};

const GEMM: &str = r#"
op = "Gemm"
[[case]]
name = "a"
opsets = 13
dtypes = "f32"
data_sets.n = [2, 5, 2]
inputs = [{ shape = ["$n", 3] }, { shape = [3, 4], form = "initializer" }, { shape = ["2*$n-$n", 4] }]
"#;

#[test]
fn each_set_has_its_own_sizes_and_data_and_the_sizes_that_change_are_named() {
    let built = build(&read(&GEMM.replace("2*$n-$n", "$n*$n")).unwrap(), "Gemm/13/f32/a");
    let first = |set: usize| &built.data_sets[set].inputs[0].1;
    assert_eq!([0, 1, 2].map(|set| first(set).shape()), [[2, 3], [5, 3], [2, 3]]);
    assert_ne!(first(0), first(2));
    let symbol = |built: &opgauge_cases::Built, input: usize| {
        let dims = built.model.graph.input[input].dims().unwrap();
        assert!(dims[1].size().is_some());
        dims[0].dim_param.clone().unwrap()
    };
    assert_eq!([symbol(&built, 0), symbol(&built, 1)], ["n", "C_axis0"]);
    assert_eq!(symbol(&build(&read(GEMM).unwrap(), "Gemm/13/f32/a"), 1), "n");
}

#[test]
fn sets_that_one_model_cannot_serve_are_refused() {
    for (from, to, cause) in [
        ("[3, 4]", "[3, \"$n\"]", "stored in the model"),
        ("name =", "attrs.alpha = \"$n\"\nname =", "stored in the model"),
        (
            "name =",
            "data_sets.s = [[4], [4], [1, 4]]\nvariants.v.inputs = [{}, {}, { shape = \"$s\" }]\nname =",
            "different models",
        ),
        ("name =", "data_sets.m = [1, 2]\nname =", "has 3 values"),
        ("name =", "data_sets.m = [1, 2, 3]\nname =", "nothing uses `$m`"),
        ("[2, 5, 2]", "[]", "1 to 16 data sets"),
    ] {
        let message = read(&GEMM.replace(from, to)).unwrap_err().to_string();
        assert!(message.contains(cause), "{to}: {message}");
    }
}

#[test]
fn a_shared_case_is_left_out_where_the_file_stores_an_input_that_would_change() {
    let file = "op = 'Add'\nuse = 'binary'\ndefaults.dtypes = 'f32'\n";
    let changes = |text: &str| ids(&read(text).unwrap()).contains(&"Add/11/f32/changing-shapes");
    assert!(changes(file));
    assert!(!changes(&format!("{file}defaults.inputs = [{{}}, {{ form = 'initializer' }}]")));
}
