//! The part of XPath that rules use: steps by name or `*`, which may start with `//` and end with an
//! attribute. Namespace prefixes are left out of the comparison.

use serde::{Deserialize, Serialize};

use crate::request::{Field, Place, Request};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct XPath {
    /// Whether the first step must be the root element.
    pub from_root: bool,
    /// Local names, or `*`.
    pub steps: Vec<String>,
    /// Whether the last step names an attribute.
    pub is_attribute: bool,
}

impl XPath {
    /// Each selected attribute's value or element's text, with the index of its field.
    pub(super) fn select<'r>(
        &'r self,
        request: &'r Request,
    ) -> impl Iterator<Item = (u32, Vec<u8>)> + 'r {
        let place = if self.is_attribute {
            Place::XmlAttribute
        } else {
            Place::XmlElement
        };
        let fields = (0..)
            .zip(request.fields())
            .filter(move |(_, field)| field.place == place);
        fields
            .filter(|(_, field)| self.leads_to(field, request))
            .map(|(index, field)| {
                // The fields inside an element follow it, and have it or a later one as their parent.
                let after = request.fields().iter().skip(index as usize + 1);
                let inside = after.take_while(|inner| (index..u32::MAX).contains(&inner.parent));
                let texts = inside.filter(|inner| inner.place == Place::XmlText);
                (
                    index,
                    [field]
                        .into_iter()
                        .chain(texts)
                        .flat_map(|f| request.value(f))
                        .copied()
                        .collect(),
                )
            })
    }

    fn leads_to(&self, field: &Field, request: &Request) -> bool {
        let mut current = Some(field);
        for step in self.steps.iter().rev() {
            let local_name = |field| request.name(field).rsplit(|&byte| byte == b':').next();
            let Some(field) =
                current.filter(|&f| step == "*" || local_name(f) == Some(step.as_bytes()))
            else {
                return false;
            };
            current = request.fields().get(field.parent as usize);
        }
        !self.from_root || current.is_none()
    }
}
