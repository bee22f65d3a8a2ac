//! Small tools that every layer uses.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::stream::{self, BoxStream, StreamExt};
use regex::Regex;
use tokio::task::JoinError;
use tokio::task::coop::consume_budget;
use tokio::time::Instant;

/// Locks, also after a panic elsewhere: one failed call must not fail all later ones.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Random hex digits for names and markers that must not collide or be guessed.
pub(crate) fn random_hex(bytes: usize) -> String {
    use russh::keys::ssh_key::rand_core::Rng;
    let mut random = vec![0; bytes];
    russh::keys::key::safe_rng().fill_bytes(&mut random);
    hex::encode(random)
}

pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

pub(crate) fn epoch_seconds() -> u64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap_or_default().as_secs()
}

/// The moment after `limit`, which may be as large as `Duration::MAX`.
pub(crate) fn deadline(limit: Duration) -> Instant {
    Instant::now() + limit.min(Duration::from_secs(10 * 365 * 86_400))
}

/// Runs blocking work off the runtime's threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work)).await
}

/// The value of a task that nobody else aborts. Its panic goes on here.
pub(crate) async fn joined<T>(task: impl Future<Output = Result<T, JoinError>>) -> T {
    match task.await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop this task too.
        Err(_) => std::future::pending().await,
    }
}

/// Whether `word` is one of those that spaces separate in `list`.
pub(crate) fn is_listed(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// For a pattern that stands in the source.
pub(crate) fn built_in(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a regex in the source is valid")
}

/// The numbers below `end`, with turns for other tasks in between.
///
/// It is for starting thousands of short futures that are each `unconstrained`. Otherwise all that
/// are ready are polled in vain whenever the task's budget is spent, which can be most of the work.
pub(crate) fn paced(end: usize) -> BoxStream<'static, usize> {
    let in_turn = |index| async move {
        consume_budget().await;
        index
    };
    stream::iter(0..end).then(in_turn).boxed()
}

/// Makes a builder awaitable through its `async fn run(self)`, or through `work`.
macro_rules! awaitable {
    ($builder:ty => $output:ty) => {
        $crate::util::awaitable!($builder => $output, <$builder>::run);
    };
    ($builder:ty => $output:ty, $work:expr) => {
        impl std::future::IntoFuture for $builder {
            type Output = $crate::Result<$output>;
            type IntoFuture = std::pin::Pin<Box<dyn Future<Output = Self::Output> + Send>>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin($work(self))
            }
        }
    };
}

pub(crate) use awaitable;
