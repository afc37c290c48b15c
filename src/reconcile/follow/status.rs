//! The follower's state, as its metrics report it.

use std::collections::BTreeMap;

use crate::{model::*, simulate::room::NoRoomCause};

named_enum!(Halt { HourlyLimit = "hourly_limit", Permission = "permission", Blind = "blind" });

#[derive(Clone, Debug, Default)]
pub struct FollowStatus {
    pub is_dry_run: bool,
    /// The first lists of the cluster are complete.
    pub is_ready: bool,
    pub is_leader: bool,
    /// The watches cannot see the cluster, for a reason other than a missing permission.
    pub is_blind: bool,
    /// The API server denies a permission that the follower needs.
    pub lacks_permission: bool,
    pub hourly_limit: usize,
    pub hourly_evictions: usize,
    pub daemonsets: Vec<FollowedStatus>,
}

#[derive(Clone, Debug, Default)]
pub struct FollowedStatus {
    pub key: Key,
    pub evictions: usize,
    pub cleared_nodes: usize,
    /// How many nodes have a stranded pod and are not counted in `unhelped_nodes`.
    pub waiting_nodes: usize,
    pub unhelped_nodes: BTreeMap<NoRoomCause, usize>,
    /// How many pods a dry run would evict. It is 0 outside a dry run.
    pub planned_evictions: usize,
}

impl FollowStatus {
    pub fn is_halted_by(&self, cause: Halt) -> bool {
        let is_held_back =
            |daemonset: &FollowedStatus| daemonset.unhelped_nodes.contains_key(&NoRoomCause::EvictionLimit);
        match cause {
            Halt::HourlyLimit => {
                let has_reached_it =
                    self.hourly_evictions >= self.hourly_limit || self.daemonsets.iter().any(is_held_back);
                self.is_leader && has_reached_it
            }
            Halt::Permission => self.lacks_permission,
            Halt::Blind => self.is_blind,
        }
    }
}
