import functools
import math

import mpmath as mp
import pytest

from diffusion_core import schedules

mp.mp.dps = 40
F = mp.mpf


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def of_alpha_bar(alpha_bar):
    return mp.log(alpha_bar / (1 - alpha_bar))


def capped(f, t, n):
    """The product telescopes, since only the last beta reaches the cap."""
    return of_alpha_bar(f(F(t) / n) / f(0) if t < n else f(F(n - 1) / n) / f(0) / 1000)


def arithmetic(first, step, t):
    """ln of first (first - step) ... for t factors, through the gamma function."""
    return t * mp.log(step) + mp.loggamma(first / step + 1) - mp.loggamma(first / step + 1 - t)


def scaled_linear(t, n):
    root = mp.sqrt(F("0.00085"))
    step = (mp.sqrt(F("0.012")) - root) / (n - 1)
    rising = t * mp.log(step) + mp.loggamma((1 + root) / step + t) - mp.loggamma((1 + root) / step)
    return of_alpha_bar(mp.exp(arithmetic(1 - root, step, t) + rising))


@functools.cache
def sigmoid_beta_logs(n):
    return [math.log1p(-1e-4 - 0.0199 / (1 + math.exp(6 - 12 * i / (n - 1)))) for i in range(n)]


def r(t, n):
    return F(t - 1) / (n - 1)


ORACLES = {
    "linear": lambda t, n: of_alpha_bar(mp.exp(arithmetic(F("0.9999"), F("0.0199") / (n - 1), t))),
    "cosine": lambda t, n: capped(
        lambda u: mp.cos((u + F("0.008")) / F("1.008") * mp.pi / 2) ** 2, t, n
    ),
    "constant": lambda t, n: of_alpha_bar(F("0.9") ** t),
    "scaled_linear": scaled_linear,
    "sigmoid_beta": lambda t, n: of_alpha_bar(mp.exp(math.fsum(sigmoid_beta_logs(n)[:t]))),
    "sigmoid": lambda t, n: capped(lambda u: logistic(3) - logistic(6 * u - 3), t, n),
    "vp_sde": lambda t, n: of_alpha_bar(mp.exp(-F(t) / n / 10 - F("9.95") * (F(t) / n) ** 2)),
    "laplace": lambda t, n: -mp.sign(n - 2 * t) * mp.log(1 - 2 * abs(F(t) / n - 0.5)) / 2,
    "log_snr_linear": lambda t, n: F("13.3") - F("18.3") * r(t, n),
    "karras": lambda t, n: (
        -14 * mp.log((1 - r(t, n)) * mp.root(F("0.002"), 7) + r(t, n) * mp.root(80, 7))
    ),
    "geometric": lambda t, n: -2 * mp.log(F("0.01") * 5000 ** r(t, n)),
    "flow": lambda t, n: 2 * mp.log(F(n - t) / t),
}


def probes(n):
    return sorted({1, 2, n // 7, n // 2, n - 2, n - 1, n})


@pytest.mark.parametrize("n", [7, 1000, 1_000_000])
@pytest.mark.parametrize("name", schedules.FAMILIES)
def test_log_snr_is_within_1e_9_of_40_digit_arithmetic(name, n):
    expected = [float(ORACLES[name](t, n)) for t in probes(n)]
    found = schedules.FAMILIES[name](n).log_snr[probes(n)].tolist()
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("name", ["cosine", "vp_sde", "linear"])
def test_zero_terminal_snr_is_as_exact_at_a_million_steps(name):
    n = 1_000_000
    root = {t: mp.sqrt(logistic(ORACLES[name](t, n))) for t in probes(n)}
    expected = [
        float(of_alpha_bar((root[1] * (a - root[n]) / (root[1] - root[n])) ** 2))
        for a in root.values()
    ]
    found = schedules.FAMILIES[name](n).with_zero_terminal_snr().log_snr[probes(n)].tolist()
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "last_snr", "first_below_one", "clipped"),
    [
        ("linear", 4.035993e-5, 260, 130),
        ("scaled_linear", 0.004682, 355, 147),
        ("cosine", 2.428735e-9, 497, 261),
    ],
)
def test_published_values(name, last_snr, first_below_one, clipped):
    schedule = schedules.FAMILIES[name]()
    assert schedule.snr[-1].item() == pytest.approx(last_snr, rel=1e-4)
    assert schedule.timestep_at(snr=1.0) == first_below_one
    assert (schedule.snr[1:] > 5).sum() == clipped


@pytest.mark.parametrize(
    ("n", "beta"), [(1000, 4.12842248e-5), (4000, 9.86581881e-6), (100_000, 3.88805559e-7)]
)
def test_cosine_keeps_the_digits_of_its_first_beta(n, beta):
    assert schedules.cosine(n).betas[0].item() == pytest.approx(beta, rel=2e-9, abs=0)


def test_cosine_ends_at_the_cap():
    assert schedules.cosine().betas[-1].item() == pytest.approx(0.999, rel=1e-12)
    assert schedules.cosine().alpha_bar[-1].item() == pytest.approx(2.42876691e-9, rel=2e-9, abs=0)


@pytest.mark.parametrize("name", schedules.FAMILIES)
def test_one_step_works_and_too_many_are_refused(name):
    assert schedules.FAMILIES[name](1).num_steps == 1
    for steps in (0, 10**12, 2.0, True):
        with pytest.raises((ValueError, TypeError), match="num_steps"):
            schedules.FAMILIES[name](steps)
