//! What the watches of a live cluster report.

use super::{Change, Kind, Object, named_enum};

named_enum!(Degradation { Forbidden = "forbidden", Absent = "absent", Error = "error" });

#[derive(Clone, Debug)]
pub enum Event {
    /// The probe was answered, with the server's minor release.
    Reachable(Option<u32>),
    Unreachable(String),
    /// A list begins. One that was under way is void.
    Listing(Kind),
    Page(Kind, Vec<Object>),
    /// The pages since `Listing` are all the objects that there are.
    Listed(Kind),
    Change(Change),
    /// Changes are reaching us.
    Synced(Kind),
    Failed(Kind, Degradation, String),
}
