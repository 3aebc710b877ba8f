//! Limited-memory BFGS (Nocedal, 1980), for smooth convex losses.

use std::collections::VecDeque;

const MEMORY: usize = 12;
const MOST_STEPS: usize = 2000;

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

fn add(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

/// How far a step went, how the gradient changed over it, and their product.
struct Step(Vec<f64>, Vec<f64>, f64);

/// The gradient, times the inverse curvature that the steps suggest. The newest step comes first.
fn direction(gradient: &[f64], steps: &VecDeque<Step>) -> Vec<f64> {
    let (mut direction, mut shares) = (gradient.to_vec(), Vec::new());
    for Step(moved, changed, product) in steps {
        shares.push(dot(moved, &direction) / product);
        add(&mut direction, -shares[shares.len() - 1], changed);
    }
    let size = match steps.front() {
        Some(Step(_, changed, product)) => product / dot(changed, changed),
        None => 1.0 / dot(gradient, gradient).sqrt(),
    };
    direction.iter_mut().for_each(|part| *part *= size);
    for (Step(moved, changed, product), share) in steps.iter().zip(shares).rev() {
        let factor = share - dot(changed, &direction) / product;
        add(&mut direction, factor, moved);
    }
    direction
}

/// Goes from zero until no part of the gradient is above `tolerance`. `loss` adds its gradient to zeros.
pub fn minimise(size: usize, tolerance: f64, loss: impl Fn(&[f64], &mut [f64]) -> f64) -> Vec<f64> {
    let measure = |point: Vec<f64>| {
        let mut gradient = vec![0.0; size];
        (loss(&point, &mut gradient), point, gradient)
    };
    let ((mut value, mut point, mut gradient), mut steps) = (measure(vec![0.0; size]), VecDeque::new());
    for _ in 0..MOST_STEPS {
        if gradient.iter().all(|part| part.abs() <= tolerance) {
            break;
        }
        let direction = direction(&gradient, &steps);
        let slope = dot(&direction, &gradient);
        let mut lengths = std::iter::successors(Some(1.0), |length| Some(length / 4.0)).take(24);
        let next = lengths.find_map(|length| {
            let mut tried = point.clone();
            add(&mut tried, -length, &direction);
            Some(measure(tried)).filter(|(found, ..)| *found < value - 1e-4 * length * slope)
        });
        let Some(next) = next else { break };
        // Both differences are taken backwards, and their signs cancel.
        add(&mut point, -1.0, &next.1);
        add(&mut gradient, -1.0, &next.2);
        let product = dot(&point, &gradient);
        if product > 0.0 {
            steps.truncate(MEMORY - 1);
            steps.push_front(Step(point, gradient, product));
        }
        (value, point, gradient) = next;
    }
    point
}
