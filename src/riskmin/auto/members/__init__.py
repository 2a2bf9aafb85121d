"""The members of an automatic model, by name. A new one is a file here and a line in `MEMBERS`."""

from collections.abc import Iterable

from riskmin._names import unknown
from riskmin.auto.members.additive import AdditiveMember
from riskmin.auto.members.base import Candidate, Member, MemberFit
from riskmin.auto.members.kernels import KernelMember
from riskmin.auto.members.linear import LinearMember
from riskmin.auto.members.trees import TreeMember
from riskmin.errors import RiskminError, setting

__all__ = ["MEMBERS", "Candidate", "Member", "MemberFit", "resolve_members"]

# The simplest first, since a readable member that does as well alone is kept alone.
MEMBERS: dict[str, Member] = {
    member.name: member for member in (LinearMember(), AdditiveMember(), KernelMember(), TreeMember())
}


def resolve_members(given: object) -> list[Member]:
    """Return the members that a list of names and objects stands for, the built-in ones in their order."""
    if given is None:
        return list(MEMBERS.values())
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not listed:
        raise RiskminError(f"{setting('members')} is empty: name one or more of {', '.join(MEMBERS)}.")
    own = [each for each in listed if isinstance(each, Member)]
    names = [each for each in listed if not isinstance(each, Member)]
    for name in names:
        if not isinstance(name, str) or name not in MEMBERS:
            raise unknown("member", name, MEMBERS)
    return [member for name, member in MEMBERS.items() if name in names] + own
