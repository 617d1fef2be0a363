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
    /// Each selected attribute's value or element's text, with the index of its field. An element
    /// inside a selected one is not selected again, or nesting would multiply its text.
    pub(crate) fn select<'r>(
        &'r self,
        request: &'r Request,
    ) -> impl Iterator<Item = (u32, Vec<u8>)> + 'r {
        let place = if self.is_attribute {
            Place::XmlAttribute
        } else {
            Place::XmlElement
        };
        let mut next = 0;
        std::iter::from_fn(move || {
            let mut fields = request.fields().iter().enumerate().skip(next);
            let (index, field) =
                fields.find(|(_, f)| f.place == place && self.leads_to(f, request))?;
            // The fields inside an element follow it, and have it or a later one as their parent.
            let inside =
                fields.take_while(|(_, inner)| (index as u32..u32::MAX).contains(&inner.parent));
            let mut text = request.value(field).to_vec();
            next = index + 1;
            for (_, inner) in inside {
                next += 1;
                if inner.place == Place::XmlText {
                    text.extend_from_slice(request.value(inner));
                }
            }
            Some((index as u32, text))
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
