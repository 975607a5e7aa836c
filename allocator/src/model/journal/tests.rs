use lanista_api::allocation::{AllocationSpec, CounterAction, Selector};

use super::*;

const NOW: i64 = 1_800_000_000;
const ONE: &str = "1 2 00000000000000ab!:4dce88a4c7ed0637a77e27855956b6c9:199e3b7b0ec47aed:1800000000 0000000000000001";
const TWO: &str = "2 2 0! 0 1800000000 AAAAAAAAAKsAAAAAAAAAAQ AAAAAAAAAKtNzoikx+0GNxmeOwAA";

fn tag(key: u64, seconds: i64) -> KeyTag {
    KeyTag { digest: [key, 0], request: 7 << 56, seconds }
}

/// One write of joins with these ids, each its own key if `keyed`. Every key is young.
fn after(base: &Journal, format: Format, seconds: i64, ids: std::ops::Range<u64>, keyed: bool) -> Journal {
    let mut journal = base.clone();
    journal.trim(format, seconds, |_, _| true);
    ids.for_each(|id| journal.push(AllocationId(id), false, keyed.then(|| tag(id, seconds))));
    Journal::parse(&journal.to_string())
}

fn sample_tag() -> KeyTag {
    let mut spec = AllocationSpec::default();
    spec.idempotency_key = Some("match-1".into());
    spec.selectors = vec![Selector::default()];
    spec.counters.insert("rooms".into(), CounterAction { capacity: None, delta: 1 });
    KeyTag { seconds: NOW, ..KeyTag::of("default", &spec).unwrap() }
}

#[test]
fn the_stored_forms_never_change() {
    for (format, stored) in [(Format::One, ONE), (Format::Two, TWO)] {
        let mut journal = Journal::default();
        journal.trim(format, NOW, |_, _| true);
        journal.push(AllocationId(0xab), true, Some(sample_tag()));
        journal.push(AllocationId(1), false, None);
        assert_eq!(journal.to_string(), stored);
        assert_eq!(Journal::parse(stored).to_string(), stored);
    }
}

#[test]
fn format_1_moves_on_to_format_2_whole_and_never_back() {
    let mut journal = Journal::parse(ONE);
    journal.trim(Format::Two, NOW + 5, |_, _| true);
    let journal = after(&journal, Format::One, NOW + 5, 0..0, false);
    let [(id, tag)] = journal.keys() else { panic!("{journal:?}") };
    assert_eq!((journal.format(), *id, tag.seconds), (Format::Two, AllocationId(0xab), NOW));
    assert!(journal.holds(&sample_tag()) && tag.asks_the_same_as(&sample_tag()));
    assert_eq!([0xab, 1].map(|id| journal.place_in_match(AllocationId(id))), [Some(0), Some(1)]);
}

#[test]
fn format_1_is_written_as_its_readers_expect() {
    let keyed = after(&Journal::default(), Format::One, NOW, 0..100, true);
    let text = after(&keyed, Format::One, NOW + 600, 100..1000, false).to_string();
    let entries: Vec<_> = text.split(' ').skip(2).map(|entry| (u64::from_str_radix(&entry[..16], 16), entry)).collect();
    assert!(entries.iter().map(|(id, _)| id.clone().unwrap()).eq((0..100).chain(1000 - 256..1000)));
    assert_eq!(entries.iter().filter(|(_, entry)| entry.contains(':')).count(), 100);
}

#[test]
fn text_that_is_not_a_journal_reads_as_an_empty_one() {
    for text in ["", "1", "3 1 00000000000000ab", "1 x", "1 1 ééééééééé :", "2 1", "2 1 0 0 0 é", "2 1 x 0 0 AAAA"]
    {
        assert!(Journal::parse(text).contents().ids.is_empty(), "{text}");
    }
}

#[test]
fn an_absent_id_proves_nothing_once_it_could_have_been_dropped() {
    for format in [Format::One, Format::Two] {
        let base = after(&Journal::default(), format, NOW, 9999..10_000, false);
        let later = |count| after(&base, format, NOW, 0..count, false);
        assert_eq!(later(256).verdict(&base, AllocationId(0)), Verdict::Landed);
        assert_eq!(later(256).verdict(&base, AllocationId(5000)), Verdict::NeverLanded);
        assert_eq!(later(257).verdict(&base, AllocationId(0)), Verdict::CannotTell);
        assert_eq!(Journal::default().verdict(&base, AllocationId(0)), Verdict::CannotTell);
    }
}

#[test]
fn an_id_is_kept_for_as_long_as_its_write_can_be_in_doubt_and_little_longer() {
    let mut journals = vec![Journal::default()];
    for second in 0..200 {
        journals.push(after(
            &journals[second],
            Format::Two,
            NOW + second as i64,
            second as u64..second as u64 + 1,
            false,
        ));
    }
    for second in 0..100 {
        let verdict = |later: usize| journals[second + later].verdict(&journals[second], AllocationId(second as u64));
        assert_eq!((verdict(40), verdict(82)), (Verdict::Landed, Verdict::CannotTell), "{second}");
    }
}

#[test]
fn a_young_key_is_never_dropped_and_the_latest_stay_for_an_hour() {
    let busy = after(&Journal::default(), Format::Two, NOW, 0..1024, true);
    let mut journal = after(&busy, Format::Two, NOW + 500, 2000..9000, false);
    assert!(journal.keys().len() == 1024 && journal.is_full());
    journal.trim(Format::Two, NOW + 700, |id, _| id.0 >= 24);
    assert!(journal.keys().len() == 1000 && !journal.is_full());
    journal.trim(Format::Two, NOW + 3599, |_, _| false);
    assert_eq!((journal.keys().len(), journal.keys()[0].0), (LASTING_KEYS, AllocationId(960)));
    journal.trim(Format::Two, NOW + 3600, |_, _| true);
    assert_eq!(journal.keys(), []);
}

#[test]
fn a_join_every_ten_seconds_for_two_hours_keeps_it_small() {
    for (keyed, most) in [(false, 130), (true, 1950)] {
        let mut journal = Journal::default();
        for join in 0..720 {
            let now = NOW + 10 * join as i64;
            journal.trim(Format::Two, now, |_, tag| now - tag.seconds < 600);
            journal.push(AllocationId(join), join == 0, keyed.then(|| tag(join, now)));
            assert!(journal.to_string().len() <= most, "{journal}");
        }
    }
}

#[test]
fn a_fresh_allocation_ends_the_ones_before_it() {
    let mut journal = after(&Journal::default(), Format::Two, NOW, 1..2, true);
    journal.push(AllocationId(2), true, None);
    assert_eq!(journal.keys(), []);
    assert_eq!([1, 2].map(|id| journal.place_in_match(AllocationId(id))), [None, Some(1)]);
    assert!(journal.is_alone(AllocationId(2)));
}
