//! What the plot summary keeps of known errors.

use super::*;

/// Judges `errors` against a bound of 2 ULP, calling anything above 100 wrong.
fn plot(shape: &[usize], xs: &[f64], errors: impl Fn(usize) -> f64) -> Plot {
    let mut plotter = Plotter::new(shape, Abscissa::Input, xs.iter().copied());
    for (index, &x) in xs.iter().enumerate() {
        let error = errors(index);
        let grade = match error {
            ..=2.0 => Grade::Pass,
            ..=100.0 => Grade::Imprecise,
            _ => Grade::Wrong,
        };
        plotter.add(Observation { index, x, error, bound: 2.0, grade });
    }
    plotter.finish()
}

fn misses(map: &HeatMap) -> Vec<usize> {
    (0..map.cells.0.len()).filter(|&at| map.cells.0[at] > Level::ONE).collect()
}

#[test]
fn an_exact_answer_keeps_only_its_count() {
    let expected = Plot { histogram: vec![6], ..Plot::default() };
    assert_eq!(plot(&[2, 3], &[1.0; 6], |_| 0.0), expected);
    assert_eq!(plot(&[0, 3], &[], |_| 0.0), Plot::default());
}

#[test]
fn inputs_of_many_magnitudes_get_a_bin_an_octave_on_each_side() {
    let xs = [-4.0, -1.0, 0.0, 1.0, 2.0, 512.0, 1024.0, f64::NAN];
    let errors = [0.5, 0.0, 0.0, 1.0, 0.5, 8.0, 4096.0, f64::INFINITY];
    let plot = plot(&[8], &xs, |i| errors[i]);
    let curve = plot.curve.unwrap();
    assert_eq!(curve.bins, Bins::Octaves { from: 0, step: 1, negative: 3 });
    let found: Vec<_> = curve.error.0.iter().map(|level| level.value()).collect();
    let mut expected = vec![None; 14];
    for (bin, error) in [(0, 0.5), (2, 0.0), (3, 1.0), (4, 0.5), (12, 8.0), (13, 4096.0)] {
        expected[bin] = Some(error);
    }
    assert_eq!(found, expected);
    let reach = Reach { tried: [0.0, 1024.0], missed: [512.0, 1024.0], wrong: Some([1024.0; 2]) };
    assert_eq!(plot.reach, Some(reach));
    assert_eq!(plot.histogram.iter().sum::<u64>(), 8);
    assert_eq!(plot.histogram.len(), Plot::CLASSES);
}

#[test]
fn evenly_spread_inputs_get_even_bins_up_to_the_largest_floats() {
    for top in [3.0, f64::MAX] {
        let curve = plot(&[3], &[-top, top / 64.0, top], |_| 1.0).curve.unwrap();
        assert_eq!(curve.bins, Bins::Even { from: -top, to: top });
        let used = (0..48).filter(|&bin| curve.error.0[bin] != Level::EMPTY);
        assert_eq!(used.collect::<Vec<_>>(), [0, 24, 47]);
    }
}

#[test]
fn a_miss_in_the_tail_shows_in_the_last_cell_alone() {
    for (length, last) in [(9, 8), (4099, 95)] {
        let plot = plot(&[length], &vec![2.5; length], |i| if i + 1 == length { 1e6 } else { 0.0 });
        assert_eq!(misses(&plot.map.unwrap()), [last]);
    }
}

#[test]
fn a_matrix_keeps_a_miss_in_its_row_and_column() {
    let xs = vec![1.0; 2 * 16 * 96];
    let map = plot(&[2, 16, 96], &xs, |i| if i == 5 * 96 + 7 { 2.001 } else { 2.0 }).map.unwrap();
    assert_eq!((map.columns, misses(&map)), (48, vec![2 * 48 + 3]));
}

#[test]
fn a_passing_summary_stays_small_however_large_the_output() {
    let xs: Vec<f64> = (0..1 << 16).map(|i| f64::from_bits(i << 48)).collect();
    let plot = plot(&[256, 256], &xs, |i| (i % 7) as f64 / 4.0);
    assert_eq!(plot.map.unwrap().cells.0.len(), 8 * 16);
    assert!(plot.curve.unwrap().error.0.len() <= 82);
}
