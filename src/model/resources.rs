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
    /// Sorted by name. Usually empty, so that arithmetic allocates nothing.
    other: Vec<(Text, i64)>,
}

impl Resources {
    pub fn new(cpu: i64, memory: i64, pods: i64) -> Self {
        Resources { cpu, memory, pods, other: Vec::new() }
    }

    /// Rounds up, as the scheduler does once per pod and once per node.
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

    /// CPU, memory and pods, then whichever others are listed.
    pub fn iter(&self) -> impl Iterator<Item = Amount<'_>> {
        let always = [Amount(CPU, self.cpu), Amount(MEMORY, self.memory), Amount(PODS, self.pods)];
        always.into_iter().chain(self.other.iter().map(|(name, amount)| Amount(name, *amount)))
    }

    /// The same amounts for exactly the resources that `wanted` lists.
    #[inline]
    pub fn only(&self, wanted: &Resources) -> Resources {
        let other = wanted.other.iter().map(|(name, _)| (name.clone(), self.get(name))).collect();
        Resources { other, ..*self }
    }

    /// Combines with `rhs` per resource, passing over those that are not listed here.
    #[inline]
    pub fn merge_listed(&mut self, rhs: &Resources, combine: impl Fn(i64, i64) -> i64) {
        self.cpu = combine(self.cpu, rhs.cpu);
        self.memory = combine(self.memory, rhs.memory);
        self.pods = combine(self.pods, rhs.pods);
        for (name, amount) in &mut self.other {
            *amount = combine(*amount, rhs.get(name));
        }
    }

    /// Combines with `rhs` per resource, listing every resource of either.
    #[inline]
    pub fn merge(&mut self, rhs: &Resources, combine: impl Fn(i64, i64) -> i64) {
        for (name, _) in &rhs.other {
            if let Err(at) = self.other.binary_search_by(|(n, _)| n.cmp(name)) {
                self.other.insert(at, (name.clone(), 0));
            }
        }
        self.merge_listed(rhs, combine);
    }

    /// The amounts lacking, if this is what remains after `request`. What is not requested never lacks.
    pub fn shortfalls<'a>(&'a self, request: &'a Resources) -> impl Iterator<Item = Amount<'a>> {
        self.iter().filter(|a| a.1 < 0 && request.get(a.0) > 0).map(|a| Amount(a.0, a.1.saturating_neg()))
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
    /// "250m CPU, 128Mi memory", without zeros.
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

    /// Cores, bytes or a count.
    pub fn in_base_unit(self) -> f64 {
        if self.0 == CPU { self.1 as f64 / 1000.0 } else { self.1 as f64 }
    }

    pub fn quantity(self) -> Quantity {
        Quantity(i128::from(self.1) * if self.0 == CPU { 1 } else { 1000 })
    }

    /// For reading. Columns keep one unit (m, Mi) so that they can be added by hand; a tiny amount never shows as 0.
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
