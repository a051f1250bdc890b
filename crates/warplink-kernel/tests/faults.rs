//! What the CPU makes of kernels and launches that are wrong.

#![allow(unsafe_code, reason = "shared memory can race")]

use warplink_kernel::host::{Cpu, Error, Grid};
use warplink_kernel::prelude::*;

fn stuck(outcome: Result<(), Error>) -> String {
    match outcome {
        Err(Error::Stuck(why)) => why,
        other => panic!("not stuck: {other:?}"),
    }
}

#[test]
fn a_barrier_that_some_threads_never_reach_is_named() {
    #[kernel]
    fn early(count: usize) {
        if thread::global().x < count {
            block::sync();
        }
    }
    let line = line!() - 3;
    early(&Cpu::new(), Grid::new(2, 64), 128).unwrap();
    let why = stuck(early(&Cpu::new(), Grid::new(2, 64), 100));
    assert!(why.starts_with("`early`, block (1, 0, 0) is stuck"), "{why}");
    let waiting =
        format!("36 of 64 threads, from (0, 0, 0): waiting at the barrier at {}:{line}:", file!());
    assert!(
        why.contains(&waiting) && why.contains("28 of 64 threads, from (36, 0, 0): returned"),
        "{why}"
    );
}

#[test]
fn two_barriers_are_not_one() {
    #[kernel]
    #[expect(clippy::if_same_then_else)]
    fn apart() {
        if thread::index().x == 0 {
            block::sync();
        } else {
            block::sync();
        }
    }
    assert_eq!(stuck(apart(&Cpu::new(), Grid::new(1, 4))).matches("at the barrier").count(), 2);
}

#[test]
fn a_warp_operation_needs_every_lane() {
    #[kernel]
    fn some_lanes(count: u32) {
        if thread::index().x < count {
            warp::sum(1.0_f32);
        }
    }
    some_lanes(&Cpu::new(), Grid::new(1, 64), 32).unwrap();
    for (threads, count) in [(64, 33), (40, 40)] {
        let why = stuck(some_lanes(&Cpu::new(), Grid::new(1, threads), count));
        assert!(why.contains("from (32, 0, 0): waiting for all 32 lanes at"), "{why}");
    }
}

#[test]
fn a_spinning_thread_lets_others_run_and_cannot_spin_for_ever() {
    #[kernel]
    fn relay(turn: &[Atomic<u32>]) {
        while turn[0].load() != thread::index().x {}
        turn[0].fetch_sub(1);
    }
    let mut turn = [7];
    relay(&Cpu::new(), Grid::new(1, 8), &mut turn).unwrap();
    assert_eq!(turn, [u32::MAX]);
    assert!(
        stuck(relay(&Cpu::new(), Grid::new(1, 8), &mut turn))
            .contains("8 of 8 threads, from (0, 0, 0): spinning")
    );
}

#[test]
fn a_panic_names_its_thread_while_others_wait() {
    #[kernel]
    fn beyond(values: &[u32]) {
        assert_eq!(values[thread::global().x], 0);
        block::sync();
    }
    let outcome = beyond(&Cpu::new(), Grid::new(3, 4), &[0; 10]);
    let wanted = "`beyond`, block (2, 0, 0), thread (2, 0, 0) panicked: index out of bounds: the len is 10 but the index is 10";
    assert!(matches!(&outcome, Err(Error::Panicked(why)) if why == wanted), "{outcome:?}");
}

#[test]
fn a_missing_barrier_shows_whichever_neighbour_is_read() {
    #[kernel]
    fn neighbour(step: isize, out: &PerThread<f32>) {
        let (tile, own) = (shared![f32; 4], thread::index().x as usize);
        // SAFETY: this would race on a GPU, but the CPU runs one thread at a time.
        unsafe {
            tile.write(own, 1.0);
            out.own().unwrap().set(tile.read(own.saturating_add_signed(step).min(3)));
        }
    }
    for step in [-1, 1] {
        let mut out = [0.0; 8];
        neighbour(&Cpu::new(), Grid::new(2, 4), step, &mut out).unwrap();
        assert!(out.iter().any(|value| value.is_nan()), "{out:?}");
    }
}

#[test]
fn a_grid_that_a_gpu_would_refuse_or_that_could_race_is_refused() {
    #[kernel]
    fn mark(out: &PerThread<u8>) {
        out.own().inspect(|own| own.set(1));
    }
    let mut out = [0];
    for (grid, why) in [
        (Grid::new(1, 1025), "1 to 1024 threads"),
        (Grid::covering(5, 0), "1 to 1024 threads"),
        (Grid::new(1, (1 << 16, 1 << 16, 2)), "1 to 1024 threads"),
        (Grid::covering(usize::MAX, 1), "a grid has at most"),
        (Grid::new((1, 2), 1), "along x"),
        (Grid::new(1, (1, 1, 2)), "along x"),
    ] {
        let outcome = mark(&Cpu::new(), grid, &mut out);
        assert!(matches!(&outcome, Err(Error::Refused(text)) if text.contains(why)), "{outcome:?}");
    }
    mark(&Cpu::new(), Grid::covering(0, 32), &mut out).unwrap();
    assert_eq!(out, [0]);
}
