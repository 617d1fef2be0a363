//! The code of our filters, and how a node finds it in either runtime.

use std::sync::LazyLock;

use envoy_types::pb::envoy::config::core::v3::{
    AsyncDataSource, BackoffStrategy, TypedExtensionConfig, async_data_source, data_source,
};
use envoy_types::pb::envoy::extensions::dynamic_modules::v3::DynamicModuleConfig;
use envoy_types::pb::envoy::extensions::filters::{http, network};
use envoy_types::pb::envoy::extensions::wasm::v3::{
    FailurePolicy, PluginConfig, ReloadConfig, VmConfig, plugin_config::Vm,
};
use envoy_types::pb::google::protobuf::BytesValue;
use envoy_types::util::pack_any;
use prost::Name;
use redan_config::text::hex;
use redan_config::{Config, FilterRuntime};
use sha2::{Digest, Sha256};

use self::http::dynamic_modules::v3::DynamicModuleFilter;
use self::network::dynamic_modules::v3::DynamicModuleNetworkFilter;
use crate::filter::{CACHE, SITE, WAF};
use crate::proto::{data, extension, flag, millis};

/// How long a worker answers 503 after a trap. Envoy crashes if this is 1 ms.
const RELOAD_BACKOFF_MS: i32 = 50;
/// Wasm's, so that a statistic has one name in both runtimes.
pub(crate) const METRICS_NAMESPACE: &str = "wasmcustom";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Module {
    Waf,
    /// For a configuration that needs no compiler.
    PrecompiledWaf,
    Cache,
    Site,
    Clients,
    Connections,
}

impl Module {
    /// Its `vm_id`, and its name in the dynamic module.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Waf | Self::PrecompiledWaf => WAF,
            Self::Cache => CACHE,
            Self::Site => SITE,
            Self::Clients => "redan.clients",
            Self::Connections => "redan.connections",
        }
    }

    /// With the file of `redan export modules` that can take its place.
    fn wasm(self) -> (&'static [u8], Option<&'static str>) {
        match self {
            Self::Waf => (redan_modules::WAF, Some("redan-waf.wasm")),
            Self::PrecompiledWaf => (redan_modules::WAF_PRECOMPILED, Some("redan-waf.wasm")),
            Self::Cache => (redan_modules::CACHE, Some("redan-cache.wasm")),
            Self::Site => (redan_modules::SITE, None),
            Self::Clients => (redan_modules::CLIENTS, None),
            Self::Connections => (redan_modules::CONNECTIONS, None),
        }
    }
}

/// The dynamic module.
pub struct Library;

impl Library {
    pub fn bytes() -> anyhow::Result<&'static [u8]> {
        anyhow::ensure!(
            !redan_modules::NATIVE.is_empty(),
            "this redan was built without the native runtime; `make build` makes one that has it"
        );
        Ok(redan_modules::NATIVE)
    }

    /// It has a hash in it, because Envoy never reloads a file.
    fn name() -> &'static str {
        static NAME: LazyLock<String> =
            LazyLock::new(|| format!("redan_{}", hex(&Sha256::digest(redan_modules::NATIVE)[..6])));
        &NAME
    }

    pub fn file_name() -> String {
        format!("lib{}.so", Self::name())
    }
}

/// How nodes get the filters' code.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Modules {
    pub runtime: FilterRuntime,
    /// Where nodes have the files. Without it, Wasm is sent, and the library is on Envoy's search path.
    folder: Option<String>,
}

impl Modules {
    pub fn of(config: &Config) -> Self {
        Self {
            runtime: config.process.filter_runtime,
            folder: config.modules.clone(),
        }
    }

    pub(crate) fn wasm_in(folder: &str) -> Self {
        Self {
            runtime: FilterRuntime::Wasm,
            folder: Some(folder.to_owned()),
        }
    }

    pub(crate) fn type_url(&self, module: Module) -> String {
        match (self.runtime, module) {
            (FilterRuntime::Wasm, Module::Connections) => network::wasm::v3::Wasm::type_url(),
            (FilterRuntime::Wasm, _) => http::wasm::v3::Wasm::type_url(),
            (FilterRuntime::Native, Module::Connections) => DynamicModuleNetworkFilter::type_url(),
            (FilterRuntime::Native, _) => DynamicModuleFilter::type_url(),
        }
    }

    /// An ECDS resource. `name` is the module's, or goes on after a dot.
    pub(crate) fn filter(
        &self,
        module: Module,
        name: &str,
        configuration: Vec<u8>,
    ) -> TypedExtensionConfig {
        let configuration = BytesValue {
            value: configuration,
        };
        match (self.runtime, module) {
            (FilterRuntime::Wasm, Module::Connections) => {
                let config = Some(self.plugin(module, name, configuration));
                extension(name, network::wasm::v3::Wasm { config })
            }
            (FilterRuntime::Wasm, _) => {
                let config = Some(self.plugin(module, name, configuration));
                extension(name, http::wasm::v3::Wasm { config })
            }
            (FilterRuntime::Native, Module::Connections) => {
                let filter = DynamicModuleNetworkFilter {
                    dynamic_module_config: Some(self.library()),
                    filter_name: name.to_owned(),
                    filter_config: Some(pack_any(configuration)),
                    terminal_filter: false,
                };
                extension(name, filter)
            }
            (FilterRuntime::Native, _) => {
                let filter = DynamicModuleFilter {
                    dynamic_module_config: Some(self.library()),
                    filter_name: name.to_owned(),
                    filter_config: Some(pack_any(configuration)),
                    terminal_filter: false,
                };
                extension(name, filter)
            }
        }
    }

    /// Never a remote file: Envoy would acknowledge the update, and run without the filter.
    fn library(&self) -> DynamicModuleConfig {
        let file = |folder| {
            local(data_source::Specifier::Filename(format!(
                "{folder}/{}",
                Library::file_name()
            )))
        };
        DynamicModuleConfig {
            name: self
                .folder
                .as_ref()
                .map_or(Library::name(), |_| "")
                .to_owned(),
            module: self.folder.as_ref().map(file),
            do_not_close: true,
            metrics_namespace: METRICS_NAMESPACE.to_owned(),
            ..Default::default()
        }
    }

    /// But for a site, nothing in the VM's settings depends on the configuration, so a new one reuses
    /// the compiled module. A site's bundle is the VM's, of which all workers share one copy.
    fn plugin(&self, module: Module, name: &str, configuration: BytesValue) -> PluginConfig {
        let code = match (&self.folder, module.wasm()) {
            (Some(folder), (_, Some(file))) => {
                data_source::Specifier::Filename(format!("{folder}/{file}"))
            }
            (_, (bytes, _)) => data_source::Specifier::InlineBytes(bytes.to_vec()),
        };
        let (of_vm, of_plugin) = match module {
            Module::Site => (Some(configuration), BytesValue::default()),
            _ => (None, configuration),
        };
        PluginConfig {
            name: name.to_owned(),
            configuration: Some(pack_any(of_plugin)),
            allow_on_headers_stop_iteration: flag(true).filter(|_| {
                matches!(
                    module,
                    Module::Waf | Module::PrecompiledWaf | Module::Clients
                )
            }),
            failure_policy: FailurePolicy::FailReload.into(),
            reload_config: Some(ReloadConfig {
                backoff: Some(BackoffStrategy {
                    base_interval: millis(RELOAD_BACKOFF_MS),
                    max_interval: millis(1000),
                }),
            }),
            vm: Some(Vm::VmConfig(VmConfig {
                // Shared data is scoped by this id, so each filter has its own.
                vm_id: module.name().to_owned(),
                runtime: "envoy.wasm.runtime.v8".to_owned(),
                code: Some(local(code)),
                configuration: of_vm.map(pack_any),
                ..Default::default()
            })),
            ..Default::default()
        }
    }
}

fn local(source: data_source::Specifier) -> AsyncDataSource {
    AsyncDataSource {
        specifier: Some(async_data_source::Specifier::Local(data(source))),
    }
}
