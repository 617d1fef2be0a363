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
        Range = "range",
        Precondition = "precondition",
        NoStore = "request-no-store",
        /// Too long, or not a URL at all.
        Url = "url",
        /// A host call failed.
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
        NoCache = "no-cache",
        SetCookie = "set-cookie",
        /// Not an asset, for a client with cookies or the like, and the origin gave no lifetime.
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
        /// An unsafe request changed the resource while this response was on its way.
        Invalidated = "invalidated",
    }
}

/// Why a request is forwarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Bypass(Bypass),
    Miss(Miss),
}

impl Reason {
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
            (Self::Miss(miss), Some(refusal)) => [miss.name(), "; detail=", refusal.name()],
            (Self::Miss(miss), None) => [miss.name(), "; stored", ""],
        };
        ["redan; fwd="].into_iter().chain(parts).collect()
    }
}
