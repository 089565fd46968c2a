"""One service layer, its three doors (HTTP API, CLI, web page), and the process itself."""
