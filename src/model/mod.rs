//! What we keep of a cluster: slim objects, exact quantities, and the [`Cluster`] that indexes them.

mod autoscaling;
mod cluster;
mod daemonset;
mod event;
mod labels;
mod node;
mod object;
mod placement;
mod pod;
mod policy;
pub mod pool_template;
mod quantity;
mod resources;
mod spec;
mod text;
mod time;

pub use autoscaling::*;
pub use cluster::*;
pub use daemonset::*;
pub use event::*;
pub use labels::*;
pub use node::*;
pub use object::*;
pub use placement::*;
pub use pod::*;
pub use policy::*;
pub use quantity::*;
pub use resources::*;
pub use spec::*;
pub use text::*;
pub use time::*;

pub type HashMap<K, V> = foldhash::HashMap<K, V>;
pub type HashSet<T> = foldhash::HashSet<T>;

/// Declares an enum whose variants have fixed names in metrics and JSON.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub enum $name { $($(#[$variant_doc])* #[serde(rename = $text)] $variant),* }

        impl $name {
            #[allow(dead_code, reason = "not every enum is enumerated")]
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
pub(crate) use named_enum;
