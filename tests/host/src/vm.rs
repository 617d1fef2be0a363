//! One worker's instance of the module, and its root contexts.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock};

use wasmtime::{
    Config, Engine, Instance, InstancePre, Linker, Module, OptLevel, Result, Store,
    StoreLimitsBuilder, Val,
};

use crate::imports;
use crate::settings::{Fuel, Settings};
use crate::shared::Shared;
use crate::state::State;

/// Where a VM stops growing in Envoy.
const MAX_MEMORY: usize = 1 << 30;

pub(crate) struct Vm {
    store: Store<State>,
    instance: Instance,
    pub settings: Settings,
    last_id: u32,
}

impl Vm {
    pub fn new(settings: Settings, shared: Rc<RefCell<Shared>>, vm: usize) -> Self {
        let module = compiled(settings.module, settings.fuel);
        let state = State {
            shared,
            vm,
            cluster: settings.cluster,
            limits: StoreLimitsBuilder::new().memory_size(MAX_MEMORY).build(),
            ..State::default()
        };
        let mut store = Store::new(module.module().engine(), state);
        store.limiter(|state| &mut state.limits);
        if settings.fuel == Fuel::Counted {
            store.set_fuel(u64::MAX).expect("fuel is on");
        }
        let instance = module.instantiate(&mut store).expect("the module loads");
        let memory = instance.get_memory(&mut store, "memory").expect("memory");
        let malloc = instance.get_typed_func(&mut store, "malloc");
        store.data_mut().exports = Some((memory, malloc.expect("the module's allocator")));
        let mut vm = Self {
            store,
            instance,
            settings,
            last_id: 0,
        };
        vm.call("_initialize", &[]);
        vm
    }

    pub fn state(&mut self) -> &mut State {
        self.store.data_mut()
    }

    pub fn memory_size(&self) -> usize {
        let (memory, _) = self.store.data().exports.as_ref().expect("started");
        memory.data_size(&self.store)
    }

    pub fn fuel_used(&self) -> u64 {
        u64::MAX - self.store.get_fuel().expect("the builder's `count_fuel`")
    }

    /// Runs a callback, whose first argument is its context. A trap fails the test.
    pub fn call(&mut self, name: &str, args: &[u32]) -> u32 {
        self.state().context = args.first().copied().unwrap_or(0);
        let function = self.instance.get_func(&mut self.store, name);
        let function = function.unwrap_or_else(|| panic!("the module does not export {name}"));
        let args: Vec<Val> = args.iter().map(|&arg| Val::I32(arg as i32)).collect();
        let mut results = vec![Val::I32(0); function.ty(&self.store).results().len()];
        if let Err(trap) = function.call(&mut self.store, &args, &mut results) {
            let shared = self.store.data().shared.borrow();
            panic!(
                "trap in {name}: {trap:?}\nlast log: {:?}",
                shared.logs.last()
            );
        }
        results.first().map_or(0, |value| value.unwrap_i32() as u32)
    }

    pub fn create_context(&mut self, parent: u32) -> u32 {
        self.last_id += 1;
        self.call("proxy_on_context_create", &[self.last_id, parent]);
        self.last_id
    }

    pub fn delete_context(&mut self, id: u32) {
        for callback in ["proxy_on_done", "proxy_on_delete"] {
            // Envoy skips a callback that the module lacks.
            if self.instance.get_func(&mut self.store, callback).is_some() {
                self.call(callback, &[id]);
            }
        }
    }

    /// Makes a new root context for later requests. False if the module refuses.
    pub fn configure(&mut self, configuration: &[u8]) -> bool {
        let root = self.create_context(0);
        self.state().roots.push(root);
        let started = self.call("proxy_on_vm_start", &[root, 0]);
        self.state().configuration = Some(configuration.to_vec());
        let accepted = self.call("proxy_on_configure", &[root, configuration.len() as u32]);
        self.state().configuration = None;
        self.run_deferred();
        self.retire_roots();
        (started, accepted) == (1, 1)
    }

    /// Deletes the replaced root contexts that no request uses any more.
    pub fn retire_roots(&mut self) {
        let state = self.state();
        let newest = state.roots.last().copied();
        let idle: Vec<u32> = (state.roots)
            .iter()
            .copied()
            .filter(|&root| {
                Some(root) != newest && state.exchanges.values().all(|e| e.root != root)
            })
            .collect();
        for root in idle {
            self.delete_context(root);
            self.state().roots.retain(|&other| other != root);
            self.state().ticks.remove(&root);
            self.run_deferred();
        }
    }
}

/// Compiles each module once per process, and different modules side by side.
fn compiled(wasm: &'static [u8], fuel: Fuel) -> InstancePre<State> {
    type Slot = Arc<OnceLock<InstancePre<State>>>;
    static MODULES: Mutex<BTreeMap<(usize, Fuel), Slot>> = Mutex::new(BTreeMap::new());
    let key = (wasm.as_ptr().addr(), fuel);
    let slot = MODULES.lock().unwrap().entry(key).or_default().clone();
    let compile = || compile(wasm, fuel).expect("the module compiles and links");
    slot.get_or_init(compile).clone()
}

fn compile(wasm: &[u8], fuel: Fuel) -> Result<InstancePre<State>> {
    let mut config = Config::new();
    // LLVM has optimised the module already; a second pass costs tests more than it saves.
    config.cranelift_opt_level(OptLevel::None);
    config.consume_fuel(fuel == Fuel::Counted);
    let engine = Engine::new(&config)?;
    let module = Module::new(&engine, wasm)?;
    let mut linker = Linker::new(&engine);
    imports::define(&mut linker)?;
    linker.define_unknown_imports_as_traps(&module)?;
    linker.instantiate_pre(&module)
}
