//! What every registered learner must do, on every task that it has, with no exemptions.

use std::collections::BTreeMap;
use std::sync::Arc;

use eddy_core::features::token_names;
use eddy_core::findings::Fact;
use eddy_core::learner::Prediction;
use eddy_core::learners::{REGISTRY, settings_of, tasks_of};
use eddy_core::model::Outcome;
use eddy_core::spec::MAX_CLASSES;
use eddy_core::view::Views;
use eddy_core::{Batch, Block, Kind, Layout, Model, Spec, Task};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

/// One event. Its label is `target` as a number, or as the name of a class. Of two labels, the first is
/// whether `target` is other than 0, and the second is the opposite.
#[derive(Debug, Clone, Default)]
struct Event {
    numbers: BTreeMap<&'static str, f64>,
    words: BTreeMap<&'static str, String>,
    target: Option<f64>,
}

const COLUMNS: [(&str, Kind); 8] = [
    ("x", Kind::Numeric),
    ("flag", Kind::Numeric),
    ("extra", Kind::Numeric),
    ("weight", Kind::Weight),
    ("colour", Kind::Categorical),
    ("a", Kind::Categorical),
    ("ab", Kind::Categorical),
    ("note", Kind::Text),
];

/// Every learner on each of its tasks, and each kind of link in a chain.
fn every_spec() -> impl Iterator<Item = Spec> {
    let chains = ["pca+linear", "autoencoder+tree", "pca+self-training+bayes"];
    REGISTRY.iter().map(|entry| entry.name).chain(chains).flat_map(|learner| {
        tasks_of(learner).unwrap().into_iter().map(move |task| {
            let target = if task == Task::Multilabel { "y,z" } else { "y" };
            let mut spec = Spec { learner: learner.into(), ..Spec::new(task, target) };
            spec.columns.extend(COLUMNS.map(|(name, kind)| (name.into(), kind)));
            spec
        })
    })
}

fn name(spec: &Spec) -> String {
    format!("{} to {}", spec.learner, spec.task)
}

fn batch(spec: &Spec, events: &[Event]) -> Batch {
    let (layout, mut block) = (Arc::new(Layout::of(spec)), Block::default());
    block.reset(layout.clone());
    for event in events {
        let features = &layout.numbers[..layout.span(Kind::Target).start];
        block
            .numbers
            .extend(features.iter().map(|column| event.numbers.get(&*column.name).unwrap_or(&f64::NAN)));
        let mut class_of = |label: String| {
            let known = block.classes.iter().position(|class| *class == label);
            block.classes.extend(known.is_none().then_some(label));
            known.unwrap_or(block.classes.len() - 1) as f64
        };
        let target =
            event.target.map(|target| if layout.classes { class_of(target.to_string()) } else { target });
        match spec.task {
            Task::Multilabel => {
                let labels = target.map(|target| [target != 0.0, target == 0.0].map(f64::from));
                block.numbers.extend(labels.unwrap_or([f64::NAN; 2]));
            }
            _ => block.numbers.push(target.unwrap_or(f64::NAN)),
        }
        for column in &layout.words {
            block.words.push(event.words.get(&*column.name).map_or(b"", String::as_bytes));
        }
        block.close_row();
    }
    block.into()
}

/// A stream that depends on `x`, `flag` and `colour`, with a little noise.
fn stream(spec: &Spec, seed: u64, length: usize) -> Vec<Event> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut draw = move |sides: u64| random.next_u64() % sides;
    let event = |_| {
        let (x, flag, colour) = (draw(2001) as f64 / 1000.0 - 1.0, draw(2) as f64, draw(3));
        let score = 2.0 * x + flag + colour as f64 - 1.5 + draw(100) as f64 / 500.0 - 0.1;
        Event {
            numbers: [("x", x), ("flag", flag)].into(),
            words: [("colour", format!("shade {colour}")), ("note", format!("order {} is here", draw(20)))]
                .into(),
            target: Some(if spec.task == Task::Regress { score } else { f64::from(score > 0.0) }),
        }
    };
    (0..length).map(event).collect()
}

/// All the numbers of an answer.
fn numbers(Prediction { value, probabilities, coordinates, distances, .. }: &Prediction) -> Vec<f64> {
    [&[*value], &probabilities[..], coordinates, distances].concat()
}

fn check_valid(spec: &Spec, prediction: &Prediction) {
    let Prediction { value, probabilities, .. } = prediction;
    let is_whole = probabilities.is_empty() || (probabilities.iter().sum::<f64>() - 1.0).abs() < 1e-5;
    let fits_task = match spec.task {
        Task::Classify => is_whole,
        Task::Anomaly => (0.0..=1.0).contains(value),
        Task::Cluster => [0.0, 1.0, 2.0].contains(value),
        _ => true,
    };
    let are_chances = probabilities.iter().all(|chance| (0.0..=1.0).contains(chance));
    let is_finite = numbers(prediction).iter().all(|number| number.is_finite());
    assert!(fits_task && are_chances && is_finite, "{}: {:?}", name(spec), numbers(prediction));
}

/// Learns the events, and returns the error of each one's prediction: 0 or 1, its distance, or its anomaly score.
fn train(spec: &Spec, model: &mut Model, events: &[Event]) -> Vec<f64> {
    let batch = batch(spec, events);
    let mut cursor = model.cursor(&batch);
    let step = |(row, event): (usize, &Event)| {
        model.learn(&mut cursor, row);
        let (prediction, target) = (&cursor.prediction, event.target.unwrap_or(0.0));
        check_valid(spec, prediction);
        match spec.task {
            Task::Classify => {
                f64::from(prediction.class().is_none_or(|class| model.classes()[class] != target.to_string()))
            }
            Task::Multilabel => f64::from(
                [0, 1].map(|label| prediction.probabilities[label] > 0.5) != [target != 0.0, target == 0.0],
            ),
            Task::Cluster | Task::Reduce => prediction.distances[0],
            Task::Anomaly => prediction.value,
            Task::Regress | Task::Decide => (prediction.value - target).abs(),
        }
    };
    events.iter().enumerate().map(step).collect()
}

fn mean(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().sum::<f64>() / values.count() as f64
}

fn trained(spec: &Spec, events: &[Event]) -> Model {
    let mut model = Model::new(spec).unwrap();
    train(spec, &mut model, events);
    model
}

/// The mean error over the last quarter.
fn final_error(spec: &Spec, events: &[Event]) -> f64 {
    let errors = train(spec, &mut Model::new(spec).unwrap(), events);
    mean(errors[errors.len() * 3 / 4..].iter().copied())
}

fn predicted(spec: &Spec, model: &Model, event: &Event) -> Prediction {
    let batch = batch(spec, std::slice::from_ref(event));
    let mut cursor = model.cursor(&batch);
    model.predict(&mut cursor, 0);
    check_valid(spec, &cursor.prediction);
    cursor.prediction
}

fn changed(events: &[Event], change: impl Fn(usize, &mut Event)) -> Vec<Event> {
    let mut events = events.to_vec();
    events.iter_mut().enumerate().for_each(|(row, event)| change(row, event));
    events
}

#[test]
fn it_learns() {
    for spec in every_spec().filter(|spec| spec.task.has_labels()) {
        // Guessing scores 0.5 on classes and 1.2 on values, and the best single threshold 0.2 and 0.9.
        let events = stream(&spec, 1, 4000);
        let error = final_error(&spec, &events);
        assert!(error < if spec.task == Task::Regress { 0.95 } else { 0.25 }, "{}: {error}", name(&spec));
        // These are within the reach of every kind of model, and guessing scores 0.5 and 0.33.
        let by_number = changed(&events, |_, event| event.target = Some(event.numbers["flag"]));
        let by_word =
            changed(&events, |_, event| event.target = Some(f64::from(event.words["colour"] == "shade 1")));
        for (cause, events) in [("a number", by_number), ("a category", by_word)] {
            let error = final_error(&spec, &events);
            assert!(error < 0.1, "{}, from {cause}: {error}", name(&spec));
        }
    }
}

/// Two kinds of row, which `x`, `flag` and `extra` all tell apart.
fn two_kinds(spec: &Spec, seed: u64) -> Vec<Event> {
    changed(&stream(spec, seed, 4000), |_, event| {
        let (noise, kind) = (event.numbers["x"], event.numbers["flag"]);
        event.numbers.extend([("x", kind + 0.2 * noise), ("extra", 0.3 * noise * noise - kind)]);
        event.words.clear();
    })
}

#[test]
fn with_no_labels_it_learns_what_goes_together() {
    for spec in every_spec().filter(|spec| !spec.task.has_labels()) {
        let (events, mut model) = (two_kinds(&spec, 15), Model::new(&spec).unwrap());
        let errors = train(&spec, &mut model, &events).split_off(3000);
        let unlabelled = changed(&events, |_, event| event.target = None);
        assert_eq!(trained(&spec, &unlabelled).fingerprint(), model.fingerprint(), "{}", name(&spec));
        if spec.task == Task::Anomaly {
            // Each of its values is ordinary by itself.
            let odd =
                Event { numbers: [("x", 1.0), ("flag", 0.0), ("extra", -0.9)].into(), ..Event::default() };
            let score = predicted(&spec, &model, &odd).value;
            assert!(errors.iter().all(|&usual| usual < score), "{}: {score}", name(&spec));
        } else {
            // Guessing the mean scores 3.
            assert!(mean(errors.iter().copied()) < 0.3, "{}: {}", name(&spec), mean(errors.into_iter()));
        }
    }
}

#[test]
fn restoring_at_any_point_matches_never_stopping() {
    for mut spec in every_spec() {
        spec.lag = if spec.task.has_one_target() { 2 } else { 0 };
        let mut events = stream(&spec, 2, 600);
        events[300].target = Some(2.0);
        events.iter_mut().skip(3).step_by(7).for_each(|event| event.target = None);
        events[400].numbers.insert("extra", 1.0);
        let unbroken = trained(&spec, &events).fingerprint();
        for cut in (0..5).chain((5..=600).step_by(35)).chain([300, 301, 400, 401]) {
            let stopped = trained(&spec, &events[..cut]);
            let mut resumed = Model::from_bytes(&stopped.to_bytes()).unwrap();
            assert_eq!(resumed.fingerprint(), stopped.fingerprint(), "{}, cut {cut}", name(&spec));
            train(&spec, &mut resumed, &events[cut..]);
            assert_eq!(resumed.fingerprint(), unbroken, "{}, cut {cut}", name(&spec));
        }
    }
}

#[test]
fn the_fingerprint_is_the_hash_of_the_bytes_and_follows_every_event() {
    for spec in every_spec() {
        let events = stream(&spec, 3, 50);
        let model = trained(&spec, &events);
        assert_eq!(model.fingerprint(), eddy_core::Fingerprint::of(&model.to_bytes()));
        let other = changed(&events, |row, event| {
            drop(event.words.insert("a", if row == 49 { "b" } else { "" }.into()))
        });
        assert_ne!(trained(&spec, &other).fingerprint(), model.fingerprint(), "{}", name(&spec));
    }
}

#[test]
fn what_is_served_while_learning_is_what_predict_says() {
    for spec in every_spec() {
        let events = changed(&stream(&spec, 4, 300), |row, event| {
            event.target = event.target.filter(|_| row % 50 != 7).or(Some(5.0)).filter(|_| row % 9 != 8)
        });
        let (batch, mut model) = (batch(&spec, &events), Model::new(&spec).unwrap());
        let mut cursor = model.cursor(&batch);
        for (row, event) in events.iter().enumerate() {
            let before = predicted(&spec, &model, event);
            model.learn(&mut cursor, row);
            assert_eq!(numbers(&cursor.prediction), numbers(&before), "{}, row {row}", name(&spec));
        }
    }
}

#[test]
fn an_event_that_is_not_learned_leaves_no_trace() {
    for spec in every_spec() {
        let events = stream(&spec, 5, 100);
        let strange =
            Event { numbers: [("extra", 7.0)].into(), words: [("a", "new".into())].into(), target: None };
        let mut weightless = Event { target: Some(9.0), ..strange.clone() };
        weightless.numbers.insert("weight", 0.0);
        let mut model = Model::new(&spec).unwrap();
        let strange = if model.learns_unlabelled() { weightless.clone() } else { strange };
        let mixed =
            [std::slice::from_ref(&strange), &events[..50], &[strange.clone(), weightless], &events[50..]];
        train(&spec, &mut model, &mixed.concat());
        let mut rejected = batch(&spec, &[]).block;
        rejected.reject(1, "it is a test".into(), b"");
        let rejected = rejected.into();
        assert_eq!(model.learn(&mut model.cursor(&rejected), 0), Outcome::Predicted);
        assert_eq!(model.fingerprint(), trained(&spec, &events).fingerprint(), "{}", name(&spec));
    }
}

#[test]
fn empty_rows_and_an_empty_model_give_valid_predictions() {
    for spec in every_spec() {
        let zeros =
            Event { numbers: [("x", 0.0), ("flag", 0.0)].into(), target: Some(0.0), ..Event::default() };
        for learned in [vec![], vec![zeros.clone()], vec![zeros.clone(); 1000], stream(&spec, 6, 100)] {
            let model = trained(&spec, &learned);
            for event in [Event::default(), zeros.clone()] {
                assert_eq!(predicted(&spec, &model, &event).probabilities.len(), model.classes().len());
            }
        }
    }
}

#[test]
fn a_feature_never_seen_contributes_nothing() {
    for spec in every_spec() {
        let events = stream(&spec, 7, 200);
        let (model, mut stranger) = (trained(&spec, &events), events[0].clone());
        stranger.numbers.insert("extra", 1e9);
        stranger.words.insert("a", "unheard of".into());
        assert_eq!(
            numbers(&predicted(&spec, &model, &stranger)),
            numbers(&predicted(&spec, &model, &events[0])),
            "{}",
            name(&spec)
        );
    }
}

#[test]
fn the_units_of_a_column_do_not_matter() {
    for spec in every_spec() {
        let events = stream(&spec, 8, 4000);
        let usual = final_error(&spec, &events);
        for (offset, unit) in [(9e8, 1.0), (0.0, 1e-30), (0.0, 1e90)] {
            let error = final_error(
                &spec,
                &changed(&events, |_, event| {
                    _ = event.numbers.insert("x", offset + unit * event.numbers["x"])
                }),
            );
            assert!(
                (error - usual).abs() < 0.01,
                "{}, {offset} + {unit}x: {error} against {usual}",
                name(&spec)
            );
        }
    }
}

#[test]
fn a_target_in_the_thousands_is_learned_as_well() {
    for spec in every_spec().filter(|spec| spec.task == Task::Regress) {
        let events = stream(&spec, 9, 8000);
        let large =
            changed(&events, |_, event| event.target = event.target.map(|target| 5000.0 + 1000.0 * target));
        let (error, usual) = (final_error(&spec, &large) / 1000.0, final_error(&spec, &events));
        assert!(error < 1.1 * usual, "{}: {error} against {usual}", name(&spec));
    }
}

#[test]
fn one_wild_value_does_no_lasting_harm() {
    for spec in every_spec() {
        let events = stream(&spec, 10, 4000);
        let usual = final_error(&spec, &events);
        for (at, wild) in [(0, 2e19), (1, -1e100), (2500, 2e19)] {
            let mut spoiled = events.clone();
            spoiled[at].numbers.insert("x", wild);
            let error = final_error(&spec, &spoiled);
            // One row changes where a tree happens to split, so the margin grows with the error.
            assert!(error < 1.1 * usual + 0.01, "{}, {wild} at {at}: {error} against {usual}", name(&spec));
        }
    }
}

#[test]
fn extreme_weights_and_targets_leave_it_finite() {
    for spec in every_spec() {
        let extremes = [1e-40, 1e100, 1.0, 1e-300, 3.0];
        let events = changed(&stream(&spec, 11, 500), |row, event| {
            event.numbers.extend([("weight", extremes[row % 5]), ("extra", extremes[row % 3])]);
            event.target = event.target.filter(|_| row % 7 != 0).or(Some(-1e100));
        });
        assert_eq!(trained(&spec, &events).learned(), 500);
    }
}

#[test]
fn a_heavier_row_counts_for_more() {
    for spec in every_spec().filter(|spec| !spec.task.has_labels()) {
        let events = stream(&spec, 16, 4000);
        let is_chosen = |event: &Event| event.numbers["flag"] == 1.0 && event.numbers["x"] > 0.0;
        let error = |weight| {
            let weighed = changed(&events, |_, event| {
                event.numbers.extend(is_chosen(event).then_some(("weight", weight)))
            });
            let errors = train(&spec, &mut Model::new(&spec).unwrap(), &weighed);
            mean(
                errors
                    .iter()
                    .zip(&events)
                    .skip(2000)
                    .filter(|(_, event)| is_chosen(event))
                    .map(|(error, _)| *error),
            )
        };
        assert!(error(20.0) < error(0.05), "{}: {} against {}", name(&spec), error(20.0), error(0.05));
    }
    for spec in every_spec().filter(|spec| spec.task.has_labels()) {
        let coin = |row: usize, heavy: usize| Event {
            numbers: [("weight", if row % 2 == heavy { 3.0 } else { 1.0 })].into(),
            target: Some((row % 2) as f64),
            ..Event::default()
        };
        let leaning = |heavy| {
            let model = trained(&spec, &(0..3000).map(|row| coin(row, heavy)).collect::<Vec<_>>());
            let Prediction { value, probabilities, .. } = predicted(&spec, &model, &Event::default());
            probabilities.get(usize::from(spec.task == Task::Classify)).copied().unwrap_or(value)
        };
        // A mean is 0.25 and 0.75. A median, or a vote of five, is further out or a little nearer.
        let (low, high) = (leaning(0), leaning(1));
        assert!((-0.1..0.36).contains(&low) && (0.64..1.1).contains(&high), "{}: {low}, {high}", name(&spec));
    }
}

#[test]
fn a_class_first_seen_late_is_learned() {
    for spec in every_spec().filter(|spec| spec.task == Task::Classify) {
        // It takes over from class 1, so that even one threshold can tell what is left apart.
        let events = changed(&stream(&spec, 12, 8000), |row, event| {
            event.target = Some(event.numbers["flag"] * if row < 1000 { 1.0 } else { 7.0 });
            event.words.insert("a", if event.target == Some(7.0) { "late" } else { "" }.into());
        });
        assert!(final_error(&spec, &events) < 0.1, "{}", name(&spec));
    }
}

#[test]
fn classes_stop_at_the_limit() {
    for spec in every_spec().filter(|spec| spec.task == Task::Classify) {
        let events: Vec<_> =
            (0..=MAX_CLASSES).map(|label| Event { target: Some(label as f64), ..Event::default() }).collect();
        let (mut model, last) =
            (trained(&spec, &events[..MAX_CLASSES]), batch(&spec, &events[MAX_CLASSES..]));
        let (before, mut cursor) = (model.fingerprint(), model.cursor(&last));
        assert_eq!((model.learn(&mut cursor, 0), model.fingerprint()), (Outcome::TooManyClasses, before));
    }
}

#[test]
fn names_and_values_do_not_run_together() {
    for spec in every_spec() {
        let event = |row: usize| {
            let (column, value) = [("ab", "c"), ("a", "bc")][row % 2];
            Event {
                words: [(column, value.into())].into(),
                target: Some((row % 2) as f64),
                ..Event::default()
            }
        };
        let ending = |row| [stream(&spec, 19, 50), vec![Event { target: Some(1.0), ..event(row) }]].concat();
        let [first, second] = [0, 1].map(|row| trained(&spec, &ending(row)).fingerprint());
        let error = final_error(&spec, &(0..2000).map(event).collect::<Vec<_>>());
        assert!(first != second && (error < 0.05 || !spec.task.has_labels()), "{}: {error}", name(&spec));
    }
}

#[test]
fn its_size_is_bounded_however_many_categories_come() {
    for mut spec in every_spec() {
        let known = settings_of(&spec.learner).unwrap();
        let budgets = [("bits", "10"), ("leaves", "8"), ("tokens", "32")].into_iter();
        let budgets = budgets.filter(|(key, _)| known.iter().any(|setting| setting.key == *key));
        spec.settings.extend(budgets.map(|(key, value)| (key.into(), value.into())));
        let events = changed(&stream(&spec, 13, 40_000), |row, event| {
            event.words.insert("a", row.to_string());
            event.numbers.insert("extra", row as f64);
        });
        // A forest's size comes and goes with its trees' successors, so peaks are compared.
        let mut model = Model::new(&spec).unwrap();
        let sizes = events.chunks(1000).map(|events| {
            train(&spec, &mut model, events);
            model.to_bytes().len()
        });
        let sizes: Vec<_> = sizes.collect();
        let [early, late] = [&sizes[..20], &sizes[20..]].map(|sizes| *sizes.iter().max().unwrap());
        assert!(late <= early + early / 20, "{}: {sizes:?}", name(&spec));
    }
}

#[test]
fn a_view_stays_as_it_was_and_is_reused_exactly() {
    for spec in every_spec() {
        let (events, mut model, mut views) =
            (stream(&spec, 14, 12_000), Model::new(&spec).unwrap(), Views::default());
        let (mut held, mut start) = (views.freeze(&model), 0);
        // The long stretch writes more than the model remembers having written.
        for end in [1, 2, 10, 11, 6000, 6001, 6002, 6100, 11_000, 11_001, 12_000] {
            let before = model.fingerprint();
            train(&spec, &mut model, &events[std::mem::replace(&mut start, end)..end]);
            if end == 6100 {
                model = trained(&spec, &events[5000..end]);
            }
            let fresh = views.freeze(&model);
            assert_eq!(
                (held.fingerprint(), fresh.fingerprint()),
                (before, model.fingerprint()),
                "{}, at {end}",
                name(&spec)
            );
            held = fresh;
        }
    }
}

#[test]
fn a_setting_that_it_lacks_or_cannot_take_is_refused() {
    for entry in REGISTRY {
        let keys = entry.settings.iter().map(|setting| setting.key).chain(["no-such-setting"]);
        for key in keys {
            let spec = Spec {
                learner: entry.name.into(),
                settings: [(key.into(), "NaN".into())].into(),
                ..Spec::new(entry.tasks[0], "y")
            };
            assert!(Model::new(&spec).unwrap_err().to_string().contains(key), "{}, {key}", entry.name);
        }
    }
}

#[test]
fn running_ahead_in_any_order_matches_one_row_at_a_time() {
    for mut spec in every_spec() {
        spec.lag = u32::from(spec.task.has_one_target());
        let mut events = stream(&spec, 17, 3000);
        (events[300].target, events[700].target) = (Some(2.0), None);
        events[400].numbers.insert("extra", 1.0);
        let (batch, mut models) = (batch(&spec, &events), [(); 2].map(|()| Model::new(&spec).unwrap()));
        let ([mut eager, mut plain], mut ran_ahead) =
            (models.each_ref().map(|model| model.cursor(&batch)), false);
        for row in 0..events.len() {
            if !eager.is_ahead() {
                models[0].run_ahead(&mut eager, row, &|jobs| jobs.into_iter().rev().for_each(|job| job()));
            }
            ran_ahead |= eager.is_ahead();
            assert_eq!(models[0].learn(&mut eager, row), models[1].learn(&mut plain, row));
            let [found, expected] =
                [&eager, &plain].map(|it| (numbers(&it.prediction), &it.prediction.steady));
            assert_eq!(found, expected, "{}, row {row}", name(&spec));
        }
        assert!(ran_ahead && models[0].fingerprint() == models[1].fingerprint(), "{}", name(&spec));
    }
}

#[test]
fn it_names_the_input_that_matters() {
    for spec in every_spec() {
        let events = changed(&stream(&spec, 18, 3000), |_, event| event.target = Some(event.numbers["flag"]));
        let (model, mut asked) = (trained(&spec, &events), events[0].clone());
        // With no labels, what matters is what is far out.
        asked.numbers.extend([("flag", if spec.task.has_labels() { 1.0 } else { 3.0 }), ("x", 0.1)]);
        let batch = batch(&spec, &[asked]);
        let glossary = model.glossary("y", token_names(&batch.block, 0).into_iter().collect());
        let mut cursor = model.cursor(&batch);
        model.predict(&mut cursor, 0);
        let reasons = model.explain(&cursor, 0, &glossary);
        assert_eq!(reasons[0].input, "flag", "{}: {reasons:?}", name(&spec));
        for model in [model, trained(&spec, &[]), trained(&spec, &events[..1])] {
            for finding in model.inspect(&model.glossary("y", glossary.tokens.clone())) {
                let is_sound = |fact: &Fact| !matches!(fact, Fact::Number(number) if !number.is_finite());
                let is_whole =
                    |row: &Vec<Fact>| row.len() == finding.columns.len() && row.iter().all(is_sound);
                assert!(finding.rows.iter().all(is_whole), "{}: {finding:?}", name(&spec));
            }
        }
    }
}
