"""Signatures that hold what they vouch for, so that a request can be checked with no stored state."""

import base64
import hashlib
import json


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def sign(issuer, **facts):
    return base64.b64encode(json.dumps([facts, digest([issuer, facts])]).encode()).decode()


def decode(signature):
    """The bytes of base64 text in either alphabet, or no bytes if it is something else."""
    try:
        return base64.b64decode(signature, altchars=b"-_", validate=True)
    except (ValueError, TypeError):
        return b""


def verify(issuer, signature):
    """The signed facts, or None if the signature was changed or comes from another issuer."""
    try:
        facts, proof = json.loads(decode(signature))
    except (ValueError, TypeError):
        return None
    return facts if proof == digest([issuer, facts]) else None
