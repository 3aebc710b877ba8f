//! From probabilities to a choice. The same seed and id always give the same draw.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// One place in a ranked list.
#[derive(Debug, Clone, PartialEq)]
pub struct Drawn {
    pub action: usize,
    /// What each action's chance was, given the places above, whose actions have none.
    pub chances: Vec<f64>,
    /// The rule's action, if it could still be had for this place.
    pub baseline: Option<usize>,
}

/// Draws `slots` actions without replacement. `policy` gives the distribution over the actions that
/// are still open, and `baseline` is the rule's action, with the policy's share beside it. Once the rule
/// has had its turn its ranking is the order of the actions.
pub fn draw(
    (seed, id): (u64, &str),
    (actions, slots): (usize, usize),
    baseline: Option<(usize, f64)>,
    mut policy: impl FnMut(&[usize]) -> Vec<f64>,
) -> Vec<Drawn> {
    let mut open: Vec<usize> = (0..actions).collect();
    let place = |slot: u64| {
        let mut chances = vec![0.0; actions];
        let share = baseline.map_or(1.0, |(_, share)| share);
        open.iter().zip(policy(&open)).for_each(|(&action, chance)| chances[action] = share * chance);
        let baseline = baseline.map(|(rule, _)| if open.contains(&rule) { rule } else { open[0] });
        baseline.inspect(|&rule| chances[rule] = (chances[rule] + (1.0 - share)).min(1.0));

        let bits = xxh3_64_with_seed(id.as_bytes(), xxh3_64_with_seed(&slot.to_le_bytes(), seed));
        let mut left = (bits >> 11) as f64 / (1u64 << 53) as f64;
        let mut possible = open.iter().copied().filter(|&action| chances[action] > 0.0);
        let reached = possible.clone().find(|&action| {
            left -= chances[action];
            left < 0.0
        });
        // Rounding may leave the chances a hair short of 1.
        let action = reached.or(possible.next_back()).unwrap_or(open[0]);
        open.retain(|&other| other != action);
        Drawn { action, chances, baseline }
    };
    (0..slots.min(actions) as u64).map(place).collect()
}
