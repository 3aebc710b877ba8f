//! `gridworld`: a picker finds its way through a warehouse. Each step costs 1, so only credit that is
//! passed back along the way can tell a good one from a bad one. The rule keeps the wall on its left.

use serde_json::{Value, json};

use super::{Game, Round, Step, World};
use crate::random::Random;

const MAP: [&[u8; WIDTH]; 5] = [b"S.#...", b"..#.#.", b"....#.", b".##.#.", b".....G"];
const WIDTH: usize = 6;
const CELLS: usize = MAP.len() * WIDTH;
/// Clockwise, each with its step down and across.
const MOVES: [(&str, isize, isize); 4] = [("up", -1, 0), ("right", 0, 1), ("down", 1, 0), ("left", 0, -1)];

struct Warehouse {
    cell: usize,
    heading: usize,
    distances: [u64; CELLS],
}

fn moved(cell: usize, action: usize) -> usize {
    let (_, down, across) = MOVES[action];
    let (row, column) =
        ((cell / WIDTH).wrapping_add_signed(down), (cell % WIDTH).wrapping_add_signed(across));
    match MAP.get(row).and_then(|line| line.get(column)) {
        None | Some(b'#') => cell,
        Some(_) => row * WIDTH + column,
    }
}

impl Default for Warehouse {
    fn default() -> Self {
        let mut distances = [CELLS as u64; CELLS];
        distances[CELLS - 1] = 0;
        for cell in (0..CELLS).flat_map(|_| 0..CELLS - 1) {
            distances[cell] = (0..MOVES.len())
                .map(|action| distances[moved(cell, action)] + 1)
                .fold(distances[cell], u64::min);
        }
        Self { cell: 0, heading: 0, distances }
    }
}

pub fn game() -> Game {
    let actions = MOVES.map(|(id, ..)| json!({ "id": id })).into();
    Game { shortest: Some(Warehouse::default().distances[0]), ..Game::of::<Warehouse>("gridworld", actions) }
}

fn context(cell: usize) -> Value {
    json!({ "cell": format!("{}{}", char::from(b'A' + (cell % WIDTH) as u8), cell / WIDTH + 1) })
}

impl World for Warehouse {
    fn round(&mut self, _: &mut Random, _: f64) -> Round {
        let worth =
            (0..MOVES.len()).map(|action| -(self.distances[moved(self.cell, action)] as f64)).collect();
        let mut turns = (3..7).map(|turn| (self.heading + turn) % MOVES.len());
        let rule = turns.find(|&action| moved(self.cell, action) != self.cell).unwrap_or(0);
        Round { context: context(self.cell), worth, rule }
    }

    fn step(&mut self, _: &mut Random, _: &Round, action: usize) -> Step {
        let next = Some(moved(self.cell, action)).filter(|&cell| cell != CELLS - 1);
        (self.cell, self.heading) = next.map_or((0, 0), |cell| (cell, action));
        Step { reward: -1.0, next: next.map(context) }
    }
}
