import json
import math

import diffusers
import pytest
import torch

from diffusion_core import ForwardDiffuser, Schedule, schedules

WITH_BETAS = """DDPM DDPMParallel DDIM DDIMParallel PNDM EulerDiscrete EulerAncestralDiscrete
HeunDiscrete LMSDiscrete KDPM2Discrete KDPM2AncestralDiscrete DPMSolverMultistep DPMSolverSinglestep
DEISMultistep UniPCMultistep SASolver LCM TCD CogVideoXDDIM CogVideoXDPM"""
OPTIONS = [
    {},
    {
        "beta_schedule": "scaled_linear",
        "beta_start": 0.001,
        "beta_end": 0.01,
        "num_train_timesteps": 300,
    },
    {"beta_schedule": "squaredcos_cap_v2"},
    {"trained_betas": [0.01 * k for k in range(1, 61)], "num_train_timesteps": 60},
]
SPECIAL = [
    ("DDPM", {"beta_schedule": "sigmoid"}),
    ("HeunDiscrete", {"beta_schedule": "exp"}),
    (
        "EulerDiscrete",
        {"use_karras_sigmas": True, "timestep_spacing": "leading", "steps_offset": 1},
    ),
    ("CogVideoXDDIM", {"snr_shift_scale": 1.5}),
    *(
        (name, {"rescale_betas_zero_snr": True})
        for name in ["DDPM", "DDIM", "CogVideoXDPM", "EulerDiscrete", "UniPCMultistep"]
    ),
]
EXPORTED = {
    **{name: family() for name, family in schedules.FAMILIES.items() if name != "constant"},
    "zero terminal": schedules.scaled_linear().shifted(-2.8).with_zero_terminal_snr(),
    "shifted cosine": schedules.cosine().shifted(-4),
    "respaced": schedules.linear().respaced(50),
    "sd3": schedules.flow().shifted(-2 * math.log(3)),
    "shifted karras": schedules.karras(200, rho=3).shifted(-1),
}


def scheduler(name):
    return getattr(diffusers, f"{name}Scheduler")


@pytest.mark.parametrize(
    ("name", "options"), [(n, o) for n in WITH_BETAS.split() for o in OPTIONS] + SPECIAL
)
def test_import_agrees_with_the_real_class(name, options):
    theirs = scheduler(name)(**options)
    for config in (
        theirs.config,
        json.loads(theirs.to_json_string()),
        {"_class_name": f"{name}Scheduler", **options},
    ):
        ours = Schedule.from_diffusers(config)
        assert ours.scaling == "preserving"
        torch.testing.assert_close(
            ours.alpha_bar[1:], theirs.alphas_cumprod.double(), rtol=1e-4, atol=1e-6
        )


@pytest.mark.parametrize("name", ["EDMEuler", "EDMDPMSolverMultistep"])
@pytest.mark.parametrize(
    "options", [{}, {"sigma_schedule": "exponential"}, {"rho": 5.0, "sigma_max": 40.0}]
)
def test_edm_classes_are_exploding(name, options):
    theirs = scheduler(name)(**options)
    theirs.set_timesteps(1000)
    ours = Schedule.from_diffusers(theirs.config)
    assert ours.scaling == "exploding"
    torch.testing.assert_close(
        ours.noise_scale[1:].float(), theirs.sigmas[:1000].flip(0), rtol=1e-5, atol=0
    )


@pytest.mark.parametrize(
    "name", ["FlowMatchEulerDiscrete", "FlowMatchHeunDiscrete", "FlowMatchLCM"]
)
def test_flow_classes(name):
    theirs = scheduler(name)(shift=3.0)
    torch.testing.assert_close(
        Schedule.from_diffusers(theirs.config).noise_scale[1:].float(), theirs.sigmas.flip(0)
    )


@pytest.mark.parametrize("kind", ["exponential", "linear"])
def test_dynamic_shifting_takes_mu(kind):
    theirs = scheduler("FlowMatchEulerDiscrete")(
        use_dynamic_shifting=True, shift=3.0, time_shift_type=kind
    )
    theirs.set_timesteps(1000, mu=1.15)
    ours = Schedule.from_diffusers(theirs.config, mu=1.15)
    torch.testing.assert_close(ours.noise_scale.float(), theirs.sigmas.flip(0))


def test_flow_sigmas_are_honoured():
    theirs = scheduler("DPMSolverMultistep")(use_flow_sigmas=True, flow_shift=3.0)
    theirs.set_timesteps(999)
    torch.testing.assert_close(
        Schedule.from_diffusers(theirs.config).noise_scale[:-1].float(), theirs.sigmas.flip(0)
    )


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("DDPM", "beta_schedule", "laplace"),
        ("EulerDiscrete", "sigma_max", 700.0),
        ("EulerDiscrete", "timestep_type", "continuous"),
        ("FlowMatchEulerDiscrete", "use_dynamic_shifting", True),
        ("FlowMatchEulerDiscrete", "invert_sigmas", True),
        ("DDPM", "_class_name", "ScoreSdeVeScheduler"),
        ("DDPM", "rescale_betas_zero_snr", "false"),
        ("DDPM", "beta_start", None),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(name, key, value):
    with pytest.raises((ValueError, TypeError), match=key):
        Schedule.from_diffusers({"_class_name": f"{name}Scheduler", key: value})


def test_a_model_folder_is_searched(tmp_path):
    scheduler("PNDM")(
        beta_schedule="scaled_linear", beta_start=0.00085, beta_end=0.012
    ).save_pretrained(tmp_path / "scheduler")
    ours = Schedule.from_diffusers(tmp_path)
    assert (ours.snr[[1, -1]] ** -0.5).tolist() == pytest.approx([0.029167, 14.614641], rel=2e-5)


@pytest.mark.parametrize("name", EXPORTED)
def test_an_export_noises_as_we_do_and_reads_back(name, tmp_path):
    ours = EXPORTED[name]
    config, count = ours.to_diffusers(), ours.num_steps
    (tmp_path / "scheduler_config.json").write_text(json.dumps(config, allow_nan=False))
    theirs = getattr(diffusers, config["_class_name"]).from_pretrained(tmp_path)
    x, noise, t = (
        torch.ones(count, 2) * torch.tensor([1, 0]),
        torch.ones(count, 2) * torch.tensor([0, 1]),
        torch.arange(count),
    )
    if ours.scaling == "exploding":
        theirs.set_timesteps(count)
    if ours.scaling == "flow":
        noised = theirs.scale_noise(x, theirs.timesteps.flip(0), noise)
    else:
        noised = theirs.add_noise(
            x, noise, t if ours.scaling == "preserving" else theirs.timesteps.flip(0)
        )
    torch.testing.assert_close(
        noised, ForwardDiffuser(schedule=ours).q_sample(x, t + 1, noise), rtol=0, atol=1e-3
    )
    torch.testing.assert_close(
        Schedule.from_diffusers(tmp_path).log_snr, ours.log_snr, rtol=0, atol=1e-8
    )


@pytest.mark.parametrize(
    "sampler", ["DDPM", "DDIM", "EulerDiscrete", "DPMSolverMultistep", "UniPCMultistep"]
)
@pytest.mark.parametrize(
    "name", [name for name, one in EXPORTED.items() if one.scaling == "preserving"]
)
def test_ten_sampling_steps_stay_finite(name, sampler):
    torch.manual_seed(0)
    theirs = scheduler(sampler).from_config(EXPORTED[name].to_diffusers())
    theirs.set_timesteps(10)
    x = torch.randn(2, 3, 4, 4) * theirs.init_noise_sigma
    for t in theirs.timesteps:
        x = theirs.step(0.5 * theirs.scale_model_input(x, t), t, x).prev_sample
    assert x.isfinite().all()


@pytest.mark.parametrize(
    "schedule",
    [
        schedules.constant(),
        Schedule([3, 2, -4, -5], "exploding"),
        schedules.flow().respaced(10, "leading"),
    ],
)
def test_what_diffusers_cannot_hold_is_not_exported(schedule):
    with pytest.raises(ValueError, match="diffusers cannot express"):
        schedule.to_diffusers()


def test_zero_terminal_snr_needs_velocity():
    assert EXPORTED["zero terminal"].to_diffusers()["prediction_type"] == "v_prediction"
    with pytest.raises(ValueError, match="prediction_type"):
        EXPORTED["zero terminal"].to_diffusers("epsilon")
