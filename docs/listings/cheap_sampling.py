"""Tests each cheaper sampler against its exact distribution."""

import jax
import numpy as np
from cheap_sampling import HAS_APPROXIMATE_GAMMA, approximate_gamma, by_choice, by_floyd
from scipy import stats

key, draws = jax.random.key(0), 100_000
shares = 1 / np.arange(1, 51) / np.sum(1 / np.arange(1, 51))


def test_of_categories(logits):
    counts = np.bincount(by_choice(key, logits, draws), minlength=50)
    return stats.chisquare(counts, draws * shares).pvalue


triples = jax.vmap(lambda key: by_floyd(key, 6, 3))(jax.random.split(key, draws))
_, counts = np.unique(np.asarray(triples), axis=0, return_counts=True)
p_values = {
    "by_choice, 50 categories": test_of_categories(np.log(shares)),
    "by_floyd, all ordered choices of 3 from 6": stats.chisquare(counts).pvalue,
}
for shape in (0.5, 2.5) if HAS_APPROXIMATE_GAMMA else ():
    samples = approximate_gamma(key, np.full(draws, shape))
    p_values[f"approximate_gamma, shape {shape}"] = stats.kstest(samples, "gamma", (shape,)).pvalue
p_values["by_choice, with logits 5% too large"] = test_of_categories(1.05 * np.log(shares))

# --8<-- [start:tests]
print(f"p-value  sampler, in {draws:,} draws")
for name, p_value in p_values.items():
    print(f"{p_value:7.3f}  {name}")
# --8<-- [end:tests]

*right, wrong = p_values.values()
assert len(counts) == 6 * 5 * 4 and wrong < 1e-3 < min(right)
