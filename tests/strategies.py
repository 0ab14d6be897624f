from hypothesis import strategies as st

from diffusion_core import Schedule, schedules

SCALINGS = ["preserving", "exploding", "flow"]


def any_schedule():
    named = st.builds(
        lambda name, steps, shift: schedules.FAMILIES[name](steps).shifted(shift),
        st.sampled_from(sorted(schedules.FAMILIES)),
        st.integers(2, 120),
        st.floats(-3, 3),
    )
    betas = st.lists(st.floats(1e-6, 0.5), min_size=2, max_size=30)
    return named | st.builds(Schedule.from_betas, betas, st.sampled_from(SCALINGS))
