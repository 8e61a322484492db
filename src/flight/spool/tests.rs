use futures_util::FutureExt;
use http_body_util::BodyExt;

use super::*;

#[tokio::test]
async fn a_body_is_whole_for_all_however_much_of_it_was_gathered_in_turns() {
    let mut dice = fastrand::Rng::with_seed(1);
    let body: Bytes = (0..5 * TURN).map(|_| dice.u8(..)).collect();
    for turns in 0..8 {
        let mut writer = Writer::new(None, Budget::new(0));
        let (reader, mut rest) = (writer.spool().reader().unwrap(), body.clone());
        while rest.len() > 30_000 {
            writer.push(rest.split_to(dice.usize(..30_000)));
        }
        let mut gathering = Box::pin(writer.gather(rest.len()));
        let ended = (0..turns).any(|_| gathering.as_mut().now_or_never().is_some());
        assert_eq!(ended, turns > 4, "after {turns} turns");
        drop(gathering);
        writer.push(rest);
        assert!(writer.finish().unwrap() == body && reader.collect().await.unwrap().to_bytes() == body);
    }
}

#[tokio::test]
async fn readers_who_come_at_any_time_and_read_at_any_pace_get_the_whole_body() {
    let mut dice = fastrand::Rng::with_seed(2);
    let body: Bytes = (0..12 * TURN).map(|_| dice.u8(..)).collect();
    for case in 0..300 {
        let mut writer = Writer::new(dice.bool().then_some(body.len() as u64), Budget::new(0));
        let (mut rest, mut readers, mut is_kept) = (body.clone(), Vec::new(), true);
        while !rest.is_empty() {
            match dice.u8(..100) {
                0..4 => readers.extend(writer.spool().reader().map(|reader| (reader, Vec::new()))),
                4..8 if is_kept => _ = writer.gather(rest.len()).now_or_never(),
                8 if case % 3 == 0 => {
                    writer.overflow();
                    is_kept = false;
                }
                9..20 if !is_kept => _ = writer.room().now_or_never(),
                20..45 => _ = writer.push(rest.split_to(dice.usize(..TURN).min(rest.len()))),
                _ => {
                    for (reader, got) in readers.iter_mut().filter(|_| dice.bool()) {
                        got.extend(reader.frame().now_or_never().map(|frame| frame.unwrap().unwrap().into_data()));
                    }
                }
            }
        }
        assert!(writer.finish() == is_kept.then(|| body.clone()), "case {case}");
        for (reader, got) in readers {
            let mut got: Vec<_> = got.into_iter().map(Result::unwrap).collect();
            got.push(reader.collect().await.unwrap().to_bytes());
            assert!(got.concat() == body, "case {case}");
        }
    }
}

#[tokio::test]
async fn a_chunk_of_a_known_length_is_let_go_once_every_reader_has_had_it() {
    let writer = Writer::new(Some(9 * TURN as u64), Budget::new(0));
    let mut reader = writer.spool().reader().unwrap();
    let chunks = [0; 8].map(|byte| Bytes::from(vec![byte; TURN]));
    chunks.iter().for_each(|chunk| _ = writer.push(chunk.clone()));
    for _ in 0..3 {
        reader.frame().await;
    }
    writer.push(vec![0; TURN].into());
    assert_eq!(chunks.map(|chunk| chunk.is_unique()), [true, true, true, false, false, false, false, false]);
}

#[tokio::test(start_paused = true)]
async fn a_body_waits_a_moment_for_room_but_no_longer() {
    let budget = Budget::new(8 << 20);
    let [mut first, mut second] = [(); 2].map(|()| Writer::new(Some(5 << 20), budget.clone()));
    assert_eq!(first.reserve().now_or_never(), Some(true));
    assert!(!second.reserve().await);
    let (has_room, ()) = tokio::join!(biased; second.reserve(), async move { drop(first) });
    assert!(has_room);
}

#[test]
fn of_many_large_bodies_at_once_those_that_fit_are_kept_whole() {
    let (budget, chunk) = (Budget::new(9 << 20), Bytes::from(vec![0; 64 << 10]));
    let mut writers: Vec<_> = (0..64).map(|_| Writer::new(Some(4 << 20), budget.clone())).collect();
    for _ in 0..64 {
        writers.retain_mut(|writer| writer.afford(chunk.len()) && writer.push(chunk.clone()) > 0);
    }
    let kept: Vec<_> = writers.into_iter().filter_map(Writer::finish).map(|body| body.len()).collect();
    assert_eq!(kept, [4 << 20; 2]);
    assert_eq!(budget.used.load(Ordering::Relaxed), 0);
}
