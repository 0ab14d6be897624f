"""Gaussian fields of known spectrum, for which each figure has a closed form."""

import math

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler
from picture_files import noise_folder
from PIL import Image
from scipy import fft

from diffusion_core import ForwardDiffuser, Schedule, data, gaussian_noise, schedules, training
from diffusion_core.diagnosis import (
    assess,
    lost_steps,
    low_pass,
    measure,
    measured_error,
    recommend,
    transform,
)

TOP, MEAN = 60.0, 0.1


def spectrum_of(shape):
    k = np.hypot(*np.ogrid[: shape[1], : shape[2]]).round()
    return np.stack([TOP / (1 + k) ** 2 / 10**c for c in range(shape[0])])


def field(count, shape=(3, 16, 16), seed=0):
    white = np.random.default_rng(seed).standard_normal((count, *shape))
    images = fft.idctn(white * spectrum_of(shape) ** 0.5, axes=(1, 2, 3), norm="ortho") + MEAN
    return torch.from_numpy(images).float()


@pytest.fixture(scope="module")
def known():
    return measure(field(30_000), sample=None)[0]


@pytest.mark.parametrize("shape", [(3, 16, 16), (1, 9, 20), (4, 12, 8)])
def test_streamed_power_is_the_variance_of_scipy_s_transform(shape, device):
    images = field(150, shape)
    expected = fft.dctn(images.double().numpy(), axes=(1, 2, 3), norm="ortho").var(0, ddof=1)
    np.testing.assert_allclose(measure(images, device=device)[0].power, expected, rtol=1e-4)


@pytest.mark.parametrize("inverse", [False, True])
def test_the_products_that_a_gpu_uses_are_the_same_transform(inverse):
    x = field(2, (4, 9, 20))
    torch.testing.assert_close(
        transform._by_products(x, inverse), transform.dct(x, inverse=inverse)
    )


def test_each_figure_meets_its_closed_form(known):
    schedule = schedules.scaled_linear()
    found, snr = assess(known, schedule, reference_level=-1), schedule.snr.numpy()
    k = np.arange(1, 9)
    level = -np.average(np.log(TOP / (1 + k) ** 2), weights=1 / k)
    for estimate, expected in [
        (found.leak_r2, snr[-1] * TOP / (1 + snr[-1] * TOP)),
        (found.sampler_leak_r2, snr[901] * TOP / (1 + snr[901] * TOP)),
        (found.leak_offset, math.sqrt(snr[-1] * 16 * 16 * 3 * MEAN**2)),
        (found.idle_share, (snr[1:] * TOP < 1).mean()),
        (found.log_snr_shift, level + 1),
    ]:
        assert estimate.low <= expected <= estimate.high
        assert estimate.value == pytest.approx(expected, rel=0.05)
    assert (found.verdict, found.firm) == ("fail", True)
    assert known.cutoffs(
        torch.tensor([math.inf, 4.5**2 / TOP, 0.5 / TOP, 0]).double()
    ).tolist() == [21, 3, -1, -1]


def test_the_leak_and_the_denoising_error_hold_on_images_that_are_really_noised(known):
    diffuser, x0 = ForwardDiffuser(schedule="scaled_linear"), field(20_000, seed=1)
    last = diffuser.q_sample(x0, 1000, seed=1)
    r = np.corrcoef(x0.mean((1, 2, 3)), last.mean((1, 2, 3)))[0, 1]
    assert r**2 == pytest.approx(assess(known, diffuser.schedule).leak_r2.value, abs=0.02)
    errors = measured_error(known, diffuser.schedule, x0, diffuser.q_sample(x0, 500, seed=1), 500)
    assert errors.mean().item() == pytest.approx(
        known.denoising_error(diffuser.schedule.snr[500].item()), rel=0.01
    )


def test_intervals_cover_the_truth_about_95_times_in_100():
    k = np.arange(1, 9)
    truths = TOP, -np.average(np.log(TOP / (1 + k) ** 2), weights=1 / k), MEAN * 10
    hits = np.zeros(3)
    for seed in range(200):
        (one,) = measure(field(40, (1, 10, 10), seed))
        hits += [
            e.low <= truth <= e.high
            for e, truth in zip((one.strongest, one.level, one.offset), truths, strict=True)
        ]
    assert ((hits >= 180) & (hits <= 199)).all(), hits


def test_white_noise_is_not_taken_for_its_luckiest_coefficient():
    assert measure(gaussian_noise((50, 4, 32, 32), 0))[0].strongest.low < 1


def test_only_pixels_get_the_default_reference(known):
    assert assess(known, schedules.linear()).log_snr_shift is None
    (pixels,) = measure(field(40).clamp(-1, 1))
    assert assess(pixels, schedules.linear()).log_snr_shift.value == pytest.approx(
        pixels.level.value + 3.955
    )


def test_too_few_images_give_no_firm_verdict():
    assert not assess(measure(field(10))[0], schedules.cosine()).firm


@pytest.mark.parametrize("name", [name for name in schedules.FAMILIES if name != "constant"])
def test_a_recommendation_passes_after_a_trip_through_diffusers_format(known, name):
    advice = recommend(known, schedules.FAMILIES[name](), reference_level=-1)
    assert assess(known, Schedule.from_diffusers(advice.schedule.to_diffusers())).verdict == "pass"
    if advice.sigma_max:
        assert assess(known, schedules.karras(sigma_max=advice.sigma_max * 0.99)).verdict != "pass"


def test_lost_steps_in_half_precision():
    # Below 1, bfloat16 has steps of 2^-8 and float16 of 2^-11.
    schedule = Schedule.from_betas([1e-3, 0.5, 1e-5, 0.5])
    assert (lost_steps(schedule, torch.float16), lost_steps(schedule, torch.bfloat16)) == (1, 2)


def test_a_cutoff_of_zero_leaves_each_channel_s_mean():
    x = field(2)
    torch.testing.assert_close(low_pass(x, 0), x.mean((2, 3), keepdim=True).expand_as(x))


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (field(1), "one image has no variance"),
        (torch.zeros(9, 3, 8, 8), "are the same"),
        (field(1).expand(70, -1, -1, -1), "are the same"),
        (field(9) * 100 + 100, r"far outside \[-1, 1\]"),
        (field(9) * 1e30, r"far outside \[-1, 1\]"),
        (field(9) * math.nan, "NaN"),
        (field(9).sigmoid(), r"as if in \[0, 1\]"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_data_without_an_answer_gets_a_message(images, message):
    with pytest.raises(ValueError, match=message):
        measure(images)


def test_12_bit_scans_in_16_bit_files_need_their_range(tmp_path):
    for i, scan in enumerate(np.random.default_rng(0).integers(0, 4096, (4, 8, 8), np.uint16)):
        Image.fromarray(scan).save(tmp_path / f"{i}.png")
    with pytest.raises(ValueError, match=r"value_range=\[0,4095\]"):
        measure(data.folder(tmp_path), [8])
    assert measure(data.folder(tmp_path, value_range=[0, 4095]), [8])[0].offset.value < 2


def test_a_recommendation_samples_well_with_an_imperfect_network(known):
    """The network is the best one for N(0, 1/4), plus an error of 0.01."""
    advice = recommend(known, schedules.cosine())
    sampler, x = DDIMScheduler.from_config(advice.to_diffusers()), gaussian_noise((4000, 1), 0)
    target = {"epsilon": "noise", "v_prediction": "velocity"}[sampler.config.prediction_type]
    sampler.set_timesteps(50)
    for t in (sampler.timesteps + 1).tolist():
        a, sigma = advice.schedule.signal_scale[t], advice.schedule.noise_scale[t]
        clean, diffuser = x * a / (a**2 + 4 * sigma**2), ForwardDiffuser(schedule=advice.schedule)
        guess = training.convert(diffuser, clean, x, t, source="clean", target=target)
        x = sampler.step(guess + 0.01 * gaussian_noise(x.shape, t), t - 1, x).prev_sample
    assert x.std().item() == pytest.approx(0.5, abs=0.04)


def test_flat_images_have_a_leak_but_no_level():
    (flat,) = measure(torch.linspace(-1, 1, 50).view(-1, 1, 1, 1).expand(-1, 3, 12, 12))
    assert flat.level is None
    assert assess(flat, schedules.scaled_linear()).verdict == "fail"


def test_a_sample_is_not_biased_by_order():
    images = field(1000) + torch.arange(1000).view(-1, 1, 1, 1) // 500
    sampled, whole = measure(images, sample=200)[0], measure(images)[0]
    assert (sampled.count, whole.count) == (200, 1000)
    assert sampled.strongest.low < whole.strongest.value < sampled.strongest.high


def test_one_decoding_serves_every_size(tmp_path, opened):
    source = data.folder(noise_folder(tmp_path / "a", 12))
    small, large = measure(source, [12, 24])
    assert len(opened) == 12
    assert large.strongest.value / small.strongest.value == pytest.approx(4, rel=0.01)
