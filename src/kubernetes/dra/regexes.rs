//! Our own implementation of CEL's `matches`. The cel crate's version compiles its pattern on every call, and has no
//! limit on cost. It also takes `\w` and `\d` to cover all of Unicode, where Kubernetes means only ASCII.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cel::ExecutionError;
use regex_lite::{Regex, RegexBuilder};

use crate::model::HashMap;

/// The most patterns that one selector may compile. Any further pattern fails, which makes the verdict unknown. An
/// expression can build patterns from a device's attributes, so it could otherwise have any number of them.
const MAX_PATTERNS: usize = 32;
const MAX_STATES: usize = 4096;
const BYTES_IN_A_STATE: usize = 32;

#[derive(Default)]
pub struct Regexes(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each pattern's regex, with an upper bound on its number of states. `None` if the pattern cannot be compiled.
    compiled: HashMap<String, Option<(Regex, usize)>>,
    steps_left: u64,
}

impl Regexes {
    /// Sets how many steps all following matches may take together.
    pub fn allow(&self, steps: u64) {
        self.state().steps_left = steps;
    }

    pub fn matches(&self, text: &str, pattern: &str) -> Result<bool, ExecutionError> {
        let State { compiled, steps_left } = &mut *self.state();
        let fail = |why| ExecutionError::function_error("matches", why);
        if !compiled.contains_key(pattern) && compiled.len() < MAX_PATTERNS {
            compiled.insert(pattern.into(), compile(pattern));
        }
        let Some(Some((regex, states))) = compiled.get(pattern) else { return Err(fail("it cannot be compiled")) };
        // At worst, every state is tried at every byte.
        let steps = (states * (text.len() + 1)) as u64;
        *steps_left = steps_left.checked_sub(steps).ok_or_else(|| fail("it would take too long"))?;
        Ok(regex.is_match(text))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Compiles a pattern, and returns it with an upper bound on its number of states. regex-lite does not expose that
/// number, so we double the size limit until the pattern fits.
fn compile(pattern: &str) -> Option<(Regex, usize)> {
    let mut limits =
        std::iter::successors(Some(32), |states| Some(states * 2)).take_while(|states| *states <= MAX_STATES);
    limits.find_map(|states| {
        Some((RegexBuilder::new(pattern).size_limit(states * BYTES_IN_A_STATE).build().ok()?, states))
    })
}
