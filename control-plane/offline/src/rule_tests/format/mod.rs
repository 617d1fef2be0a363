//! A test file as it is written, in any version of go-ftw's schema.
//!
//! A key that changes what is sent or checked must be known, since a misspelt check would pass.
//! Files, `meta` and tests may carry any other.

mod values;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::http1::Response;
use values::{Base64, Checked, Data, Headers, Statuses, Text, Validate};

pub use values::Pattern;

#[derive(Deserialize)]
pub struct File {
    pub meta: Option<Meta>,
    pub rule_id: Option<String>,
    /// The request of the tests that give a `payload`.
    pub template: Option<Input>,
    pub tests: Vec<Test>,
}

#[derive(Deserialize)]
pub struct Meta {
    pub enabled: Option<bool>,
}

#[derive(Deserialize)]
#[serde(from = "Checked<WrittenTest>")]
pub struct Test {
    pub title: Option<String>,
    pub id: Option<String>,
    pub description: String,
    /// The test runs once for each combination of these values.
    pub variables: Vec<Variable>,
    pub steps: Steps,
}

pub enum Steps {
    Stages(Vec<Stage>),
    /// One stage, whose input overrides the file's template.
    Templated(Box<Stage>),
    /// In the place of a test that could not be read.
    LeftOut,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    pub key: String,
    pub values: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenTest {
    test_title: Option<String>,
    #[serde(alias = "id")]
    test_id: Option<String>,
    #[serde(alias = "description")]
    desc: Option<String>,
    stages: Vec<Checked<WrittenStage>>,
    redan_left_out: bool,
    templates: Vec<Variable>,
    payload: Option<String>,
    template: Option<Input>,
    output: Option<Checked<Output>>,
}

/// How often `templates` may multiply one test.
const MAX_COMBINATIONS: usize = 100_000;

impl Validate for WrittenTest {
    type Valid = Test;

    fn validate(mut self) -> Result<Test, String> {
        let steps = match (self.stages.is_empty(), self.output) {
            _ if self.redan_left_out => Steps::LeftOut,
            (false, None) => Steps::Stages(with_planned_responses(self.stages)?),
            (true, Some(Checked(output))) => Steps::Templated(Box::new(Stage {
                input: self.template.unwrap_or_default(),
                output,
            })),
            _ => return Err("a test needs either `stages` or an `output` of its own".into()),
        };
        let counts = self.templates.iter().map(|variable| variable.values.len());
        if !(1..=MAX_COMBINATIONS).contains(&counts.fold(1, usize::saturating_mul)) {
            return Err(format!(
                "`templates` must give from 1 to {MAX_COMBINATIONS} combinations of values"
            ));
        }
        self.templates.extend(self.payload.map(|payload| Variable {
            key: "Payload".to_owned(),
            values: vec![payload],
        }));
        Ok(Test {
            title: self.test_title,
            id: self.test_id,
            description: self.desc.unwrap_or_default(),
            variables: self.templates,
            steps,
        })
    }
}

impl From<Checked<WrittenTest>> for Test {
    fn from(checked: Checked<WrittenTest>) -> Self {
        checked.0
    }
}

#[derive(Clone)]
pub struct Stage {
    pub input: Input,
    pub output: Output,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenStage {
    #[serde(rename = "description", alias = "desc")]
    _description: IgnoredAny,
    input: Option<Input>,
    output: Option<Checked<Output>>,
    /// The first schema wraps both in this.
    stage: Option<Checked<WrittenStage>>,
    /// It belongs to the input, and can mean nothing else here.
    version: Option<String>,
}

#[derive(Clone)]
enum Step {
    Stage(Box<Stage>),
    /// Tells the CRS's test origin what to answer in the later stages.
    Plan(Option<Response>),
}

impl Validate for WrittenStage {
    type Valid = Step;

    fn validate(self) -> Result<Step, String> {
        let wrong = || "a stage needs one `input` and one `output`".to_owned();
        let mut input = match (self.stage, self.input) {
            (Some(Checked(step)), None) if self.output.is_none() => return Ok(step),
            (None, Some(input)) => input,
            _ => return Err(wrong()),
        };
        input.version = input.version.or(self.version);
        match (self.output, input.misplaced_output.take()) {
            (Some(Checked(output)), None) | (None, Some(output)) => {
                Ok(Step::Stage(Box::new(Stage { input, output })))
            }
            (None, None) => input.planned_response().map(Step::Plan).ok_or_else(wrong),
            _ => Err(wrong()),
        }
    }
}

fn with_planned_responses(steps: Vec<Checked<WrittenStage>>) -> Result<Vec<Stage>, String> {
    let (mut stages, mut planned) = (Vec::new(), None);
    for Checked(step) in steps {
        match step {
            Step::Plan(response) => planned = response,
            Step::Stage(mut stage) => {
                stage.input.response = stage.input.response.or(planned.clone());
                stages.push(*stage);
            }
        }
    }
    match stages.is_empty() {
        true => Err("no stage has an `output`".to_owned()),
        false => Ok(stages),
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(from = "Checked<WrittenInput>")]
pub struct Input {
    pub method: Option<String>,
    /// The stage runs once for each.
    pub uris: Option<Vec<String>>,
    pub version: Option<String>,
    pub headers: Option<Vec<(String, String)>>,
    pub content: Option<Content>,
    pub autocomplete_headers: Option<bool>,
    pub follow_redirect: Option<bool>,
    pub save_cookie: Option<bool>,
    pub response: Option<Response>,
    /// An `output` or its `log` that is indented too far.
    misplaced_output: Option<Output>,
}

#[derive(Clone)]
pub enum Content {
    /// A body, which is a template and is encoded as its type asks.
    Data(String),
    Body(Vec<u8>),
    WholeRequest(Vec<u8>),
}

impl Input {
    pub fn or(self, base: Self) -> Self {
        Self {
            method: self.method.or(base.method),
            uris: self.uris.or(base.uris),
            version: self.version.or(base.version),
            headers: self.headers.or(base.headers),
            content: self.content.or(base.content),
            autocomplete_headers: self.autocomplete_headers.or(base.autocomplete_headers),
            follow_redirect: self.follow_redirect.or(base.follow_redirect),
            save_cookie: self.save_cookie.or(base.save_cookie),
            response: self.response.or(base.response),
            misplaced_output: self.misplaced_output,
        }
    }

    /// The CRS's test origin answers as it was last told. `/reset`, or JSON that it cannot read, leaves
    /// it with its usual answer.
    fn planned_response(&self) -> Option<Option<Response>> {
        match (self.uris.as_deref()?, &self.content) {
            ([uri], Some(Content::Data(json))) if uri == "/configure_reflection" => Some(
                serde_json::from_str(json)
                    .ok()
                    .map(WrittenResponse::into_response),
            ),
            ([uri], _) if uri == "/reset" => Some(None),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenInput {
    // A test file never chooses where its requests go.
    #[serde(rename = "dest_addr")]
    _dest_addr: IgnoredAny,
    #[serde(rename = "port")]
    _port: IgnoredAny,
    #[serde(rename = "protocol")]
    _protocol: IgnoredAny,
    #[serde(rename = "virtual_host_mode")]
    _virtual_host_mode: IgnoredAny,

    method: Option<String>,
    uri: Option<String>,
    uris: Vec<String>,
    version: Option<String>,
    headers: Option<Headers>,
    ordered_headers: Option<Headers>,
    data: Option<Text<Data>>,
    encoded_data: Option<Text<Base64>>,
    encoded_request: Option<Text<Base64>>,
    raw_request: Option<String>,
    autocomplete_headers: Option<bool>,
    stop_magic: Option<bool>,
    follow_redirect: Option<bool>,
    save_cookie: Option<bool>,
    response: Option<WrittenResponse>,
    output: Option<Checked<Output>>,
    log: Option<Log>,
    /// YAML's merge key.
    #[serde(rename = "<<")]
    base: Option<Input>,
}

impl Validate for WrittenInput {
    type Valid = Input;

    fn validate(self) -> Result<Input, String> {
        let contents = [
            self.data.map(|Text(Data(text))| Content::Data(text)),
            self.encoded_data.map(|text| Content::Body(text.0.0)),
            (self.encoded_request).map(|text| Content::WholeRequest(text.0.0)),
            (self.raw_request).map(|text| Content::WholeRequest(text.into())),
        ];
        let mut contents = contents.into_iter().flatten().filter(|c| !c.is_empty());
        let content = contents.next();
        if contents.next().is_some() {
            let keys = "`data`, `encoded_data`, `encoded_request` and `raw_request`";
            return Err(format!("give only one of {keys}"));
        }
        if self.headers.is_some() && self.ordered_headers.is_some() {
            return Err("give either `headers` or `ordered_headers`".into());
        }
        let misplaced_output = match (self.output, self.log) {
            (Some(_), Some(_)) => return Err("`log` belongs in `output`".into()),
            (None, Some(log)) => Some(
                Output {
                    log,
                    ..Output::default()
                }
                .validate()?,
            ),
            (output, None) => output.map(|Checked(output)| output),
        };
        let listed = Some(self.uris).filter(|uris| !uris.is_empty());
        let input = Input {
            method: self.method,
            uris: listed.or(self.uri.map(|uri| vec![uri])),
            version: self.version,
            headers: self.headers.or(self.ordered_headers).map(|list| list.0),
            content,
            autocomplete_headers: (self.autocomplete_headers).or(self.stop_magic.map(|stop| !stop)),
            follow_redirect: self.follow_redirect,
            save_cookie: self.save_cookie,
            response: self.response.map(WrittenResponse::into_response),
            misplaced_output,
        };
        Ok(input.or(self.base.unwrap_or_default()))
    }
}

impl Content {
    fn is_empty(&self) -> bool {
        match self {
            Self::Data(text) => text.is_empty(),
            Self::Body(bytes) | Self::WholeRequest(bytes) => bytes.is_empty(),
        }
    }
}

impl From<Checked<WrittenInput>> for Input {
    fn from(checked: Checked<WrittenInput>) -> Self {
        checked.0
    }
}

/// What the origin is to answer: a stage's `response`, or the JSON that is sent to `/reflect`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WrittenResponse {
    status: Option<u16>,
    headers: Option<Headers>,
    body: String,
    #[serde(alias = "encodedBody")]
    encoded_body: Option<Text<Base64>>,
}

impl WrittenResponse {
    pub fn into_response(self) -> Response {
        let headers = self.headers.into_iter().flat_map(|list| list.0);
        let encoded = self.encoded_body.map(|text| text.0.0);
        Response {
            status: self.status.unwrap_or(200),
            headers: headers
                .map(|(name, value)| (name.to_ascii_lowercase(), value.into()))
                .collect(),
            body: (encoded.filter(|body| !body.is_empty())).unwrap_or(self.body.into()),
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    pub status: Statuses,
    pub response_contains: String,
    pub log: Log,
    log_contains: Option<Text<Pattern>>,
    no_log_contains: Option<Text<Pattern>>,
    pub expect_error: Option<bool>,
    pub retry_once: bool,
    pub isolated: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub expect_ids: Vec<String>,
    pub no_expect_ids: Vec<String>,
    match_regex: Option<Text<Pattern>>,
    no_match_regex: Option<Text<Pattern>>,
}

impl Output {
    pub fn wanted_in_log(&self) -> impl Iterator<Item = &Pattern> {
        given([&self.log.match_regex, &self.log_contains])
    }

    pub fn unwanted_in_log(&self) -> impl Iterator<Item = &Pattern> {
        given([&self.log.no_match_regex, &self.no_log_contains])
    }

    pub fn checks_log(&self) -> bool {
        let mut patterns = self.wanted_in_log().chain(self.unwanted_in_log());
        self.log.expect_ids.len() + self.log.no_expect_ids.len() > 0 || patterns.next().is_some()
    }
}

/// As in go-ftw, an empty pattern is no check.
fn given(patterns: [&Option<Text<Pattern>>; 2]) -> impl Iterator<Item = &Pattern> {
    let patterns = patterns.into_iter().flatten().map(|text| &text.0);
    patterns.filter(|pattern| !pattern.source.is_empty())
}

impl Validate for Output {
    type Valid = Self;

    fn validate(self) -> Result<Self, String> {
        let checks_response = !self.status.0.is_empty() || !self.response_contains.is_empty();
        if !checks_response && !self.checks_log() && self.expect_error.is_none() {
            return Err("this checks nothing; add `status`, `log` or another check".into());
        }
        if self.isolated && self.log.expect_ids.len() != 1 {
            return Err("`isolated` needs exactly one rule in `expect_ids`".into());
        }
        Ok(self)
    }
}
