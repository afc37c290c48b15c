//! Sets of amounts: [`Quantities`] as objects state them, [`Resources`] as the scheduler counts them.

use std::{
    collections::BTreeMap,
    fmt,
    ops::{AddAssign, Sub, SubAssign},
};

use serde::{Serialize, Serializer, ser::SerializeMap};

use super::{Quantity, Text, all_of};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const MI: i64 = 1 << 20;

/// Exact amounts by resource name. An explicit zero differs from an absent entry.
pub type Quantities = BTreeMap<Text, Quantity>;

/// Millicores of CPU and whole units of everything else. Amounts may be negative.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub pods: i64,
    /// All other resources, sorted by name. This is usually empty, and then arithmetic allocates nothing.
    other: Vec<(Text, i64)>,
}

impl Resources {
    pub fn new(cpu: i64, memory: i64, pods: i64) -> Self {
        Resources { cpu, memory, pods, other: Vec::new() }
    }

    /// Converts exact amounts. CPU stays in millicores, and any other resource is rounded up to whole units. The
    /// scheduler rounds a pod's total once, and not each container.
    pub fn rounded(quantities: &Quantities) -> Self {
        let mut resources = Self::default();
        for (name, quantity) in quantities.iter().filter(|(_, quantity)| quantity.0 != 0) {
            let amount = if &**name == CPU { quantity.0 } else { (quantity.0 + 999) / 1000 };
            resources.set(name, i64::try_from(amount).unwrap_or(i64::MAX));
        }
        resources
    }

    pub fn get(&self, name: &str) -> i64 {
        match name {
            CPU => self.cpu,
            MEMORY => self.memory,
            PODS => self.pods,
            _ => self.other.binary_search_by(|(n, _)| (**n).cmp(name)).map_or(0, |at| self.other[at].1),
        }
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            CPU => self.cpu = amount,
            MEMORY => self.memory = amount,
            PODS => self.pods = amount,
            _ => match self.other.binary_search_by(|(n, _)| (**n).cmp(name)) {
                Ok(at) => self.other[at].1 = amount,
                Err(at) => self.other.insert(at, (name.into(), amount)),
            },
        }
    }

    /// Yields CPU, memory and pods even if they are zero, and then the other resources that are listed.
    pub fn iter(&self) -> impl Iterator<Item = Amount<'_>> {
        let always = [Amount(CPU, self.cpu), Amount(MEMORY, self.memory), Amount(PODS, self.pods)];
        always.into_iter().chain(self.other.iter().map(|(name, amount)| Amount(name, *amount)))
    }

    /// A copy with CPU, memory and pods, and with exactly the other resources that `wanted` lists.
    #[inline]
    pub fn only(&self, wanted: &Resources) -> Resources {
        let other = wanted.other.iter().map(|(name, _)| (name.clone(), self.get(name))).collect();
        Resources { other, ..*self }
    }

    /// Combines each amount with that in `rhs`. Resources that only `rhs` lists are ignored.
    #[inline]
    pub fn merge_listed(&mut self, rhs: &Resources, combine: impl Fn(i64, i64) -> i64) {
        self.cpu = combine(self.cpu, rhs.cpu);
        self.memory = combine(self.memory, rhs.memory);
        self.pods = combine(self.pods, rhs.pods);
        for (name, amount) in &mut self.other {
            *amount = combine(*amount, rhs.get(name));
        }
    }

    /// Combines each amount with that in `rhs`. Resources that only `rhs` lists are added, starting from zero.
    #[inline]
    pub fn merge(&mut self, rhs: &Resources, combine: impl Fn(i64, i64) -> i64) {
        for (name, _) in &rhs.other {
            if let Err(at) = self.other.binary_search_by(|(n, _)| n.cmp(name)) {
                self.other.insert(at, (name.clone(), 0));
            }
        }
        self.merge_listed(rhs, combine);
    }

    /// Given that `self` is what remains after subtracting `request`, yields how much of each resource is missing:
    /// -100m CPU becomes 100m CPU. A resource that is not requested is never short, even if the node is overcommitted.
    pub fn shortfalls<'a>(&'a self, request: &'a Resources) -> impl Iterator<Item = Amount<'a>> {
        self.iter()
            .filter(|&Amount(resource, left)| left < 0 && request.get(resource) > 0)
            .map(|Amount(resource, left)| Amount(resource, left.saturating_neg()))
    }

    /// Whether this much room is enough for `request`.
    #[inline]
    pub fn holds(&self, request: &Resources) -> bool {
        request.cpu <= self.cpu.max(0)
            && request.memory <= self.memory.max(0)
            && request.pods <= self.pods.max(0)
            && request.other.iter().all(|(name, wanted)| *wanted <= self.get(name).max(0))
    }

    pub fn is_zero(&self) -> bool {
        self.iter().all(|amount| amount.1 == 0)
    }
}

impl AddAssign<&Resources> for Resources {
    #[inline]
    fn add_assign(&mut self, rhs: &Resources) {
        self.merge(rhs, i64::saturating_add);
    }
}

impl SubAssign<&Resources> for Resources {
    #[inline]
    fn sub_assign(&mut self, rhs: &Resources) {
        self.merge(rhs, i64::saturating_sub);
    }
}

impl Sub for &Resources {
    type Output = Resources;
    fn sub(self, rhs: &Resources) -> Resources {
        let mut difference = self.clone();
        difference -= rhs;
        difference
    }
}

impl<'a> std::iter::Sum<&'a Resources> for Resources {
    fn sum<I: Iterator<Item = &'a Resources>>(items: I) -> Resources {
        let mut total = Resources::default();
        for item in items {
            total += item;
        }
        total
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for amount in self.iter() {
            match amount.0 {
                CPU => map.serialize_entry(CPU, &amount.in_base_unit())?,
                name => map.serialize_entry(name, &amount.1)?,
            }
        }
        map.end()
    }
}

impl fmt::Display for Resources {
    /// Writes a list such as "250m CPU, 128Mi memory". Amounts of zero are left out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&all_of(self.iter().filter(|amount| amount.1 != 0)))
    }
}

/// A resource's name and an amount of it, in the scheduler's units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount<'a>(pub &'a str, pub i64);

impl Amount<'_> {
    pub fn is_bytes(self) -> bool {
        matches!(self.0, MEMORY | "ephemeral-storage") || self.0.starts_with("hugepages-")
    }

    /// The amount in the base unit that metrics use: cores, bytes or a plain count.
    pub fn in_base_unit(self) -> f64 {
        if self.0 == CPU { self.1 as f64 / 1000.0 } else { self.1 as f64 }
    }

    pub fn quantity(self) -> Quantity {
        Quantity(i128::from(self.1) * if self.0 == CPU { 1 } else { 1000 })
    }

    /// Formats the amount for people. CPU is always in m and bytes are in Mi, so that a column can be added up by hand.
    /// Amounts below 128Ki are written in bytes, so that they never show as 0.
    pub fn human(self) -> String {
        match self.1 {
            0 => "0".into(),
            n if self.0 == CPU => format!("{n}m"),
            n if !self.is_bytes() => n.to_string(),
            n if n % MI == 0 => format!("{}Mi", n / MI),
            n if n.unsigned_abs() < 1 << 17 => format!("{n}B"),
            n => format!("{:.1}Mi", n as f64 / MI as f64),
        }
    }
}

impl fmt::Display for Amount<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Amount(PODS, 1) => f.write_str("1 pod slot"),
            Amount(PODS, n) => write!(f, "{n} pod slots"),
            Amount(CPU, _) => write!(f, "{} CPU", self.human()),
            _ => write!(f, "{} {}", self.human(), self.0),
        }
    }
}
