//! Tests of alerting.
