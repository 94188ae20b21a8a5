//! Which host names lead to an address.

use std::cell::RefCell;
use std::net::{IpAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use hashlink::LruCache;

use crate::decide::{Engine, Lane};

const MAX_CANDIDATES: usize = 32;
const MAX_ADDRESSES: usize = 256;
const FRESH_FOR: Duration = Duration::from_secs(1);
const KEPT_FOR: Duration = Duration::from_secs(600);

/// A busy service answers with other addresses each time, so earlier answers count for a while.
pub(super) struct Names(RefCell<LruCache<String, Vec<(IpAddr, Instant)>>>);

impl Default for Names {
    fn default() -> Self {
        Self(LruCache::new(1024).into())
    }
}

impl Names {
    /// The first of the candidates that leads to the address.
    pub async fn leading_to(
        &self,
        engine: &Engine,
        uid: u32,
        candidates: Vec<String>,
        address: IpAddr,
    ) -> Option<String> {
        let address = address.to_canonical();
        for name in candidates.into_iter().filter(|name| name.parse::<IpAddr>().is_err()).take(MAX_CANDIDATES) {
            let mut known = self.0.borrow_mut().remove(&name).unwrap_or_default();
            known.retain(|(_, seen)| seen.elapsed() < KEPT_FOR);
            let leads = |known: &[(IpAddr, Instant)]| known.iter().any(|(other, _)| *other == address);
            if !leads(&known) && known.first().is_none_or(|(_, seen)| seen.elapsed() > FRESH_FOR) {
                let host = name.clone();
                let found = engine.workers.run(Lane::User(uid, 0), move || (host, 0).to_socket_addrs()).await.flatten();
                known.splice(..0, found.into_iter().flatten().map(|found| (found.ip().to_canonical(), Instant::now())));
                known.truncate(MAX_ADDRESSES);
            }
            let leads = leads(&known);
            self.0.borrow_mut().insert(name.clone(), known);
            if leads {
                return Some(name);
            }
        }
        None
    }
}
