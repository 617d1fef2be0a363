vcl 4.1;

backend origin {
    .host = "@ORIGIN@";
}

# The built-in rules pass every request that has a cookie.
sub vcl_recv {
    unset req.http.Cookie;
}
