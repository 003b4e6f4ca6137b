//! A queue in which tenants take turns.

use std::collections::{HashMap, VecDeque};

use flumen_model::protocol::TenantId;

pub(super) struct Turns<T> {
    /// The tenants that have something queued, next first.
    order: VecDeque<TenantId>,
    queues: HashMap<TenantId, VecDeque<T>>,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { order: VecDeque::new(), queues: HashMap::new() }
    }
}

impl<T> Turns<T> {
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn push(&mut self, tenant: TenantId, item: T) {
        let queue = self.queues.entry(tenant).or_default();
        if queue.is_empty() {
            self.order.push_back(tenant);
        }
        queue.push_back(item);
    }

    /// Undoes a `pop`: the item is next again.
    pub fn put_back(&mut self, tenant: TenantId, item: T) {
        self.queues.entry(tenant).or_default().push_front(item);
        self.order.retain(|other| *other != tenant);
        self.order.push_front(tenant);
    }

    pub fn pop(&mut self) -> Option<T> {
        self.pop_where(|_| true)
    }

    /// Pops from the first tenant that `may_go`. Tenants that are skipped keep their position.
    pub fn pop_where(&mut self, may_go: impl Fn(&TenantId) -> bool) -> Option<T> {
        let tenant = self.order.remove(self.order.iter().position(may_go)?)?;
        let queue = self.queues.get_mut(&tenant)?;
        let item = queue.pop_front();
        if queue.is_empty() {
            self.queues.remove(&tenant);
        } else {
            self.order.push_back(tenant);
        }
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queued() -> (Turns<&'static str>, [TenantId; 2]) {
        let [a, b] = [TenantId::mint(), TenantId::mint()];
        let mut turns = Turns::default();
        for (tenant, item) in [(a, "a1"), (a, "a2"), (a, "a3"), (b, "b1"), (b, "b2")] {
            turns.push(tenant, item);
        }
        (turns, [a, b])
    }

    fn drain(mut turns: Turns<&str>) -> Vec<&str> {
        std::iter::from_fn(|| turns.pop()).collect()
    }

    #[test]
    fn a_backlog_does_not_hold_up_another_tenant() {
        assert_eq!(drain(queued().0), ["a1", "b1", "a2", "b2", "a3"]);
    }

    #[test]
    fn what_is_put_back_keeps_its_turn() {
        let (mut turns, [a, b]) = queued();
        let [_, second, third] = [(); 3].map(|()| turns.pop().unwrap());
        turns.put_back(a, third);
        turns.put_back(b, second);
        assert_eq!(drain(turns), ["b1", "a2", "b2", "a3"]);
    }

    #[test]
    fn a_tenant_that_is_passed_over_goes_next() {
        let (mut turns, [a, _]) = queued();
        assert_eq!(turns.pop_where(|tenant| *tenant != a), Some("b1"));
        assert_eq!(turns.pop(), Some("a1"));
    }
}
