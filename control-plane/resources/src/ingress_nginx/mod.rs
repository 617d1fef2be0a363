//! `redan import ingress-nginx`: from its ModSecurity settings to WafPolicies.

mod snippet;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use redan_compiler::Incremental;
use serde_json::{Value, json};

use crate::{Content, GATEWAY_GROUP, GROUP, Kind, Settings, Spec, VERSION};
use snippet::{Engine, Snippet};

const PREFIX: &str = "nginx.ingress.kubernetes.io/";
const ENABLE: &str = "enable-modsecurity";
const SNIPPET: &str = "modsecurity-snippet";
const BODY_SIZE: &str = "proxy-body-size";
/// The key that loads the CRS, in the ConfigMap and in an Ingress.
const CRS: [&str; 2] = ["enable-owasp-modsecurity-crs", "enable-owasp-core-rules"];
const MAX_TARGETS: usize = 16;

#[derive(Default)]
pub struct Import {
    pub policies: Vec<Value>,
    /// What could not be carried, or must be checked.
    pub notes: Vec<String>,
}

/// The objects in YAML or JSON, with those inside a `List`.
pub fn objects(text: &str) -> anyhow::Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(redan_http::str_without_bom(text))?;
    let unwrap = |document: Value| match document["items"].as_array() {
        Some(items) => items.clone(),
        None => vec![document],
    };
    Ok(documents
        .into_iter()
        .flat_map(unwrap)
        .filter(Value::is_object)
        .collect())
}

/// `gateway` is a namespace and a name. `installed` has the CRS, if that is there to check rules with.
pub fn import(
    objects: &[Value],
    gateway: Option<(&str, &str)>,
    installed: &BTreeMap<String, String>,
) -> anyhow::Result<Import> {
    let mut importer = Importer::default();
    importer.compiler.add_files(installed);
    importer.has_crs = !installed.is_empty();
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let mut config_maps = of_kind("ConfigMap").map(|own| Source::of(own, "", &own["data"]));
    let is_the_controllers = |own: &Source| {
        [ENABLE, SNIPPET, CRS[0], BODY_SIZE]
            .iter()
            .any(|key| own.keys.contains_key(*key))
    };
    let controller = config_maps.find(is_the_controllers);
    anyhow::ensure!(
        !config_maps.any(|own| is_the_controllers(&own)),
        "two ConfigMaps configure ingress-nginx; import one controller at a time"
    );
    anyhow::ensure!(
        controller.is_some() || of_kind("Ingress").next().is_some(),
        "the files hold no Ingress, and no ConfigMap of ingress-nginx"
    );
    match &controller {
        Some(controller) => importer.baseline(controller),
        None => importer.notes.push(
            "the controller's ConfigMap is not among the files, so ModSecurity counts as off there"
                .to_owned(),
        ),
    }

    let mut by_host = BTreeMap::<_, Vec<String>>::new();
    for ingress in of_kind("Ingress") {
        let source = Source::of(ingress, PREFIX, &ingress["metadata"]["annotations"]);
        for host in hosts(ingress) {
            by_host
                .entry((source.namespace.clone(), host))
                .or_default()
                .push(source.name.clone());
        }
    }
    for ingress in of_kind("Ingress") {
        let source = Source::of(ingress, PREFIX, &ingress["metadata"]["annotations"]);
        importer.ingress(&source, &hosts(ingress), &by_host);
    }

    if let Some((mut spec, _)) = importer.baseline {
        let (namespace, name) = gateway.context(
            "the ConfigMap turns ModSecurity on for all Ingresses, which becomes a policy for your Gateway; name that with --gateway NAMESPACE/NAME",
        )?;
        if !importer.loosened.is_empty() {
            spec["mayLoosen"] = json!(importer.loosened);
        }
        importer.policies.insert(
            0,
            policy(namespace, name, spec, "Gateway", &[name.to_owned()]),
        );
    }
    rename_repeats(&mut importer.policies);
    Ok(Import {
        policies: importer.policies,
        notes: importer.notes,
    })
}

/// Of two with one name, `kubectl apply` would keep the last.
fn rename_repeats(policies: &mut [Value]) {
    let mut taken = BTreeSet::new();
    for metadata in policies.iter_mut().map(|policy| &mut policy["metadata"]) {
        while !taken.insert(metadata.to_string()) {
            metadata["name"] = json!(format!(
                "{}-routes",
                metadata["name"].as_str().unwrap_or_default()
            ));
        }
    }
}

/// The keys of the ConfigMap, or the annotations of an Ingress without their prefix.
struct Source {
    kind: String,
    namespace: String,
    name: String,
    keys: BTreeMap<String, String>,
}

impl Source {
    fn of(object: &Value, prefix: &str, keys: &Value) -> Self {
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        let own = |(key, value): (&String, &Value)| {
            Some((key.strip_prefix(prefix)?.to_owned(), text(value)))
        };
        Self {
            kind: text(&object["kind"]),
            namespace: object["metadata"]["namespace"]
                .as_str()
                .unwrap_or("default")
                .to_owned(),
            name: text(&object["metadata"]["name"]),
            keys: keys
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(own)
                .collect(),
        }
    }

    fn get(&self, key: &str) -> &str {
        self.keys.get(key).map_or("", String::as_str)
    }
}

#[derive(Default)]
struct Importer {
    policies: Vec<Value>,
    notes: Vec<String>,
    /// Its `spec`, and what the controller will make of that.
    baseline: Option<(Value, Option<Content>)>,
    /// The ConfigMap's limit for bodies, where no baseline carries it.
    body_mb: Option<f64>,
    /// The keys by which routes loosen the baseline.
    loosened: BTreeSet<String>,
    compiler: Incremental,
    has_crs: bool,
}

impl Importer {
    fn note(&mut self, source: &Source, text: &str) {
        let Source {
            kind,
            namespace,
            name,
            ..
        } = source;
        self.notes
            .push(format!("{kind} {namespace}/{name}: {text}"));
    }

    fn switch(&mut self, source: &Source, key: &str) -> Option<bool> {
        match &*source.keys.get(key)?.trim().to_ascii_lowercase() {
            "true" | "t" | "1" => Some(true),
            "false" | "f" | "0" => Some(false),
            other => {
                self.note(source, &format!("`{key}` is {other:?}, which is neither true nor false, so it counts as not set"));
                None
            }
        }
    }

    fn baseline(&mut self, controller: &Source) {
        self.name_the_rest(controller, CRS[0]);
        self.body_mb = self.body_mb(controller);
        if self.switch(controller, ENABLE) == Some(true) {
            let spec = self.spec(controller, CRS[0], self.body_mb);
            let content = self.check(controller, &spec);
            (self.baseline, self.body_mb) = (Some((spec, content)), None);
        } else {
            self.name_the_idle(controller, CRS[0]);
        }
    }

    fn ingress(
        &mut self,
        ingress: &Source,
        hosts: &BTreeSet<String>,
        by_host: &BTreeMap<(String, String), Vec<String>>,
    ) {
        self.name_the_rest(ingress, CRS[1]);
        let spec = match (self.switch(ingress, ENABLE), self.baseline.is_some()) {
            (Some(true), _) | (None, true) => {
                let body_mb = self.body_mb(ingress).or(self.body_mb);
                self.spec(ingress, CRS[1], body_mb)
            }
            (_, has_baseline) => {
                self.name_the_idle(ingress, CRS[1]);
                if has_baseline {
                    json!({"enabled": false})
                } else {
                    json!({})
                }
            }
        };
        if spec == json!({}) {
            return;
        }
        self.check(ingress, &spec);
        for host in hosts {
            if by_host[&(ingress.namespace.clone(), host.clone())].len() > 1 {
                self.note(ingress, &format!(
                    "other Ingresses have the host {host:?} too, and ingress2gateway joins them in one HTTPRoute; \
                     point `targetRefs` at this one's rules, with `sectionName`"
                ));
            }
        }
        let routes = Vec::from_iter(hosts.iter().map(|host| route_name(&ingress.name, host)));
        for (index, routes) in routes.chunks(MAX_TARGETS).enumerate() {
            let name = match index {
                0 => ingress.name.clone(),
                _ => format!("{}-{}", ingress.name, index + 1),
            };
            self.policies.push(policy(
                &ingress.namespace,
                &name,
                spec.clone(),
                "HTTPRoute",
                routes,
            ));
        }
    }

    /// Only what differs from the baseline, if there is one.
    fn spec(&mut self, source: &Source, crs_key: &str, body_mb: Option<f64>) -> Value {
        let snippet = Snippet::read(source.get(SNIPPET));
        snippet
            .losses
            .iter()
            .for_each(|loss| self.note(source, loss));
        // The built-in signatures would block what ModSecurity let pass.
        let mut spec = json!({"mode": "off"});
        if self.switch(source, crs_key) == Some(true) || snippet.loads_crs {
            spec["crs"] = json!("4");
        }
        let inherited = self.baseline.as_ref().map(|(spec, _)| spec.clone());
        // Unless it is told otherwise, ModSecurity only logs.
        let engine = snippet
            .engine
            .or(inherited.is_none().then_some(Engine::DetectionOnly));
        let is_off = inherited
            .as_ref()
            .is_some_and(|own| own["enabled"] == false);
        let only_logs = inherited.as_ref().is_some_and(|own| own["shadow"] == true);
        let theirs = inherited
            .as_ref()
            .and_then(|own| own["directives"].as_str());
        let switches_on = [theirs.unwrap_or_default(), &snippet.directives]
            .iter()
            .any(|text| text.to_ascii_lowercase().contains("ctl:ruleengine=on"));
        let mut directives = snippet.directives.clone();
        if is_off && engine.is_some() {
            spec["enabled"] = json!(true);
        }
        match engine.or((only_logs && switches_on).then_some(Engine::DetectionOnly)) {
            Some(Engine::Off) => spec["enabled"] = json!(false),
            // Shadow mode would overrule the rules that switch blocking on.
            Some(Engine::DetectionOnly) if switches_on => {
                directives.insert_str(0, "SecRuleEngine DetectionOnly\n");
                spec["shadow"] = json!(false);
            }
            Some(Engine::On) if inherited.as_ref().is_some_and(sets_engine) => {
                directives.insert_str(0, "SecRuleEngine On\n");
            }
            Some(engine) => spec["shadow"] = json!(engine == Engine::DetectionOnly),
            None => {}
        }
        if !directives.trim().is_empty() {
            spec["directives"] = json!(directives);
        }
        if let Some(size) = body_mb {
            spec["maxBodyMb"] = json!(size);
        }
        let inherited = inherited.unwrap_or(json!({"shadow": false}));
        if spec["shadow"] == true && inherited["shadow"] != true {
            self.note(source, "ModSecurity only logged here, for want of `SecRuleEngine On`, so the policy has `shadow: true`");
        }
        if let Some(keys) = spec.as_object_mut() {
            let usual = |key: &str| inherited.get(key).cloned().unwrap_or(json!(false));
            keys.retain(|key, value| key == "enabled" || *value != usual(key));
            if inherited["enabled"] == false && !keys.is_empty() && snippet.engine.is_none() {
                keys.insert("enabled".to_owned(), json!(false));
            }
        }
        spec
    }

    /// Only a limit above the WAF's own matters.
    fn body_mb(&mut self, source: &Source) -> Option<f64> {
        let text = source.keys.get(BODY_SIZE)?.trim().to_ascii_lowercase();
        let units = [
            ("k", 1024.0),
            ("m", 1.0),
            ("g", 1.0 / 1024.0),
            ("", 1_048_576.0),
        ];
        let size = (units.into_iter()).find_map(|(unit, per_mb)| {
            Some(text.strip_suffix(unit)?.parse::<f64>().ok()? / per_mb)
        });
        let usual = redan_compiler::Profile::default().max_body_mb;
        let size = size.filter(|size| *size > usual);
        if size.is_none() {
            self.note(source, &format!("`{BODY_SIZE}: {text}` is not carried; the WAF takes bodies of up to `maxBodyMb`, by default {usual}"));
        }
        size
    }

    /// Names what the controller would find wrong with the policy.
    fn check(&mut self, source: &Source, spec: &Value) -> Option<Content> {
        let baseline = self
            .baseline
            .as_ref()
            .and_then(|(_, content)| content.clone());
        let mut checked = || {
            let content = Content::new(Kind::Waf, &Spec::parse(Kind::Waf, spec)?, BTreeMap::new())?;
            self.loosened
                .extend(content.effective(Kind::Waf, baseline.as_ref())?.forbidden);
            let baseline = baseline.clone().map(Content::allowing_all);
            let Settings::Waf { profile, .. } =
                content.effective(Kind::Waf, baseline.as_ref())?.settings
            else {
                return Ok((content, Vec::new()));
            };
            self.compiler.add_files(&content.files);
            if profile.crs.is_some() && !self.has_crs {
                let note = "its rules were not checked, as the CRS is not installed; run `redan rules install`";
                let notes = Vec::from_iter(content.folder().map(|_| note.to_owned()));
                return Ok((content, notes));
            }
            let describe = |problem: &_| content.describe(baseline.as_ref(), problem);
            let warnings = self
                .compiler
                .check("", &profile)
                .map_err(|problem| describe(&problem))?;
            let own = warnings
                .iter()
                .map(describe)
                .filter(|text| !text.starts_with("the Gateway's"));
            let notes = own.collect();
            Ok::<_, String>((content, notes))
        };
        let (content, notes) = match checked() {
            Ok((content, notes)) => (Some(content), notes),
            Err(fault) => (
                None,
                vec![format!("the policy will not be accepted: {fault}")],
            ),
        };
        notes.iter().for_each(|note| self.note(source, note));
        content
    }

    fn name_the_rest(&mut self, source: &Source, crs_key: &str) {
        let rest = source
            .keys
            .keys()
            .filter(|key| ![ENABLE, SNIPPET, BODY_SIZE, crs_key].contains(&key.as_str()));
        let rest = Vec::from_iter(rest.map(String::as_str)).join("`, `");
        if !rest.is_empty() {
            self.note(source, &format!("not carried: `{rest}`"));
        }
    }

    fn name_the_idle(&mut self, source: &Source, crs_key: &str) {
        for key in [SNIPPET, crs_key]
            .into_iter()
            .filter(|key| source.keys.contains_key(*key))
        {
            self.note(
                source,
                &format!("`{key}` is not carried, as ModSecurity is off here"),
            );
        }
    }
}

fn sets_engine(spec: &Value) -> bool {
    (spec["directives"].as_str()).is_some_and(|text| text.starts_with("SecRuleEngine"))
}

/// An empty one stands for all.
fn hosts(ingress: &Value) -> BTreeSet<String> {
    let rules = ingress["spec"]["rules"].as_array().into_iter().flatten();
    let mut hosts =
        BTreeSet::from_iter(rules.map(|rule| rule["host"].as_str().unwrap_or_default().to_owned()));
    if hosts.is_empty() {
        hosts.insert(String::new());
    }
    hosts
}

/// As ingress2gateway names it.
fn route_name(ingress: &str, host: &str) -> String {
    let words = host.split(|letter: char| !letter.is_ascii_alphanumeric());
    match &*Vec::from_iter(words.filter(|word| !word.is_empty())).join("-") {
        "" => format!("{ingress}-all-hosts"),
        host => format!("{ingress}-{host}"),
    }
}

fn policy(namespace: &str, name: &str, mut spec: Value, kind: &str, targets: &[String]) -> Value {
    let target = |name| json!({"group": GATEWAY_GROUP, "kind": kind, "name": name});
    spec["targetRefs"] = targets.iter().map(target).collect();
    json!({
        "apiVersion": format!("{GROUP}/{VERSION}"),
        "kind": Kind::Waf.name(),
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    })
}
