//! The proxy as a whole: its workers, configuration, clock and observable state.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;
use std::{fmt, mem};

use crate::Log;
use crate::exchange::Hold;
use crate::settings::{Fuel, Settings};
use crate::shared::Shared;
use crate::vm::Vm;

/// Where the clock starts: Thu, 01 Jan 2026 00:00:00 GMT.
const START: Duration = Duration::from_secs(1_767_225_600);

/// Envoy's settings. The defaults are Envoy's, with one worker.
pub struct Builder(Settings);

impl Builder {
    pub fn workers(mut self, workers: usize) -> Self {
        self.0.workers = workers;
        self
    }

    /// Adds the VM of Envoy's main thread, which is configured and ticks but serves nothing.
    pub fn main_thread(mut self) -> Self {
        self.0.idle_vms = 1;
        self
    }

    /// Defines a cluster. A call to any other is refused.
    pub fn cluster(mut self, name: &'static str) -> Self {
        self.0.cluster = Some(name);
        self
    }

    /// Sets `allow_on_headers_stop_iteration`.
    pub fn hold_headers(mut self) -> Self {
        self.0.header_hold = Hold::Headers;
        self
    }

    /// How many body bytes may be held before Envoy answers 413, or 500 for a response.
    pub fn buffer_limit(mut self, bytes: usize) -> Self {
        self.0.buffer_limit = bytes;
        self
    }

    /// Enables [`Proxy::fuel_used`]. It costs a second compilation of the module.
    pub fn count_fuel(mut self) -> Self {
        self.0.fuel = Fuel::Counted;
        self
    }

    pub fn start(self, configuration: impl AsRef<[u8]>) -> Result<Proxy, Rejected> {
        let proxy = Proxy {
            settings: self.0,
            shared: Rc::default(),
            configuration: RefCell::default(),
            workers: RefCell::default(),
            vms: RefCell::default(),
        };
        proxy.shared.borrow_mut().now = START;
        proxy.reconfigure(configuration)?;
        let workers = (0..self.0.workers + self.0.idle_vms).map(|_| proxy.start_vm());
        proxy.workers.replace(workers.collect());
        Ok(proxy)
    }
}

/// The module refused a configuration. Holds what it logged meanwhile.
#[derive(Debug)]
pub struct Rejected(pub String);

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Rejected {}

/// Several VMs of one module over one shared store.
pub struct Proxy {
    settings: Settings,
    pub(crate) shared: Rc<RefCell<Shared>>,
    configuration: RefCell<Vec<u8>>,
    workers: RefCell<Vec<Rc<RefCell<Vm>>>>,
    /// Every VM ever started. A replaced one lives on, and ticks, while it has requests.
    pub(crate) vms: RefCell<Vec<Weak<RefCell<Vm>>>>,
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").finish_non_exhaustive()
    }
}

impl Proxy {
    pub fn builder(module: &'static [u8]) -> Builder {
        Builder(Settings {
            module,
            workers: 1,
            idle_vms: 0,
            cluster: None,
            header_hold: Hold::Everything,
            buffer_limit: 1 << 20,
            fuel: Fuel::Ignored,
        })
    }

    /// Validates in a throwaway VM, then gives each worker a new root context. Requests in flight
    /// finish on the old one.
    pub fn reconfigure(&self, configuration: impl AsRef<[u8]>) -> Result<(), Rejected> {
        let configuration = configuration.as_ref();
        let logged = self.shared.borrow().logs.len();
        if !self.new_vm().borrow_mut().configure(configuration) {
            let logs = &self.shared.borrow().logs[logged..];
            let lines: Vec<&str> = logs.iter().map(|log| &*log.text).collect();
            return Err(Rejected(lines.join("\n")));
        }
        self.configuration.replace(configuration.to_vec());
        for vm in self.workers.borrow().iter() {
            let mut vm = vm.borrow_mut();
            assert!(vm.configure(configuration));
        }
        self.deliver_queues();
        Ok(())
    }

    /// Replaces a worker's VM, as new code or a reload after a trap does. Shared data survives.
    pub fn restart_worker(&self, worker: usize) {
        let vm = self.start_vm();
        self.workers.borrow_mut()[worker] = vm;
    }

    /// The fake clock, since the Unix epoch. It starts at Thu, 01 Jan 2026 00:00:00 GMT.
    pub fn now(&self) -> Duration {
        self.shared.borrow().now
    }

    /// A metric by the name that the filter gave it; 0 if it has not been defined.
    pub fn metric(&self, name: &str) -> u64 {
        self.shared.borrow().metrics.get(name).copied().unwrap_or(0)
    }

    pub fn metrics(&self) -> BTreeMap<String, u64> {
        self.shared.borrow().metrics.clone()
    }

    /// How often any VM has defined a metric. In Envoy, each time costs memory for good.
    pub fn metric_definitions(&self) -> usize {
        self.shared.borrow().metric_definitions
    }

    /// What was logged since the last call.
    pub fn take_logs(&self) -> Vec<Log> {
        mem::take(&mut self.shared.borrow_mut().logs)
    }

    /// The size of a worker's linear memory in bytes. It never shrinks.
    pub fn memory_size(&self, worker: usize) -> usize {
        self.vm(worker).borrow().memory_size()
    }

    /// Roughly the Wasm instructions that a worker has run, with [`Builder::count_fuel`].
    pub fn fuel_used(&self, worker: usize) -> u64 {
        self.vm(worker).borrow().fuel_used()
    }

    /// A copy of the shared store.
    pub fn shared_data(&self) -> BTreeMap<Vec<u8>, Vec<u8>> {
        let data = &self.shared.borrow().data;
        data.iter()
            .map(|(k, (v, _))| (k.clone(), v.clone()))
            .collect()
    }

    /// The size of all values in the shared store.
    pub fn shared_bytes(&self) -> usize {
        let data = &self.shared.borrow().data;
        data.values().map(|(value, _)| value.len()).sum()
    }

    /// Writes to the shared store, as another version of the module might have.
    pub fn set_shared_data(&self, key: &[u8], value: &[u8]) {
        self.shared.borrow_mut().set(key.into(), value.into(), 0);
    }

    pub(crate) fn vm(&self, worker: usize) -> Rc<RefCell<Vm>> {
        self.workers.borrow()[worker].clone()
    }

    fn new_vm(&self) -> Rc<RefCell<Vm>> {
        let mut vms = self.vms.borrow_mut();
        let vm = Vm::new(self.settings, self.shared.clone(), vms.len());
        let vm = Rc::new(RefCell::new(vm));
        vms.push(Rc::downgrade(&vm));
        vm
    }

    fn start_vm(&self) -> Rc<RefCell<Vm>> {
        let vm = self.new_vm();
        let accepted = vm.borrow_mut().configure(&self.configuration.borrow());
        assert!(accepted, "a worker refused a validated configuration");
        vm
    }
}
