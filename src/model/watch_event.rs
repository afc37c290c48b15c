//! What the watches of a live cluster report.

use super::{Change, Kind, Object, named_enum};

named_enum!(
    /// Why a kind cannot be read: we lack the permission, the cluster does not serve it, or something else failed.
    Degradation {
        Forbidden = "forbidden",
        Absent = "absent",
        Error = "error",
    }
);

#[derive(Clone, Debug)]
pub enum Event {
    /// The API server answered our probe. This holds its minor release, if known.
    Reachable(Option<u32>),
    Unreachable(String),
    /// A list of this kind begins. The pages of an earlier list that did not finish must be discarded.
    Listing(Kind),
    Page(Kind, Vec<Object>),
    /// The list is complete: the pages since `Listing` hold all objects of this kind.
    Listed(Kind),
    Change(Change),
    /// The watch of this kind is established, so its changes are reaching us.
    Synced(Kind),
    Failed(Kind, Degradation, String),
}
