vcl 4.1;

backend origin {
    .host = "127.0.0.1";
    .port = "@origin";
}

sub vcl_recv {
    if (req.method == "PURGE") {
        return (purge);
    }
}

sub vcl_backend_response {
    # The built-in rule would make a new hit-for-miss object for each such reply.
    if (beresp.http.Cache-Control == "no-store") {
        return (pass(1h));
    }
}
