//! The engine, and the clock behind deadlines.

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use wasmtime::{Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::{Config, LoadError};

const TICK: Duration = Duration::from_millis(25);

/// How many instances can exist at once.
pub(super) const SLOTS: u32 = 2048;

/// The most elements that a guest's table may have.
pub(super) const TABLE_LIMIT: usize = 100_000;

pub(crate) struct Sandbox {
    pub(super) engine: Engine,
    pub(crate) config: Config,
    /// The time limit, in epochs.
    pub(super) ticks: u64,
    /// How many instances all policies keep warm.
    pub(super) warm: AtomicUsize,
}

impl Sandbox {
    pub(crate) fn new(config: Config) -> Result<Self, LoadError> {
        let mut plain = wasmtime::Config::new();
        // Replays must decide alike on every processor.
        plain.epoch_interruption(true).relaxed_simd_deterministic(true);
        let mut pooled = plain.clone();
        pooled.allocation_strategy(InstanceAllocationStrategy::Pooling(pool()));
        // The pool reserves terabytes of addresses, which some machines refuse.
        let engine = Engine::new(&pooled).or_else(|_| Engine::new(&plain));
        let engine = engine.map_err(|error| LoadError::Engine(format!("{error:#}")))?;

        let weak = engine.weak();
        let clock = std::thread::Builder::new().name("witgate-deadlines".into()).spawn(move || {
            while weak.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        });
        clock.map_err(|error| LoadError::Engine(error.to_string()))?;

        // One more, because the first tick may be about to come.
        let ticks = config.time_limit.as_millis().div_ceil(TICK.as_millis()).min(u32::MAX.into())
            as u64
            + 1;
        Ok(Self { engine, config, ticks, warm: AtomicUsize::new(0) })
    }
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
