"""A user's observation, action, reward, command, event and curriculum terms, against closed forms."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from jointloop import api
from jointloop.envs.symmetry import build_mirror_maps
from jointloop.model.robot import SENSORS
from jointloop.policy.inputs import SENSOR_INPUTS

CARTPOLE = api.find_task("cartpole")
WALK = api.find_task("go1-walk")
NUM_ENVS = 3


def start_env(task, num_envs=NUM_ENVS):
    env = api.VectorEnv(api.make_setup(task), num_envs)
    observations, _ = env.reset(seed=0)
    return env, observations


def step_with_zeros(env):
    return env.step(np.zeros(env.action_space.shape, np.float32))


def export_linear_policy(task, weights):
    return api.make_setup(task).export_policy(lambda x: x @ weights, lambda x: x @ weights, {})


def count_steps(context):
    count = context.get_state("step_count", 1)
    context.set_state("step_count", count + 1)
    return count


STEP_COUNT = api.ObservationTerm("step_count", count_steps, size=1)


def test_every_sensor_of_a_robot_file_has_an_input():
    assert tuple(SENSOR_INPUTS) == SENSORS


def test_a_stateful_term_has_the_same_value_for_the_actor_the_critic_and_the_rewards():
    task = replace(
        CARTPOLE,
        episode_s=3 / CARTPOLE.rate_hz,
        observations=(api.Feature(STEP_COUNT, 2.0),),
        privileged={"step_count": 10.0},
        rewards={lambda step: step.get("step_count")[:, 0]: CARTPOLE.rate_hz},
        shaping={},
        terminations=(),
    )
    env, first_observations = start_env(task)
    assert not first_observations.any()
    for expected_count in (1, 2, 3, 0, 1):
        observations, rewards, _, _, info = step_with_zeros(env)
        assert observations[:, 0] == pytest.approx([2 * expected_count] * NUM_ENVS)
        assert info["privileged"][:, 0] == pytest.approx([10 * expected_count] * NUM_ENVS)
        assert rewards == pytest.approx([expected_count] * NUM_ENVS)


def test_a_partial_reset_clears_the_state_of_only_those_environments():
    task = replace(CARTPOLE, observations=(api.Feature(STEP_COUNT),), privileged={"step_count": 1.0})
    env, _ = start_env(task)
    step_with_zeros(env)
    env.reset(options={"reset_mask": [False, True, False]})
    observations, *_, info = step_with_zeros(env)
    assert observations[:, 0].tolist() == info["privileged"][:, 0].tolist() == [2, 1, 2]


def test_an_exported_policy_keeps_a_terms_state_and_history_in_its_memory():
    task = replace(CARTPOLE, observations=(api.Feature(STEP_COUNT),), history=2, action_limit=1000.0)
    policy = export_linear_policy(task, np.array([[1.0], [10.0]]))
    memory = policy.memory()
    actions = []
    for _ in range(4):
        action, memory = policy({}, memory)
        actions.append(action[0, 0])
    assert actions == [0, 1, 12, 23]


def test_an_action_term_sets_the_size_of_the_networks_output():
    difference = api.ActionTerm("difference", lambda _, values: values[:, :1] - values[:, 1:], input_size=2)
    prior = api.make_residual_action("damper", lambda context: -0.1 * context.get("joint_vel"))
    task = replace(CARTPOLE, observations=(api.Feature("joint_pos"),), action_terms=(difference, prior))
    env, _ = start_env(task)
    assert env.single_action_space.shape == (2,)
    policy = export_linear_policy(task, np.array([[0.5, 0.2]]))
    action, _ = policy({"joint_pos": [[1.0]], "joint_vel": [[2.0]]}, policy.memory())
    assert action[0, 0] == pytest.approx(0.5 - 0.2 - 0.2)


@dataclass(frozen=True)
class ConstantParameters:
    value: float


def get_constant(step, parameters):
    return np.full(len(step.command), parameters.value)


def test_reward_terms_get_their_parameters_and_are_weighted_by_name():
    reward_terms = (
        api.RewardTerm("first", get_constant, 1.0, ConstantParameters(2.0)),
        api.RewardTerm("second", get_constant, 1.0, ConstantParameters(5.0), is_shaping=True),
    )
    task = replace(CARTPOLE, rewards={}, shaping={}, reward_terms=reward_terms)
    setup = api.make_setup(task, weights={"second": 3.0})
    env = api.VectorEnv(setup, 1)
    env.reset(seed=0)
    _, reward, _, _, info = step_with_zeros(env)
    assert (reward[0] * task.rate_hz, info["score"][0] * task.rate_hz) == pytest.approx((17, 2))
    assert (setup.describe()["rewards"], setup.describe()["shaping"]) == ({"first": 1.0}, {"second": 3.0})


def make_height_task(**command_changes):
    ranges = WALK.commands.ranges | {"height": (0.2, 0.35)}
    commands = WALK.commands.changed(ranges=ranges, rest={"height": 0.3}, **command_changes)
    return replace(WALK, commands=commands, observations=(api.Feature("command"),))


def test_a_fourth_command_is_filtered_from_its_rest_value_in_the_policy_and_in_the_rewards():
    task = make_height_task()
    env, _ = start_env(task, 1)
    target = np.array([0.5, 0.0, 0.0, 0.2])
    rest = np.array([0.0, 0.0, 0.0, 0.3])
    env.runtime.command_override = target
    observations, _ = env.reset()
    for step_count in range(1, 6):
        expected = target + (rest - target) * np.exp(-step_count / task.rate_hz / task.commands.ease_s)
        assert observations[0] == pytest.approx(expected, abs=1e-5)
        observations, *_ = step_with_zeros(env)
        assert env.runtime.last_step.command[0] == pytest.approx(expected, abs=1e-5)


def test_a_command_at_rest_keeps_a_fourth_axis_within_its_range():
    commands = make_height_task(rest_share=0.5).commands
    samples = commands.sample_uniform(np.random.default_rng(0), 2000)
    assert 0.2 <= samples[:, 3].min() < samples[:, 3].max() <= 0.35
    assert np.mean((samples == (0, 0, 0, 0.3)).all(axis=1)) == pytest.approx(0.5, abs=0.04)


def test_a_policy_file_has_the_rest_value_of_a_fourth_command():
    policy = export_linear_policy(make_height_task(), np.zeros((4, 12)))
    assert policy.has_velocity_command
    assert policy.command_rest.tolist() == [0, 0, 0, 0.3]


def test_symmetric_training_needs_the_mirror_of_a_fourth_command():
    with pytest.raises(api.InputError, match="mirror_signs"):
        build_mirror_maps(api.make_setup(make_height_task()))
    (_, signs), _, _ = build_mirror_maps(api.make_setup(make_height_task(mirror_signs={"height": 1})))
    assert signs.tolist() == [1, -1, -1, 1]


def test_a_topic_input_keeps_its_timeout_in_the_policy_file():
    spec = api.InputSpec("range", 1, "topic", timeout_s=0.1, read=lambda state: state.passive_q)
    task = replace(CARTPOLE, inputs=(spec,), observations=(api.Feature("range"),))
    stored_spec = export_linear_policy(task, np.ones((1, 1))).input_specs["range"]
    assert (stored_spec.timeout_s, stored_spec.ros_type) == (0.1, "std_msgs/msg/Float64MultiArray")


def test_a_startup_event_changes_the_mass_that_the_feet_carry():
    def add_payloads(event):
        event.runtime.domain_parameters.payload_kg[:] = (0.0, 1.0, 2.0)

    task = replace(
        WALK,
        events=(api.EventTerm("payloads", add_payloads, "startup"),),
        randomisation=api.Randomisation(),
        commands=WALK.commands.changed(rest_share=1.0),
    )
    env, _ = start_env(task)
    for _ in range(150):
        step_with_zeros(env)
    assert np.diff(env.runtime.state.foot_force.sum(axis=1)) == pytest.approx([9.81, 9.81], abs=1.0)


def test_an_interval_event_is_called_at_its_mean_rate():
    call_counts = []
    event = api.EventTerm("count", lambda event: call_counts.append(len(event.env_ids)), "interval", interval_s=0.1)
    env, _ = start_env(replace(CARTPOLE, events=(event,)), 200)
    for _ in range(int(CARTPOLE.rate_hz)):
        step_with_zeros(env)
    assert sum(call_counts) == pytest.approx(200 / 0.1, rel=0.07)


def start_at_level(event):
    event.initial_state.q = 0.1 * event.get_levels("offset")[:, None]


CURRICULUM_TASK = replace(
    CARTPOLE,
    episode_s=1 / CARTPOLE.rate_hz,
    events=(api.EventTerm("start_at_level", start_at_level),),
    curriculum=(api.CurriculumTerm("offset", lambda _, levels: levels + 1, max_level=2),),
)


def test_a_curriculum_advances_at_each_episodes_end_up_to_its_maximum():
    env, _ = start_env(CURRICULUM_TASK)
    for expected_level in (1, 2, 2):
        step_with_zeros(env)
        *_, info = step_with_zeros(env)
        assert info["offset_level"].tolist() == [expected_level] * NUM_ENVS
        assert env.runtime.state.q[:, 0] == pytest.approx([0.1 * expected_level] * NUM_ENVS)


def test_stored_levels_apply_to_another_number_of_environments():
    env, _ = start_env(CURRICULUM_TASK)
    env.load_state_dict({"curriculum/offset": np.array([2.0, 1.0]), "other": np.zeros(1)})
    env.reset()
    assert env.runtime.state.q[:, 0] == pytest.approx([0.2, 0.1, 0.2])
    assert env.state_dict()["curriculum/offset"].tolist() == [2, 1, 2]


def test_a_single_environment_keeps_its_level_until_it_gets_a_seed():
    env = api.Env(api.make_setup(CURRICULUM_TASK))
    levels = []
    for seed in (0, None, None, 0):
        env.reset(seed=seed)
        levels.append(env.step(np.zeros(1, np.float32))[4]["offset_level"])
    assert levels == [0, 1, 2, 0]


def test_an_evaluation_runs_at_the_highest_level_and_checks_its_criteria():
    evaluator = api.Evaluator(criteria=(api.Criterion("offset_level", at_least=2),))
    metrics = api.evaluate("cartpole", 2, task=replace(CURRICULUM_TASK, episode_s=1.0, evaluator=evaluator))
    assert metrics["offset_level"] == 2
    assert evaluator.get_verdict(metrics) == {"meets_criteria": True}
    assert evaluator.get_verdict({"offset_level": 1.0}) == {"meets_criteria": False}
    assert evaluator.get_verdict({"offset_level": None}) == {"meets_criteria": False}
    with pytest.raises(api.InputError, match="unknown metric 'offset_level'"):
        evaluator.get_verdict({"return": 0.0})


def observe(function, **options):
    return {"observations": (api.Feature(api.ObservationTerm("own", function, **options)),)}


def on_reset(function):
    return {"events": (api.EventTerm("own", function),)}


def read_state_with_another_size(context):
    context.set_state("filter", context.get("gravity"))
    return context.get_state("filter", 2)


def set_flat_positions(event):
    event.initial_state.q = np.zeros(len(event.env_ids))


class FlatCommands(api.CommandTerm):
    def sample(self, event):
        return np.zeros(len(event.env_ids))


MISTAKES = {
    "unknown observation 'gyro' in the term 'own'": observe(lambda context: context.get("gyro")),
    "'own' has size=2, but its function returns 3": observe(lambda context: context.get("gravity"), size=2),
    "'own' fails: ValueError: .*widths": observe(lambda context: context.get("gravity") * np.ones(2)),
    "'own' fails: TypeError: np.hypot": observe(lambda context: np.hypot(context.get("gravity"), 1)),
    "'own' fails: ZeroDivisionError": observe(lambda _: 1 / 0),
    "'own' must be computed from the context": observe(lambda _: np.zeros((1, 3))),
    "'own' depends on itself": observe(lambda context: context.get("own")),
    "state 'filter' is read but never set": observe(lambda context: context.get_state("filter", 1)),
    "state 'filter' is read with size 2, but is set to 3": observe(read_state_with_another_size),
    "two different observation terms are named 'step_count'": {
        "observations": (api.Feature(STEP_COUNT), api.Feature(replace(STEP_COUNT)))
    },
    "'joint_pos' has the name of a built-in term or an input": {
        "observation_terms": (replace(STEP_COUNT, name="joint_pos"),)
    },
    "observes gravity, which is not among the sensors": observe(lambda context: context.get("gravity")),
    "action term 'own' must return 1 columns, but returns 2": {
        "action_terms": (api.ActionTerm("own", lambda _, values: values, input_size=2),)
    },
    r"input 'own' has the shape \(3, 1\), not \(3, 2\)": {
        "inputs": (*CARTPOLE.inputs, api.InputSpec("own", 2, read=lambda state: state.q))
    },
    "input 'own' needs `read`": {"inputs": (api.InputSpec("own", 1),)},
    "event term 'own' fails: KeyError": on_reset(lambda _: {}["missing"]),
    r"event term 'own', initial_state.q has the shape \(3,\)": on_reset(set_flat_positions),
    "unknown curriculum term 'terrain'": on_reset(lambda event: event.get_levels("terrain")),
    "mode 'always'": {"events": (api.EventTerm("own", print, "always"),)},
    "interval_s of the event term 'own'": {"events": (api.EventTerm("own", print, "interval"),)},
    r"term own gives the shape \(\)": {"curriculum": (api.CurriculumTerm("own", lambda _step, _levels: 1.0),)},
    r"FlatCommands.sample returns the shape \(3,\), not \(3, 1\)": {
        "commands": FlatCommands(ranges={"x": (0, 1)}, hold_s=1)
    },
    "term own fails: TypeError": {"reward_terms": (api.RewardTerm("own", get_constant, 1.0),)},
    "needs a ConstantParameters": {"rewards": {lambda step: step.get_parameters(ConstantParameters): 1.0}},
    "curriculum contains 'terrain'": {"curriculum": ("terrain",)},
}


@pytest.mark.parametrize("expected_message", MISTAKES)
def test_a_mistake_in_a_term_gives_an_input_error_that_names_it(expected_message):
    with pytest.raises(api.InputError, match=expected_message):
        start_env(replace(CARTPOLE, **MISTAKES[expected_message]))
