use std::num::NonZeroUsize;
use std::pin::Pin;
use std::sync::mpsc;
use std::time::Duration;

use futures::FutureExt;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

type Asking<'a> = Pin<Box<dyn Future<Output = Grant<u8>> + 'a>>;

fn ask(budget: &Budget<u8>, owner: u8, amount: usize) -> Result<Grant<u8>, Asking<'_>> {
    let mut asking: Asking<'_> = Box::pin(budget.acquire(owner, amount));
    (&mut asking).now_or_never().ok_or(asking)
}

fn take_all(budget: &Budget<u8>, owner: u8) -> Vec<Grant<u8>> {
    std::iter::from_fn(|| ask(budget, owner, 1).ok()).collect()
}

#[test]
fn busy_owners_leave_room_for_another() {
    let budget = Budget::new("test", 100);
    let grants = [1, 2, 3].map(|owner| take_all(&budget, owner));
    assert_eq!(grants.each_ref().map(Vec::len), [75, 18, 5]);
}

#[test]
fn the_owner_that_holds_least_goes_first() {
    let budget = Budget::new("test", 100);
    let mut first = take_all(&budget, 1);
    let _second = take_all(&budget, 2);
    let (mut earlier, mut later) =
        (ask(&budget, 1, 1).err().unwrap(), ask(&budget, 2, 1).err().unwrap());
    first.truncate(73);
    assert!((&mut later).now_or_never().is_some() && (&mut earlier).now_or_never().is_none());
}

#[test]
fn it_is_never_overdrawn_every_request_is_served_and_nothing_leaks() {
    for seed in 0..300 {
        let (random, budget) = (&mut StdRng::seed_from_u64(seed), Budget::new("test", 100));
        let (mut grants, mut waiting) = (Vec::new(), Vec::new());
        for round in 0.. {
            match random.random_range(if round < 200 { 0..5 } else { 4..5 }) {
                0..=2 => match ask(&budget, random.random_range(0..4), random.random_range(0..120))
                {
                    Ok(grant) => grants.push(grant),
                    Err(asking) => waiting.push(asking),
                },
                3 if !waiting.is_empty() => {
                    drop(waiting.remove(random.random_range(0..waiting.len())))
                }
                _ if !grants.is_empty() => {
                    drop(grants.remove(random.random_range(0..grants.len())))
                }
                _ if round >= 200 => break,
                _ => {}
            }
            assert!(budget.used() <= 100, "seed {seed}");
            waiting.retain_mut(|asking| {
                asking.now_or_never().map(|grant| grants.push(grant)).is_none()
            });
        }
        assert_eq!(
            (waiting.len(), budget.used(), budget.holdings()),
            (0, 0, Vec::new()),
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn work_that_blocks_holds_up_no_other_owner() {
    let pool = CpuPool::new("test", NonZeroUsize::MIN);
    let (release, released) = mpsc::channel();
    let blocked = pool.run(1, move || released.recv().is_ok());
    let (was_released, _, sent) =
        tokio::join!(blocked, pool.run(1, || ()), pool.run(2, move || release.send(())));
    assert!(was_released && sent.is_ok());
}

#[tokio::test]
async fn a_pool_goes_through_its_queue_while_the_callers_thread_is_busy() {
    let (pool, (sender, done)) = (CpuPool::new("test", NonZeroUsize::MIN), mpsc::channel());
    let (open, gate) = mpsc::channel();
    let mut first = Box::pin(pool.run('a', move || gate.recv()));
    assert!(futures::poll!(&mut first).is_pending());
    let queue = |number| {
        let sender = sender.clone();
        pool.run('a', move || sender.send(number))
    };
    let mut queued = Box::pin(futures::future::join_all((0..20).map(queue)));
    assert!(futures::poll!(&mut queued).is_pending());
    open.send(()).unwrap();
    // This blocks the runtime's only thread.
    let next = |_| done.recv_timeout(Duration::from_secs(60)).unwrap();
    assert_eq!((0..20).map(next).collect::<Vec<_>>(), (0..20).collect::<Vec<_>>());
}
