//! A radix sort for phrases.

use super::Phrase;

/// Hashes are spread evenly, so counting passes over their top bits leave almost nothing to compare.
pub fn sorted(mut phrases: Vec<Phrase>) -> Vec<Phrase> {
    if phrases.len() < 64 || u32::try_from(phrases.len()).is_err() || phrases.is_sorted() {
        phrases.sort_unstable();
        return phrases;
    }
    let bits = (phrases.len().ilog2() + 6).div_ceil(2).min(13);
    let digit = |phrase: Phrase, pass: u32| (phrase.0 >> (64 - bits * (2 - pass))) as usize & ((1 << bits) - 1);
    let (mut low, mut high) = (vec![0_u32; 1 << bits], vec![0_u32; 1 << bits]);
    for &phrase in &phrases {
        low[digit(phrase, 0)] += 1;
        high[digit(phrase, 1)] += 1;
    }
    let mut spare = vec![Phrase(0); phrases.len()];
    for (pass, mut places) in [(0, low), (1, high)] {
        let mut total = 0;
        for place in &mut places {
            total += std::mem::replace(place, total);
        }
        for &phrase in &phrases {
            let place = &mut places[digit(phrase, pass)];
            spare[*place as usize] = phrase;
            *place += 1;
        }
        std::mem::swap(&mut phrases, &mut spare);
    }
    // Only phrases that agree in both digits can still be out of order.
    let top = |phrase: &Phrase| phrase.0 >> (64 - 2 * bits);
    let mut at = 1;
    while at < phrases.len() {
        if phrases[at - 1] > phrases[at] {
            let tied = top(&phrases[at]);
            let start = at - phrases[..at].iter().rev().take_while(|phrase| top(phrase) == tied).count();
            at += phrases[at..].iter().take_while(|phrase| top(phrase) == tied).count();
            phrases[start..at].sort_unstable();
        }
        at += 1;
    }
    phrases
}
