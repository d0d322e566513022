"""Holds the thresholds and the wording that the recompile rules share."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from jax_cookbook._text import plural
from jax_cookbook.diagnosis.evidence import Evidence, Site
from jax_cookbook.diagnosis.evidence.run import KEPT_VALUES, Cause, Recompilations
from jax_cookbook.diagnosis.rules._libraries import is_numpyro_fit, title, why_a_library_recompiles
from jax_cookbook.diagnosis.rules.finding import Finding, format_seconds, measured

MIN_SECONDS = 0.01
MIN_SHARE_OF_RUN = 0.02
# Up to this many programs are normal, and from MANY_PROGRAMS on they are always reported.
FEW_PROGRAMS, FEW_NEW_FUNCTIONS = 6, 4
MANY_PROGRAMS = 13
MIN_SHARE_IN_BETWEEN = 0.2
REUSE_FACTOR = 5
# Three programs are enough if recompiling costs this much.
COSTLY_SECONDS, COSTLY_SHARE_OF_RUN = 1.5, 0.25


def recompiles(evidence: Evidence, cause: Cause, recipe: str) -> Iterator[Finding]:
    """Yields the findings of one cause. The operations of one loop, or one line, share one."""
    operations: defaultdict[Site, list[Recompilations]] = defaultdict(list)
    for group in _with_each_library_call_as_one(evidence.recompilations):
        if group.first.cause != cause:
            continue
        if group.is_operation:
            place = group.loop if group.loop and cause == "shape" else _busiest_site(group)
            operations[place].append(group)
        elif _is_worth_reporting(group, group.seconds, evidence):
            yield describe(group, evidence, recipe)
    for groups in operations.values():
        # Where an array grows, the other operations only follow its shape.
        lead = max(groups, key=lambda group: (group.is_growth, group.count, group.seconds))
        if _is_setup(lead, evidence):
            continue
        if _is_worth_reporting(lead, sum(group.seconds for group in groups), evidence):
            yield _describe_operations(lead, groups, evidence, recipe)


def _with_each_library_call_as_one(groups: list[Recompilations]) -> Iterator[Recompilations]:
    """Merges the causes inside a library's function, since the user has one fix for them all."""
    private: defaultdict[tuple[str, Site], list[Recompilations]] = defaultdict(list)
    for group in groups:
        if _is_private_to_a_library(group):
            private[group.function, _busiest_site(group)].append(group)
        else:
            yield group
    for same in private.values():
        lead = max(same, key=lambda group: (group.first.cause == "new-function", group.count))
        yield replace(
            lead,
            count=sum(group.count for group in same),
            seconds=sum(group.seconds for group in same),
            began=min(group.began for group in same),
            ended=max(group.ended for group in same),
            is_drift=False,
        )


def _is_setup(operation: Recompilations, evidence: Evidence) -> bool:
    """Tests whether an operation's shapes are those of the parameters that its loop makes."""
    return not (operation.is_growth or operation.is_control_flow) and any(
        group.fills_a_model and group.loop == operation.loop and 2 * group.count >= operation.count
        for group in evidence.recompilations
    )


def _describe_operations(
    lead: Recompilations, groups: list[Recompilations], evidence: Evidence, recipe: str
) -> Finding:
    found = describe(lead, evidence, recipe)
    site, message = Site(found.file, found.line), found.message
    place = f"The loop at {evidence.mention(lead.loop, site)}" if lead.loop else "This line"
    if lead.is_growth and lead.loop:
        message += f" {place} makes the array longer on every step."
        place = "It"
    if len(groups) > 1:
        others = sum(each.count for each in groups if each is not lead)
        message += (
            f" {place} also recompiled {plural(len(groups) - 1, 'other operation')}, "
            f"{plural(others, 'time')} in all."
        )
    return measured(found.rule, site, sum(each.seconds for each in groups), found.recipe, message)


def _busiest_site(group: Recompilations) -> Site:
    return group.sites.most_common(1)[0][0]


def _is_worth_reporting(group: Recompilations, seconds: float, evidence: Evidence) -> bool:
    """Applies the thresholds of docs/doctor/rules/recompile-shape.md."""
    if seconds < max(MIN_SECONDS, MIN_SHARE_OF_RUN * evidence.run_seconds):
        return False
    is_costly = seconds >= max(COSTLY_SECONDS, COSTLY_SHARE_OF_RUN * evidence.run_seconds)
    is_normal = group.is_bucketed or _is_reused(group, evidence)
    if is_costly and group.count > 1 and not is_normal:
        return True
    programs = group.count + 1
    if group.is_drift or programs >= MANY_PROGRAMS:
        return True
    is_new_function = group.first.cause == "new-function"
    if programs <= (FEW_NEW_FUNCTIONS if is_new_function else FEW_PROGRAMS) or is_normal:
        return False
    if group.is_operation and not (is_new_function or group.is_growth):
        return False
    return seconds >= MIN_SHARE_IN_BETWEEN * (evidence.warm_seconds + seconds)


def _is_reused(group: Recompilations, evidence: Evidence) -> bool:
    """Tests whether the loop ran on for long after its last compilation.

    That stands in for counting the calls that hit the cache, which cannot be done cheaply.
    """
    if group.loop is None or group.loop not in evidence.loops:
        return False
    between_compilations = max(0.0, group.ended - group.began - group.seconds) / group.count
    afterwards = evidence.loops[group.loop].last_seen - group.ended
    return afterwards > max(REUSE_FACTOR * between_compilations, MIN_SECONDS / 2)


def describe(group: Recompilations, evidence: Evidence, recipe: str) -> Finding:
    """Makes the finding for some recompilations, whether or not they pass the thresholds."""
    site, rule = _busiest_site(group), f"recompile-{group.first.cause}"
    if _is_private_to_a_library(group):
        package, function = group.library
        recipe, advice = why_a_library_recompiles(group.library)
        message = (
            f"{title(package)}'s `{function}` compiled its program {group.count + 1} times, and "
            f"recompiling took {format_seconds(group.seconds)}. {advice}"
        )
        return measured(rule, site, group.seconds, recipe, message)
    subject = f"`{group.function}`"
    if group.is_operation:
        subject = f"`{group.function.lstrip('_')}`, called outside jit,"
    message = (
        f"{subject} was compiled {group.count + 1} times, and recompiling took "
        f"{format_seconds(group.seconds)}. This happened because {_reason(group, site, evidence)}"
    )
    if not message.endswith("."):
        message += "."
    is_public_call = group.library.function == group.function
    if is_public_call and group.first.cause == "static":
        message += " If it is a number, pass it as a JAX array, which is not static."
    return measured(rule, site, group.seconds, recipe, message)


def _is_private_to_a_library(group: Recompilations) -> bool:
    """Tests whether the function and its arguments have names that the user never sees."""
    package, called = group.library
    if is_numpyro_fit(group.library):
        return group.is_control_flow or not group.is_operation
    # Equinox and Flax only wrap what the user has jitted.
    is_wrapper = package == "equinox" or package.startswith("flax")
    is_hidden = bool(package) and called.rpartition(".")[2] != group.function
    return is_hidden and not (is_wrapper or group.is_operation)


def _reason(group: Recompilations, site: Site, evidence: Evidence) -> str:
    """Says what changed between the calls."""
    change = group.first
    if change.cause == "new-function":
        if change.name:
            return f"`{change.name}` is a new function object on every call"
        if group.is_control_flow:
            return (
                "each call passes it a new function object or a new length. Jit the function that "
                "contains this line"
            )
        made = (
            f", created at {evidence.mention(group.definition, site)}" if group.definition else ""
        )
        return f"each call jits a new function object{made}"
    if not change.name:
        return "the size of its result changed"
    what = "value" if change.cause == "static" else change.cause
    prefix, _, name = change.name.rpartition(" of ")
    subject = f"{prefix} of `{name}`" if prefix else f"`{name}`"
    if change.cause == "static" and not prefix:
        subject += " is static and"
    return f"{subject} changed {what} {_values(group)}"


def _values(group: Recompilations) -> str:
    """Lists the first few values of the argument that changed."""
    values = list(group.values)
    if group.count == 1 and len(values) == 2:
        return f"from {values[0]} to {values[1]}"
    shown = values[:KEPT_VALUES]
    if group.count + 1 > len(shown):
        shown.append("...")
    return f"({', '.join(shown)})"
