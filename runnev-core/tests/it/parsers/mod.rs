//! Seeded mutations of good inputs, for every parser that we wrote.

pub(crate) mod checks;

const MARKS: &[u8] = b"0123456789.eE+- \t\r\n\"\\[]{},:TZ%\0\xc2\xe2\x80\xa8\xff";

fn mutate(rng: &mut fastrand::Rng, input: &mut Vec<u8>) {
    let from = rng.usize(..=input.len());
    let to = (from + rng.usize(..3)).min(input.len());
    let replacement = match rng.u8(..4) {
        0 => Vec::new(),
        1 => input[rng.usize(..=to)..to].to_vec(),
        2 => vec![rng.u8(..)],
        _ => vec![MARKS[rng.usize(..MARKS.len())]],
    };
    input.splice(from..to, replacement);
}

#[test]
fn every_parser_holds_under_mutation() {
    for (parser, samples) in checks::PARSERS {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut input = samples[rng.usize(..samples.len())].as_bytes().to_vec();
            (0..rng.u8(..4)).for_each(|_| mutate(&mut rng, &mut input));
            let outcome = std::panic::catch_unwind(|| checks::check(parser, &input));
            assert!(
                outcome.is_ok(),
                "{parser}, seed {seed}: {}",
                input.escape_ascii()
            );
        }
    }
}
