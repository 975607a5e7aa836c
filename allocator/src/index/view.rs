//! The matches of one query, kept in that query's order.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::query::{Order, Query, Rank, Score};
use super::{Entry, Id, Node, Shard, Slab};
use crate::{Map, Set};

pub(super) enum Matches {
    Packed(ByNode),
    Ranked(BTreeSet<Rank>),
    /// Our own servers, then the others.
    Random([Pool; 2]),
}

impl Matches {
    pub fn new(order: Order) -> Self {
        match order {
            Order::Packed => Self::Packed(ByNode::default()),
            Order::Priorities => Self::Ranked(BTreeSet::new()),
            Order::Random => Self::Random(Default::default()),
        }
    }

    /// Returns whether the view must hear of the server's node from now on.
    pub fn insert(&mut self, query: Query<'_>, id: Id, entry: &Entry, own: &Shard) -> bool {
        match self {
            Self::Packed(nodes) => return nodes.insert(entry.node, query.rank(id, entry, own)),
            Self::Ranked(ranks) => drop(ranks.insert(query.rank(id, entry, own))),
            Self::Random(pools) => pools[usize::from(query.is_foreign(entry, own))].insert(id),
        }
        false
    }

    /// Returns whether the view has no more need to hear of the server's node.
    pub fn remove(&mut self, query: Query<'_>, id: Id, entry: &Entry, own: &Shard) -> bool {
        match self {
            Self::Packed(nodes) => return nodes.remove(entry.node, id, || query.rank(id, entry, own)),
            Self::Ranked(ranks) if ranks.first().is_some_and(|best| best.id == id) => drop(ranks.pop_first()),
            Self::Ranked(ranks) => drop(ranks.remove(&query.rank(id, entry, own))),
            Self::Random(pools) => pools[usize::from(query.is_foreign(entry, own))].remove(id),
        }
        false
    }

    pub fn node_changed(&mut self, node: Id) {
        if let Self::Packed(nodes) = self {
            nodes.unplaced.insert(node);
        }
    }

    /// `reach` is as in `Index::set_reach`.
    pub fn best(&mut self, nodes: &Slab<Node>, reach: usize, random: &mut fastrand::Rng) -> Option<Id> {
        match self {
            Self::Packed(by_node) => by_node.best(nodes, reach),
            Self::Ranked(ranks) => ranks.first().map(|rank| rank.id),
            Self::Random(pools) => pools.iter().find_map(|pool| random.choice(&pool.ids).copied()),
        }
    }
}

/// Each node stands in the order once, for its best server, so a change in its counts moves one item.
/// That move is put off until the next pick: one node changes many times in a row, and has many views.
#[derive(Default)]
pub(super) struct ByNode {
    cells: Map<Id, Cell>,
    order: BTreeSet<(Score, Rank)>,
    unplaced: Set<Id>,
}

#[derive(Default)]
struct Cell {
    /// Worst first, so that taking the best moves nothing.
    ranks: SmallVec<[Rank; 1]>,
    /// The score with which the best of `ranks` stands in the order, if it does.
    placed: Option<Score>,
}

impl Cell {
    /// Takes the node out of the order, which must be done before its best server changes.
    fn unplace(&mut self, order: &mut BTreeSet<(Score, Rank)>) -> Option<Rank> {
        let (score, best) = (self.placed.take()?, self.ranks.last()?);
        if order.first().is_some_and(|(_, first)| first.id == best.id) {
            return order.pop_first().map(|(_, rank)| rank);
        }
        // Lent for the search, since a clone would write to the name's counter.
        let lent = (score, self.ranks.pop()?);
        let taken = order.take(&lent);
        self.ranks.push(lent.1);
        taken.map(|(_, rank)| rank)
    }
}

impl ByNode {
    fn insert(&mut self, node: Id, rank: Rank) -> bool {
        let cell = self.cells.entry(node).or_default();
        let at = cell.ranks.partition_point(|held| *held > rank);
        if at == cell.ranks.len() {
            cell.unplace(&mut self.order);
            self.unplaced.insert(node);
        }
        cell.ranks.insert(at, rank);
        cell.ranks.len() == 1
    }

    fn remove(&mut self, node: Id, id: Id, rank: impl FnOnce() -> Rank) -> bool {
        let Some(cell) = self.cells.get_mut(&node) else { return false };
        if cell.ranks.last().is_some_and(|best| best.id == id) {
            cell.unplace(&mut self.order);
            cell.ranks.pop();
        } else {
            let rank = rank();
            if let Ok(at) = cell.ranks.binary_search_by(|held| rank.cmp(held)) {
                cell.ranks.remove(at);
            }
        }
        if !cell.ranks.is_empty() {
            self.unplaced.insert(node);
            return false;
        }
        self.cells.remove(&node);
        self.unplaced.remove(&node);
        true
    }

    fn best(&mut self, nodes: &Slab<Node>, reach: usize) -> Option<Id> {
        for node in self.unplaced.drain() {
            let Some(cell) = self.cells.get_mut(&node) else { continue };
            let score = nodes[node].score();
            if cell.placed != Some(score) {
                let best = cell.unplace(&mut self.order).or_else(|| cell.ranks.last().cloned());
                self.order.extend(best.map(|best| (score, best)));
                cell.placed = Some(score);
            }
        }
        // Going through a set costs its capacity, and the first pick fills it with every node.
        self.unplaced.shrink_to(16);
        let own = self.order.iter().take(reach).find(|(_, rank)| !rank.foreign);
        own.or(self.order.first()).map(|(_, rank)| rank.id)
    }
}

#[derive(Default)]
pub(super) struct Pool {
    ids: Vec<Id>,
    places: Map<Id, usize>,
}

impl Pool {
    fn insert(&mut self, id: Id) {
        self.places.insert(id, self.ids.len());
        self.ids.push(id);
    }

    fn remove(&mut self, id: Id) {
        let Some(at) = self.places.remove(&id) else { return };
        self.ids.swap_remove(at);
        if let Some(&moved) = self.ids.get(at) {
            self.places.insert(moved, at);
        }
    }
}
