//! Who holds how much of something that is limited, so that whoever holds the most gives way when
//! it runs out.
//!
//! Projects are compared first, and then the parties within one. So a tenant gains nothing by
//! spreading its load over many tokens, and one token cannot crowd out the others of its tenant.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::vocabulary::{Name, StreamId};

/// The holder of a credential, or whatever else tells a project's requests apart.
pub(crate) type Party = Option<Arc<str>>;

/// Whom a request counts against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    pub(crate) project: Name,
    pub(crate) party: Party,
}

impl Owner {
    /// For what is done on behalf of no one credential.
    pub(super) fn of_stream(id: &StreamId) -> Self {
        owner(id.project(), &Some(id.name().as_str().into()))
    }
}

/// One party's holdings, each with its amount, by a number that rises with time.
type Holdings<T> = BTreeMap<u64, (usize, T)>;

pub(super) struct Budget<T> {
    total: usize,
    projects: Ranking<Name, Ranking<Party, Holdings<T>>>,
    /// What each party holds in all projects together.
    parties: Ranking<Party, ()>,
}

/// Why there is no room.
pub(super) enum Full {
    /// The asker would hold the most.
    OfOwn,
    /// Whoever holds the most has nothing that can be taken away.
    OfOthers,
}

impl<T> Default for Budget<T> {
    fn default() -> Self {
        Self {
            total: 0,
            projects: Ranking::default(),
            parties: Ranking::default(),
        }
    }
}

impl<T> Budget<T> {
    pub(super) fn total(&self) -> usize {
        self.total
    }

    /// What `owner`'s project holds, and what its party holds in that project.
    pub(super) fn held(&self, owner: &Owner) -> (usize, usize) {
        let project = self.projects.entries.get(&owner.project);
        project.map_or((0, 0), |(all, parties)| {
            (*all, parties.amount(&owner.party))
        })
    }

    pub(super) fn held_in_all_projects(&self, party: &Party) -> usize {
        self.parties.amount(party)
    }

    /// Counts `amount`, which is not 0, under a `number` that `owner` does not have yet.
    pub(super) fn add(&mut self, owner: &Owner, number: u64, amount: usize, item: T) {
        self.total += amount;
        self.parties.raise(&owner.party, amount);
        let parties = self.projects.raise(&owner.project, amount);
        let holdings = parties.raise(&owner.party, amount);
        holdings.insert(number, (amount, item));
    }

    /// Takes a holding out, if it is still there.
    pub(super) fn remove(&mut self, owner: &Owner, number: u64) -> Option<T> {
        let (_, parties) = self.projects.entries.get_mut(&owner.project)?;
        let (_, holdings) = parties.entries.get_mut(&owner.party)?;
        let (amount, item) = holdings.remove(&number)?;
        parties.lower(&owner.party, amount);
        self.projects.lower(&owner.project, amount);
        self.parties.lower(&owner.party, amount);
        self.total -= amount;
        Some(item)
    }

    /// Takes out the holdings that `goes` holds for.
    pub(super) fn remove_if(&mut self, mut goes: impl FnMut(&T) -> bool) {
        let mut gone = Vec::new();
        for (project, (_, parties)) in &self.projects.entries {
            for (party, (_, holdings)) in &parties.entries {
                let numbers = holdings.iter().filter(|(_, (_, item))| goes(item));
                gone.extend(numbers.map(|(number, _)| (owner(project, party), *number)));
            }
        }
        for (owner, number) in gone {
            self.remove(&owner, number);
        }
    }

    /// Evicts the newest holdings of whoever holds the most, until `asker` can have `amount` within
    /// `limit`. `evict` says whether it could take a holding away. A lone holding may be any size.
    pub(super) fn make_room(
        &mut self,
        asker: &Owner,
        amount: usize,
        limit: usize,
        mut evict: impl FnMut(u64, &T) -> bool,
    ) -> Result<(), Full> {
        while self.total > 0 && self.total + amount > limit {
            let (largest, holdings) = self.larger_than(asker, amount).ok_or(Full::OfOwn)?;
            let mut newest_first = holdings.iter().rev();
            let evicted = newest_first.find(|(number, (_, item))| evict(**number, item));
            let (&number, _) = evicted.ok_or(Full::OfOthers)?;
            self.remove(&largest, number);
        }
        Ok(())
    }

    /// Whoever holds the most, if that is more than `asker` would have with `more`.
    fn larger_than(&self, asker: &Owner, more: usize) -> Option<(Owner, &Holdings<T>)> {
        let (of_project, of_party) = self.held(asker);
        let (project, parties, above) = match self.projects.largest_above(of_project + more) {
            Some((project, parties)) => (project, parties, 0),
            None => {
                let (_, parties) = self.projects.entries.get(&asker.project)?;
                (&asker.project, parties, of_party + more)
            }
        };
        let (party, holdings) = parties.largest_above(above)?;
        Some((owner(project, party), holdings))
    }
}

fn owner(project: &Name, party: &Party) -> Owner {
    Owner {
        project: project.clone(),
        party: party.clone(),
    }
}

/// Values by key, each with an amount, and ordered by that amount too.
struct Ranking<K, V> {
    entries: IndexMap<K, (usize, V)>,
    order: BTreeSet<(usize, K)>,
}

impl<K, V> Default for Ranking<K, V> {
    fn default() -> Self {
        Self {
            entries: IndexMap::new(),
            order: BTreeSet::new(),
        }
    }
}

impl<K: Clone + Ord + Hash, V: Default> Ranking<K, V> {
    fn amount(&self, key: &K) -> usize {
        self.entries.get(key).map_or(0, |(amount, _)| *amount)
    }

    fn raise(&mut self, key: &K, by: usize) -> &mut V {
        let (amount, value) = self.entries.entry(key.clone()).or_default();
        self.order.remove(&(*amount, key.clone()));
        *amount += by;
        self.order.insert((*amount, key.clone()));
        value
    }

    fn lower(&mut self, key: &K, by: usize) {
        let Some((amount, _)) = self.entries.get_mut(key) else {
            return;
        };
        self.order.remove(&(*amount, key.clone()));
        *amount -= by;
        if *amount > 0 {
            self.order.insert((*amount, key.clone()));
        } else {
            self.entries.swap_remove(key);
        }
    }

    fn largest_above(&self, least: usize) -> Option<(&K, &V)> {
        let (_, key) = self.order.last().filter(|(amount, _)| *amount > least)?;
        Some((key, &self.entries.get(key)?.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(project: &str, party: &str) -> Owner {
        Owner {
            project: Name::new(project).unwrap(),
            party: Some(party.into()),
        }
    }

    /// The holdings that go so that `asker` gets `amount` of a full budget.
    fn evicted(asker: &Owner, amount: usize) -> Vec<u64> {
        let mut budget = Budget::default();
        budget.add(&owner("many", "a"), 1, 3, ());
        budget.add(&owner("many", "b"), 2, 2, ());
        budget.add(&owner("many", "b"), 3, 2, ());
        budget.add(&owner("one", "c"), 4, 5, ());
        let mut numbers = Vec::new();
        let _ = budget.make_room(asker, amount, 12, |number, ()| {
            numbers.push(number);
            true
        });
        numbers
    }

    #[test]
    fn projects_are_compared_first_and_then_the_parties_of_one() {
        assert_eq!(evicted(&owner("one", "c"), 1), [3]);
        assert_eq!(evicted(&owner("one", "c"), 2), [0; 0]);
        assert_eq!(evicted(&owner("one", "d"), 2), [4]);
        assert_eq!(evicted(&owner("many", "new"), 1), [3]);
        assert_eq!(evicted(&owner("many", "a"), 1), [0; 0]);
    }

    #[test]
    fn nothing_is_left_of_an_owner_that_holds_nothing() {
        let mut budget = Budget::default();
        budget.add(&owner("p", "a"), 1, 3, ());
        budget.remove_if(|()| true);
        assert_eq!(budget.remove(&owner("p", "a"), 1), None);
        assert!(budget.projects.entries.is_empty() && budget.parties.order.is_empty());
    }
}
