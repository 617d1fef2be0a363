//! Verdicts outside a request's one run of phase 2. The rules run without side effects, and only a
//! refusal counts.

use super::Inspection;
use crate::evaluator::{BodyReport, Context, Transaction};
use crate::finding::Findings;
use crate::host::ReadOnly;
use crate::mask;
use crate::request::Place;
use crate::turns;

impl Inspection {
    /// Refuses now what phase 2 would refuse for the head alone, and otherwise changes nothing.
    /// Shadow mode refuses nothing, and waits for the body.
    pub fn rehearse(&mut self) {
        if !self.findings.is_shadow() {
            self.judge_head_alone();
        }
    }

    pub fn judge_head_alone(&mut self) {
        let is_pending = self
            .transaction
            .as_ref()
            .is_some_and(|rules| rules.phase < 2);
        if is_pending && self.refusal().is_none() && turns::finish(self.rules_object(None)) {
            self.end_request();
        }
    }

    /// Whether phase 2 would refuse what has arrived. A refusal with no matched value behind it
    /// may be for something that the rest will bring.
    pub(super) async fn rules_object(&mut self, body: Option<BodyReport>) -> bool {
        let Some(mut rules) = self.transaction.take() else {
            return false;
        };
        let mut is_read = true;
        let findings = self
            .without_effect(async |cx| is_read = rules.rehearse(cx, body).await.is_ok())
            .await;
        self.transaction = Some(rules);
        // Files are not kept until the end, so what detection mode finds in them counts now.
        let status = (findings.refusal).or(findings.held_back.filter(|_| body.is_some()));
        let mut all = findings.list.iter().chain(&self.findings.list);
        !is_read || (status.is_some() && all.any(|finding| !finding.field.is_empty()))
    }

    /// Judges the head again with the trailers in it, since many servers merge the two.
    pub fn trailers(&mut self, trailers: &[(&[u8], &[u8])]) {
        if trailers.is_empty() || self.refusal().is_some() {
            return;
        }
        let (first, merged) = (
            self.request.head_fields,
            self.request.with_trailers(trailers),
        );
        let processor = self.declared_format().0.processor();
        let own = std::mem::replace(&mut self.request, merged);
        self.run_custom_rules();
        turns::finish(self.scan(first, Place::Path));
        let findings = turns::finish(self.without_effect(async |cx| {
            let mut rules = Transaction::begin(cx, processor, true);
            if cx.findings.refusal.is_none() {
                let _without_a_body = rules.rehearse(cx, None).await;
            }
        }));
        let added = self.request.fields().iter().skip(first);
        let labels = Vec::from_iter(added.map(|field| mask::label(&self.request.label(field))));
        self.request = own;
        if (findings.list.iter()).any(|finding| labels.contains(&finding.field)) {
            findings
                .list
                .into_iter()
                .for_each(|finding| self.findings.add(finding));
            self.findings.held_back = self.findings.held_back.or(findings.held_back);
            if let Some(status) = findings.refusal {
                self.findings.refuse(status, findings.location);
            }
        }
    }

    /// What `work` finds. It can change no collection.
    async fn without_effect(&mut self, work: impl AsyncFnOnce(&mut Context<'_>)) -> Findings {
        let mut findings = Findings::default();
        if let Some(program) = self.chosen.program() {
            work(&mut Context {
                chosen: &self.chosen,
                book: &self.chosen.plan().rulebook,
                program,
                request: &mut self.request,
                host: &ReadOnly(&*self.host),
                findings: &mut findings,
            })
            .await;
        }
        findings
    }
}
