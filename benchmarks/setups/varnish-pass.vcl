vcl 4.1;

backend origin {
    .host = "@ORIGIN@";
}

sub vcl_recv {
    return (pass);
}
