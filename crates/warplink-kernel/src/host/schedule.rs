//! Runs a grid on the CPU. Each thread of a block is a coroutine, which gives way when it has to
//! wait. The scheduler so knows what every thread waits for, and when no wait can end.

use core::any::Any;
use core::panic::{AssertUnwindSafe, Location};
use std::format;
use std::string::String;
use std::vec::Vec;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};

use super::machine::{Block, Thread};
use super::{Cpu, Error, Launch, shown};
use crate::{Dim3, warp};

/// Unoptimized code and a panic's backtrace need far more than a GPU thread has. Only the pages that
/// are used take memory.
const STACK_BYTES: usize = 1 << 20;
/// How often a block's threads may in all look at unchanged atomics before they count as stuck.
const MOST_IDLE_POLLS: u64 = 1 << 22;

/// Why a thread gives way.
#[derive(Clone, Copy)]
pub enum Wait {
    /// For the whole block. The answer is the number of votes.
    Barrier { at: &'static Location<'static>, vote: bool },
    /// For the whole warp. The answer is the value of the lane `from`, or else a ballot of all values.
    Warp { at: &'static Location<'static>, value: u32, from: Option<u32> },
    /// An atomic operation changed nothing, so the thread may be spinning until another does.
    Poll,
}

#[derive(Clone, Copy)]
enum State {
    /// With the answer to its last wait.
    Ready(u32),
    Waiting(Wait),
    Returned,
}

impl State {
    fn place(self) -> Option<&'static Location<'static>> {
        match self {
            State::Waiting(Wait::Barrier { at, .. } | Wait::Warp { at, .. }) => Some(at),
            _ => None,
        }
    }
}

/// Every position in a size, with `x` changing fastest.
fn positions(size: Dim3) -> impl Iterator<Item = Dim3> {
    let rows = (0..size.z).flat_map(move |z| (0..size.y).map(move |y| (y, z)));
    rows.flat_map(move |(y, z)| (0..size.x).map(move |x| Dim3 { x, y, z }))
}

pub fn run(cpu: &Cpu, launch: &Launch<'_>) -> Result<(), Error> {
    let mut stacks = Vec::new();
    positions(launch.grid.blocks).enumerate().try_for_each(|(number, index)| {
        let block = Block::new(cpu, launch.grid, index);
        run_block(launch, &block, number % 2 == 1, &mut stacks)
    })
}

fn run_block(
    launch: &Launch<'_>,
    block: &Block<'_>,
    is_reversed: bool,
    stacks: &mut Vec<DefaultStack>,
) -> Result<(), Error> {
    let title = || format!("`{}`, block {}", launch.name, shown(block.index));
    let threads = positions(launch.grid.threads).zip(0..);
    let threads: Vec<Thread<'_>> =
        threads.map(|(index, rank)| Thread::new(block, index, rank % warp::SIZE)).collect();
    let mut coroutines: Vec<Option<Coroutine<u32, Wait, ()>>> =
        threads.iter().map(|_| None).collect();
    let mut states = std::vec![State::Ready(0); threads.len()];
    let mut ready: Vec<usize> = Vec::new();
    loop {
        ready.clear();
        ready.extend((0..states.len()).filter(|rank| matches!(states[*rank], State::Ready(_))));
        if is_reversed {
            ready.reverse();
        }
        if states.iter().all(|state| matches!(state, State::Returned)) {
            return Ok(());
        } else if ready.is_empty() || block.idle_polls.get() > MOST_IDLE_POLLS {
            return Err(Error::Stuck(format!(
                "{} is stuck: {}",
                title(),
                describe(&states, &threads)
            )));
        }
        let mut only_polls = true;
        while only_polls && block.idle_polls.get() <= MOST_IDLE_POLLS {
            for &rank in &ready {
                let (thread, State::Ready(answer)) = (&threads[rank], states[rank]) else {
                    continue;
                };
                let mut coroutine = match coroutines[rank].take() {
                    Some(coroutine) => coroutine,
                    None => start(launch, thread, stacks)?,
                };
                let resume = AssertUnwindSafe(|| coroutine.resume(answer));
                let outcome = thread.as_current(|| std::panic::catch_unwind(resume));
                states[rank] = match outcome {
                    Ok(CoroutineResult::Yield(Wait::Poll)) => State::Ready(0),
                    Ok(CoroutineResult::Yield(wait)) => State::Waiting(wait),
                    Ok(CoroutineResult::Return(())) => State::Returned,
                    Err(panic) => {
                        let (thread, message) = (shown(thread.index), message(&*panic));
                        let report = format!("{}, thread {thread} panicked: {message}", title());
                        return Err(Error::Panicked(report));
                    }
                };
                only_polls &= matches!(states[rank], State::Ready(_));
                if coroutine.done() {
                    stacks.push(coroutine.into_stack());
                } else {
                    coroutines[rank] = Some(coroutine);
                }
            }
        }
        if !only_polls {
            block.idle_polls.set(0);
        }
        states.chunks_exact_mut(warp::SIZE as usize).for_each(release_warp);
        release_block(&mut states);
    }
}

fn start(
    launch: &Launch<'_>,
    thread: &Thread<'_>,
    stacks: &mut Vec<DefaultStack>,
) -> Result<Coroutine<u32, Wait, ()>, Error> {
    let stack = stacks.pop().map_or_else(|| DefaultStack::new(STACK_BYTES), Ok);
    let stack = stack.map_err(|error| Error::Refused(format!("no stack for a thread: {error}")))?;
    // SAFETY: `run_block` drops the coroutine before the thread and the launch that it borrows.
    Ok(unsafe {
        Coroutine::with_stack_unchecked(stack, |yielder, _| {
            thread.yielder.set(yielder);
            (launch.thread)();
        })
    })
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

fn are_at_one_place(states: &[State]) -> bool {
    states[0].place().is_some() && states.iter().all(|state| state.place() == states[0].place())
}

fn release_warp(lanes: &mut [State]) {
    let mut offers = [(0, None); warp::SIZE as usize];
    for (offer, lane) in offers.iter_mut().zip(&*lanes) {
        let State::Waiting(Wait::Warp { value, from, .. }) = *lane else { return };
        *offer = (value, from);
    }
    if are_at_one_place(lanes) {
        let ballot = offers.iter().rev().fold(0, |bits, offer| bits << 1 | u32::from(offer.0 != 0));
        for (lane, (_, from)) in lanes.iter_mut().zip(offers) {
            *lane = State::Ready(from.map_or(ballot, |from| offers[from as usize].0));
        }
    }
}

fn release_block(states: &mut [State]) {
    let vote = |state: &State| match state {
        State::Waiting(Wait::Barrier { vote, .. }) => Some(u32::from(*vote)),
        _ => None,
    };
    if let Some(votes) = states.iter().map(vote).sum::<Option<u32>>()
        && are_at_one_place(states)
    {
        states.fill(State::Ready(votes));
    }
}

/// Says what each group of threads is doing.
fn describe(states: &[State], threads: &[Thread<'_>]) -> String {
    let mut groups: Vec<(String, Dim3, usize)> = Vec::new();
    for (state, thread) in states.iter().zip(threads) {
        let doing = match state {
            State::Waiting(Wait::Barrier { at, .. }) => format!("waiting at the barrier at {at}"),
            State::Waiting(Wait::Warp { at, .. }) => format!("waiting for all 32 lanes at {at}"),
            State::Returned => "returned".into(),
            _ => "spinning on an atomic that does not change".into(),
        };
        match groups.iter_mut().find(|group| group.0 == doing) {
            Some(group) => group.2 += 1,
            None => groups.push((doing, thread.index, 1)),
        }
    }
    let line = |(doing, first, count): &(String, Dim3, usize)| {
        format!("\n  {count} of {} threads, from {}: {doing}", states.len(), shown(*first))
    };
    format!("its threads can never all meet{}", groups.iter().map(line).collect::<String>())
}
