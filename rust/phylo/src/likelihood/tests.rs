use std::cell::RefCell;

use rand::RngExt;
use segre_runtime::{SimdLevel, Stream, stream};
use segre_tree::Topology;

use super::*;
use crate::Alphabet;

/// Sites that changed along a random tree, with some states missing.
fn evolved(n_taxa: usize, n_sites: usize, n_states: i8, rng: &mut Stream) -> (Wiring, Vec<i8>) {
    let tree = Wiring::new(&Topology::random(n_taxa, rng));
    let mut rows = vec![Vec::from_iter((0..n_sites).map(|_| rng.random_range(0..n_states)))];
    rows.resize(tree.n_nodes(), Vec::new());
    for (edge, node) in tree.walk(0) {
        // Each edge favours some states, so that composition drifts.
        let favoured = rng.random_range(2..=n_states);
        let mut changed = |(site, &state): (usize, &i8)| {
            let changes = rng.random_bool([0.03, 0.3][site % 2]);
            if changes { rng.random_range(0..favoured) } else { state }
        };
        let above = &rows[tree.across(edge, node) as usize];
        rows[node as usize] = above.iter().enumerate().map(&mut changed).collect();
    }
    let hide = |state: i8| if rng.random_bool(0.05) { crate::MISSING } else { state };
    (tree, rows[..n_taxa].concat().into_iter().map(hide).collect())
}

fn random_shape<const K: usize>(rng: &mut Stream) -> Shape<K> {
    let mut shape = Shape::plain(10f64.powf(rng.random_range(-3.0..0.3)));
    let factors = shape.targets.iter_mut().chain(shape.exchanges.as_flattened_mut());
    factors.for_each(|factor| *factor = rng.random_range(0.3..3.0));
    shape
}

/// By scaling, a Taylor series and squaring.
fn exponential<const K: usize>(generator: &[[f32; K]; K], time: f64) -> Vec<Vec<f64>> {
    type Square = Vec<Vec<f64>>;
    let square = |entry: &dyn Fn(usize, usize) -> f64| -> Square {
        (0..K).map(|i| (0..K).map(|j| entry(i, j)).collect()).collect()
    };
    let times = |a: &Square, b: &Square| square(&|i, j| (0..K).map(|l| a[i][l] * b[l][j]).sum());
    let step = square(&|i, j| f64::from(generator[i][j]) * time / 1024.0);
    let mut power = square(&|i, j| f64::from(i == j));
    for n in (1..12).rev() {
        let product = times(&step, &power);
        power = square(&|i, j| f64::from(i == j) + product[i][j] / f64::from(n));
    }
    (0..10).fold(power, |power, _| times(&power, &power))
}

/// Felsenstein's pruning, one site and class at a time, in double precision.
fn reference<const K: usize>(fit: &Fit<K>, shapes: &[Shape<K>]) -> f64 {
    let (tree, process, data) = (&fit.tree, &fit.process, &fit.data);
    let mut likelihoods = vec![0.0; data.weights().len()];
    for (class, &rate) in process.rates.iter().enumerate() {
        let matrix = |s: &Shape<K>| exponential(&process.generator(s), s.length * f64::from(rate));
        let matrices: Vec<_> = shapes.iter().map(matrix).collect();
        for (site, likelihood) in likelihoods.iter_mut().enumerate() {
            let weight = match fit.class_of.get(site) {
                Some(&own) => f64::from(usize::from(own) == class),
                None => 1.0 / process.rates.len() as f64,
            };
            let mut partials = vec![[1.0; K]; tree.n_nodes()];
            for (leaf, partial) in partials.iter_mut().enumerate().take(data.n_taxa()) {
                let code = data.row(leaf)[site];
                *partial = std::array::from_fn(|state| f64::from(code < 0 || code == state as i8));
            }
            for (edge, node) in tree.walk(tree.root()).into_iter().rev() {
                let below = partials[node as usize];
                let above = &mut partials[tree.across(edge, node) as usize];
                for (entry, row) in above.iter_mut().zip(&matrices[edge as usize]) {
                    *entry *= row.iter().zip(below).map(|(p, x)| p * x).sum::<f64>();
                }
            }
            let at_root = partials[tree.root() as usize].iter().zip(process.root[class]);
            *likelihood += weight * at_root.map(|(x, p)| x * f64::from(p)).sum::<f64>();
        }
    }
    likelihoods.iter().zip(data.weights()).map(|(p, weight)| weight * p.ln()).sum()
}

fn check_against_the_reference<const K: usize>(seed: u64, alphabet: Alphabet, simd: SimdLevel) {
    let rng = &mut stream(seed, 0);
    let (n_taxa, n_sites) = (rng.random_range(3..12), rng.random_range(1..1200 / K));
    let (tree, codes) = evolved(n_taxa, n_sites, alphabet.n_states() as i8, rng);
    let weights: Vec<f64> = (0..n_sites).map(|site| [1.0, 0.0, 2.5][site % 3]).collect();
    let data = Patterns::new(&codes, n_taxa, &weights, alphabet).unwrap();
    let shapes: Vec<Shape<K>> = (0..tree.n_edges()).map(|_| random_shape(rng)).collect();
    let n_classed = if seed.is_multiple_of(2) { 0 } else { n_sites };
    let class_of = (0..n_classed).map(|_| rng.random_range(0..3)).collect();
    let (ctx, process) =
        (Context::new(2).with_simd(simd), Process::new(&data, vec![0.1, 1.0, 3.0]));
    let fit = Fit::new(&ctx, data, tree, shapes.clone(), process, class_of).unwrap();

    let expected = reference(&fit, &shapes);
    let is_close = |found: f64| (found - expected).abs() < 1e-5 * expected.abs() + 1e-4;
    for (edge, own) in (0..).zip(&fit.edges) {
        let found = fit.engine().evaluate(fit.store.ends(edge), own, false).unwrap();
        assert!(is_close(found.log_likelihood), "{} against {expected}", found.log_likelihood);
    }
    let leaves = fit.leaves();
    let pruning = pruning::Pruning::new(fit.engine(), &fit.tree, &fit.edges, &leaves);
    let logs = pruning.all_site_logs().unwrap();
    assert!(is_close(logs.iter().zip(&*fit.sites.weights).map(|(l, &w)| l * f64::from(w)).sum()));

    // The derivative by the logarithm of one rate is its changes seen less those expected.
    let (edge, tally) = (fit.tree.n_edges() - 1, fit.tally(fit.tree.n_edges() as u32 - 1).unwrap());
    let [lower, higher] = [-0.01f32, 0.01].map(|step| {
        let mut shapes = shapes.clone();
        shapes[edge].exchanges[1][0] *= step.exp();
        reference(&fit, &shapes)
    });
    let (seen, due) = (tally.seen[1][0], tally.expected[1][0]);
    assert!(((higher - lower) / 0.02 - (seen - due)).abs() < 2e-3 * (1.0 + seen + due));
}

#[test]
fn likelihoods_and_derivatives_are_those_of_plain_pruning() {
    for simd in SimdLevel::available() {
        (0..10).for_each(|seed| check_against_the_reference::<4>(seed, Alphabet::Dna, simd));
        (0..2).for_each(|seed| check_against_the_reference::<20>(seed, Alphabet::Protein, simd));
    }
}

fn search_from(ctx: &Context, data: Patterns, bookmark: Option<&str>) -> (String, Vec<String>) {
    let kept = RefCell::new(Vec::new());
    let keeper = |write: &dyn Fn() -> String| {
        kept.borrow_mut().push(write());
        Ok(())
    };
    let found = markov_tree(
        ctx,
        data,
        Settings { given: None, seed: 3, strengths: None, bookmark, keeper: &keeper },
    );
    let Outcome { tree, lengths, contests, log_likelihood, .. } = found.unwrap();
    (format!("{tree:?} {lengths:?} {contests:?} {log_likelihood:?}"), kept.into_inner())
}

#[test]
fn threads_and_bookmarks_change_no_bit() {
    for (n_taxa, n_sites) in [(12, 80), (MOST_TAXA_IN_A_MIXTURE + 20, 60)] {
        let (_, codes) = evolved(n_taxa, n_sites, 4, &mut stream(1, 0));
        let weights = vec![1.0; n_sites];
        let data = Patterns::new(&codes, n_taxa, &weights, Alphabet::Dna).unwrap();
        let (unbroken, bookmarks) = search_from(&Context::new(1), data, None);
        for (threads, third) in [(2, 0), (5, 1), (2, 2), (2, 3)] {
            let place = third * (bookmarks.len() - 1) / 3;
            let (found, later) = search_from(&Context::new(threads), data, Some(&bookmarks[place]));
            assert!(found == unbroken && later == bookmarks[place + 1..]);
        }
    }
}

#[test]
fn regrafts_lead_from_a_random_tree_to_the_true_one() {
    let (truth, codes) = evolved(25, 400, 4, &mut stream(2, 0));
    let weights = vec![1.0; 400];
    let data = Patterns::new(&codes, 25, &weights, Alphabet::Dna).unwrap();
    let tree = Wiring::new(&Topology::random(25, &mut stream(9, 0)));
    let given = Some(Given { is_filler: vec![false; tree.n_edges()], tree, is_fixed: false });
    let settings =
        Settings { given, seed: 0, strengths: None, bookmark: None, keeper: &|_| Ok(()) };
    let found = markov_tree(&Context::new(2), data, settings).unwrap();
    assert_eq!(found.tree.topology().splits(), truth.topology().splits());
}
