use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use super::*;

#[test]
fn every_item_is_visited_once() {
    for threads in [1, 2, 5] {
        let team = Team::new(threads);
        for len in 0..200 {
            let mut items = vec![0; len];
            team.each(&mut items, |index, item| *item += index);
            team.chunks(&mut items, 7, |index, chunk| chunk.iter_mut().for_each(|item| *item += index));
            assert!(items.iter().enumerate().all(|(index, &item)| item == index + index / 7));
        }
    }
}

#[test]
fn sleeping_workers_all_wake_for_a_loop() {
    let (team, everyone) = (Team::new(4), Barrier::new(4));
    let leaders = AtomicUsize::new(0);
    for pause_ms in [0, 5, 5] {
        thread::sleep(Duration::from_millis(pause_ms));
        team.run(4, |_| _ = leaders.fetch_add(everyone.wait().is_leader().into(), Relaxed));
    }
    assert_eq!(leaders.into_inner(), 3);
}

#[test]
fn loops_may_nest_and_come_from_many_threads() {
    let (team, calls) = (Team::new(3), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                (0..200).for_each(|_| team.run(3, |_| team.run(4, |_| _ = calls.fetch_add(1, Relaxed))))
            });
        }
    });
    assert_eq!(calls.into_inner(), 12 * 200 * 3 * 4);
}

#[test]
fn jobs_may_wait_for_jobs_and_run_loops() {
    for threads in [1, 2, 4] {
        let team = Team::new(threads);
        let last = (0..100).fold(team.spawn(|| vec![0; 5]), |earlier, _| {
            let inner = team.clone();
            team.spawn(move || {
                let mut counts = earlier.wait();
                inner.each(&mut counts, |_, count| *count += 1);
                counts
            })
        });
        drop(team);
        assert_eq!(last.wait(), [100; 5]);
    }
}

#[test]
fn a_waiting_thread_runs_later_jobs_but_not_dropped_ones() {
    let team = Team::new(2);
    let ((began, has_begun), (release, released)) = (mpsc::channel(), mpsc::channel());
    let blocked = team.spawn(move || began.send(()).map(|()| released.recv()));
    has_begun.recv().unwrap();
    let also_release = release.clone();
    drop(team.spawn(move || also_release.send("dropped")));
    let later = team.spawn(move || release.send("later"));
    assert_eq!(blocked.wait(), Ok(Ok("later")));
    assert_eq!(later.wait(), Ok(()));
}

#[test]
fn a_panic_reaches_the_caller_and_the_team_lives_on() {
    let team = Team::new(3);
    assert!(panic::catch_unwind(AssertUnwindSafe(|| team.run(9, |index| assert_ne!(index, 7)))).is_err());
    assert!(panic::catch_unwind(AssertUnwindSafe(|| team.spawn(|| panic!("planted")).wait())).is_err());
    assert_eq!(team.spawn(|| 1).wait(), 1);
}
