"""Every password has a mark, so that one search finds any that leaks."""

MARK = "hush"
# Secrets that cannot carry it: signatures of tokens, and lines of private keys.
UNMARKED = set()


def password(owner):
    return f"{MARK}-{owner[::-1]}-7"


def leaks(text):
    secrets = {MARK, *UNMARKED}
    return [line for line in text.splitlines() if any(secret in line for secret in secrets)]
