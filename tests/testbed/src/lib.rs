//! A fleet on loopback.
