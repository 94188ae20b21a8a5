//! What one user may take, so that a noisy client starves nobody else.

use std::cell::RefCell;
use std::time::Instant;

use foldhash::HashMap;

use crate::protocol::MAX_REQUEST_BYTES;

pub const CONNECTIONS: usize = 512;
pub const REQUESTS_A_SECOND: f64 = 20_000.0;
const BURST: f64 = 100_000.0;
pub const BUFFERED_BYTES: usize = 2 * MAX_REQUEST_BYTES;
pub const QUERIES: usize = 8;

/// Something that is held for a while.
#[derive(Clone, Copy)]
pub enum Resource {
    Connections,
    Bytes,
    Queries,
}

struct Account {
    held: [usize; 3],
    tokens: f64,
    refilled: Instant,
}

#[derive(Default)]
pub struct Limits(RefCell<HashMap<u32, Account>>);

/// A share of a resource, given back when this is dropped.
pub struct Lease<'a> {
    limits: &'a Limits,
    uid: u32,
    resource: Resource,
    amount: usize,
}

impl Limits {
    fn with<T>(&self, uid: u32, act: impl FnOnce(&mut Account) -> T) -> T {
        act(self.0.borrow_mut().entry(uid).or_insert_with(|| Account {
            held: [0; 3],
            tokens: BURST,
            refilled: Instant::now(),
        }))
    }

    pub fn lease(&self, uid: u32, resource: Resource, amount: usize) -> Option<Lease<'_>> {
        let mut lease = Lease { limits: self, uid, resource, amount: 0 };
        lease.grow(amount).then_some(lease)
    }

    pub fn admits_request(&self, uid: u32) -> bool {
        self.with(uid, |account| {
            let now = Instant::now();
            let earned = (now - std::mem::replace(&mut account.refilled, now)).as_secs_f64() * REQUESTS_A_SECOND;
            account.tokens = BURST.min(account.tokens + earned);
            let admits = account.tokens >= 1.0;
            account.tokens -= f64::from(u8::from(admits));
            admits
        })
    }
}

impl Lease<'_> {
    pub fn grow(&mut self, amount: usize) -> bool {
        let most = [CONNECTIONS, BUFFERED_BYTES, QUERIES][self.resource as usize];
        self.limits.with(self.uid, |account| {
            let held = &mut account.held[self.resource as usize];
            let fits = *held + amount <= most;
            if fits {
                *held += amount;
                self.amount += amount;
            }
            fits
        })
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.limits.with(self.uid, |account| account.held[self.resource as usize] -= self.amount);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_user_at_a_limit_leaves_the_others_theirs() {
        let limits = Limits::default();
        let all = limits.lease(1, Resource::Connections, CONNECTIONS).unwrap();
        assert!(limits.lease(1, Resource::Connections, 1).is_none());
        assert!(limits.lease(2, Resource::Connections, 1).is_some());
        drop(all);
        assert!(limits.lease(1, Resource::Connections, 1).is_some());
        limits.with(1, |account| {
            (account.tokens, account.refilled) = (0.0, Instant::now() + std::time::Duration::from_secs(60))
        });
        assert!(!limits.admits_request(1) && limits.admits_request(2));
    }
}
