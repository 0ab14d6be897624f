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


def capped(f, t, T):
    """The product telescopes, since only the last beta reaches the cap."""
    return of_alpha_bar(f(F(t) / T) / f(0) if t < T else f(F(T - 1) / T) / f(0) / 1000)


def arithmetic(first, step, t):
    """ln of first (first - step) ... for t factors, through the gamma function."""
    return t * mp.log(step) + mp.loggamma(first / step + 1) - mp.loggamma(first / step + 1 - t)


def scaled_linear(t, T):
    root = mp.sqrt(F("0.00085"))
    step = (mp.sqrt(F("0.012")) - root) / (T - 1)
    rising = t * mp.log(step) + mp.loggamma((1 + root) / step + t) - mp.loggamma((1 + root) / step)
    return of_alpha_bar(mp.exp(arithmetic(1 - root, step, t) + rising))


@functools.cache
def sigmoid_beta_logs(T):
    return [math.log1p(-1e-4 - 0.0199 / (1 + math.exp(6 - 12 * i / (T - 1)))) for i in range(T)]


def r(t, T):
    return F(t - 1) / (T - 1)


ORACLES = {
    "linear": lambda t, T: of_alpha_bar(mp.exp(arithmetic(F("0.9999"), F("0.0199") / (T - 1), t))),
    "cosine": lambda t, T: capped(
        lambda u: mp.cos((u + F("0.008")) / F("1.008") * mp.pi / 2) ** 2, t, T
    ),
    "constant": lambda t, T: of_alpha_bar(F("0.9") ** t),
    "scaled_linear": scaled_linear,
    "sigmoid_beta": lambda t, T: of_alpha_bar(mp.exp(math.fsum(sigmoid_beta_logs(T)[:t]))),
    "sigmoid": lambda t, T: capped(lambda u: logistic(3) - logistic(6 * u - 3), t, T),
    "vp_sde": lambda t, T: of_alpha_bar(mp.exp(-F(t) / T / 10 - F("9.95") * (F(t) / T) ** 2)),
    "laplace": lambda t, T: -mp.sign(T - 2 * t) * mp.log(1 - 2 * abs(F(t) / T - 0.5)) / 2,
    "log_snr_linear": lambda t, T: F("13.3") - F("18.3") * r(t, T),
    "karras": lambda t, T: (
        -14 * mp.log((1 - r(t, T)) * mp.root(F("0.002"), 7) + r(t, T) * mp.root(80, 7))
    ),
    "geometric": lambda t, T: -2 * mp.log(F("0.01") * 5000 ** r(t, T)),
    "flow": lambda t, T: 2 * mp.log(F(T - t) / t),
}


def probes(T):
    return sorted({1, 2, T // 7, T // 2, T - 2, T - 1, T})


@pytest.mark.parametrize("T", [7, 1000, 1_000_000])
@pytest.mark.parametrize("name", schedules.FAMILIES)
def test_log_snr_is_within_1e_9_of_40_digit_arithmetic(name, T):
    expected = [float(ORACLES[name](t, T)) for t in probes(T)]
    found = schedules.FAMILIES[name](T).log_snr[probes(T)].tolist()
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("name", ["cosine", "vp_sde", "linear"])
def test_zero_terminal_snr_is_as_exact_at_a_million_steps(name):
    T = 1_000_000
    root = {t: mp.sqrt(logistic(ORACLES[name](t, T))) for t in probes(T)}
    expected = [
        float(of_alpha_bar((root[1] * (a - root[T]) / (root[1] - root[T])) ** 2))
        for a in root.values()
    ]
    found = schedules.FAMILIES[name](T).with_zero_terminal_snr().log_snr[probes(T)].tolist()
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
    ("T", "beta"), [(1000, 4.12842248e-5), (4000, 9.86581881e-6), (100_000, 3.88805559e-7)]
)
def test_cosine_keeps_the_digits_of_its_first_beta(T, beta):
    assert schedules.cosine(T).betas[0].item() == pytest.approx(beta, rel=2e-9, abs=0)


def test_cosine_ends_at_the_cap():
    assert schedules.cosine().betas[-1].item() == pytest.approx(0.999, rel=1e-12)
    assert schedules.cosine().alpha_bar[-1].item() == pytest.approx(2.42876691e-9, rel=2e-9, abs=0)


@pytest.mark.parametrize("name", schedules.FAMILIES)
def test_one_step_works_and_too_many_are_refused(name):
    assert schedules.FAMILIES[name](1).num_steps == 1
    for steps in (0, 10**12, 2.0, True):
        with pytest.raises((ValueError, TypeError), match="num_steps"):
            schedules.FAMILIES[name](steps)
