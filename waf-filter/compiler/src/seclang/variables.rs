//! The variables of the language, by name.

use redan_engine::body::Oddities;
use redan_engine::seclang::Side::{Name, Value};
use redan_engine::seclang::{Collection, Scalar, Side, Source, Variable};

const ARGUMENTS: &[Source] = &[Source::Query, Source::BodyArguments];

#[derive(Clone, Copy)]
pub enum Kind {
    Table(&'static [Source], Side),
    /// A table with one entry, which takes no key.
    Single(Source),
    Scalar(Scalar),
    Tx,
    Env,
    Xml,
    Stored(Collection),
    LastMatch(Side),
    Matches(Side),
    Rule,
    Geo,
    /// It never has a value inside a proxy.
    Absent,
}

impl Kind {
    pub fn takes_key(self) -> bool {
        !matches!(self, Self::Single(_) | Self::Scalar(_) | Self::LastMatch(_))
    }

    /// The variable, for the kinds where it does not depend on the key.
    pub fn variable(self) -> Variable {
        match self {
            Self::Table(sources, side) => Variable::Table(sources.to_vec(), side),
            Self::Single(source) => Variable::Table(vec![source], Value),
            Self::Scalar(scalar) => Variable::Scalar(scalar),
            Self::Stored(collection) => Variable::Stored(collection),
            Self::LastMatch(side) => Variable::LastMatch(side),
            Self::Matches(side) => Variable::Matches(side),
            Self::Rule => Variable::Rule,
            Self::Tx | Self::Env | Self::Xml | Self::Geo | Self::Absent => Variable::Absent,
        }
    }
}

pub fn kind(name: &str) -> Option<Kind> {
    let found = ALL
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|&(_, kind)| kind)
}

const fn multipart(oddity: Oddities) -> Kind {
    Kind::Scalar(Scalar::Multipart(oddity))
}

#[rustfmt::skip]
pub const ALL: &[(&str, Kind)] = &[
    ("ARGS", Kind::Table(ARGUMENTS, Value)),
    ("ARGS_NAMES", Kind::Table(ARGUMENTS, Name)),
    ("ARGS_GET", Kind::Table(&[Source::Query], Value)),
    ("ARGS_GET_NAMES", Kind::Table(&[Source::Query], Name)),
    ("ARGS_POST", Kind::Table(&[Source::BodyArguments], Value)),
    ("ARGS_POST_NAMES", Kind::Table(&[Source::BodyArguments], Name)),
    ("REQUEST_HEADERS", Kind::Table(&[Source::Headers], Value)),
    ("REQUEST_HEADERS_NAMES", Kind::Table(&[Source::Headers], Name)),
    ("REQUEST_COOKIES", Kind::Table(&[Source::Cookies], Value)),
    ("REQUEST_COOKIES_NAMES", Kind::Table(&[Source::Cookies], Name)),
    ("FILES", Kind::Table(&[Source::Files], Value)),
    ("FILES_NAMES", Kind::Table(&[Source::Files], Name)),
    ("FILES_SIZES", Kind::Table(&[Source::FileSizes], Value)),
    ("FILES_TMP_CONTENT", Kind::Table(&[Source::FileContents], Value)),
    ("MULTIPART_FILENAME", Kind::Table(&[Source::Files], Value)),
    ("MULTIPART_NAME", Kind::Table(&[Source::PartNames], Name)),
    ("MULTIPART_PART_HEADERS", Kind::Table(&[Source::PartHeaders], Value)),
    ("RESPONSE_HEADERS", Kind::Table(&[Source::ResponseHeaders], Value)),
    ("RESPONSE_HEADERS_NAMES", Kind::Table(&[Source::ResponseHeaders], Name)),

    ("REQUEST_FILENAME", Kind::Single(Source::Path)),
    ("PATH_INFO", Kind::Single(Source::Path)),
    ("REQUEST_BASENAME", Kind::Single(Source::BaseName)),
    ("REQUEST_URI", Kind::Single(Source::Uri)),
    ("REQUEST_URI_RAW", Kind::Single(Source::RawUri)),
    ("REQUEST_LINE", Kind::Single(Source::Line)),
    ("QUERY_STRING", Kind::Single(Source::QueryString)),
    ("REQUEST_BODY", Kind::Single(Source::Body)),
    ("RESPONSE_BODY", Kind::Single(Source::ResponseBody)),
    ("FULL_REQUEST", Kind::Scalar(Scalar::FullRequest)),

    ("REQUEST_METHOD", Kind::Scalar(Scalar::Method)),
    ("REQUEST_PROTOCOL", Kind::Scalar(Scalar::Protocol)),
    ("RESPONSE_PROTOCOL", Kind::Scalar(Scalar::Protocol)),
    ("REMOTE_ADDR", Kind::Scalar(Scalar::ClientAddress)),
    ("REMOTE_HOST", Kind::Scalar(Scalar::ClientAddress)),
    ("REMOTE_PORT", Kind::Scalar(Scalar::ClientPort)),
    ("SERVER_ADDR", Kind::Scalar(Scalar::ServerAddress)),
    ("SERVER_PORT", Kind::Scalar(Scalar::ServerPort)),
    ("SERVER_NAME", Kind::Scalar(Scalar::ServerName)),
    ("AUTH_TYPE", Kind::Scalar(Scalar::AuthType)),
    ("REMOTE_USER", Kind::Scalar(Scalar::RemoteUser)),
    ("UNIQUE_ID", Kind::Scalar(Scalar::UniqueId)),
    ("WEBAPPID", Kind::Scalar(Scalar::WebAppId)),
    ("SESSIONID", Kind::Scalar(Scalar::KeyOf(Collection::Session))),
    ("USERID", Kind::Scalar(Scalar::KeyOf(Collection::User))),
    ("HIGHEST_SEVERITY", Kind::Scalar(Scalar::HighestSeverity)),
    ("DURATION", Kind::Scalar(Scalar::Duration)),
    ("ARGS_COMBINED_SIZE", Kind::Scalar(Scalar::ArgumentsSize)),
    ("FILES_COMBINED_SIZE", Kind::Scalar(Scalar::FilesSize)),
    ("REQUEST_BODY_LENGTH", Kind::Scalar(Scalar::BodyLength)),
    ("FULL_REQUEST_LENGTH", Kind::Scalar(Scalar::RequestLength)),
    ("REQBODY_PROCESSOR", Kind::Scalar(Scalar::Processor)),
    ("REQBODY_ERROR", Kind::Scalar(Scalar::BodyError)),
    ("REQBODY_PROCESSOR_ERROR", Kind::Scalar(Scalar::BodyError)),
    ("REQBODY_ERROR_MSG", Kind::Scalar(Scalar::BodyErrorMessage)),
    ("REQBODY_PROCESSOR_ERROR_MSG", Kind::Scalar(Scalar::BodyErrorMessage)),
    ("INBOUND_DATA_ERROR", Kind::Scalar(Scalar::BodyTooLarge)),
    ("URLENCODED_ERROR", Kind::Scalar(Scalar::UrlEncodedError)),
    ("MULTIPART_STRICT_ERROR", Kind::Scalar(Scalar::MultipartError)),
    ("MULTIPART_FILE_LIMIT_EXCEEDED", Kind::Scalar(Scalar::MultipartFileLimit)),
    ("MULTIPART_BOUNDARY_QUOTED", multipart(Oddities::BOUNDARY_QUOTED)),
    ("MULTIPART_BOUNDARY_WHITESPACE", multipart(Oddities::BOUNDARY_WHITESPACE)),
    ("MULTIPART_DATA_BEFORE", multipart(Oddities::DATA_BEFORE)),
    ("MULTIPART_DATA_AFTER", multipart(Oddities::DATA_AFTER)),
    ("MULTIPART_HEADER_FOLDING", multipart(Oddities::HEADER_FOLDING)),
    ("MULTIPART_INVALID_HEADER_FOLDING", multipart(Oddities::HEADER_FOLDING)),
    ("MULTIPART_LF_LINE", multipart(Oddities::LF_LINE)),
    ("MULTIPART_CRLF_LF_LINES", multipart(Oddities::MIXED_LINES)),
    ("MULTIPART_INVALID_QUOTING", multipart(Oddities::INVALID_QUOTING)),
    ("MULTIPART_MISSING_SEMICOLON", multipart(Oddities::INVALID_QUOTING)),
    ("MULTIPART_SEMICOLON_MISSING", multipart(Oddities::INVALID_QUOTING)),
    ("MULTIPART_INVALID_PART", multipart(Oddities::INVALID_PART)),
    ("MULTIPART_UNMATCHED_BOUNDARY", multipart(Oddities::UNMATCHED_BOUNDARY)),
    ("RESPONSE_STATUS", Kind::Scalar(Scalar::Status)),
    ("STATUS", Kind::Scalar(Scalar::Status)),
    ("RESPONSE_CONTENT_LENGTH", Kind::Scalar(Scalar::ResponseLength)),
    ("RESPONSE_CONTENT_TYPE", Kind::Scalar(Scalar::ResponseType)),
    ("OUTBOUND_DATA_ERROR", Kind::Scalar(Scalar::ResponseTooLarge)),
    ("TIME", Kind::Scalar(Scalar::Time)),
    ("TIME_EPOCH", Kind::Scalar(Scalar::Epoch)),
    ("TIME_SEC", Kind::Scalar(Scalar::Second)),
    ("TIME_MIN", Kind::Scalar(Scalar::Minute)),
    ("TIME_HOUR", Kind::Scalar(Scalar::Hour)),
    ("TIME_DAY", Kind::Scalar(Scalar::Day)),
    ("TIME_WDAY", Kind::Scalar(Scalar::Weekday)),
    ("TIME_MON", Kind::Scalar(Scalar::Month)),
    ("TIME_YEAR", Kind::Scalar(Scalar::Year)),

    ("TX", Kind::Tx),
    ("ENV", Kind::Env),
    ("XML", Kind::Xml),
    ("RULE", Kind::Rule),
    ("GLOBAL", Kind::Stored(Collection::Global)),
    ("IP", Kind::Stored(Collection::Ip)),
    ("RESOURCE", Kind::Stored(Collection::Resource)),
    ("SESSION", Kind::Stored(Collection::Session)),
    ("USER", Kind::Stored(Collection::User)),
    ("MATCHED_VAR", Kind::LastMatch(Value)),
    ("MATCHED_VAR_NAME", Kind::LastMatch(Name)),
    ("MATCHED_VARS", Kind::Matches(Value)),
    ("MATCHED_VARS_NAMES", Kind::Matches(Name)),

    ("GEO", Kind::Geo),

    ("FILES_TMPNAMES", Kind::Absent),
    ("MODSEC_BUILD", Kind::Absent),
    ("MSC_PCRE_ERROR", Kind::Absent),
    ("MSC_PCRE_LIMITS_EXCEEDED", Kind::Absent),
    ("SCRIPT_BASENAME", Kind::Absent),
    ("SCRIPT_FILENAME", Kind::Absent),
    ("STATUS_LINE", Kind::Absent),
    ("STREAM_INPUT_BODY", Kind::Absent),
    ("STREAM_OUTPUT_BODY", Kind::Absent),
    ("WEBSERVER_ERROR_LOG", Kind::Absent),
];
