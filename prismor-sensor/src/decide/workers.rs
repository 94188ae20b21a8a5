//! Runs what can block, such as any access to someone's file, so that a dead mount stalls no answer.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use tokio::task::{AbortHandle, spawn_blocking};

const DEADLINE: Duration = Duration::from_millis(1_500);
/// A user may have this many threads stuck before all of their jobs are refused.
const STUCK_PER_USER: usize = 8;

/// Jobs that would hang together. While one is overdue, the rest fail at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Filesystem(u64),
    /// A user, and a hash of the place that they named.
    User(u32, u64),
}

#[derive(Default)]
pub struct Workers {
    stuck: RefCell<Vec<(Lane, AbortHandle)>>,
}

impl Workers {
    pub async fn run<T: Send + 'static>(&self, lane: Lane, job: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        let late = || io::Error::new(io::ErrorKind::TimedOut, "the filesystem does not answer");
        if self.is_blocked(lane) {
            return Err(late());
        }
        let running = spawn_blocking(job);
        let handle = running.abort_handle();
        match tokio::time::timeout(DEADLINE, running).await {
            Ok(finished) => finished.map_err(io::Error::other),
            Err(_) => {
                self.stuck.borrow_mut().push((lane, handle));
                Err(late())
            }
        }
    }

    fn is_blocked(&self, lane: Lane) -> bool {
        let mut stuck = self.stuck.borrow_mut();
        stuck.retain(|(_, job)| !job.is_finished());
        let same_user =
            |other: &Lane| matches!((lane, other), (Lane::User(one, _), Lane::User(other, _)) if one == *other);
        stuck.iter().any(|(other, _)| *other == lane)
            || stuck.iter().filter(|(other, _)| same_user(other)).count() >= STUCK_PER_USER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_hung_job_blocks_its_own_lane_only_and_only_while_it_hangs() {
        let workers = Workers::default();
        let (release, hang) = std::sync::mpsc::channel::<()>();
        assert!(workers.run(Lane::Filesystem(1), move || hang.recv()).await.is_err());
        assert!(workers.run(Lane::Filesystem(1), || ()).await.is_err());
        assert!(workers.run(Lane::Filesystem(2), || ()).await.is_ok());
        drop(release);
        while workers.is_blocked(Lane::Filesystem(1)) {
            tokio::task::yield_now().await;
        }
        assert!(workers.run(Lane::Filesystem(1), || ()).await.is_ok());
    }
}
