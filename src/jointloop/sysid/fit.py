"""Fit a robot's model to recordings, and write a fit file for each gain setting and one across all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import numpy as np

from jointloop import __version__
from jointloop.errors import InputError, join_names
from jointloop.model.fit import PER_JOINT_PARAMETERS, Fit, PdGains
from jointloop.model.joint_values import broadcast_to_joints
from jointloop.model.robot import Robot
from jointloop.recording.checks import check_recording
from jointloop.recording.clocks import TimeSource
from jointloop.recording.loader import read_recordings
from jointloop.recording.series import Recording, describe_topics, strip_directories
from jointloop.report.fit import TrajectoryOverlay, write_fit_report
from jointloop.sysid.checked_solver import solve_with_checks
from jointloop.sysid.parameters import KD, KP, ParameterVector
from jointloop.sysid.problem import FitProblem
from jointloop.sysid.solver import Method, Solution, solve_parameters
from jointloop.sysid.windows import Window, split_into_windows
from jointloop.utils import files, outputs
from jointloop.utils.arrays import Array, Vector

_FIT_FILE_NAME = "fit.json"
_REPORT_FILE_NAME = "report.html"
_ERROR_KEYS = (("fit", "check"), ("unfitted_fit", "unfitted_check"))
"""The keys under `error` in a fit file, as [fitted or prior model][fitted or held-out samples]."""
_MAX_DELAY_STD_S = 0.001
_THIRD_QUARTER = (0.5, 0.75)
_WHOLE_WINDOW = (0.0, 1.0)

FitErrors = dict[str, dict[str, float]]
"""For each of `_ERROR_KEYS`, `position_rms` in rad and `velocity_rms` in rad/s."""


@dataclass
class GainSetting:
    """The windows of all recordings that share one set of commanded gains."""

    gains: PdGains
    windows: list[Window] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """The names of the recordings that are fitted."""
    notes: list[str] = field(default_factory=list)
    topics: list[dict[str, str]] = field(default_factory=list)
    """For each bag, the topic that was read for each signal."""


def fit_recordings(
    robot: Robot,
    recordings: Sequence[str | Path],
    out: str | Path,
    *,
    check: Sequence[str | Path] = (),
    kp: Vector | None = None,
    kd: Vector | None = None,
    state_topic: str | None = None,
    target_topic: str | None = None,
    time_source: TimeSource | None = None,
    method: Method = "gauss-newton",
    on_status: Callable[[str], None] = print,
) -> Fit:
    """Fit the gains, armature, damping, friction and delay of `robot` to `recordings`, as `jointloop fit` does.

    `recordings` and `check` list bags, CSV files or grids; those in `check` only measure the error. `kp` and `kd` are
    the commanded gains, for recordings that do not store them. The new directory `out` receives fit.json and
    report.html. `on_status` is called with each line of progress.
    """
    with outputs.stage_directory(Path(out)) as staging_directory:
        robot = robot.get_identification_model()
        settings = read_gain_settings(robot, recordings, check, kp, kd, state_topic, target_topic, time_source)
        return write_fits(robot, settings, staging_directory, method, on_status)


def read_gain_settings(
    robot: Robot,
    recordings: Sequence[str | Path],
    check: Sequence[str | Path] = (),
    kp: Vector | None = None,
    kd: Vector | None = None,
    state_topic: str | None = None,
    target_topic: str | None = None,
    time_source: TimeSource | None = None,
) -> list[GainSetting]:
    """Read and check the recordings, and return them grouped by gains, from the softest to the stiffest.

    A setting without a recording in `check` holds out the third quarter of each window for validation.
    """
    for name, paths in (("recordings", recordings), ("check", check)):
        if isinstance(paths, str | Path):
            raise InputError(f"{name} must be a list of paths, such as [{str(paths)!r}]")
    shared_paths = {Path(path).resolve() for path in check} & {Path(path).resolve() for path in recordings}
    if shared_paths:
        raise InputError(f"{shared_paths.pop()} cannot both be fitted and check the fit")

    def read_with_gains(paths: Sequence[str | Path]) -> list[tuple[Recording, PdGains]]:
        return [
            (recording, _resolve_gains(recording, robot, kp, kd))
            for path in paths
            for recording in read_recordings(path, robot.joints, state_topic, target_topic, time_source)
        ]

    fitted_recordings = read_with_gains(recordings)
    check_recordings = read_with_gains(check)
    settings = {gains: GainSetting(gains) for _, gains in fitted_recordings}
    for recording, gains in check_recordings:
        if gains not in settings:
            raise InputError(f"{recording.source} cannot check the fit: no fitted recording has its gains")

    checked_gains = {gains for _, gains in check_recordings}
    for recording, gains in fitted_recordings:
        setting = settings[gains]
        setting.sources.append(strip_directories(recording.source))
        if gains in checked_gains:
            _add_recording(setting, recording, robot, held_out_range=None)
        else:
            _add_recording(setting, recording, robot, _THIRD_QUARTER)
            setting.notes.append("without --check, the third quarter of every window is held out to check the fit")
    for recording, gains in check_recordings:
        _add_recording(settings[gains], recording, robot, _WHOLE_WINDOW)
    return sorted(settings.values(), key=lambda setting: setting.gains.sort_key)


def fit_gain_settings(
    robot: Robot,
    settings: Sequence[GainSetting],
    output_directory: str | Path,
    method: Method = "gauss-newton",
    on_status: Callable[[str], None] = print,
    require_plausible: bool = True,
) -> Fit:
    """Reserve `output_directory`, and write the fits of `settings` into it.

    A study that measures how fits fail at extreme gains clears `require_plausible`, so that none is refused.
    """
    with outputs.stage_directory(Path(output_directory)) as staging_directory:
        return write_fits(robot, settings, staging_directory, method, on_status, require_plausible)


def write_fits(
    robot: Robot,
    settings: Sequence[GainSetting],
    output_directory: Path,
    method: Method = "gauss-newton",
    on_status: Callable[[str], None] = print,
    require_plausible: bool = True,
) -> Fit:
    """Write the fit across all `settings` and its report into the reserved `output_directory`, and return that fit.

    If there are several settings, each is also fitted alone, into a subdirectory.
    """
    for line in dict.fromkeys(describe_topics(topics) for setting in settings for topics in setting.topics):
        on_status(line)
    problem = FitProblem(robot.with_fixed_base())
    setting_fits: dict[str, Fit] = {}
    if len(settings) > 1:
        for number, setting in enumerate(settings, 1):
            name = setting.gains.directory_name
            on_status(f"fitting {number} of {len(settings)}: {name}")
            if name in setting_fits:
                name += f"_{number}"
            (output_directory / name).mkdir()
            fit, overlay = _compute_fit(problem, robot, [setting], method, require_plausible)
            _write_fit_files(output_directory / name, fit, overlay, {})
            setting_fits[name] = fit
    on_status("fitting across all settings" if setting_fits else "fitting")
    fit, overlay = _compute_fit(problem, robot, settings, method, require_plausible)
    _write_fit_files(output_directory, fit, overlay, setting_fits)
    return fit


def compute_fit_errors(problem: FitProblem, x: Array, windows: Sequence[Window]) -> tuple[FitErrors, TrajectoryOverlay]:
    """Return the RMS errors of `x` and of the prior, and their trajectories in the window with most held-out time."""
    plotted_window = max(
        windows, key=lambda window: (window.has_motion, round((~window.fit_mask).mean() * window.time[-1], 1))
    )
    squared_sums = np.zeros((2, 2, 2))  # [fitted or prior model, fitted or held-out samples, position or velocity]
    sample_counts = np.zeros(2)
    simulated_states = problem.fine_simulator.simulate_windows(np.array([x, np.zeros_like(x)]), windows)
    for window, states in zip(windows, simulated_states, strict=True):
        squared_errors = np.square(states - window.states).mean(axis=3)
        for subset, rows in enumerate((window.fit_mask, ~window.fit_mask)):
            squared_sums[:, subset] += squared_errors[:, rows].sum(axis=1)
            sample_counts[subset] += rows.sum()
        if window is plotted_window:
            fitted_q, prior_q = states[:, :, 0]
            overlay = TrajectoryOverlay(window.time, window.q, {"before": prior_q, "after": fitted_q}, ~window.fit_mask)

    rms_errors = np.sqrt(squared_sums / sample_counts[:, None]).tolist()
    errors = {}
    for keys, model_errors in zip(_ERROR_KEYS, rms_errors, strict=True):
        for key, (position_rms, velocity_rms) in zip(keys, model_errors, strict=True):
            errors[key] = {"position_rms": position_rms, "velocity_rms": velocity_rms}
    return errors, overlay


def _add_recording(
    setting: GainSetting, recording: Recording, robot: Robot, held_out_range: tuple[float, float] | None
) -> None:
    kp = np.array(setting.gains.kp)
    kd = np.array(setting.gains.kd)
    check_recording(recording, robot.joints, robot, kp)
    windows, notes = split_into_windows(recording, kp, kd, held_out_range)
    setting.windows += windows
    setting.notes += notes
    if recording.topics:
        setting.topics.append(recording.topics)


def _compute_fit(
    problem: FitProblem, robot: Robot, settings: Sequence[GainSetting], method: Method, require_plausible: bool
) -> tuple[Fit, TrajectoryOverlay]:
    """Fit one set of parameters to all `settings`. Its kp and kd are stated for the gains of the first setting."""
    windows = [window for setting in settings for window in setting.windows]
    if require_plausible:
        solution = solve_with_checks(problem, robot, windows, method)
    else:
        solution = solve_parameters(problem, [window for window in windows if window.fit_mask.any()], method)
    errors, overlay = compute_fit_errors(problem, solution.x, windows)

    parameters = problem.parameters
    gains = settings[0].gains
    values = parameters.compute_values(solution.x)
    values[KP] *= gains.kp
    values[KD] *= gains.kd
    delay_s = float(parameters.compute_delay_s(solution.x))
    is_at_bound = (solution.x <= parameters.lower_bounds) | (solution.x >= parameters.upper_bounds)
    notes = [note for setting in settings for note in setting.notes]
    notes += _describe_weaknesses(robot, parameters, solution, errors)
    topics = [topic for setting in settings for bag_topics in setting.topics for topic in bag_topics.values()]
    content = {
        "robot": robot.name,
        "joints": robot.joints,
        "gains": gains,
        "parameters": dict(zip(PER_JOINT_PARAMETERS, values.tolist(), strict=True)) | {"delay_s": delay_s},
        "error": errors,
        "any_gains": len(settings) > 1,
        "held": list(compress(parameters.names, ~solution.is_identified)),
        "at_bound": list(compress(parameters.names, solution.is_identified & is_at_bound)),
        "notes": list(dict.fromkeys(notes)),
        "made": {
            "jointloop": __version__,
            "method": method,
            "recordings": [source for setting in settings for source in setting.sources],
            "topics": list(dict.fromkeys(topics)),
        },
    }
    return Fit.parse(content, "the fit"), overlay


def _describe_weaknesses(robot: Robot, parameters: ParameterVector, solution: Solution, errors: FitErrors) -> list[str]:
    """Return notes on a small improvement over the prior, an uncertain delay, and joints whose kp is assumed."""
    notes = []
    if errors["check"]["position_rms"] > 0.7 * errors["unfitted_check"]["position_rms"]:
        notes.append(
            "the fit reduces the error by under 30 %: either the description was right, or the robot has unmodelled "
            "dynamics"
        )
    delay_std_s = float(parameters.compute_delay_s(solution.standard_deviations))
    if delay_std_s > _MAX_DELAY_STD_S:
        notes.append(
            f"the delay is uncertain by {1000 * delay_std_s:.1f} ms, since kd has a similar effect; record a multisine"
        )
    is_identified = solution.is_identified
    is_scale_assumed = ~is_identified[parameters.get_indices(KP)] & is_identified[parameters.get_indices(KD)]
    if is_scale_assumed.any():
        notes.append(
            f"the commanded kp is assumed for {join_names(compress(robot.joints, is_scale_assumed))}; if the true one "
            "differs, kd, armature and friction differ by the same factor"
        )
    return notes


def _write_fit_files(directory: Path, fit: Fit, overlay: TrajectoryOverlay, setting_fits: dict[str, Fit]) -> None:
    files.write_bytes(directory / _FIT_FILE_NAME, fit.model_dump_json(indent=1).encode())
    write_fit_report(directory / _REPORT_FILE_NAME, fit, overlay, setting_fits)


def _resolve_gains(recording: Recording, robot: Robot, kp: Vector | None, kd: Vector | None) -> PdGains:
    """Return the gains that `recording` stores, or else `kp` and `kd`. Where both exist, they must agree."""
    gains = {}
    for name, option, stored in zip(("kp", "kd"), (kp, kd), recording.gains or (None, None), strict=True):
        if option is None and stored is None:
            raise InputError(f"the gains of {recording.source} are unknown: give --kp and --kd as they were commanded")
        try:
            gains[name] = broadcast_to_joints(option if stored is None else stored.tolist(), robot.joints)
            is_conflict = option is not None and not np.allclose(broadcast_to_joints(option, robot.joints), gains[name])
        except ValueError as error:
            raise InputError(f"--{name}: {error}") from error
        if is_conflict:
            stored_values = join_names(map(str, gains[name]))
            raise InputError(f"{recording.source} was recorded at {name} {stored_values}; omit --{name}")
    return PdGains.parse(gains, "the gains")
