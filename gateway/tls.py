"""TLS for outgoing connections. Certificates are always checked; there is no switch."""

import os
import ssl
import sys
from functools import lru_cache

from contract.errors import InvalidError
from contract.records import TlsFiles

NO_FILES = TlsFiles()


def client_context(files: TlsFiles = NO_FILES) -> ssl.SSLContext:
    """Trusts the system's store and `SSL_CERT_FILE`, and the server's own CA file if it has one.

    Blocks on first use. A file that was replaced on disk is read again.
    """
    paths = (files.ca_file, files.client_cert, files.client_key, os.environ.get("SSL_CERT_FILE"))
    try:
        return _context(*paths, tuple(os.stat(path).st_mtime_ns for path in paths if path))
    except (ssl.SSLError, ValueError):
        cause = "A CA, certificate or key file is not valid, unencrypted PEM, or they do not match"
    except OSError as error:
        cause = f"Cannot read {error.filename or 'a certificate file'}: {error.strerror}"
    raise InvalidError("tls", f"{cause}. Check the server's TLS files and SSL_CERT_FILE.")


@lru_cache(maxsize=64)
def _context(
    ca_file: str | None, cert: str | None, key: str | None, extra: str | None, versions: object
) -> ssl.SSLContext:
    context: ssl.SSLContext
    if sys.platform in ("darwin", "win32"):
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:  # truststore would only load OpenSSL's paths again for each connection
        context = ssl.create_default_context()
    for path in filter(None, (extra, ca_file)):
        context.load_verify_locations(path)
    if cert:
        context.load_cert_chain(cert, key, password="")  # never prompt
    context.set_alpn_protocols(["http/1.1"])
    return context
