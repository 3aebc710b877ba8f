//! ROC AUC, PR-AUC and calibration in constant memory, from a histogram of probabilities.
//!
//! Bins are equally fine near 0 and near 1, about 1% wide, which puts ROC AUC within about 0.001.

use serde::{Deserialize, Serialize};

const FRACTION_BITS: u32 = 6;
const OCTAVES: u32 = 23;
const HALF: usize = (OCTAVES << FRACTION_BITS) as usize;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "UsedBins", into = "UsedBins")]
pub struct Ranking {
    /// By the probability given to one class: the weight of other events, and of that class's.
    bins: Vec<[f64; 2]>,
}

#[derive(Serialize, Deserialize)]
struct UsedBins(Vec<(u16, [f64; 2])>);

impl From<Ranking> for UsedBins {
    fn from(ranking: Ranking) -> Self {
        Self((0..).zip(ranking.bins).filter(|(_, bin)| *bin != [0.0; 2]).collect())
    }
}

impl From<UsedBins> for Ranking {
    fn from(used: UsedBins) -> Self {
        let mut ranking = Self::default();
        used.0.into_iter().for_each(|(index, bin)| ranking.bins[usize::from(index) % (2 * HALF)] = bin);
        ranking
    }
}

impl Default for Ranking {
    fn default() -> Self {
        Self { bins: vec![[0.0; 2]; 2 * HALF] }
    }
}

/// The probability that a bin stands for.
fn middle_of(bin: usize) -> f64 {
    let (from_middle, step) =
        (if bin < HALF { HALF - 1 - bin } else { bin - HALF }, 1 << (52 - FRACTION_BITS));
    let from_edge = f64::from_bits(0.5f64.to_bits() - from_middle as u64 * step + step / 2).min(0.5);
    if bin < HALF { from_edge } else { 1.0 - from_edge }
}

impl Ranking {
    #[inline(always)]
    pub fn add(&mut self, probability: f64, of_class: bool, weight: f64) {
        // A float's leading bits are its logarithm, near enough.
        let bin_of = |value: f64| (value.to_bits() >> (52 - FRACTION_BITS)) as usize;
        let from_middle =
            bin_of(0.5).saturating_sub(bin_of(probability.min(1.0 - probability))).min(HALF - 1);
        let bin =
            std::hint::select_unpredictable(probability > 0.5, HALF + from_middle, HALF - 1 - from_middle);
        self.bins[bin][usize::from(of_class)] += weight;
    }

    /// How many of the class were expected for each that came; and the mean gap between chance and outcome,
    /// with the chances in groups that each span a doubling.
    pub fn calibration(&self, for_other: bool) -> (f64, f64) {
        let (mut expected, mut came, mut gap, mut total) = (0.0, 0.0, 0.0, 0.0);
        for (group, bins) in self.bins.chunks(1 << FRACTION_BITS).enumerate() {
            let mut excess = 0.0;
            for (bin, &[others, own]) in (group << FRACTION_BITS..).zip(bins) {
                let (chance, outcome) =
                    if for_other { (1.0 - middle_of(bin), others) } else { (middle_of(bin), own) };
                expected += chance * (others + own);
                excess += chance * (others + own) - outcome;
                (came, total) = (came + outcome, total + others + own);
            }
            gap += f64::abs(excess);
        }
        (expected / came, gap / total)
    }

    /// The same as [`areas`](Self::areas), when a high score stands for whichever class is asked about.
    pub fn areas_of_high_scores(&self, for_other: bool) -> Option<(f64, f64)> {
        let bins =
            self.bins.iter().map(|&[others, own]| if for_other { [own, others] } else { [others, own] });
        Self { bins: bins.collect() }.areas(false)
    }

    /// ROC AUC and average precision, for the histogram's class or for the other of two.
    pub fn areas(&self, for_other: bool) -> Option<(f64, f64)> {
        let mut surest_first: Vec<[f64; 2]> = match for_other {
            true => self.bins.iter().map(|&[others, own]| [own, others]).collect(),
            false => self.bins.iter().rev().copied().collect(),
        };
        surest_first.retain(|bin| *bin != [0.0; 2]);
        let (mut negatives, mut positives, mut roc, mut precision) = (0.0, 0.0, 0.0, 0.0);
        for [negative, positive] in surest_first {
            roc += negative * (positives + positive / 2.0);
            negatives += negative;
            positives += positive;
            precision += positive * positives / (positives + negatives);
        }
        (positives > 0.0 && negatives > 0.0).then(|| (roc / (positives * negatives), precision / positives))
    }
}
