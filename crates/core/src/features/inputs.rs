//! Numbers a row's columns and tokens alike, for learners that cannot use a hashed table.
//!
//! Every numeric column is an input, and so are the commonest tokens. When there is no room, a token
//! that has become far commoner than the rarest takes over its number, as if their hashes had collided.

use serde::{Deserialize, Serialize};

use super::{Features, Token};

/// How many tokens can wait to become inputs. Those that share a place wear each other's counts down.
const WAITING: usize = 4096;
/// Counts are halved when they cover this many rows, so that they follow the stream.
const MEMORY: u32 = 8192;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Input {
    /// A numeric column's slot.
    Number(usize),
    /// A token's hash.
    Token(u32),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inputs {
    most_tokens: usize,
    /// In the order that they came.
    inputs: Vec<Input>,
    /// The input of each numeric slot.
    numbers: Vec<u32>,
    /// In the order of their hashes.
    tokens: Vec<Known>,
    waiting: Vec<(u32, u32)>,
    /// The count below which a waiting token cannot displace any.
    bar: u32,
    rows: u32,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Known {
    hash: u32,
    input: u32,
    count: u32,
}

impl Inputs {
    pub fn new(most_tokens: usize) -> Self {
        let (inputs, numbers, tokens, waiting) = Default::default();
        Self { most_tokens, inputs, numbers, tokens, waiting, bar: 0, rows: 0 }
    }

    #[inline]
    pub fn all(&self) -> &[Input] {
        &self.inputs
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.inputs.len()
    }

    /// How many of the inputs are numeric columns.
    #[inline]
    pub fn columns(&self) -> usize {
        self.numbers.len()
    }

    /// Each input, with the share of recent rows that had it; 1 for a numeric column.
    pub fn shares(&self) -> impl Iterator<Item = (u32, f64)> {
        let share = |known: &Known| (known.input, f64::from(known.count) / f64::from(self.rows.max(1)));
        self.numbers.iter().map(|&input| (input, 1.0)).chain(self.tokens.iter().map(share))
    }

    /// What to add to a row's squared length for its squared distance from the mean, since tokens are not centred.
    #[inline]
    pub fn centring(&self, features: &Features) -> f32 {
        let share = |known: &Known| known.count as f32 / self.rows.max(1) as f32;
        let present = features
            .tokens
            .iter()
            .filter_map(|token| Some(token.value * share(&self.tokens[self.place(token.hash).ok()?])));
        self.tokens.iter().map(|known| share(known) * share(known)).sum::<f32>() - 2.0 * present.sum::<f32>()
    }

    #[inline(always)]
    fn place(&self, hash: u32) -> Result<usize, usize> {
        self.tokens.binary_search_by_key(&hash, |known| known.hash)
    }

    /// Lists a row's scaled numbers, by slot, and then its tokens. Each entry's hash is its input.
    #[inline(always)]
    pub fn read(&self, features: &Features, entries: &mut Vec<Token>) {
        entries.clear();
        entries.extend(self.numbers.iter().zip(features.scaled).map(|(&hash, &value)| Token { hash, value }));
        self.add_tokens(features, entries);
    }

    #[inline(always)]
    pub fn add_tokens(&self, features: &Features, entries: &mut Vec<Token>) {
        for token in features.tokens {
            if let Ok(place) = self.place(token.hash) {
                entries.push(Token { hash: self.tokens[place].input, value: token.value });
            }
        }
    }

    /// Counts a row that has been learned. Returns whether there are now more inputs.
    #[inline]
    pub fn observe(&mut self, features: &Features) -> bool {
        let before = self.inputs.len();
        if let Some(last) = features.raw[self.numbers.len()..].iter().rposition(|value| !value.is_nan()) {
            for _ in 0..=last {
                self.inputs.push(Input::Number(self.numbers.len()));
                self.numbers.push(self.inputs.len() as u32 - 1);
            }
        }
        for token in features.tokens {
            match self.place(token.hash) {
                Ok(place) => self.tokens[place].count += 1,
                Err(_) => self.consider(token.hash),
            }
        }
        self.rows += 1;
        if self.rows == MEMORY {
            (self.rows, self.bar) = (MEMORY / 2, 0);
            self.tokens.iter_mut().for_each(|known| known.count /= 2);
            self.waiting.iter_mut().for_each(|(_, count)| *count /= 2);
        }
        self.inputs.len() > before
    }

    fn consider(&mut self, hash: u32) {
        // Past the first few, a token has to come twice, so that a column of ids takes no room.
        let count = if self.tokens.len() < self.most_tokens / 4 { 1 } else { self.wait(hash) };
        if count == 0 || count < self.bar {
            return;
        }
        let input = if self.tokens.len() < self.most_tokens {
            self.inputs.push(Input::Token(hash));
            self.inputs.len() as u32 - 1
        } else {
            let rarest = (0..self.tokens.len()).min_by_key(|&place| self.tokens[place].count);
            self.bar = rarest.map_or(u32::MAX, |place| 2 * self.tokens[place].count + 4);
            let Some(place) = rarest.filter(|_| count >= self.bar) else { return };
            self.tokens.remove(place).input
        };
        self.inputs[input as usize] = Input::Token(hash);
        let place = self.place(hash).unwrap_or_else(|place| place);
        self.tokens.insert(place, Known { hash, input, count });
        if let Some(waiting) = self.waiting.get_mut(hash as usize % WAITING) {
            *waiting = (0, 0);
        }
    }

    /// The token's count, or 0 until it has come twice.
    fn wait(&mut self, hash: u32) -> u32 {
        self.waiting.resize(WAITING, (0, 0));
        let (holder, count) = &mut self.waiting[hash as usize % WAITING];
        if *holder == hash {
            *count += 1;
            return *count;
        }
        (*holder, *count) = if *count <= 1 { (hash, 1) } else { (*holder, *count - 1) };
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_token_gets_in_however_late_and_ids_do_not() {
        let (mut inputs, late) = (Inputs::new(8), 77_777);
        for row in 0..20_000u32 {
            let id = (row + 100_000).wrapping_mul(0x9e37_79b9);
            let tokens = [id, if row < 10_000 { row % 50 } else { late + row % 4 }].map(Token::present);
            inputs.observe(&Features { raw: &[1.0, f64::NAN], scaled: &[0.0; 2], tokens: &tokens });
        }
        assert_eq!((inputs.count(), inputs.columns()), (9, 1));
        assert!(
            (late..late + 4).all(|hash| inputs.all().contains(&Input::Token(hash))),
            "{:?}",
            inputs.all()
        );
    }
}
