"""Differences between policies, in words for someone who does not read YAML."""

from collections.abc import Iterator
from typing import Any

from epsiledger.policy.models import Grant, Policy
from epsiledger.policy.people import Role, User
from epsiledger.policy.redaction import redacted
from epsiledger.policy.trees import Difference, Path
from epsiledger.texts import printable

_LONGEST = 2000


def sentence_for(difference: Difference) -> str:
    """One line of printable text, whatever the policy holds."""
    text = _sentence(difference)
    text = text if len(text) <= _LONGEST else f"{text[:_LONGEST]}… The diff has the rest."
    return printable(text)


def _sentence(difference: Difference) -> str:
    path = difference.path
    old, new = redacted(difference.before, path), redacted(difference.after, path)
    match path:
        case ("frozen", name):
            frozen = f"Dataset {name} is frozen: it answers nothing."
            return frozen if new else f"The freeze of dataset {name} is lifted."
        case ("exact_disclosures", name):
            may = "may" if new else "may no longer"
            return f"Dataset {name} {may} take part in exact disclosures, which have no noise."
        case ("approvals", "second_approver"):
            return f"Loosening {'needs' if new else 'no longer needs'} a second approver."
        case ("populations", name, "budget", part):
            moves = "rises" if new > old else "falls"
            return f"The budget of {name} {moves} from {part} {_words(old)} to {_words(new)}."
        case ("populations", name, "disjoint"):
            return f"Nobody of {name} is taken to be in two of these datasets: {_words(new)}."
        case ("parties", name) if new:
            key = f"the key {new['key']}" if new["key"] else "no key"
            said = f"A new party, {name}, has the owners {_words(new['owners'])} and {key}."
            if enclave := new["enclave"]:
                said += f" It may be sent other parties' rows, as an enclave: {_words(enclave)}."
            return said
        case ("parties", name):
            return f"Party {name} is removed."
        case ("parties", name, "owners"):
            return f"The jobs of {name} are approved by {_words(new)}, not by {_words(old)}."
        case ("populations", name) if new:
            budget = f"a budget of {_words(new['budget'])} for each {new['unit']}"
            return f"A new population, {name}, gets {budget}."
        case ("datasets", name) if new:
            tables = "; ".join(_table(*each) for each in new["tables"].items())
            return (
                f"A new dataset, {name}, reads {new['source']} under the budget of "
                f"{new['population']}. Its tables: {tables}."
            )
        case ("populations" | "datasets" | "users" as section, name) if new is None:
            return f"{section[:-1].title()} {name} is removed."
        case ("datasets", name, "source") if old != new:
            return f"Dataset {name} reads {new}, and no longer {old}."
        case ("datasets", name, "query", "epsilon"):
            return f"A typical query of {name} costs epsilon {_words(new)}, not {_words(old)}."
        case ("datasets", name, "tables", table):
            gains = f"gains the table {_table(table, new)}" if new else f"loses the table {table}"
            return f"Dataset {name} {gains}."
        case ("datasets", name, "tables", table, "public") if new:
            return (
                f"Table {table} of {name} becomes public: anyone with a grant can read all its "
                "rows and columns, without noise."
            )
        case ("datasets", name, "tables", table, "columns", column):
            can = "can" if new else "can no longer"
            return f"Analysts {can} use the column {column} of {table}, in {name}."
        case ("users", name):
            has = _words(new) if any(new.values()) else "no role"
            return f"There is a new user, {name}, with {has}."
        case ("users", name, "roles"):
            roles = {"gains": set(new) - set(old), "loses": set(old) - set(new)}
            parts = (f"{verb} the role {_words(sorted(of))}" for verb, of in roles.items() if of)
            return f"User {name} {' and '.join(parts)}."
        case ("users", name, "team"):
            return f"User {name} moves from {_team(old)} to {_team(new)}."
        case ("sign_in", "oidc", "groups"):
            return f"Members of these groups can sign in: {_groups(new)}. It was: {_groups(old)}."
        case ("grants", _):
            grant = Grant.model_validate(old or new)
            has = f"{'gets a' if new else 'loses the'} grant for {grant.dataset}"
            return f"{grant.holder[0].upper()}{grant.holder[1:]} {has}, with {_cap(grant)}."
        case ("grants", label, "epsilon"):
            name = label.partition("\n")[0]
            return f"The cap of {name} goes from {_epsilon(old)} to {_epsilon(new)}."
    if old == new:
        return f"The secret part of {_setting(path)} changes."
    if new is None:
        return f"The setting {_setting(path)} is removed. It was: {_words(old)}."
    if old is None:
        return f"The setting {_setting(path)} is added: {_words(new)}."
    return f"The setting {_setting(path)} changes from {_words(old)} to {_words(new)}."


def _setting(path: Path) -> str:
    return " > ".join(path)


def _words(value: Any) -> str:
    if isinstance(value, dict):
        parts = (
            f"{name} ({_words(each)})" if isinstance(each, dict) else f"{name} {_words(each)}"
            for name, each in value.items()
            if each not in (None, [])
        )
        return ", ".join(parts) or "none"
    if isinstance(value, list):
        return ", ".join(map(_words, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _table(name: str, table: dict[str, Any]) -> str:
    if table["public"]:
        return f"{name} (public: all its rows can be read, without noise)"
    person = table["person"] or (table["person_through"] or {}).get("column")
    whose = f"people are told apart by {person}" if person else "each row is a person"
    return f"{name} ({whose}; columns: {_words(list(table['columns']))})"


def _groups(groups: list[dict[str, Any]]) -> str:
    said = (
        f"{each['group']} as {_words(each['roles'])}, in {_team(each['team'])}" for each in groups
    )
    return "; ".join(said) or "none"


def _team(name: str | None) -> str:
    return f"team {name}" if name else "no team"


def _epsilon(cap: float | None) -> str:
    return "no cap" if cap is None else f"epsilon {_words(cap)}"


def _cap(grant: Grant) -> str:
    if grant.epsilon is None:
        return "no cap"
    return f"a cap of {_epsilon(grant.epsilon)} " + (f"a {grant.per}" if grant.per else "for life")


def _reach(policy: Policy, user: User | None, name: str | None = None) -> dict[str, list[str]]:
    """Each dataset that someone can query, with the caps that cover them there."""
    if user is None or Role.ANALYST not in user.roles:
        return {}
    return {
        dataset: sorted(
            _cap(grant) + (f" shared with team {grant.team}" if grant.team else "")
            for grant in grants
            if grant.epsilon is not None
        )
        for dataset in policy.datasets
        if dataset not in policy.frozen
        and (grants := [each for each in policy.grants if each.covers(name, user.team, dataset)])
    }


def _reaches(policy: Policy) -> dict[tuple[str, bool], dict[str, list[str]]]:
    """Of each user, and of each of the provider's groups, by name and whether it is a group."""
    reaches = {(name, False): _reach(policy, user, name) for name, user in policy.users.items()}
    if oidc := policy.sign_in.oidc:
        for each in oidc.groups:
            reaches[each.group, True] = _reach(policy, oidc.user_in([each.group]))
    return reaches


def _caps(caps: list[str]) -> str:
    return " and ".join(caps) or "no cap of their own"


def _moved(old: list[str], new: list[str]) -> str:
    kept = [cap for cap in old if cap in new]
    lost, gained = ([cap for cap in caps if cap not in kept] for caps in (old, new))
    if not kept:
        return f"had {_caps(lost)}, and gets {_caps(gained)}"
    steps = (("loses", lost), ("gets", gained), ("keeps", kept))
    *first, last = (f"{verb} {_caps(caps)}" for verb, caps in steps if caps)
    return f"{', '.join(first)}, and {last}"


def gains_and_losses(before: Policy, after: Policy) -> Iterator[tuple[str, str]]:
    """Each user or group whose access changes, with a sentence on how."""
    earlier, later = _reaches(before), _reaches(after)
    for key in earlier | later:
        (name, is_group), old, new = key, earlier.get(key, {}), later.get(key, {})
        who = f"anyone in the group {name}" if is_group else name
        first = f"Anyone in the group {name}" if is_group else name
        for dataset in old | new:
            is_at_party = (after if dataset in new else before).datasets[dataset].party
            use = f"run jobs on {dataset}" if is_at_party else f"query {dataset}"
            if dataset not in new:
                yield who, f"{first} can no longer {use}."
            elif dataset not in old:
                yield who, f"{first} can now {use}, with {_caps(new[dataset])}."
            elif set(old[dataset]) != set(new[dataset]):
                yield who, f"In {dataset}, {who} {_moved(old[dataset], new[dataset])}."
