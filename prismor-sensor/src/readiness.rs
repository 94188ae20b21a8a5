//! Waits for a kernel descriptor to become readable.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub struct Readiness(AsyncFd<OwnedFd>);

impl Readiness {
    #[expect(unsafe_code, reason = "tokio cannot check that a descriptor outlives its registration")]
    pub fn of(descriptor: BorrowedFd<'_>) -> io::Result<Self> {
        // SAFETY: the registration owns its copy of the descriptor, which is never replaced.
        Ok(Self(unsafe { AsyncFd::register_with_interest(descriptor.try_clone_to_owned()?, Interest::READABLE) }?))
    }

    /// Returns once for each wake-up, so the caller must take all that is waiting.
    pub async fn wait(&self) -> io::Result<()> {
        self.0.readable().await.map(|mut ready| ready.clear_ready())
    }
}
