"""The rules that come from sampling: what a loop spends its time on, apart from real work."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from jax_cookbook.diagnosis.activities import Activity
from jax_cookbook.diagnosis.programs import Callback
from jax_cookbook.diagnosis.report import Finding, estimated, mention
from jax_cookbook.diagnosis.source import Site

# docs/doctor/rules/ gives the reason for each.
LEAST_SECONDS, LEAST_SAMPLES = 0.1, 8
LEAST_SECONDS_WITHOUT_LOOP = 1.0
LEAST_SHARE_OF_LOOP = 0.3
# Several faults in one loop hide each other.
LEAST_SHARE_AMONG_FAULTS, MOSTLY_FAULTS = 0.15, 0.6
LEAST_SHARE_OF_RUN = 0.1

_RULES = {
    "eager": ("eager-ops", "jit-whole-step", "dispatching operations one at a time"),
    "fetch": (
        "host-sync",
        "metrics-without-sync",
        "fetching and converting arrays, not counting waits for real work",
    ),
    "transfer": ("host-to-device", "host-arrays", "turning host data into JAX arrays"),
    "pytree": ("pytree-overhead", "flatten-once", "flattening, rebuilding and hashing arguments"),
}


def _seconds() -> defaultdict[Activity, float]:
    return defaultdict(float)


@dataclass
class HotLoops:
    """Sampled seconds for each loop, or for None outside any. The code bounds their number."""

    elapsed: defaultdict[Site | None, float] = field(default_factory=lambda: defaultdict(float))
    spent: defaultdict[Site | None, defaultdict[Activity, float]] = field(
        default_factory=lambda: defaultdict(_seconds)
    )
    importing: float = 0.0
    samples: int = 0

    @property
    def _noise(self) -> float:
        each = sum(self.elapsed.values()) / max(self.samples, 1)
        return max(LEAST_SECONDS, LEAST_SAMPLES * each)

    def add(self, loop: Site | None, activity: Activity, seconds: float, busy: float) -> None:
        if activity.kind == "import":
            self.importing += seconds
            return
        if activity.kind != "callback":  # it runs beside a thread that is waiting for it
            self.elapsed[loop] += seconds
            self.samples += 1
        if activity.kind in ("fetch", "transfer"):
            # A wait is lost only as far as Python had work of its own to do meanwhile.
            busy = 1.0 if busy >= 0.5 else busy / (1 - busy)
        if activity.kind != "other":
            self.spent[loop][activity] += seconds * busy

    def findings(self, warm_seconds: float, explained: Collection[Site]) -> Iterator[Finding]:
        """Leaves out the `explained` lines, whose Python time belongs to their recompiling."""
        for loop, spent in self.spent.items():
            least = max(self._noise, 0 if loop else LEAST_SECONDS_WITHOUT_LOOP)
            whole = self.elapsed[loop] if loop else max(self.elapsed[loop], warm_seconds)
            is_mostly_faults = (
                sum(s for a, s in spent.items() if a.kind in _RULES) >= MOSTLY_FAULTS * whole
            )
            share = LEAST_SHARE_AMONG_FAULTS if is_mostly_faults else LEAST_SHARE_OF_LOOP
            least = max(least, share * whole, LEAST_SHARE_OF_RUN * warm_seconds)
            for kind in _RULES:
                parts = {
                    a: s for a, s in spent.items() if a.kind == kind and a.site not in explained
                }
                if (seconds := sum(parts.values())) >= least:
                    yield _describe(kind, loop, parts, seconds / whole)

    def callback_findings(
        self, callbacks: list[Callback], warm_seconds: float
    ) -> Iterator[Finding]:
        samples = [pair for spent in self.spent.values() for pair in spent.items()]
        calling = sum(seconds for activity, seconds in samples if activity.kind == "callback")
        if not (callbacks and calling):
            return
        # A function with a side effect also loses jit's fast path.
        total = calling + sum(seconds for a, seconds in samples if a.kind == "slow call")
        weights = {
            each: sum(seconds for a, seconds in samples if a.identity == each.identity)
            for each in callbacks
        }
        known = {each.identity for each in callbacks}
        unknown = sum(seconds for a, seconds in samples if a.identity and a.identity not in known)
        # debug.print makes its callback later, so it is known only by elimination.
        prints = [each for each in callbacks if each.primitive == "debug_print"] or callbacks
        prints = [each for each in prints if each.is_in_loop] or prints
        for each in prints:
            weights[each] += (unknown or 1e-9) / len(prints)
        for each, weight in weights.items():
            seconds = total * weight / sum(weights.values())
            if seconds >= max(self._noise, LEAST_SHARE_OF_RUN * warm_seconds):
                when = "step of a compiled loop" if each.is_in_loop else "call of a jitted function"
                name = each.primitive.replace("debug_", "debug.")
                recipe = "custom-call" if name == "pure_callback" else "metrics-without-sync"
                message = f"`{name}` stops the program and calls into Python on every {when}."
                yield estimated("callback-in-loop", each.site, seconds, recipe, message)


def _describe(kind: str, loop: Site | None, parts: dict[Activity, float], share: float) -> Finding:
    rule, recipe, doing = _RULES[kind]
    by_site: Counter[Site] = Counter()
    for activity, seconds in parts.items():
        assert activity.site is not None
        by_site[activity.site] += seconds  # type: ignore[assignment]
    total = sum(parts.values())
    site, *others = (
        each for each, seconds in by_site.most_common(4) if seconds >= 0.1 * max(by_site.values())
    )
    lead = max((each for each in parts if each.site == site), key=parts.__getitem__)
    subject = f"The loop at {mention(loop, site)}" if loop else "The program"
    message = f"{subject} spends about {min(share, 1):.0%} of its warm time {doing}."
    if lead.detail:
        message += f" Here, {lead.detail}."
    if others:
        message += f" Also at {', '.join(mention(each, site) for each in others)}."
    return estimated(rule, site, total, lead.recipe or recipe, message)
