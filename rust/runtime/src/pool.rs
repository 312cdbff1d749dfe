use std::cell::RefCell;
use std::num::NonZero;
use std::rc::Rc;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// The cores that this process may use, after affinity masks and control groups.
pub fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

struct OwnedPool {
    process: u32,
    pool: Option<Rc<ThreadPool>>,
}

impl Drop for OwnedPool {
    fn drop(&mut self) {
        // A forked child has none of the pool's threads, and their locks may be held for ever.
        if self.process != std::process::id() {
            std::mem::forget(self.pool.take());
        }
    }
}

thread_local! {
    // One pool per calling thread: no lock can be held across a fork, and one caller's long job
    // never delays another's cancellation.
    static POOL: RefCell<Option<OwnedPool>> = const { RefCell::new(None) };
}

/// The calling thread's pool, with at least `workers` threads, or `None` if they cannot start.
fn pool(workers: usize) -> Option<Rc<ThreadPool>> {
    POOL.with_borrow_mut(|slot| {
        let process = std::process::id();
        let kept = slot.as_ref().filter(|owned| owned.process == process);
        let kept = kept.and_then(|owned| owned.pool.clone());
        kept.filter(|pool| pool.current_num_threads() >= workers).or_else(|| {
            let builder = ThreadPoolBuilder::new().num_threads(workers);
            let pool = Rc::new(builder.thread_name(|i| format!("segre-{i}")).build().ok()?);
            *slot = Some(OwnedPool { process, pool: Some(pool.clone()) });
            Some(pool)
        })
    })
}

/// Run `work` on the calling thread and on up to `helpers` others at once.
pub(crate) fn run_with_helpers(helpers: usize, work: impl Fn() + Sync) {
    let Some(pool) = (helpers > 0).then(|| pool(helpers)).flatten() else {
        return work();
    };
    pool.in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| work());
        }
        work();
    });
}
