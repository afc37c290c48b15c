//! What `plan` predicts, and what then happens.

mod admission;
mod differential;
mod remedies;
mod trial;
