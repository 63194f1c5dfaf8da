//! The engine, and its pool of memories.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use wasmtime::{Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use super::clock::Clock;
use crate::{Config, LoadError};

/// How many instances can exist at once.
pub(super) const SLOTS: u32 = 2048;

/// The most elements that a guest's table may have.
pub(super) const TABLE_LIMIT: usize = 100_000;

pub(crate) struct Sandbox {
    pub(super) engine: Engine,
    pub(crate) config: Config,
    pub(super) clock: Clock,
    /// How many instances all policies keep warm.
    pub(super) warm: Arc<AtomicUsize>,
}

impl Sandbox {
    pub(crate) fn new(config: Config) -> Result<Self, LoadError> {
        let mut pooled = settings();
        pooled.allocation_strategy(InstanceAllocationStrategy::Pooling(pool()));
        // The pool reserves terabytes of addresses, which some machines refuse.
        let engine = Engine::new(&pooled).or_else(|_| Engine::new(&settings()));
        let engine = engine.map_err(|error| LoadError::Engine(format!("{error:#}")))?;

        let clock = Clock::start(&engine, config.time_limit);
        let clock = clock.map_err(|error| LoadError::Engine(error.to_string()))?;
        Ok(Self { engine, config, clock, warm: Arc::default() })
    }
}

/// What machine code is compiled under.
pub(super) fn settings() -> wasmtime::Config {
    let mut settings = wasmtime::Config::new();
    // Replays must decide alike on every processor.
    settings.epoch_interruption(true).relaxed_simd_deterministic(true);
    settings
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    // An interpreter, such as Python's, is linked from dozens of core modules.
    pool.total_component_instances(SLOTS)
        .total_core_instances(SLOTS * 64)
        .total_memories(SLOTS)
        .total_tables(SLOTS * 2)
        .max_memories_per_component(8)
        .max_memories_per_module(8)
        .max_tables_per_component(32)
        .max_tables_per_module(8)
        .table_elements(TABLE_LIMIT)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(16 << 20)
        .max_unused_warm_slots(32);
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto)
            .linear_memory_keep_resident(2 << 20)
            .table_keep_resident(64 << 10);
    }
    pool
}
