//! Evaluates device selectors within a cost limit, and caches the result for each device across analyses.

use std::{
    cell::OnceCell,
    hash::BuildHasher,
    sync::{MutexGuard, PoisonError},
};

use super::program::Program;
use crate::model::*;

/// The most that a selector may cost on one device, in the steps that `cost.rs` counts. A plain selector costs about
/// 40, and a loop over a device's attributes about 2,000.
const MAX_COST_FOR_ONE_DEVICE: u64 = 10_000;
/// The most that all selectors of a pod may cost together on all devices of the cluster.
const MAX_COST_FOR_ALL_DEVICES: u64 = 20_000_000;
/// The limits on one selector's regular expressions, for one device and for all devices. These steps are far smaller
/// than those above: matching a UUID takes 20,000 at worst.
const REGEX_STEPS_FOR_ONE_DEVICE: u64 = 100_000;
const REGEX_STEPS_FOR_ALL_DEVICES: u64 = 1_000_000_000;
/// A selector's cache is cleared at this size, or it would keep the results for the devices of deleted nodes forever.
const MAX_CACHED_RESULTS: usize = 200_000;

/// The cost that one pod's selectors may still spend. Each selector is charged its cost times the cluster's `devices`.
pub struct Allowance {
    devices: u64,
    left: u64,
}

impl Allowance {
    pub fn for_devices(devices: usize) -> Allowance {
        Allowance { devices: devices.max(1) as u64, left: MAX_COST_FOR_ALL_DEVICES }
    }
}

/// A selector whose cost has been checked, and which may therefore be evaluated.
pub struct Matcher {
    regex_steps: u64,
    selector: DeviceSelector,
    /// The expression is compiled only when a cost or a result is not in the cache. It is `None` if compiling fails.
    program: OnceCell<Option<Program>>,
}

impl Matcher {
    /// Charges the selector's cost to `allowance`. The error is the end of a sentence whose subject is the claim.
    pub fn new(selector: &DeviceSelector, allowance: &mut Allowance) -> Result<Matcher, &'static str> {
        let regex_steps = REGEX_STEPS_FOR_ONE_DEVICE.min(REGEX_STEPS_FOR_ALL_DEVICES / allowance.devices);
        let matcher = Matcher { regex_steps, selector: selector.clone(), program: OnceCell::new() };
        let cost = *matcher.memory().cost.get_or_insert_with(|| matcher.program().map(Program::cost));
        let cost = cost.ok_or("has a selector that we cannot read")?;
        if cost > MAX_COST_FOR_ONE_DEVICE || cost * allowance.devices > allowance.left {
            return Err("has a selector that would take too long to evaluate");
        }
        allowance.left -= cost * allowance.devices;
        Ok(matcher)
    }

    /// Whether the device matches. `None` if the expression cannot be evaluated on it.
    pub fn matches(&self, device: &Device) -> Option<bool> {
        let hash = foldhash::quality::FixedState::default().hash_one(device);
        if let Some(known) = self.memory().results.get(&hash) {
            return *known;
        }
        let result = self.program()?.matches(device, self.regex_steps);
        let results = &mut self.memory().results;
        if results.len() >= MAX_CACHED_RESULTS {
            results.clear();
        }
        results.insert(hash, result);
        result
    }

    fn program(&self) -> Option<&Program> {
        self.program.get_or_init(|| Program::compile(&self.selector.expression)).as_ref()
    }

    fn memory(&self) -> MutexGuard<'_, SelectorMemory> {
        self.selector.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selector(expression: &str) -> DeviceSelector {
        DeviceSelector { expression: expression.into(), ..DeviceSelector::default() }
    }

    #[test]
    fn a_device_that_was_seen_before_needs_no_compiling() {
        let selector = selector("device.driver == 'gpu.io'");
        let device = |driver: &str| Device { driver: driver.into(), ..Device::default() };
        assert_eq!(
            Matcher::new(&selector, &mut Allowance::for_devices(1)).unwrap().matches(&device("gpu.io")),
            Some(true)
        );

        let later = Matcher::new(&selector, &mut Allowance::for_devices(1)).unwrap();
        assert_eq!(later.matches(&device("gpu.io")), Some(true));
        assert!(later.program.get().is_none());
        assert_eq!(later.matches(&device("nic.io")), Some(false));
    }

    #[test]
    fn the_selectors_of_a_pod_share_one_allowance() {
        let by_attribute = selector("device.attributes['gpu.io'].exists(name, name.startsWith('mig'))");
        let mut allowance = Allowance::for_devices(5_000);
        assert_eq!((0..32).filter(|_| Matcher::new(&by_attribute, &mut allowance).is_ok()).count(), 2);
    }

    #[test]
    fn a_uuid_can_be_matched_on_a_large_cluster() {
        let uuid = Attribute::String("GPU-0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f".into());
        let device =
            Device { driver: "gpu.io".into(), attributes: [("uuid".into(), uuid)].into(), ..Device::default() };
        let selector = selector(r"device.attributes['gpu.io'].uuid.matches(r'^[\w-]{1,64}$')");
        assert_eq!(Matcher::new(&selector, &mut Allowance::for_devices(40_000)).unwrap().matches(&device), Some(true));
    }

    #[test]
    fn ordinary_selectors_are_affordable_and_those_that_multiply_are_not() {
        let ten = "[0,1,2,3,4,5,6,7,8,9]";
        let nested = |depth| format!("{}1{}.size() > 0", format!("{ten}.map(x, ").repeat(depth), ")".repeat(depth));
        let doubling = format!("['{}']{}.size() > 0", "a".repeat(500), ".map(x, x+x+x+x+x+x+x+x)".repeat(5));
        let uuids = format!("[{}'a'].exists(id, device.attributes['gpu.io'].uuid == id)", "'GPU-0a1b2c',".repeat(99));
        let by_attribute = "device.attributes['gpu.io'].exists(name, name.startsWith('mig'))";
        for (expression, devices, is_affordable) in [
            (r"device.attributes['gpu.io'].uuid.matches(r'^[\w-]{1,64}$')", 40_000, true),
            (&uuids, 1_000, true),
            (by_attribute, 5_000, true),
            (by_attribute, 40_000, false),
            (&nested(2), 1_000, true),
            (&nested(5), 1, false),
            (&doubling, 1, false),
        ] {
            let refusal = Matcher::new(&selector(expression), &mut Allowance::for_devices(devices)).err();
            let expected = (!is_affordable).then_some("has a selector that would take too long to evaluate");
            assert_eq!(refusal, expected, "{expression} on {devices}");
        }
        assert!(Matcher::new(&selector(&nested(9)), &mut Allowance::for_devices(1)).is_err());
    }
}
