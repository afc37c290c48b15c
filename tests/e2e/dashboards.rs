//! Tests of dashboards.
