"""Mail to your own domains goes out, and mail to anyone else waits for a person."""

import re
from dataclasses import dataclass
from email.utils import getaddresses

from witgate_guest import Amount, Call, Decision, Description, Limit, Policy

# No quotes, `%` or `!`, with which an address can ask your server to relay the mail elsewhere.
ADDRESS = re.compile(r"[A-Za-z0-9._+'=-]+@((?:[A-Za-z0-9-]+\.)+[A-Za-z0-9-]+)")


@dataclass
class EmailRecipients(Policy):
    domains: tuple[str, ...] = ()
    tools: tuple[str, ...] = ("send_email",)
    fields: tuple[str, ...] = ("to", "cc", "bcc")
    daily: Amount = Amount(200)

    def __post_init__(self) -> None:
        for domain in self.domains:
            if not ADDRESS.fullmatch(f"a@{domain}"):
                raise ValueError(f"`{domain}` is not a domain such as example.com")

    def describe(self) -> Description:
        rules = ["unclear-recipient", "no-recipient", "outside-recipient", "limits/recipients"]
        return Description(name="email-recipients", holds=True, reusable=True, rules=rules)

    def on_call(self, call: Call) -> Decision:
        if call.tool not in self.tools:
            return Decision.allow()
        domains: list[str] = []
        for field in self.fields:
            given: str | list[str] = call.arg(field, str | list[str], default=[])
            for header in [given] if isinstance(given, str) else given:
                if (found := domains_in(header)) is None:
                    message = f"Write `{field}` as plain addresses, separated by commas."
                    return Decision.deny("unclear-recipient", message)
                domains += found
        if not domains:
            return Decision.deny("no-recipient", f"Name recipients in {', '.join(self.fields)}.")
        budget = Limit("recipients", add=len(domains), at_most=self.daily, window="day")
        if not set(domains) <= {domain.lower() for domain in self.domains}:
            message = "Mail to an outside address needs approval."
            return Decision.hold("outside-recipient", message).limit(budget)
        return Decision.allow().limit(budget)


def domains_in(header: str) -> list[str] | None:
    """The domain of each address, or `None` if two mail programs could read it differently."""
    if not header.strip():
        return []
    matches = [ADDRESS.fullmatch(address) for _, address in getaddresses([header])]
    # An address inside a name or a comment is one that some other parser would send to.
    if not header.isprintable() or not all(matches) or header.count("@") != len(matches):
        return None
    return [match[1].lower() for match in matches if match]
