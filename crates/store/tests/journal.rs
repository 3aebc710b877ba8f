//! The journal's promises: what was synced is read back, a torn tail is dropped, and damage has a place.

use std::fs;
use std::path::PathBuf;

use eddy_store::journal::{Frames, Journal, Mark, Tail};
use eddy_store::{ModelDir, Store, StoreError};
use tempfile::TempDir;

const HEADER: usize = 20;

struct Fixture {
    folder: TempDir,
    dir: ModelDir,
}

fn frame(index: u8) -> Vec<u8> {
    vec![index; 10]
}

impl Fixture {
    /// Frames 0 to 5 in two segments of three, of which the first `synced` are synced.
    fn new(synced: u8) -> Self {
        let folder = TempDir::new().unwrap();
        let dir = Store::new(folder.path()).model("m").unwrap();
        let mut journal = Journal::create(&dir, dir.lock().unwrap(), &frame(0)).unwrap();
        let mut mark = Vec::new();
        for index in 1..=6 {
            if index == synced {
                journal.sync().unwrap();
                mark = fs::read(folder.path().join("m/synced")).unwrap();
            }
            if index == 3 {
                journal.roll().unwrap();
            }
            if index < 6 {
                journal.append(&[&frame(index)[..4], &frame(index)[4..]]).unwrap();
            }
        }
        drop(journal);
        fs::write(folder.path().join("m/synced"), mark).unwrap();
        Self { folder, dir }
    }

    fn segment(&self, index: usize) -> PathBuf {
        self.folder.path().join(format!("m/journal/{:020}.log", index * 3 * (HEADER + 10)))
    }

    fn edit(&self, segment: usize, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.segment(segment)).unwrap();
        edit(&mut bytes);
        fs::write(self.segment(segment), bytes).unwrap();
    }

    fn read(&self) -> Result<(Vec<u8>, u64, Option<Tail>), StoreError> {
        let (mut frames, mut payload, mut indexes) = (Frames::open(&self.dir, 0)?, Vec::new(), Vec::new());
        while frames.next(&mut payload)?.is_some() {
            assert_eq!(payload, frame(payload[0]));
            indexes.push(payload[0]);
        }
        Ok((indexes, frames.position(), frames.tail().cloned()))
    }

    /// Recovers, adds frame 9, and returns what is then there.
    fn go_on(&self) -> Vec<u8> {
        let end = Mark { synced: self.read().unwrap().1, checkpoint: 0 };
        Journal::resume(&self.dir, self.dir.lock().unwrap(), end).unwrap().append(&[&frame(9)]).unwrap();
        let (indexes, _, tail) = self.read().unwrap();
        assert_eq!(tail, None);
        indexes
    }
}

#[test]
fn a_tail_torn_at_any_byte_is_dropped_and_writing_goes_on() {
    for length in 0..90 {
        let fixture = Fixture::new(3);
        fixture.edit(1, |bytes| bytes.truncate(length));
        assert_eq!(
            fixture.read().unwrap().2.map(|tail| tail.lost_synced_bytes),
            (length % 30 != 0).then_some(false)
        );
        assert_eq!(
            fixture.go_on(),
            (0..3 + length as u8 / 30).chain([9]).collect::<Vec<_>>(),
            "cut at {length}"
        );
    }
}

#[test]
fn lost_power_may_leave_a_hole_before_later_segments() {
    let fixture = Fixture::new(2);
    fixture.edit(0, |bytes| bytes[70..].fill(0));
    assert_eq!(fixture.go_on(), [0, 1, 9]);
}

#[test]
fn any_flipped_byte_in_what_was_synced_is_reported_with_its_place() {
    let fixture = Fixture::new(6);
    for (segment, byte) in (0..2).flat_map(|segment| (0..90).map(move |byte| (segment, byte))) {
        fixture.edit(segment, |bytes| bytes[byte] ^= 1);
        match fixture.read() {
            Err(StoreError::Damaged { segment: path, offset, .. }) => {
                assert_eq!((path, offset), (fixture.segment(segment), byte as u64 / 30 * 30));
            }
            other => panic!("segment {segment}, byte {byte}: {other:?}"),
        }
        fixture.edit(segment, |bytes| bytes[byte] ^= 1);
    }
}

#[test]
fn losing_the_mark_never_turns_damage_into_a_tail() {
    let fixture = Fixture::new(6);
    fs::remove_file(fixture.folder.path().join("m/synced")).unwrap();
    fixture.edit(1, |bytes| bytes[55] ^= 1);
    assert!(matches!(fixture.read(), Err(StoreError::Damaged { offset: 30, .. })));
}

#[test]
fn synced_frames_that_are_gone_are_not_passed_over_in_silence() {
    let fixture = Fixture::new(6);
    fixture.edit(1, |bytes| bytes.truncate(60));
    assert!(fixture.read().unwrap().2.unwrap().lost_synced_bytes);
    fixture.edit(0, |bytes| bytes.truncate(60));
    assert!(matches!(fixture.read(), Err(StoreError::Damaged { offset: 60, .. })));
}

#[test]
fn there_is_one_writer_at_a_time() {
    let fixture = Fixture::new(6);
    let lock = fixture.dir.lock().unwrap();
    assert!(fixture.dir.is_locked());
    drop(lock);
    assert!(!fixture.dir.is_locked());
}
