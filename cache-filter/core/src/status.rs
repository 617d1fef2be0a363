//! Why a request went to the origin and what became of the response, as named in `Cache-Status`
//! (RFC 9211) and in metrics.

macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($(#[$case_doc:meta])* $case:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $type {
            $($(#[$case_doc])* $case,)*
        }

        impl $type {
            /// As `Cache-Status` and the metrics' labels spell it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$case => $name,)*
                }
            }
        }
    };
}

named! {
    /// Why the cache is neither read nor filled.
    Bypass {
        Route = "route",
        Grpc = "grpc",
        Upgrade = "upgrade",
        Method = "method",
        Authorization = "authorization",
        RequestBody = "request-body",
        /// One of the profile's bypass rules applies.
        Rule = "rule",
        Precondition = "precondition",
        NoStore = "request-no-store",
        /// Too long, or not a URL at all.
        Url = "url",
        /// Nothing shows that the cache runs after authorization.
        FilterOrder = "filter-order",
        /// A host call failed, or the worker holds too many requests.
        Unavailable = "unavailable",
    }
}

named! {
    /// Why no stored response would do. The names are RFC 9211's.
    Miss {
        Uri = "uri-miss",
        Vary = "vary-miss",
        Stale = "stale",
        Request = "request",
    }
}

named! {
    /// Why the response to a miss was not stored.
    NotStored {
        Head = "head",
        Status = "status",
        NoStore = "no-store",
        Private = "private",
        /// And it has no validator.
        NoCache = "no-cache",
        SetCookie = "set-cookie",
        /// For a request with `Authorization`, and not marked as shareable.
        Authorization = "authorization",
        /// For a client with cookies or the like, and the origin did not say that it may be shared.
        Credentials = "credentials",
        /// From another upstream than the configuration names for the route.
        Upstream = "upstream",
        Vary = "vary",
        Stream = "stream",
        /// Only the end of the connection ends the body, so a cut would go unnoticed.
        Unframed = "unframed",
        NoLifetime = "no-lifetime",
        Expired = "expired",
        TooLarge = "too-large",
        /// Other responses on their way into the cache have taken this worker's memory, or the
        /// shared store could not make room in time.
        Busy = "busy",
        CutOff = "cut-off",
        /// An unsafe request or a purge changed the resource while this response was on its way.
        Invalidated = "invalidated",
    }
}

named! {
    /// What allowed a stale response to be served.
    StaleReason {
        MaxStale = "max-stale",
        WhileRevalidate = "stale-while-revalidate",
        IfError = "stale-if-error",
    }
}

/// How a response that the filter sends itself came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheStatus {
    Fresh,
    Stale(StaleReason),
    /// Stored by the fetch that this request waited for.
    Collapsed(Miss),
    /// Stored, and now confirmed by a 304. With a reason, it is stored no longer.
    Revalidated(Miss, Option<NotStored>),
    /// Stored, and served in place of the origin's error, whose status this is.
    StaleIfError(Miss, u16),
    /// The answer to the cache's own request.
    Fetched(Miss, Option<NotStored>),
}

impl CacheStatus {
    /// Our member of `Cache-Status`.
    pub(crate) fn member(self, ttl: i64) -> String {
        let forwarded = |miss: Miss| format!("redan; fwd={}", miss.name());
        match self {
            Self::Fresh => format!("redan; hit; ttl={ttl}"),
            Self::Stale(reason) => format!("redan; hit; ttl={ttl}; detail={}", reason.name()),
            Self::Collapsed(miss) => forwarded(miss) + "; collapsed",
            Self::Revalidated(miss, None) => forwarded(miss) + "; fwd-status=304; stored",
            Self::Revalidated(miss, Some(why)) => {
                forwarded(miss) + "; fwd-status=304; detail=" + why.name()
            }
            Self::StaleIfError(miss, status) => {
                forwarded(miss) + &format!("; fwd-status={status}; detail=stale-if-error")
            }
            Self::Fetched(miss, refusal) => ForwardReason::Miss(miss).cache_status(refusal),
        }
    }
}

/// Why a request is forwarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ForwardReason {
    Bypass(Bypass),
    Miss(Miss),
}

impl ForwardReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bypass(bypass) => bypass.name(),
            Self::Miss(miss) => miss.name(),
        }
    }

    /// Our member of `Cache-Status`. `refusal` is why a miss's response is not being stored.
    pub fn cache_status(self, refusal: Option<NotStored>) -> String {
        let parts = match (self, refusal) {
            (Self::Bypass(Bypass::Method), _) => ["method", "", ""],
            (Self::Bypass(bypass), _) => ["bypass", "; detail=", bypass.name()],
            (_, Some(NotStored::Authorization)) => ["bypass", "; detail=", "authorization"],
            (Self::Miss(miss), Some(refusal)) => [miss.name(), "; detail=", refusal.name()],
            (Self::Miss(miss), None) => [miss.name(), "; stored", ""],
        };
        ["redan; fwd="].into_iter().chain(parts).collect()
    }
}
