"""Keeping the credentials in URLs out of whatever is stored or printed."""

import re

import xxhash

_URL = re.compile(
    r"(?P<scheme>[a-zA-Z][a-zA-Z0-9+.-]{1,20}://)(?:[^/\s]*@)?(?P<place>[^\s?]*)(?:\?(?P<query>[^\s'\"]*))?"
)
# The parameters with which S3, Google Cloud, CloudFront, Azure and most other services sign a URL.
_CREDENTIAL = re.compile(
    r"x-(amz|goog|oss)-.*|.*(sig|token|key|secret|pass|auth|credential|expire|policy|hmac|jwt|session|accessid).*"
    r"|s[eprstv]|sip|spr|srt|sk[a-z]+|exp|code|hash",
    re.IGNORECASE,
)
_OPAQUE = re.compile(r"(?=.*\d)[\w%+/=.-]{20,}")


def without_secrets(text: str) -> str:
    """Return the text with each URL's user, password and signature removed. The rest still tells objects apart."""
    return _URL.sub(_public_url, text) if "://" in text else text


def _public_url(url: re.Match[str]) -> str:
    parameters = [parameter.partition("=") for parameter in (url["query"] or "").split("&") if parameter]
    kept = [name + equals + _masked(value) for name, equals, value in parameters if not _CREDENTIAL.fullmatch(name)]
    return url["scheme"] + url["place"] + (f"?{'&'.join(kept)}" if kept else "")


def _masked(value: str) -> str:
    """Return a value, or its digest if it is long and opaque: an object's id, or a secret under an unusual name."""
    return f"~{xxhash.xxh3_64_hexdigest(value.encode(errors='replace'))}" if _OPAQUE.fullmatch(value) else value
