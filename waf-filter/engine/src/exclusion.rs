//! Exclusions: rules that are off for some fields of some requests.

use serde::{Deserialize, Serialize};

use crate::condition::{Match, Scope, Subject};
use crate::host::Host;
use crate::referer;
use crate::request::{Place, Request};
use crate::wildcard::glob;

/// Among an exclusion's rules: all that look for attacks, and none that is the user's own choice.
pub const ATTACKS: &str = "attacks";

/// An empty list stands for all.
#[derive(Debug, Serialize, Deserialize)]
pub struct Exclusion {
    /// Ids and categories.
    pub rules: Vec<String>,
    /// Globs over labels such as `query:q`, in lower case. Without a prefix, a glob names a query,
    /// form, JSON or XML field by its path or its last step.
    pub fields: Vec<String>,
    pub scope: Scope,
    /// Where it was written, such as `preset wordpress`.
    pub source: String,
}

/// A profile's exclusions, for one request.
#[derive(Clone, Copy)]
pub(crate) struct Exclusions<'a> {
    all: &'a [Exclusion],
    request: &'a Request,
    host: &'a dyn Host,
}

impl<'a> Exclusions<'a> {
    pub fn new(all: &'a [Exclusion], request: &'a Request, host: &'a dyn Host) -> Self {
        Self { all, request, host }
    }

    /// Those whose conditions the request meets. They are tested when a rule first matches.
    pub fn applicable(&self) -> impl Iterator<Item = &'a Exclusion> + use<'a> {
        let (all, known) = (self.all, &self.request.memo.exclusions);
        let places = known.get_or_init(|| self.places_for(self.request));
        places.iter().filter_map(move |&place| all.get(place))
    }

    /// One that is for this field, or without one for all, and for which `has_rule` holds.
    pub fn covering(
        &self,
        label: Option<&str>,
        has_rule: impl Fn(&Exclusion) -> bool,
    ) -> Option<&'a Exclusion> {
        let has_field =
            |own: &Exclusion| label.map_or(own.fields.is_empty(), |label| own.covers_field(label));
        let found = self
            .applicable()
            .find(|own| has_rule(own) && has_field(own));
        match label {
            Some("header:referer") if found.is_none() => self.covering_page(&has_rule),
            _ => found,
        }
    }

    /// What is let off in a page's query is let off in the `Referer` of that page's requests.
    fn covering_page(&self, has_rule: &dyn Fn(&Exclusion) -> bool) -> Option<&'a Exclusion> {
        self.all.first()?;
        let (places, labels) = &**self.request.memo.page.get_or_init(|| {
            let Some(page) = referer::own_page(self.request) else {
                return Default::default();
            };
            let fields = page.fields().iter();
            let doubtful =
                fields.filter(|f| f.place == Place::Query && !referer::is_words(page.value(f)));
            let mut labels = Vec::from_iter(doubtful.map(|field| page.label(field)));
            if labels.is_empty() {
                let all = page.fields().iter().filter(|f| f.place == Place::Query);
                labels.extend(
                    all.filter(|f| page.value(f).contains(&b'/'))
                        .map(|f| page.label(f)),
                );
            }
            Box::new((self.places_for(&page), labels))
        });
        let covering = |label: &String| {
            let mut own = places.iter().filter_map(|&place| self.all.get(place));
            own.find(|own| has_rule(own) && own.covers_field(label))
        };
        labels
            .iter()
            .try_fold(None, |_, label| covering(label).map(Some))?
    }

    fn places_for(&self, request: &Request) -> Vec<usize> {
        let subject = Subject::new(request, self.host);
        let applies = |(_, own): &(_, &Exclusion)| own.scope.test(&subject) == Match::Yes;
        let applicable = self.all.iter().enumerate().filter(applies);
        applicable.map(|(place, _)| place).collect()
    }
}

impl Exclusion {
    pub(crate) fn names(&self, is_its_name: impl Fn(&str) -> bool) -> bool {
        self.rules.iter().any(|name| is_its_name(name))
    }

    /// Whether it is for every rule that looks for attacks.
    pub(crate) fn covers_attacks(&self) -> bool {
        self.rules.is_empty() || self.names(|name| name == ATTACKS)
    }

    fn covers_field(&self, label: &str) -> bool {
        let label = label.to_ascii_lowercase();
        let (prefix, path) = label.split_once(':').unwrap_or((&label, ""));
        let is_argument = matches!(prefix, "query" | "form" | "json" | "xml");
        let last = path
            .rsplit('.')
            .find(|step| !step.bytes().all(|b| b.is_ascii_digit()));
        let is_tree = matches!(prefix, "json" | "xml");
        self.fields.is_empty()
            || self
                .fields
                .iter()
                .any(|field| match field.strip_prefix("args:") {
                    // A body that is a file has no name.
                    None => glob(field, &label) || field.strip_suffix(":*") == Some(&label),
                    Some(name) => {
                        is_argument
                            && (glob(name, path)
                                || (is_tree && last.is_some_and(|l| glob(name, l))))
                    }
                })
    }
}
