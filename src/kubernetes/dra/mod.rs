//! Dynamic resource allocation: which devices a pod's claims would get.

mod allocator;
mod claims;
mod cost;
mod inventory;
mod program;
mod regexes;
mod selector;

pub use allocator::Candidates;
pub use claims::{Claims, Objection, class_supplying};
pub use inventory::Inventory;
